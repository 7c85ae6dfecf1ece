"""A grid: the values of every parameter, some of which are axes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Value

# The number that a word becomes in a coordinate that has numbers too.
STAND_INS = {"inf": math.inf, "all": math.inf, "auto": 0}

# The driver holds a few bytes for each cell.
MAX_CELLS = 10**8


def coordinate(name: str, values: Sequence[Value]) -> list[Any]:
    """The values as the archive's coordinate holds them: all numbers, or all text. "inf" is a number."""
    if set(values) != {"inf"} and all(isinstance(value, str) for value in values):
        return list(values)
    numbers = [STAND_INS.get(value, value) if isinstance(value, str) else value for value in values]
    if any(isinstance(value, str) for value in numbers):
        raise InputError(f"grid.{name} mixes text and numbers: {list(values)}")
    return numbers


def ordered(name: str, values: Iterable[Value]) -> tuple[Value, ...]:
    """The distinct values, in the order of their coordinate."""
    distinct = list(set(values))
    return tuple(value for _, value in sorted(zip(coordinate(name, distinct), distinct, strict=True)))


def check_size(cells: int, what: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{what} has {cells:,} trials, and one archive holds at most {MAX_CELLS:,}; split the sweep")


@dataclass(frozen=True)
class Grid:
    """`values` is in the declared order of the parameters, each sorted. A parameter that is no axis has one value."""

    values: dict[str, tuple[Value, ...]]
    axes: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.values[name]) for name in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def restricted(self, names: Iterable[str]) -> "Grid":
        """The grid of these parameters alone."""
        kept = set(names)
        values = {name: values for name, values in self.values.items() if name in kept}
        return Grid(values, tuple(name for name in self.axes if name in kept))

    def point(self, index: int) -> dict[str, Any]:
        """The value of every parameter at a flat index."""
        point = {name: values[0] for name, values in self.values.items()}
        for name in reversed(self.axes):
            index, position = divmod(index, len(self.values[name]))
            point[name] = self.values[name][position]
        return point

    def positions(self, name: str, values: Iterable[Value]) -> Array:
        """Where these values lie along a parameter."""
        lookup = {value: position for position, value in enumerate(self.values[name])}
        return np.array([lookup[value] for value in values], dtype=np.intp)

    def offsets(self, part: "Grid") -> Array:
        """What each point of a part of this grid adds to the flat index. Parameters that it lacks add nothing."""
        offsets = np.zeros(1, np.intp)
        for name, values in part.values.items():
            if name in self.axes:
                stride = math.prod(self.shape[self.axes.index(name) + 1 :])
                offsets = (offsets[:, None] + stride * self.positions(name, values)).ravel()
        return offsets

    def as_config(self) -> dict[str, Any]:
        """As under `grid` in a config: a list for an axis, a single value otherwise."""
        return {name: list(values) if name in self.axes else values[0] for name, values in self.values.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Grid":
        values = {name: tuple(value) if isinstance(value, list) else (value,) for name, value in config.items()}
        return cls(values, tuple(name for name, value in config.items() if isinstance(value, list)))

    def label(self, index: int) -> str:
        """The values of the axes at a flat index, for a message."""
        point = self.point(index)
        return " ".join(f"{name}={point[name]}" for name in self.axes)
