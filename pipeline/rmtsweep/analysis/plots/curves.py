"""Variables along one axis, with their confidence bands and their predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.analysis import points
from rmtsweep.analysis.best import choices
from rmtsweep.analysis.captions import explain_labels
from rmtsweep.analysis.estimates import CONFIDENCE, estimate, one_draw, remarks
from rmtsweep.analysis.plots.labels import variable_label
from rmtsweep.analysis.plots.predictions import THRESHOLDS, bend_at, caveats, threshold_of
from rmtsweep.analysis.plots.style import (
    MARKERS,
    PREDICTED,
    ZERO,
    Scale,
    check_scales,
    distinct_colours,
    in_percent,
    log_ordinate,
    series,
)
from rmtsweep.analysis.points import as_axis, declaration, dimension_of, in_order, is_set, only_shown, variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.text import ROUNDING
from rmtsweep.core.variables import Variable
from rmtsweep.summary.paths import best_position

DOTTED: dict[str, Any] = {"linestyle": ":", "linewidth": 1.2}
MARKED: dict[str, Any] = {"linestyle": "", "markersize": 3}


def _unjoined(drawn: Array) -> Array:
    """Return the points that no line reaches."""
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

    def line(self, variable: Variable) -> tuple[Array, Array]:
        values = np.where(self.joined, self.means(variable.name), np.nan)
        return bend_at(self.places, values, self.threshold) if variable.is_bent else (self.places, values)


def _measured(ax: Axes, curve: _Curve, variable: Variable, **style: Any) -> None:
    bounds = variable.bounds or (-np.inf, np.inf)
    lower, upper = (curve.estimates[variable.name][part].values.clip(*bounds) for part in ("lower", "upper"))
    places, colour = curve.places, style["color"]
    ax.plot(*curve.line(variable), color=colour, linewidth=1)
    ax.plot(places, curve.means(variable.name), **MARKED, **style)
    banded = curve.joined & np.isfinite(lower)
    ax.fill_between(places, lower, upper, where=banded.tolist(), color=colour, alpha=0.2, linewidth=0)
    bars = _unjoined(banded) & np.isfinite(lower)
    ax.vlines(places[bars], lower[bars], upper[bars], color=colour, linewidth=1)


def _reference(ax: Axes, curves: list[_Curve], variable: Variable, colours: list[Any]) -> None:
    name, label = variable.name, variable.role
    if all(np.isnan(curve.means(name)).all() for curve in curves):
        return
    style, mark = (PREDICTED, "x") if label == "predicted" else (DOTTED, "_")
    if label != "predicted" and all(np.array_equal(curve.means(name), curves[0].means(name)) for curve in curves):
        curves, colours = curves[:1], ["k"]
    for curve, colour in zip(curves, colours, strict=True):
        values = curve.means(name)
        ax.plot(*curve.line(variable), color=colour, **style)
        alone = _unjoined(curve.joined & np.isfinite(values)) & np.isfinite(values)
        ax.plot(curve.places[alone], values[alone], linestyle="", marker=mark, markersize=6, color=colour)
    key = style if any(curve.joined.any() for curve in curves) else {"linestyle": "", "marker": mark}
    ax.plot([], [], color="k", label=label, **key)


def _thresholds(ax: Axes, curves: list[_Curve], colours: list[Any]) -> None:
    style: dict[str, Any] = {"linestyle": "-.", "linewidth": 0.7}
    for curve, colour in zip(curves, colours, strict=True):
        if curve.places[0] < curve.threshold <= curve.places[-1]:
            ax.axvline(curve.threshold, color=colour, **style)
            ax.plot([], [], color="k", label="predicted threshold", **style)


def _best(ax: Axes, curves: list[_Curve], variable: str, deciding: Variable, colours: list[Any]) -> None:
    """Mark the value of the path at which each curve has the best mean of the deciding variable."""
    style: dict[str, Any] = {"linestyle": "", "marker": "*", "markersize": 8, "markeredgecolor": "k", "zorder": 3}
    for curve, colour in zip(curves, colours, strict=True):
        if np.isfinite(means := curve.means(deciding.name)).any():
            position = best_position(means, deciding)
            ax.plot(curve.places[position], curve.means(variable)[position], color=colour, **style)
            ax.plot(
                [], [], color="w", label="best, chosen on the test set" if deciding.on_test_set else "best", **style
            )


def _ordinate(ax: Axes, variable: Variable, abscissa: Scale, scale: str | None) -> None:
    """Set the vertical axis so that it suits the lines of all the panels that share it."""
    panels = ax.get_shared_y_axes().get_siblings(ax)
    means = np.concatenate(
        [line.get_ydata() for one in panels for line in one.lines if line.get_transform() is one.transData]
    )
    finite = means[np.isfinite(means)]
    if "log" in (scale, variable.scale):
        finite = finite[finite > (ZERO if variable.scale == "log" else 0)]
    is_wide = finite.size and finite.min() > 0 and finite.max() > (3 if abscissa.log else 20) * finite.min()
    scale = scale or ("log" if variable.scale == "auto" and not variable.bounds and is_wide else variable.scale)
    if scale == "log" and finite.size:
        log_ordinate(ax, finite.min(), finite.max())
        # An interval may reach below zero.
        ax.set_ylim(finite.min() / 1.5, finite.max() * 1.5)
    else:
        ax.set_yscale("linear")
        ax.autoscale(axis="y")
        ax.ticklabel_format(axis="y", useOffset=False, useMathText=True)
    if variable.unit == "%":
        in_percent(ax.yaxis)


def _drawn(dataset: xr.Dataset, variables: Sequence[str]) -> list[Variable]:
    """Return the variables that have curves of their own. A prediction is drawn with what it predicts."""
    declared = [declaration(dataset, str(variable_of(dataset, name).name)) for name in dict.fromkeys(variables)]
    if len({one.unit for one in declared}) != 1:
        raise InputError(f"one plot takes one or more variables of the same unit, not {list(variables)}")
    return [one for one in declared if one.predicts not in variables]


def _notes(dataset: xr.Dataset, curves: list[_Curve], variable: Variable, *, log: bool) -> list[str]:
    name = variable.name
    names = [name, *points.companions(dataset, name)]
    everything = np.concatenate([curve.means(one) for curve in curves for one in names])
    said = [*remarks(dataset, name), *explain_labels(dataset[name])]
    if any((curve.estimates[name]["standard_error"] > ROUNDING * abs(curve.means(name))).any() for curve in curves):
        said.insert(0, f"Means over repeats, with {CONFIDENCE:.0%} confidence intervals.")
    if np.isinf(everything).any():
        said.append("Infinite values are not drawn.")
    if log and variable.scale == "log" and (everything <= ZERO).any():
        said.append("Values that are zero, to rounding, lie below the axis.")
    predictors = dict.fromkeys(points.measure_of(dataset, one) for one in names if points.is_predicted(dataset, one))
    return said + [sentence for measure in predictors for sentence in caveats(dataset, measure)]


def draw_curves(
    ax: Axes,
    dataset: xr.Dataset,
    variables: Sequence[str],
    x: str,
    hue: str | None,
    xscale: str | None = None,
    yscale: str | None = None,
) -> list[str]:
    check_scales(xscale, yscale)
    drawn = _drawn(dataset, variables)
    values = dataset[[one.name for one in drawn]]
    shown = [dimension_of(values, name) for name in (x, hue) if name is not None]
    if x == hue:
        raise InputError(f"x and hue are both {x}")
    dataset = only_shown(dataset, values.dims, shown)
    dataset = dataset.isel({shown[0]: is_set(dataset, x)})
    on_path = [one for one in drawn if one.dims == (x,) and not one.predicts]
    deciding = {
        own.name: one for one, group in choices(dataset) for own in on_path if own in group and not one.predicts
    }
    names = [name for one in drawn for name in (one.name, *points.companions(dataset, one.name))]
    needed = list(dict.fromkeys([*names, *(one.name for one in deciding.values())]))
    loaded = dataset[[*needed, *([THRESHOLDS[x]] if THRESHOLDS.get(x) in dataset else [])]].compute()
    scale, (parts, labels, colours) = (
        Scale.of(loaded, x, xscale),
        map(list, zip(*series(loaded, hue, shown[0]), strict=True)),
    )
    # Series of separate points stand side by side, so that none hides another.
    apart = not scale.joined.any() and len(set(shown)) > 1
    shifts = (np.arange(len(parts)) - (len(parts) - 1) / 2) * (0.6 / len(parts) if apart else 0)
    curves = [_Curve.of(part, needed, scale, shift) for part, shift in zip(parts, shifts, strict=True)]
    palettes = []
    for number, own in enumerate(drawn):
        title = variable_label(dataset, own.name, unit=False)
        if not hue and len(drawn) > 1:
            labels, colours = [title], distinct_colours(number + 1)[-1:]
        elif not hue and points.is_predicted(dataset, own.name):
            labels = ["predicted"]
        # Several variables differ in their markers, as the curves of one do.
        fill: dict[str, Any] = {"markerfacecolor": "w"} if number % 2 else {}
        for index, curve in enumerate(curves):
            marker = MARKERS[(number if len(drawn) > 1 else index) % len(MARKERS)]
            _measured(ax, curve, own, color=colours[index], label=labels[index], marker=marker, **fill)
        if hue and len(drawn) > 1:
            ax.plot([], [], color="k", label=title, marker=marker, **MARKED, **fill)
        palettes.append(colours)
    for own, colours in zip(drawn, palettes, strict=True):
        for name in points.companions(dataset, own.name):
            _reference(ax, curves, declaration(dataset, name), colours if hue or len(drawn) > 1 else ["k"])
        if own.name in deciding:
            _best(ax, curves, own.name, deciding[own.name], colours)
    if any(one.has_threshold for one in drawn):
        _thresholds(ax, curves, colours if hue else ["k"])
    scale.apply(ax, "x", dataset)
    if not scale.joined.any():
        ax.set_xlim(-0.5, len(scale.places) - 0.5)
    ax.set_ylabel(",\n".join(variable_label(dataset, one.name) for one in drawn))
    _ordinate(ax, drawn[0], scale, yscale)
    return [sentence for one in drawn for sentence in _notes(dataset, curves, one, log=ax.get_yscale() == "log")]
