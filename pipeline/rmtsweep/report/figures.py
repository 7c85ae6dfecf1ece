"""Panels laid out as a figure, and that figure as PNG and PDF."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from rmtsweep.analysis.captions import explain_labels, fixed_settings, settings_of, settings_text
from rmtsweep.analysis.plots.heat_maps import colour_bar
from rmtsweep.analysis.plots.labels import literal, settings_label
from rmtsweep.analysis.plots.standalone import legend_entries, outer_legend
from rmtsweep.analysis.plots.style import COLUMN, LETTER, LINE, PAGE
from rmtsweep.report.excerpts import Excerpt

Draw = Callable[[Axes], list[str]]

DPI = 200


@dataclass(frozen=True)
class Picture:
    """A finished figure. Its `note` is also set within the files, so that it goes wherever they go."""

    name: str
    title: str
    note: str
    left_out: list[str]
    width: float
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Panel:
    """One panel of a figure, under its `settings`. `draw` returns its notes, and None leaves its place blank."""

    settings: dict[str, str]
    draw: Draw | None


def panels_of(excerpt: Excerpt, data: xr.Dataset, draw: Callable[..., list[str]], *arguments: Any) -> list[Panel]:
    def panel(point: xr.Dataset) -> Panel:
        return Panel(fixed_settings(point, excerpt.facets), lambda ax: draw(ax, point, *arguments))

    return [panel(data.isel(positions)) for positions in excerpt.panels()]


def _columns(excerpt: Excerpt, count: int) -> int:
    last = excerpt.present.sizes[excerpt.facets[-1]] if excerpt.facets else 1
    if count <= 4:
        return 2 if count == 4 else count
    return 3 if last == 3 or count in (5, 6, 9) else 4


def _saved(figure: Figure, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, **options)
    return file.getvalue()


def render(
    name: str,
    title: str,
    excerpt: Excerpt,
    data: xr.Dataset,
    panels: Sequence[Panel],
    *,
    remarks: Sequence[str] = (),
    columns: int | None = None,
    share_y: bool = False,
    coloured: str | None = None,
) -> Picture:
    columns = columns or _columns(excerpt, len(panels))
    rows, width = math.ceil(len(panels) / columns), COLUMN if columns == 1 else PAGE
    layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.05)
    figure = Figure((width, width), DPI, layout=layout)
    FigureCanvasAgg(figure)
    axes, said = list[Axes](), list(remarks)
    titles = [settings_label(data, panel.settings, int((width / columns - 0.3) / LETTER)) for panel in panels]
    for index, panel in enumerate(panels):
        if panel.draw:
            axes.append(figure.add_subplot(rows, columns, index + 1, sharey=axes[0] if share_y and axes else None))
            said += panel.draw(axes[-1])
            axes[-1].set_title(titles[index])
            if share_y and index % columns:
                axes[-1].tick_params(labelleft=False)
                axes[-1].set_ylabel("")
    if coloured:
        colour_bar(axes, data, coloured, aspect=15 * rows, pad=0.02)
    # Predictions and notes are loaded with what is measured, and it is the first variable that the figure is of.
    settings = settings_text(settings_of(data, list(map(str, data.data_vars))[:1]))
    note = " ".join(dict.fromkeys([f"At {settings}.", *explain_labels(data), *said]))
    footer = literal(note, int(1.1 * width / LETTER), 30)
    figure.supxlabel(footer, x=0.01, ha="left", fontsize="small", color="0.25")
    row = {1: 2.4, 2: 2.3, 3: 1.9}.get(columns, 1.6)
    row += LINE * max(title.count("\n") for title in titles)
    row += 0.5 * any(label.get_rotation() for label in axes[0].get_xticklabels())
    legend = outer_legend(figure, legend_entries(axes), "outside upper center")
    figure.set_size_inches(width, rows * row + legend + LINE * (footer.count("\n") + 2))
    # Left to savefig, the layout would be found again for each format, each time with a draw of its own.
    layout.execute(figure)
    figure.set_layout_engine(None)
    png, pdf = _saved(figure, "png"), _saved(figure, "pdf", metadata={"CreationDate": None})
    return Picture(name, title, note, excerpt.left_out, width, png, pdf)
