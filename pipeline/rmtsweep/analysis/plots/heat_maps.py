"""A variable over two axes, with the predicted detection threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps, patheffects
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from rmtsweep.analysis.estimates import estimate, one_draw, remarks
from rmtsweep.analysis.plots.labels import variable_label
from rmtsweep.analysis.plots.predictions import THRESHOLDS, caveats
from rmtsweep.analysis.plots.style import ZERO, Scale, in_percent
from rmtsweep.analysis.points import as_axis, declaration, dimension_of, in_order, is_learnt, only_shown, variable_of
from rmtsweep.core.errors import InputError


def _threshold(ax: Axes, dataset: xr.Dataset, x: Scale, y: Scale) -> list[str]:
    gap, other = (x, y) if x.name in THRESHOLDS else (y, x)
    if THRESHOLDS.get(gap.name) not in dataset or not gap.joined.any():
        return []
    # The threshold in a gap is the same at every value of that gap, of which some may not be computed yet.
    limits = np.fmax.reduce(dataset[THRESHOLDS[gap.name]].transpose(gap.name, other.name).values)
    outline = [patheffects.withStroke(linewidth=3, foreground="white")]
    style: dict[str, Any] = {"color": "crimson", "path_effects": outline, "markersize": 3.5, "linewidth": 1.3}
    line, dots = ((np.where(mask, limits, np.nan), other.places) for mask in (other.joined, True))
    order = 1 if gap is x else -1
    ax.plot(*line[::order], **style)
    label = "predicted threshold" if np.isfinite(limits).any() else None
    ax.plot(*dots[::order], linestyle="", marker="o", label=label, **style)
    low, high = gap.edges()[[0, -1]]
    outside = ((limits < low) | (limits > high)).any()
    said = [f"The threshold in {gap.name} is not drawn where it is infinite or off the map."] if outside else []
    return said + caveats(dataset)


def colour_bar(axes: Sequence[Axes], dataset: xr.Dataset, variable: str, **options: Any) -> None:
    """Add one colour bar beside heat maps that share their scale."""
    bar = axes[0].figure.colorbar(axes[0].collections[-1], ax=axes, label=variable_label(dataset, variable), **options)
    if declaration(dataset, variable).unit == "%":
        in_percent(bar.ax.yaxis)


def draw_heat_map(
    ax: Axes, dataset: xr.Dataset, variable: str, x: str, y: str, norm: Normalize | None = None
) -> list[str]:
    """Draw a variable's means over two axes."""
    values = variable_of(dataset, variable)
    shown = [dimension_of(values, name) for name in (x, y)]
    if shown[0] == shown[1]:
        raise InputError(f"x and y both lie along {shown[0]}")
    dataset = only_shown(dataset, values.dims, shown)
    for name in (x, y):
        dataset = in_order(as_axis(dataset, name), name)
    means = estimate(dataset[variable], one_draw(dataset))["mean"].transpose(y, x).values
    across, up = Scale.of(dataset, x), Scale.of(dataset, y)
    if norm is None and declaration(dataset, variable).scale == "log" and (means[np.isfinite(means)] > ZERO).all():
        norm = LogNorm()
    colours = colormaps["viridis"].with_extremes(bad="0.85")
    ax.pcolormesh(across.edges(), up.edges(), np.ma.masked_invalid(means), cmap=colours, norm=norm)
    said = [] if is_learnt(dataset, variable) else _threshold(ax, dataset, across, up)
    across.apply(ax, "x", dataset)
    up.apply(ax, "y", dataset)
    ax.set(xlim=across.edges()[[0, -1]], ylim=up.edges()[[0, -1]])
    grey = [] if np.isfinite(means).all() else ["Grey tiles have no finite result."]
    return [*(["Means over repeats."] if "repeat" in values.dims else []), *grey, *remarks(dataset, variable), *said]
