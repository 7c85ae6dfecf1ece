"""The sizes, colours and scales that the plots share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from rmtsweep.analysis import points
from rmtsweep.analysis.plots.labels import axis_label, number_label, setting_label, value_label
from rmtsweep.analysis.points import Labelled, in_order, spelled, values_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    # A title in a fixed place spares measuring every tick at every draw.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "legend.markerscale": 1.2,
    "legend.title_fontsize": "small",
    # Journals refuse Type 3 fonts, which are Matplotlib's default.
    "pdf.fonttype": 42,
}
# In inches: the width of a journal's column and of its page, and a line and a letter of the style's font.
COLUMN, PAGE, LINE, LETTER = 8.5 / 2.54, 17.5 / 2.54, 0.135, 0.06
SCALES = ("linear", "log")
MARKERS = "os^Dv<>"
# On a logarithmic axis a value below this is zero but for rounding, and would stretch the axis.
ZERO = 1e-12
PREDICTED: dict[str, Any] = {"linestyle": "--", "linewidth": 1.2}


def check_scales(*scales: str | None) -> None:
    for scale in scales:
        if scale not in (None, *SCALES):
            raise unknown("scale", scale, SCALES)


def in_percent(axis: Axis) -> None:
    """Label the ticks of fractions in percent, as the tables give them."""
    axis.set_major_formatter(lambda value, _: number_label(f"{round(100 * value, 10):g}"))


def distinct_colours(count: int) -> list[Any]:
    palette = [*map(colormaps["tab10"], range(10)), *map(colormaps["tab20b"], range(0, 20, 2))]
    return [palette[index % len(palette)] for index in range(count)]


def series(dataset: xr.Dataset, hue: str | None, along: str | None = None) -> list[tuple[xr.Dataset, str, Any]]:
    """Split a dataset by `hue`, and return each part with its label and its colour.

    Where `hue` lies along the dimension `along`, which is drawn, a part keeps all entries of it that have its value.
    """
    if hue is None:
        return [(dataset, "measured", distinct_colours(1)[0])]
    if points.dimension_of(dataset, hue) == along:
        each = np.array(spelled(in_order(dataset, hue), hue))
        words = list(filter(None, dict.fromkeys(each.tolist())))
        parts = [in_order(dataset, hue).isel({along: each == word}) for word in words]
    else:
        dataset = in_order(points.as_axis(dataset, hue), hue)
        words = spelled(dataset, hue)
        parts = [dataset.isel({hue: position}) for position in range(len(words))]
    ordered = points.is_numeric(dataset, hue) and len(words) > 3
    colours = list(colormaps["viridis"](np.linspace(0, 0.85, len(words)))) if ordered else distinct_colours(len(words))
    return list(zip(parts, [setting_label(dataset, hue, word) for word in words], colours, strict=True))


def log_ticks(axis: Axis, decades: float) -> None:
    """Label the powers of ten of a logarithmic axis, or 1, 2, 5 and so on where it spans less than two."""
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=8))
    plain = ticker.FuncFormatter(lambda value, _: number_label(f"{value:g}"))
    axis.set_major_formatter(plain if decades < 2 else ticker.LogFormatterMathtext())
    axis.set_minor_locator(ticker.LogLocator(subs=range(2, 10), numticks=10))
    axis.set_minor_formatter(ticker.NullFormatter())


def log_ordinate(ax: Axes, low: float, high: float) -> None:
    ax.set_yscale("log")
    log_ticks(ax.yaxis, np.log10(high / low))


def is_geometric(values: Array) -> bool:
    if len(values) < 3 or values.min() <= 0:
        return False
    even, geometric = (np.std(steps) / np.abs(steps).mean() for steps in (np.diff(values), np.diff(np.log(values))))
    return bool(geometric < even and values.max() >= 4 * values.min())


@dataclass(frozen=True)
class Scale:
    """Where the values of a parameter lie along a plot's axis.

    `joined` marks those that are numbers, between which a line has a meaning. A word among numbers, such as n=all,
    lies a step beyond them.
    """

    name: str
    values: Array
    places: Array
    words: Sequence[str]
    joined: Array
    log: bool = False

    @classmethod
    def of(cls, data: xr.Dataset, name: str, scale: str | None = None) -> "Scale":
        """Place the distinct values of an axis, or of a parameter that lies along one."""
        distinct = in_order(xr.Dataset(coords={name: pd.unique(data[name].values[points.is_set(data, name)])}), name)
        words, values, joined = spelled(distinct, name), values_of(distinct, name), points.is_quantity(distinct, name)
        if name in points.manifest_of(data).inner_values and is_geometric(values[values != 0]):
            # A logarithmic axis has no zero, so it stands apart.
            joined &= values != 0
        if joined.sum() < 2:
            return cls(name, values, np.arange(len(words), dtype=float), words, np.zeros(len(words), bool))
        places = values.astype(float)
        log = scale == "log" if scale else is_geometric(places[joined])
        if log and places[joined].min() <= 0:
            raise InputError(f"a logarithmic axis needs positive values, and {name} has {places[joined].min():g}")
        even = np.log(places[joined]) if log else places[joined]
        step = np.ptp(even) / min(len(even) - 1, 4)
        for index in np.flatnonzero(~joined):
            place = even.max() + step if np.isinf(places[index]) else even.min() - step
            places[index] = np.exp(place) if log else place
        return cls(name, values, places, words, joined, log)

    def positions(self, data: Labelled) -> list[int]:
        """Return the position among these values of each value that some data has."""
        lookup = {value: position for position, value in enumerate(self.values.tolist())}
        return [lookup[value] for value in values_of(data, self.name).tolist()]

    def edges(self) -> Array:
        """Return the edges of tiles around the places."""
        even = np.log(self.places) if self.log else self.places
        steps = np.diff(even) if len(even) > 1 else np.ones(1)
        edges = np.concatenate([even[:1] - steps[0] / 2, (even[1:] + even[:-1]) / 2, even[-1:] + steps[-1] / 2])
        return np.exp(edges) if self.log else edges

    def _number_ticks(self, axis: Axis, letters: float) -> None:
        numbers = self.places[self.joined]
        low, high = numbers.min(), numbers.max()
        if not self.log:
            whole = bool((numbers % 1 == 0).all())
            axis.set_major_locator(ticker.MaxNLocator(min(int(letters / 5) + 1, 6), steps=[1, 2, 5, 10], integer=whole))
        elif low >= 1 / 8 and np.mean(np.log2(numbers) % 1 == 0) > 0.6:
            # Sizes are often powers of two, and are then read off best at those.
            powers = range(math.ceil(np.log2(low)), math.floor(np.log2(high)) + 1)
            step = math.ceil(len(powers) * (len(f"{high:.0f}") + 2) / letters)
            axis.set_ticks([2.0**power for power in powers if power % step == 0])
            axis.set_major_formatter("{x:.10g}")
            axis.set_minor_locator(ticker.NullLocator())
        elif high < 20 * low and np.diff(np.log(numbers)).min() > np.log(high / low) * 5 / letters:
            axis.set_ticks(numbers)
            axis.set_major_formatter(lambda value, _: number_label(f"{value:g}"))
            axis.set_minor_locator(ticker.NullLocator())
        else:
            log_ticks(axis, np.log10(high / low))

    def apply(self, ax: Axes, which: str, dataset: xr.Dataset) -> None:
        axis = ax.xaxis if which == "x" else ax.yaxis
        ax.set(**{f"{which}label": axis_label(dataset, self.name), f"{which}scale": "log" if self.log else "linear"})
        # About how many letters fit along the axis.
        letters = ax.bbox.width / ax.figure.dpi * 72 / (0.55 * rcParams["font.size"])
        words = [value_label(dataset, self.name, word, 18) for word in np.array(self.words)[~self.joined].tolist()]
        if not self.joined.any():
            slanted = which == "x" and len(words) * (1 + max(map(len, self.words))) > letters
            turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
            axis.set_ticks(self.places, words, **turn)
            return
        self._number_ticks(axis, letters)
        if words:
            # The ticks of numbers end where the numbers do.
            low, high = self.places[self.joined].min(), self.places[self.joined].max()
            major, minor = (
                [tick for tick in ticks if low <= tick <= high]
                for ticks in (axis.get_majorticklocs(), axis.get_minorticklocs())
            )
            axis.set_ticks(
                [*major, *self.places[~self.joined]], [*axis.get_major_formatter().format_ticks(major), *words]
            )
            axis.set_ticks(minor, minor=True)
