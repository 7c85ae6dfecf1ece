"""The figures of variables that have one number for each trial: curves and a heat map."""

from collections.abc import Collection, Iterator

import numpy as np
import xarray as xr
from matplotlib.colors import Normalize

from rmtsweep.analysis.plots.curves import draw_curves
from rmtsweep.analysis.plots.heat_maps import draw_heat_map
from rmtsweep.analysis.plots.predictions import THRESHOLDS
from rmtsweep.analysis.points import axes_of, companions, is_learnt, is_numeric
from rmtsweep.report.excerpts import filled_positions, varying_axes
from rmtsweep.report.figures import Picture, panels_of, render
from rmtsweep.report.results import NATURAL_AXES, Results, numeric_axes
from rmtsweep.summary.totals import LARGEST

MAX_POINTS, MAX_WORDS, MAX_SHADES, MAX_PANELS = 400, 16, 8, 8
# With fewer values along either axis, curves say more than a heat map.
MIN_TILES = 4
# These vanish for a linear kernel and at infinite width, which would stretch a logarithmic axis down to rounding.
EXACT = {"equivalent_error": 1e-10, "width_error": 1e-10}


def _limit(present: xr.DataArray, name: str, numbers: int) -> int:
    return numbers if is_numeric(present, name) else MAX_WORDS


def drawable(results: Results, variable: str) -> xr.DataArray:
    """Mark where a variable or its prediction has something to draw."""
    means = results.means(variable)
    present = means > EXACT[variable] if variable in EXACT else abs(means) < np.inf
    for name in results.summaries:
        if results.variables[name].is_prediction_of(variable):
            present = present | results.means(name).notnull()
    return present


def _hidden_axes(results: Results, variable: str) -> list[str]:
    """List the axes that a figure leaves out. That a leading score is level along one is a finding, so it stays."""
    shown = results.variables[variable]
    return (
        [] if shown.has_threshold and shown.importance > 0 and not shown.predicts else results.constant_axes(variable)
    )


def best_axes(results: Results, variable: str) -> tuple[str | None, str | None]:
    """Choose the axes that go along x and by colour."""
    present = drawable(results, variable)
    constant = _hidden_axes(results, variable)
    numeric, names = numeric_axes(present, constant), [name for name in varying_axes(present) if name not in constant]
    own = [dim for dim in reversed(results.variables[variable].dims) if dim in results.manifest.coordinates]
    natural = [name for name in (*own, *NATURAL_AXES.get(variable, ())) if name in numeric]
    # Two values make a poor curve, so a comparison of words comes before them.
    long = [name for name in numeric if len(filled_positions(present, name)) > 2]
    x = next(iter([*natural, *long, *names]), None)
    # An axis of words if there is one, or else the longest whose values can be told apart.
    hues = [name for name in names if name != x and name in axes_of(present)]
    return x, min(
        hues, key=lambda name: len(filled_positions(present, name)) > _limit(present, name, MAX_SHADES), default=None
    )


def _curves(results: Results, variable: str, x: str, hue: str | None, constant: Collection[str]) -> Picture:
    present = drawable(results, variable)
    shown = {x: _limit(present, x, MAX_POINTS)} | ({hue: _limit(present, hue, MAX_SHADES)} if hue else {})
    if variable not in EXACT:
        # A point that failed, or whose value is left out, stays on the axis, so that no line is drawn across it.
        present = present.any(x) & results.tried.broadcast_like(present)
    excerpt = results.excerpt(present, shown, MAX_PANELS, constant)
    names = [variable, *companions(results.dataset, variable), *THRESHOLDS.values()]
    # The mark of the best value on a path needs the variable that chooses it.
    names += [one.name for one in results.leading if one.dims == (x,) == results.variables[variable].dims]
    data = results.load(excerpt, names, predicted=True)
    remarks = []
    if variable in EXACT and (results.means(variable) <= EXACT[variable]).any():
        data[variable] = data[variable].where(excerpt.present)
        remarks.append("Points where the error is zero, to rounding, are left out.")
    drawn = panels_of(excerpt, data, draw_curves, [variable], x, hue)
    title, is_bounded = f"{variable} by {x}", bool(results.variables[variable].bounds)
    return render(f"{variable}-by-{x}", title, excerpt, data, drawn, remarks=remarks, share_y=is_bounded)


def _heat_map(results: Results, variable: str) -> Iterator[Picture]:
    """Draw a variable over a gap and another axis, where it shows the phase transition."""
    means = results.means(variable)
    present = means.notnull()
    names = [name for name in numeric_axes(present) if len(filled_positions(present, name)) >= MIN_TILES]
    if len(names) < 2 or not THRESHOLDS.keys() & names:
        return
    x, y = sorted(names, key=lambda name: name not in THRESHOLDS)[:2]
    excerpt = results.excerpt(present, {x: MAX_POINTS, y: MAX_POINTS}, 4)
    data = results.load(excerpt, [variable, *THRESHOLDS.values()], predicted=True)
    norm = Normalize(min(float(means.isel(excerpt.selection).min()), 0.5), 1)
    drawn, title = panels_of(excerpt, data, draw_heat_map, variable, x, y, norm), f"{variable} over {x} and {y}"
    yield render(f"{variable}-over-{x}-and-{y}", title, excerpt, data, drawn, share_y=True, coloured=variable)


def pictures(results: Results) -> Iterator[Picture]:
    """Draw the leading variables, and those that have a natural axis here."""
    always = [results.headline, *(one.name for one in results.leading if not one.predicts)]
    for variable in dict.fromkeys([*always, *NATURAL_AXES]):
        if variable is None or variable not in results.summaries:
            continue
        x, hue = best_axes(results, variable)
        if x and (variable in always or x in NATURAL_AXES[variable]):
            constant = [name for name in _hidden_axes(results, variable) if name not in (x, hue)]
            yield _curves(results, variable, x, hue, constant)
        if results.variables[variable].unit == "%" and not is_learnt(results.dataset, variable):
            yield from _heat_map(results, variable)
    if results.headline != LARGEST and LARGEST in results.summaries:
        x, hue = best_axes(results, LARGEST)
        if x == "spike":
            yield _curves(results, LARGEST, x, hue, ())
