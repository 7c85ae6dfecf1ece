"""A matrix in single precision. Products with a large one wait for memory, and so take half as long."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.lapack import prepared

# Smaller matrices stay in the cache, and gain nothing.
SINGLE_FROM = 2048
ROWS = 32


def fits(size: float) -> bool:
    """Say whether a matrix of this size is far from both ends of the range of single precision."""
    return 1e-8 < size < 1e30


class Single:
    """A copy in `room` of a matrix that is held as in `triangle`, and whose norm is at most `size`.

    Its indices are reversed, which puts it in the triangle that BLAS multiplies faster.
    """

    def __init__(self, matrix: Array, size: float, room: Array) -> None:
        # Scaling takes longer than copying, and is needed only near the ends of the range.
        self._scale = 1.0 if fits(size) else size or 1.0
        # A few entries below the diagonal come along, whatever they hold.
        with np.errstate(all="ignore"):
            for start in range(0, len(matrix), ROWS):
                part = np.s_[start : start + ROWS, start:]
                room[::-1, ::-1][part] = matrix[part] if self._scale == 1 else matrix[part] / self._scale
        n, one = len(room), np.ones(1, np.float32)
        self._vector, self._product = np.empty((2, n), np.float32)
        self._multiply = prepared("ssymv", b"U", n, one, room, n, self._vector, 1, one, self._product, 1)

    def multiply(self, vector: Array) -> Array:
        self._vector[::-1], self._product[:] = vector, 0
        self._multiply()
        return np.multiply(self._product[::-1], self._scale, dtype=float)
