"""A variable along one axis, with its confidence band and its prediction."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.analysis.estimates import CONFIDENCE, ROUNDING, estimate, one_draw, remarks
from rmtsweep.analysis.plots.predictions import caveats
from rmtsweep.analysis.plots.style import MARKERS, PREDICTED, Scale, literal, log_ordinate, series
from rmtsweep.analysis.points import narrowed, require_axes, variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

# Variables that are read on a linear scale, with the range beyond which no interval is drawn.
SCORES = dict.fromkeys(
    ("accuracy", "predicted_accuracy", "bayes_accuracy", "alignment", "predicted_alignment"), (0.0, 1.0)
) | {"ari": (-0.5, 1.0)}


def companions(variable: str) -> list[str]:
    """The variables that are drawn beside one, where the dataset has them."""
    return [f"predicted_{variable}", *(["bayes_accuracy"] if variable == "accuracy" else [])]


def _alone(drawn: Array) -> Array:
    """The points that no line reaches."""
    padded = np.pad(drawn, 1)
    return ~(drawn & (padded[:-2] | padded[2:]))


def _measured(ax: Axes, scale: Scale, places: Array, estimates: xr.Dataset, **style: Any) -> None:
    mean, lower, upper = (estimates[part].values for part in ("mean", "lower", "upper"))
    colour = style["color"]
    ax.plot(places, np.where(scale.joined, mean, np.nan), color=colour, linewidth=1)
    ax.plot(places, mean, linestyle="", markersize=3.5, **style)
    banded = scale.joined & np.isfinite(lower)
    ax.fill_between(places, lower, upper, where=banded.tolist(), color=colour, alpha=0.2, linewidth=0)
    bars = _alone(banded) & np.isfinite(lower)
    ax.vlines(places[bars], lower[bars], upper[bars], color=colour, linewidth=1)


def _reference(ax: Axes, scale: Scale, places: Array, values: Array, mark: str, **style: Any) -> None:
    ax.plot(places, np.where(scale.joined, values, np.nan), **style)
    alone = _alone(scale.joined & np.isfinite(values)) & np.isfinite(values)
    ax.plot(places[alone], values[alone], linestyle="", marker=mark, markersize=6, color=style["color"])


def _ordinate(ax: Axes, variable: str, means: Array, scale: Scale) -> None:
    ax.set_ylabel(literal(variable, 30))
    finite = means[np.isfinite(means)]
    positive = variable not in SCORES and finite.size and finite.min() > 0
    if positive and finite.max() > (3 if scale.log else 20) * finite.min():
        log_ordinate(ax, finite.min(), finite.max())
        # An interval may reach below zero.
        ax.set_ylim(finite.min() / 1.5, finite.max() * 1.5)
    else:
        ax.ticklabel_format(axis="y", useOffset=False)


def draw_curves(ax: Axes, dataset: xr.Dataset, variable: str, x: str, hue: str | None) -> list[str]:
    shown = [x] if hue is None else [hue, x]
    values = variable_of(dataset, variable)
    require_axes(values, shown)
    if x == hue:
        raise InputError(f"x and hue are both {x}")
    dataset = narrowed(dataset, values.dims, shown).sortby(x)
    scale, single, lines = Scale.of(dataset, x), one_draw(dataset), series(dataset, hue)
    estimates = {
        name: estimate(dataset[name], single).transpose(*shown).compute()
        for name in [variable, *companions(variable)]
        if name in dataset
    }
    estimates = {name: one for name, one in estimates.items() if name == variable or one["count"].values.any()}
    if variable in SCORES:
        estimates[variable].update(estimates[variable][["lower", "upper"]].clip(*SCORES[variable]))
    # Series of separate points stand side by side, so that none hides another.
    shifts = (np.arange(len(lines)) - (len(lines) - 1) / 2) * (0 if scale.joined.any() else 0.6 / len(lines))
    repeated = "repeat" in values.coords
    for index, (selection, label, colour) in enumerate(lines):
        label = label if hue or repeated else "predicted"
        style = {"color": colour, "label": label, "marker": MARKERS[index % len(MARKERS)]}
        _measured(ax, scale, scale.places + shifts[index], estimates[variable].isel(selection), **style)
    references = (("predicted", "x", PREDICTED), ("Bayes rule", "_", {"linestyle": ":", "linewidth": 1.2}))
    for name, (label, mark, style) in zip(companions(variable), references, strict=False):
        if name in estimates:
            means = estimates[name]["mean"].values.reshape(len(lines), -1)
            shared = name == "bayes_accuracy" and (means == means[0]).all()
            for index, (_, _, colour) in enumerate(lines[:1] if shared else lines):
                places = scale.places + (0 if shared else shifts[index])
                _reference(ax, scale, places, means[index], mark, color="k" if shared or not hue else colour, **style)
            key = style if scale.joined.any() else {"linestyle": "", "marker": mark}
            ax.plot([], [], color="k", label=label, **key)
    scale.apply(ax, "x")
    if not scale.joined.any():
        ax.set_xlim(-0.5, len(scale.places) - 0.5)
    everything = np.concatenate([one["mean"].values.ravel() for one in estimates.values()])
    _ordinate(ax, variable, everything, scale)

    said = remarks(dataset, variable)
    if (estimates[variable]["standard_error"].values > ROUNDING * np.abs(estimates[variable]["mean"].values)).any():
        said.insert(0, f"Means over repeats, with {CONFIDENCE:.0%} confidence intervals.")
    if np.isinf(everything).any():
        said.append("Infinite values are not drawn.")
    return said + (caveats(dataset) if f"predicted_{variable}" in dataset or not repeated else [])
