"""A plot that stands alone, and so carries its own title and legend."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr
from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rmtsweep.analysis.captions import fixed_settings, settings_of
from rmtsweep.analysis.estimates import remarks
from rmtsweep.analysis.plots.labels import literal, relabelled, settings_label, with_labels
from rmtsweep.analysis.plots.predictions import OUTSIDE
from rmtsweep.analysis.plots.style import COLUMN, LETTER, LINE, PAGE, STYLE
from rmtsweep.analysis.points import as_axis, axes_of
from rmtsweep.core.errors import InputError


def legend_entries(axes: Iterable[Axes]) -> dict[str, Any]:
    """Return each label once, with its first handle. "measured" is left out where it would stand alone."""
    entries: dict[str, Any] = {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    return entries if entries.keys() - {"measured"} else {}


def outer_legend(figure: Figure, entries: Mapping[str, Any], loc: Any, title: str = "") -> float:
    """Add a legend where it hides nothing, in as few rows as fit, and return its height in inches."""
    if not (entries or title):
        return 0
    for columns in sorted({math.ceil(len(entries) / rows) for rows in range(1, len(entries) + 1)} | {1}, reverse=True):
        legend = figure.legend(entries.values(), entries, loc=loc, ncols=columns, title=title)
        box = legend.get_window_extent()
        if box.width < 0.98 * figure.bbox.width or columns == 1:
            break
        legend.remove()
    return box.height / figure.dpi


@dataclass(frozen=True)
class Plot:
    """A drawing of some `variables` of a dataset, with the user's `labels`, and with or without a `title`."""

    dataset: xr.Dataset
    variables: Sequence[str]
    draw: Callable[[Axes, xr.Dataset], list[str]]
    labels: Mapping[Any, str] | None
    title: bool

    def __post_init__(self) -> None:
        # Matplotlib reads this only when the user saves the figure, so it cannot be set for the drawing alone.
        rcParams["pdf.fonttype"] = STYLE["pdf.fonttype"]

    def _texts(self, axes: Sequence[Axes], said: Iterable[str], inches: float) -> tuple[str, dict[str, Any], str]:
        """Label the axes, and return the title, the legend's entries and the caveats that the legend must carry."""
        dataset, width = with_labels(self.dataset, self.labels), max(int(inches / LETTER), 30)
        for label in (axis.label for ax in axes for axis in (ax.xaxis, ax.yaxis)):
            label.set_text(relabelled(dataset, label.get_text(), label.get_text()))
        entries = {relabelled(dataset, label, label): handle for label, handle in legend_entries(axes).items()}
        said = list(dict.fromkeys(said))
        if not self.title:
            caveats = [OUTSIDE, *(one for name in self.variables if name in dataset for one in remarks(dataset, name))]
            return "", entries, literal(" ".join(one for one in said if one in caveats), width, 12)
        single = dataset.isel({dim: 0 for dim in [*axes_of(dataset), "repeat"] if dataset.sizes.get(dim) == 1})
        settings = settings_of(single, self.variables)
        del settings["seed"]
        parts = [settings_label(single, settings, width), literal(" ".join(said), width, 12)]
        return "\n".join(filter(None, parts)), entries, ""

    def on(self, ax: Axes | None) -> Axes:
        """Draw on the user's axis in the user's style, or else on a new figure."""
        if ax is None:
            return self.figure().axes[0]
        said = self.draw(ax, with_labels(self.dataset, self.labels))
        title, entries, caveats = self._texts([ax], said, 0.9 * ax.bbox.width / ax.figure.dpi)
        if title:
            ax.set_title(title, fontsize="small")
        if entries or caveats:
            ax.legend(entries.values(), entries, fontsize="small", title=caveats, title_fontsize="x-small")
        return ax

    def figure(self, row: str | None = None, col: str | None = None) -> Figure:
        """Draw on a new figure at its size in print, with a panel for each value of `row` and of `col`."""
        # Importing pyplot picks a backend, which a caller with an axis of its own has no need of.
        from matplotlib import pyplot

        dataset, facets = with_labels(self.dataset, self.labels), [name for name in (row, col) if name]
        for name in facets:
            dataset = as_axis(dataset, name)
        if not set(facets) <= set(dataset.dims) or len(set(facets)) < len(facets):
            raise InputError(f"row={row} and col={col} lie along one axis")
        rows, columns = (dataset.sizes[name] if name else 1 for name in (row, col))
        width, height = (COLUMN, 2.3 if rows == 1 else 1.7) if columns == 1 else (PAGE, 2.0)
        figure = pyplot.figure(figsize=(width, rows * height), dpi=200, layout="constrained")
        with rc_context(STYLE):
            axes, said = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel().tolist(), []
            for index, ax in enumerate(axes):
                panel = dataset.isel(
                    {name: at for name, at in zip((row, col), divmod(index, columns), strict=True) if name}
                )
                said += self.draw(ax, panel)
                ax.set_title(settings_label(panel, fixed_settings(panel, facets), int(width / columns / LETTER)))
                ax.label_outer()
            title, entries, caveats = self._texts(axes, said, width - 0.6)
            if title:
                (figure.suptitle if facets else axes[0].set_title)(title, fontsize="small")
            more = outer_legend(figure, entries, "outside lower center", caveats) + LINE * len(title.splitlines())
            figure.set_figheight(rows * height + more)
            for ax in figure.axes:
                # Ticks are made when the figure is drawn, which is after this style has been left.
                ax.tick_params(labelsize=STYLE["font.size"])
        return figure
