"""One Gram matrix for every kernel of a draw, sharing its array with the kernel at hand."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.linalg.matrices import Whole

# Fixed, so that the number of threads moves no bit. A tile's temporaries fit in the second-level cache.
STRIP = 128


class Entries(Protocol):
    """A kernel on given samples."""

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        """K[rows, columns] from Gram[rows, columns], which it leaves unchanged."""

    def diagonal(self) -> Array: ...


class Gram:
    """xxᵀ for a stack of draws. It lives below the diagonal, and `kernel` fills the triangle above."""

    def __init__(self, x: Array, threads: int = 1) -> None:
        count, n = x.shape[:2]
        self._threads = threads
        self._stack = np.empty((count, n, n))
        self._strips = [slice(start, min(start + STRIP, n)) for start in range(0, n, STRIP)]
        self._corners: dict[int, Array] = {}

        def multiply(rows: slice) -> None:
            self._corners[rows.start] = x[:, rows] @ x[:, rows].swapaxes(1, 2)
            np.matmul(x[:, rows], x[:, : rows.start].swapaxes(1, 2), out=self._stack[:, rows, : rows.start])

        self._each_strip(multiply)
        diagonals = [self._corners[rows.start].diagonal(axis1=1, axis2=2) for rows in self._strips]
        self.squared_norms = np.concatenate(diagonals, axis=1)

    def _each_strip(self, work: Callable[[slice], None]) -> None:
        if self._threads == 1 or len(self._strips) == 1:
            for rows in self._strips:
                work(rows)
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(work, reversed(self._strips)))

    def _tiles(self, index: int, rows: slice) -> list[tuple[slice, Array]]:
        """The columns and the entries of each tile of one strip of one draw, up to and including the diagonal."""
        left = self._strips[: rows.start // STRIP]
        corner = (rows, self._corners[rows.start][index])
        return [*((columns, self._stack[index, rows, columns]) for columns in left), corner]

    def kernel(self, entries: Callable[[Array], Entries], *, definite: bool = True) -> Whole:
        """The kernel that `entries(squared_norms)` defines. It replaces the one returned before."""
        kernels = [entries(norms) for norms in self.squared_norms]

        def fill(rows: slice) -> None:
            for index, kernel in enumerate(kernels):
                for columns, tile in self._tiles(index, rows):
                    self._stack[index, columns, rows] = kernel.block(np.ascontiguousarray(tile), rows, columns).T

        self._each_strip(fill)
        return Whole(self._stack, definite=definite)


def gram_cost(n: int, p: int) -> Cost:
    return Cost((PER_FLOP * p + 2e-9) * n**2, n**2 + n * min(n, STRIP))
