"""The angles between the samples of one draw, computed once for all the activations that need them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.linalg.gram import STRIP
from rmtsweep.models.closed_forms import arcsine


def angles_cost(n: int) -> Cost:
    return Cost(0, n * (n + STRIP) // 2)


class Angles:
    """For the tiles of a Gram matrix of n rows. They lie in one array, which the system maps faster than many."""

    def __init__(self, n: int) -> None:
        self._free = np.empty(int(angles_cost(n).floats))
        self._tiles: dict[tuple[int, int], Array] = {}
        self._turn = threading.Lock()

    def of(self, rows: slice, columns: slice, g: Array, u: Array, v: Array) -> Array:
        key = rows.start, columns.start
        if key not in self._tiles:
            with self._turn:
                tile, self._free = self._free[: g.size].reshape(g.shape), self._free[g.size :]
            self._tiles[key] = arcsine(g, u, v, out=tile)
        return self._tiles[key]


@dataclass(frozen=True)
class WithAngles:
    """A formula in (g, u, v) that takes the `angles` too, on samples of these squared norms."""

    formula: Callable[..., Array]
    angles: Angles
    squared_norms: Array

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        u, v = self.squared_norms[rows, None], self.squared_norms[None, columns]
        return self.formula(gram, u, v, angles=self.angles.of(rows, columns, gram, u, v))

    def diagonal(self) -> Array:
        return self.formula(self.squared_norms, self.squared_norms, self.squared_norms)
