"""A variable along one axis, with its confidence band and its prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.analysis.captions import meanings
from rmtsweep.analysis.estimates import CONFIDENCE, ROUNDING, estimate, one_draw, remarks
from rmtsweep.analysis.plots.predictions import BENT, THRESHOLDS, bent, caveats, companions, threshold_of
from rmtsweep.analysis.plots.style import MARKERS, PREDICTED, Scale, literal, log_ordinate, series
from rmtsweep.analysis.points import as_axis, dimension_of, in_order, is_set, narrowed, variable_of
from rmtsweep.analysis.ridges import AT_BEST, BEST, ERRORS, SCORED, ZERO_ERROR, learnt
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

# Variables that are read on a linear scale, with the range beyond which no interval is drawn.
SCORES = dict.fromkeys(
    ("accuracy", "predicted_accuracy", "bayes_accuracy", "alignment", "predicted_alignment"), (0.0, 1.0)
) | {"ari": (-0.5, 1.0)}
SCORES |= {name: (0.0, 1.0) for pair in AT_BEST.items() for name in pair if learnt(name) not in ERRORS}
# For each companion of a variable: its line, and its mark where there is no line.
_REFERENCES = {"predicted": (PREDICTED, "x"), "Bayes rule": ({"linestyle": ":", "linewidth": 1.2}, "_")}


def _alone(drawn: Array) -> Array:
    """The points that no line reaches."""
    padded = np.pad(drawn, 1)
    return ~(drawn & (padded[:-2] | padded[2:]))


@dataclass(frozen=True)
class _Curve:
    """The points of one colour. `joined` marks those that a line may pass through."""

    places: Array
    joined: Array
    estimates: dict[str, xr.Dataset]
    threshold: float

    @classmethod
    def of(cls, part: xr.Dataset, names: list[str], scale: Scale, shift: float) -> "_Curve":
        part = in_order(as_axis(part, scale.name), scale.name)
        positions, single = scale.positions(part), one_draw(part)
        # A companion may lack a dimension of the variable, and is then the same all along it.
        estimates = {name: estimate(part[name].broadcast_like(part[scale.name]), single) for name in names}
        threshold = threshold_of(part, scale.name) if scale.joined.any() else np.nan
        return cls(scale.places[positions] + shift, scale.joined[positions], estimates, threshold)

    def means(self, name: str) -> Array:
        return self.estimates[name]["mean"].values

    def line(self, name: str) -> tuple[Array, Array]:
        values = np.where(self.joined, self.means(name), np.nan)
        return bent(self.places, values, self.threshold) if name in BENT else (self.places, values)


def _measured(ax: Axes, curve: _Curve, variable: str, **style: Any) -> None:
    bounds = SCORES.get(variable, (-np.inf, np.inf))
    lower, upper = (curve.estimates[variable][part].values.clip(*bounds) for part in ("lower", "upper"))
    places, colour = curve.places, style["color"]
    ax.plot(*curve.line(variable), color=colour, linewidth=1)
    ax.plot(places, curve.means(variable), linestyle="", markersize=3.5, **style)
    banded = curve.joined & np.isfinite(lower)
    ax.fill_between(places, lower, upper, where=banded.tolist(), color=colour, alpha=0.2, linewidth=0)
    bars = _alone(banded) & np.isfinite(lower)
    ax.vlines(places[bars], lower[bars], upper[bars], color=colour, linewidth=1)


def _reference(ax: Axes, curves: list[_Curve], name: str, label: str, colours: list[Any]) -> None:
    if all(np.isnan(curve.means(name)).all() for curve in curves):
        return
    style, mark = _REFERENCES[label]
    if label != "predicted" and all(np.array_equal(curve.means(name), curves[0].means(name)) for curve in curves):
        curves, colours = curves[:1], ["k"]
    for curve, colour in zip(curves, colours, strict=True):
        values = curve.means(name)
        ax.plot(*curve.line(name), color=colour, **style)
        alone = _alone(curve.joined & np.isfinite(values)) & np.isfinite(values)
        ax.plot(curve.places[alone], values[alone], linestyle="", marker=mark, markersize=6, color=colour)
    key = style if any(curve.joined.any() for curve in curves) else {"linestyle": "", "marker": mark}
    ax.plot([], [], color="k", label=label, **key)


def _thresholds(ax: Axes, curves: list[_Curve], colours: list[Any]) -> None:
    style: dict[str, Any] = {"linestyle": "-.", "linewidth": 0.7}
    for curve, colour in zip(curves, colours, strict=True):
        if curve.places[0] < curve.threshold <= curve.places[-1]:
            ax.axvline(curve.threshold, color=colour, **style)
            ax.plot([], [], color="k", label="predicted threshold", **style)


def _best(ax: Axes, curves: list[_Curve], variable: str, colours: list[Any]) -> None:
    """Mark the ridge at which each curve has the least test error."""
    style: dict[str, Any] = {"linestyle": "", "marker": "*", "markersize": 10, "markeredgecolor": "k", "zorder": 3}
    for curve, colour in zip(curves, colours, strict=True):
        if np.isfinite(curve.means("test_error")).any():
            position = np.nanargmin(curve.means("test_error"))
            ax.plot(curve.places[position], curve.means(variable)[position], color=colour, **style)
            ax.plot([], [], color="w", label="best, chosen on the test set", **style)


def _ordinate(ax: Axes, variable: str, means: Array, scale: Scale) -> None:
    ax.set_ylabel(literal(variable, 30))
    finite = means[np.isfinite(means)]
    is_error = learnt(variable) in ERRORS or variable == BEST
    finite = finite[finite > ZERO_ERROR] if is_error else finite
    positive = variable not in SCORES and finite.size and finite.min() > 0
    if positive and (is_error or finite.max() > (3 if scale.log else 20) * finite.min()):
        log_ordinate(ax, finite.min(), finite.max())
        # An interval may reach below zero.
        ax.set_ylim(finite.min() / 1.5, finite.max() * 1.5)
    else:
        ax.ticklabel_format(axis="y", useOffset=False)


def draw_curves(ax: Axes, dataset: xr.Dataset, variable: str, x: str, hue: str | None) -> list[str]:
    values = variable_of(dataset, variable)
    shown = [dimension_of(values, name) for name in (x, hue) if name is not None]
    if x == hue:
        raise InputError(f"x and hue are both {x}")
    beside = {name: label for name, label in companions(variable).items() if name in dataset}
    names, repeated = [variable, *beside], "repeat" in values.coords
    dataset = narrowed(dataset, values.dims, shown)
    dataset = dataset.isel({shown[0]: is_set(dataset, x)})
    has_best = x == "ridge" and variable in SCORED and "test_error" in dataset and dataset.sizes[x] > 1
    needed = list(dict.fromkeys([*names, *["test_error"] * has_best]))
    loaded = dataset[[*needed, *([THRESHOLDS[x]] if THRESHOLDS.get(x) in dataset else [])]].compute()
    scale, (parts, labels, colours) = Scale.of(loaded, x), map(list, zip(*series(loaded, hue, shown[0]), strict=True))
    # Series of separate points stand side by side, so that none hides another.
    apart = not scale.joined.any() and len(set(shown)) > 1
    shifts = (np.arange(len(parts)) - (len(parts) - 1) / 2) * (0.6 / len(parts) if apart else 0)
    curves = [_Curve.of(part, needed, scale, shift) for part, shift in zip(parts, shifts, strict=True)]
    for index, curve in enumerate(curves):
        label = labels[index] if hue or repeated else "predicted"
        _measured(ax, curve, variable, color=colours[index], label=label, marker=MARKERS[index % len(MARKERS)])
    for name, label in beside.items():
        _reference(ax, curves, name, label, colours if hue else ["k"])
    if has_best:
        _best(ax, curves, variable, colours)
    if variable in SCORES and not learnt(variable):
        _thresholds(ax, curves, colours if hue else ["k"])
    scale.apply(ax, "x")
    if not scale.joined.any():
        ax.set_xlim(-0.5, len(scale.places) - 0.5)
    everything = np.concatenate([curve.means(name) for curve in curves for name in names])
    _ordinate(ax, variable, everything, scale)

    said = [*remarks(dataset, variable), *meanings(loaded[variable])]
    errors = [curve.estimates[variable]["standard_error"] > ROUNDING * abs(curve.means(variable)) for curve in curves]
    if any(one.any() for one in errors):
        said.insert(0, f"Means over repeats, with {CONFIDENCE:.0%} confidence intervals.")
    if np.isinf(everything).any():
        said.append("Infinite values are not drawn.")
    if ax.get_yscale() == "log" and (learnt(variable) or variable == BEST) and (everything <= ZERO_ERROR).any():
        said.append("Values that are zero, to rounding, lie below the axis.")
    return said + (
        caveats(dataset, variable) if f"predicted_{variable}" in dataset or not (repeated or variable == BEST) else []
    )
