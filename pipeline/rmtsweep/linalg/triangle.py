"""Symmetric matrices held in one triangle of a square array.

The matrix is the upper triangle of a C-ordered array, which Fortran calls lower. Nothing here reads or writes the
rest, so that it can hold something else.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import device
from rmtsweep.linalg.lapack import Each, call_each, prepared, window

# Rows a power of two apart compete for the same cache sets, which costs a tenth of the time at n = 1024.
PADDING = 24


def empty(count: int, n: int) -> Array:
    """Return room for a stack of matrices, with a gap after each row of a large one."""
    return np.empty((count, n, n + PADDING * (n >= 512)))[..., :n]


def multiplier(matrix: Array) -> Callable[[Array], Array]:
    """Return the function that multiplies a vector by a matrix."""
    if device.holds(matrix):
        return lambda vector: device.host(matrix @ device.put(vector))
    given, product = np.zeros((2, len(matrix)))
    routine = prepared("dsymv", b"L", len(matrix), 1.0, *window(matrix), given, 1, 0.0, product, 1)

    def multiply(vector: Array) -> Array:
        given[:], product[:] = vector, 0
        routine()
        return product.copy()

    return multiply


def _each(stack: Array) -> tuple[Each, int]:
    return Each(stack), window(stack[0])[1]


def row_sums(stack: Array) -> Array:
    n, sums = stack.shape[1], np.zeros(stack.shape[:2])
    call_each("dsymv", b"L", n, 1.0, *_each(stack), np.ones(n), 1, 0.0, Each(sums), 1)
    return sums


def centre(stack: Array, degrees: Array, constant: Array | float = 0.0) -> None:
    """Replace each K of a stack, which has these row sums, by PKP + constant·11ᵀ, with P = I − 11ᵀ/n."""
    n = stack.shape[1]
    means = degrees / n
    means -= (means.mean(axis=1) + constant)[:, None] / 2
    call_each("dsyr2", b"L", n, -1.0, Each(means), 1, np.ones(n), 1, *_each(stack))


def scale(matrix: Array, factors: Array) -> None:
    """Replace K by diag(factors)·K·diag(factors)."""
    for row, factor in enumerate(factors):
        matrix[row, row:] *= factor * factors[row:]


def traces(stack: Array) -> Array:
    """Return the sum of the sizes of each matrix's diagonal entries."""
    return np.abs(stack.diagonal(axis1=-2, axis2=-1), order="C").sum(axis=-1)


def norm(matrix: Array) -> float:
    """Return the Frobenius norm, or up to √2 times it. LAPACK scales as it sums, so no square overflows."""
    # SciPy copies an array whose rows have gaps, so it is given a strip at a time.
    strips = (matrix[start : start + 128, start:] for start in range(0, len(matrix), 128))
    return 2**0.5 * math.hypot(*(scipy.linalg.lapack.dlantr("F", strip.T, uplo="L") for strip in strips))


def asymmetries(square: Array) -> Iterator[Array]:
    """Yield the differences between the mirrored entries of a whole array, in strips that transpose in the cache."""
    for start in range(0, len(square), 128):
        yield square[start : start + 128, start:] - square.T[start : start + 128, start:]


def full(matrix: Array) -> Array:
    """Return a new array with both triangles."""
    return np.where(np.tri(matrix.shape[-1], k=-1, dtype=bool), matrix.swapaxes(-1, -2), matrix)
