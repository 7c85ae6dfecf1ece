"""One Gram matrix for every kernel of a draw, sharing its array with the kernel at hand."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Protocol

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.linalg.matrices import Whole
from rmtsweep.linalg.threads import for_each
from rmtsweep.linalg.tiled import WHOLE, product, spans, squares
from rmtsweep.linalg.triangle import empty, full

# Fixed, so that the number of threads moves no bit. A tile's temporaries stay in the cache.
STRIP, WIDE = 128, 512
KEPT_PRODUCTS = 2**24
# Small kernels are computed for several draws at once, up to so many entries.
TOGETHER = 2**16
_UPPER = ~np.tri(STRIP, k=-1, dtype=bool)


class Entries(Protocol):
    """A kernel on given samples, or on those of each draw in a stack. Its arrays then have one more axis in front."""

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        """Return K[rows, columns] from Gram[rows, columns], which it leaves unchanged."""

    def diagonal(self) -> Array: ...


def strips_of(n: int) -> list[slice]:
    """Cut n rows into even strips. A corner is computed on both sides of the diagonal, so few rows take low ones."""
    return spans(0, n, math.ceil(n / math.ceil(n / (STRIP if n > 4 * STRIP else STRIP // 2))))


def _together(count: int, rows: slice, columns: int) -> list[slice]:
    return spans(0, count, max(TOGETHER // ((rows.stop - rows.start) * columns), 1))


@contextmanager
def _row_by_row() -> Iterator[None]:
    """Keep NumPy from copying the rows of a tile into a buffer, which takes longer than a product with them."""
    with np.errstate():
        np.setbufsize(STRIP)
        yield


class Gram:
    """The Gram matrices xxᵀ of a stack of draws. They lie below the diagonal, and `kernel` fills the triangle above.

    What lies right of a strip's corner is stored as far from the bottom as the strip is from the top. It fits there
    as it is, so no tile is ever transposed.
    """

    def __init__(self, x: Array) -> None:
        count, n = x.shape[:2]
        # Kernels of one draw share their copy in single precision, as a new array takes longer than a copy.
        self._room = cache(partial(np.empty, (count, n, n), np.float32))
        self._stack = empty(count, n)
        self._strips = strips_of(n)
        self._corners: dict[int, Array] = {}

        def multiply(rows: slice) -> None:
            self._corners[rows.start] = x[:, rows] @ x[:, rows].swapaxes(1, 2)
            np.matmul(x[:, rows], x[:, rows.stop :].swapaxes(1, 2), out=self._right_of(rows))

        for_each(multiply, self._strips)
        diagonals = [self._corners[rows.start].diagonal(axis1=1, axis2=2) for rows in self._strips]
        self.squared_norms = np.concatenate(diagonals, axis=1)

    def _right_of(self, rows: slice) -> Array:
        n = self._stack.shape[1]
        return self._stack[:, n - rows.stop : n - rows.start, : n - rows.stop]

    def kernel(self, entries: Callable[[Array], Entries], *, definite: bool = True) -> Whole:
        """Return the kernel that `entries(squared_norms)` defines. It replaces the one returned before."""
        count, n = self._stack.shape[:2]
        kernels = [(draws, entries(self.squared_norms[draws])) for draws in _together(count, self._strips[0], n)]

        @_row_by_row()
        def fill(rows: slice) -> None:
            size, corners, right = rows.stop - rows.start, self._corners[rows.start], self._right_of(rows)
            for draws, kernel in kernels:
                corner = kernel.block(corners[draws], rows, rows)
                np.copyto(self._stack[draws, rows, rows], corner, where=_UPPER[:size, :size])
                for columns in spans(rows.stop, n, WIDE):
                    tile = right[draws, :, columns.start - rows.stop : columns.stop - rows.stop]
                    self._stack[draws, rows, columns] = kernel.block(tile, rows, columns)

        for_each(fill, self._strips)
        return Whole(self._stack, definite=definite, room=self._room)


class TrainingGram:
    """The inner products of the first n samples of each draw in a stack with all of its samples.

    The first kernel takes their place. They are kept from the second on if they are few, since fresh memory for many
    takes as long as multiplying again.
    """

    def __init__(self, x: Array, n: int) -> None:
        self._x, self._n, self._is_first = x, n, True
        self._kept: tuple[Array, Array] | None = None

    def _products(self) -> tuple[Array, Array]:
        own, others = self._x[:, : self._n], self._x[:, self._n :]
        return squares(own.mT), product(own, others.mT, np.empty((len(own), self._n, others.shape[1])))

    def kernels(self, entries: Callable[[Array], Entries]) -> tuple[Array, Array]:
        """Return the kernels of the first n samples, held as in `triangle`, and those between them and the others."""
        (count, total), n, strips = self._x.shape[:2], self._n, strips_of(self._n)
        products = results = self._kept or self._products()
        if not self._is_first and n * total <= KEPT_PRODUCTS:
            self._kept, results = products, (np.zeros(products[0].shape), np.empty(products[1].shape))
        self._is_first, others = False, self._x[:, n:]
        norms = np.concatenate([products[0].diagonal(axis1=1, axis2=2), np.vecdot(others, others)], axis=1)
        kernels = [(draws, entries(norms[draws])) for draws in _together(count, strips[0], max(n, total - n))]

        @_row_by_row()
        def fill(rows: slice) -> None:
            for columns in [rows, *spans(rows.stop, n, WIDE), *spans(n, total, WIDE)]:
                side = int(columns.start >= n)
                own = slice(columns.start - side * n, columns.stop - side * n)
                for draws, kernel in kernels:
                    tile = products[side][draws, rows, own]
                    tile = kernel.block(full(tile) if columns == rows and n > WHOLE else tile, rows, columns)
                    if not np.isfinite(tile).all():
                        raise FloatingPointError("the matrix holds NaN or infinity")
                    results[side][draws, rows, own] = tile

        for_each(fill, strips)
        return results


def gram_cost(n: int, p: int) -> Cost:
    return Cost((PER_FLOP * p + 2e-9) * n**2, n**2 + n * min(n, STRIP))
