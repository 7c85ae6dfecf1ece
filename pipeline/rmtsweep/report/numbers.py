"""The figures of variables that have one number for each trial: curves and heat maps."""

from collections.abc import Collection, Iterator

import numpy as np
import xarray as xr
from matplotlib.colors import Normalize

from rmtsweep.analysis.estimates import estimate, one_draw
from rmtsweep.analysis.plots.curves import SCORES, companions, draw_curves
from rmtsweep.analysis.plots.heat_maps import THRESHOLDS, draw_heat_map
from rmtsweep.analysis.points import axes_of, is_numeric
from rmtsweep.report.figures import Picture, panels_of, render
from rmtsweep.report.results import Results, numeric_axes
from rmtsweep.report.views import held, varied

MAX_POINTS, MAX_WORDS, MAX_SHADES = 400, 16, 8
# The axes along which the theory has something to say of a variable.
NATURAL_AXES = {
    "width_error": ("width", "width_ratio"),
    "equivalent_error": ("n", "p"),
    **dict.fromkeys(("distance_spread", "distance_within", "distance_between"), ("p", "n")),
}
# These vanish for a linear kernel and at infinite width, which would stretch a logarithmic axis down to rounding.
EXACT = {"equivalent_error": 1e-10, "width_error": 1e-10}


def _limit(present: xr.DataArray, name: str, numbers: int) -> int:
    return numbers if is_numeric(present, name) else MAX_WORDS


def _present(results: Results, variable: str) -> xr.DataArray:
    means = results.means
    present = means[variable] > EXACT[variable] if variable in EXACT else abs(means[variable]) < np.inf
    return present | means[f"predicted_{variable}"].notnull() if f"predicted_{variable}" in means else present


def _hue(present: xr.DataArray, taken: Collection[str]) -> str | None:
    """An axis of words if there is one, or else the longest whose values can be told apart."""
    names = [name for name in varied(present) if name not in taken and name in axes_of(present)]
    return min(names, key=lambda name: len(held(present, name)) > _limit(present, name, MAX_SHADES), default=None)


def curves(
    results: Results, variable: str, x: str, panels: int, *, idle: Collection[str] = (), hue: str | None = None
) -> Picture:
    """Along `x`, and by `hue` if that is the point of the figure."""
    present, name = _present(results, variable), f"{variable}-by-{x}" + (f"-and-{hue}" if hue else "")
    hue = hue or _hue(present, [x, *idle])
    shown = {x: _limit(present, x, MAX_POINTS)} | ({hue: _limit(present, hue, MAX_SHADES)} if hue else {})
    view = results.view(present, shown, panels, idle)
    data = results.load(view, [variable, *companions(variable)], predicted=True)
    remarks = []
    if variable in EXACT and (results.means[variable] <= EXACT[variable]).any():
        data[variable] = data[variable].where(view.present)
        remarks.append("Points where the error is zero, to rounding, are left out.")
    title, meaning = f"{variable} by {x}", results.long_name(variable)
    drawn = panels_of(view, data, draw_curves, variable, x, hue)
    return render(name, title, view, drawn, meaning=meaning, remarks=remarks, share_y=variable in SCORES)


def _best_axis(results: Results, variable: str, idle: Collection[str] = ()) -> str | None:
    present = _present(results, variable)
    numeric = numeric_axes(present, idle)
    natural = [name for name in NATURAL_AXES.get(variable, ()) if name in numeric]
    words = [name for name in varied(present) if name not in idle and not is_numeric(present, name)]
    # Two values make a poor curve, so a comparison of words comes before them.
    long = [name for name in numeric if len(held(present, name)) > 2]
    return next(iter([*natural, *long, *words, *numeric]), None)


def _heat_map(results: Results, variable: str, x: str, y: str) -> Picture:
    view = results.view(results.means[variable].notnull(), {x: MAX_POINTS, y: MAX_POINTS}, 6)
    data = results.load(view, [variable, *THRESHOLDS.values()], predicted=True)
    means = estimate(data[variable], one_draw(data))["mean"]
    norm = Normalize(min(float(means.min()), 0.5), 1)
    drawn = panels_of(view, data, draw_heat_map, variable, x, y, norm)
    title = f"{variable} over {x} and {y}"
    return render(f"{variable}-over-{x}-and-{y}", title, view, drawn, share_y=True, colour_bar=variable)


def headline(results: Results) -> str | None:
    return next((name for name in ("accuracy", "predicted_accuracy") if results.has(name)), None)


def accuracy(results: Results) -> Iterator[Picture]:
    if (variable := headline(results)) is None:
        return
    present = _present(results, variable)
    if first := _best_axis(results, variable):
        yield curves(results, variable, first, 12)
    for x in numeric_axes(present):
        if x != first:
            yield curves(results, variable, x, 4)
    measured = numeric_axes(results.means[variable].notnull())
    if len(measured) > 1:
        gaps = [name for name in measured if name in THRESHOLDS]
        x, y = [*gaps, *(name for name in measured if name not in gaps)][:2]
        yield _heat_map(results, variable, x, y)


def against_twin(results: Results) -> Iterator[Picture]:
    """Unless the first figure of accuracy has set the two side by side already."""
    if not results.has("accuracy"):
        return
    present, x = _present(results, "accuracy"), _best_axis(results, "accuracy", ["twin"])
    if x and "twin" in varied(present) and _hue(present, [x]) != "twin":
        yield curves(results, "accuracy", x, 8, hue="twin")


def others(results: Results) -> Iterator[Picture]:
    """One figure for each other variable that is not drawn beside another, unless it is the same everywhere."""
    drawn = [name for name in results.numbers if results.has(name)]
    beside = {companion for name in drawn for companion in companions(name)}
    for variable in drawn:
        if variable not in {headline(results), "regime_departure", "equivalent_error", *beside}:
            yield from single(results, variable)


def single(results: Results, variable: str) -> Iterator[Picture]:
    values, idle = results.means[variable].values, results.idle(variable)
    # A threshold that is only ever zero or infinite would make a flat line.
    if np.unique(values[np.isfinite(values)]).size > 1 and (x := _best_axis(results, variable, idle)):
        yield curves(results, variable, x, 6 if variable in NATURAL_AXES else 4, idle=idle)
