"""Text, colours and scales that the plots share."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from rmtsweep.analysis.points import Labelled, is_numeric, is_stand_in, spelled
from rmtsweep.core.arrays import Array

MARKERS = "os^Dv<>"
PREDICTED: dict[str, Any] = {"linestyle": "--", "linewidth": 1.2}


def literal(text: str, width: int = 24, lines: int = 3) -> str:
    """Text, wrapped, that Matplotlib shows as it is: not as mathematics, and not hidden from a legend."""
    wrapped = "\n".join(textwrap.wrap(text, width, max_lines=lines, placeholder="…", break_on_hyphens=False))
    return (" " if wrapped.startswith("_") else "") + wrapped.replace("$", r"\$")


def distinct_colours(count: int) -> list[Any]:
    palette = [*map(colormaps["tab10"], range(10)), *map(colormaps["tab20b"], range(0, 20, 2))]
    return [palette[index % len(palette)] for index in range(count)]


def series(data: Labelled, hue: str | None) -> list[tuple[dict[str, int], str, Any]]:
    """For each value of an axis: its selection, its label and its colour."""
    if hue is None:
        return [({}, "measured", distinct_colours(1)[0])]
    words = spelled(data, hue)
    ordered = is_numeric(data, hue) and len(words) > 3
    colours = list(colormaps["viridis"](np.linspace(0, 0.85, len(words)))) if ordered else distinct_colours(len(words))
    return [({hue: index}, literal(f"{hue}={word}", 32), colours[index]) for index, word in enumerate(words)]


def plain_log_ticks(axis: Axis, decades: float) -> None:
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def log_ordinate(ax: Axes, low: float, high: float) -> None:
    ax.set_yscale("log")
    plain_log_ticks(ax.yaxis, np.log10(high / low))


def _is_geometric(values: Array) -> bool:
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
    places: Array
    words: Sequence[str]
    joined: Array
    log: bool = False

    @classmethod
    def of(cls, data: Labelled, name: str) -> "Scale":
        words, values = spelled(data, name), data[name].values
        joined = np.array([is_numeric(data, name) and not is_stand_in(name, value) for value in values.tolist()])
        if joined.sum() < 2:
            return cls(name, np.arange(len(words), dtype=float), words, np.zeros(len(words), bool))
        places = values.astype(float)
        log = _is_geometric(places[joined])
        even = np.log(places[joined]) if log else places[joined]
        step = np.ptp(even) / min(len(even) - 1, 4)
        for index in np.flatnonzero(~joined):
            place = even.max() + step if np.isinf(places[index]) else even.min() - step
            places[index] = np.exp(place) if log else place
        return cls(name, places, words, joined, log)

    def edges(self) -> Array:
        """Of cells around the places."""
        even = np.log(self.places) if self.log else self.places
        steps = np.diff(even) if len(even) > 1 else np.ones(1)
        edges = np.concatenate([even[:1] - steps[0] / 2, (even[1:] + even[:-1]) / 2, even[-1:] + steps[-1] / 2])
        return np.exp(edges) if self.log else edges

    def _ticked(self, letters: float) -> list[int]:
        """The values whose labels have room, words first."""
        even = np.log(self.places) if self.log else self.places
        kept: list[int] = []
        for index in np.argsort(self.joined, kind="stable").tolist():
            room = [
                (len(self.words[index]) + len(self.words[other]) + 3) / (2 * letters) * np.ptp(even) for other in kept
            ]
            if (np.abs(even[kept] - even[index]) >= room).all():
                kept.append(index)
        return sorted(kept)

    def apply(self, ax: Axes, which: str) -> None:
        axis = ax.xaxis if which == "x" else ax.yaxis
        ax.set(**{f"{which}label": literal(self.name)} | ({f"{which}scale": "log"} if self.log else {}))
        axis.set_minor_locator(ticker.NullLocator())
        # About how many letters fit along the axis.
        letters = ax.bbox.width / ax.figure.dpi * 72 / (0.55 * rcParams["font.size"])
        if not self.joined.any():
            slanted = which == "x" and len(self.words) * (1 + max(map(len, self.words))) > letters
            turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
            axis.set_ticks(self.places, [literal(word, 18, 2) for word in self.words], **turn)
        elif self.log or len(self.words) <= 8 or not self.joined.all():
            kept = self._ticked(letters)
            axis.set_ticks(self.places[kept], [self.words[index] for index in kept])
        else:
            whole = bool((self.places % 1 == 0).all())
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
