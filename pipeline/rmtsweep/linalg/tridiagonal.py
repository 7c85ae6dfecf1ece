"""All eigenvalues and a few eigenvectors from one reduction to tridiagonal form."""

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.lapack import Each, call_each

PANEL = 32
# Rows a power of two apart compete for the same cache sets, which costs a tenth of the time at n = 1024.
PADDING = 24
TOLERANCE = 1e-11


class Reduction:
    """QᵀKQ = T for a stack of matrices held as in `triangle`. `eigenvalues` has shape (stack, n), descending."""

    def __init__(self, stack: Array) -> None:
        count, n = stack.shape[:2]
        self._stride = n + PADDING
        self._reflectors = np.empty((count, n, self._stride))
        self._reflectors[..., :n] = stack
        self._diagonal, self._off, self._tau = np.zeros((3, count, n))
        work, info = np.empty(n * PANEL), np.zeros(count, np.intc)
        reduced = Each(self._diagonal), Each(self._off), Each(self._tau)
        call_each("dsytrd", b"L", n, Each(self._reflectors), self._stride, *reduced, work, len(work), Each(info))
        if not (np.isfinite(self._diagonal).all() and np.isfinite(self._off).all()):
            raise FloatingPointError("the matrix holds NaN or infinity")
        self._ascending = self._diagonal.copy()
        call_each("dsterf", n, Each(self._ascending), Each(self._off.copy()), Each(info))
        if info.any():
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        self.eigenvalues = self._ascending[:, ::-1]

    def top(self, count: int) -> tuple[Array, Array]:
        """The largest eigenvalues, and their vectors in an array of shape (stack, count, n)."""
        values, vectors = self._pairs(slice(-count, None))
        return values[:, ::-1], vectors[:, ::-1]

    def bottom(self, count: int) -> tuple[Array, Array]:
        """The same for the smallest, ascending."""
        return self._pairs(slice(count))

    def _pairs(self, which: slice) -> tuple[Array, Array]:
        values = self._ascending[:, which].copy()
        count, n = values.shape[1], self._diagonal.shape[1]
        vectors = self._inverse_iteration(values)
        for index in np.flatnonzero(~self._sound(values, vectors)):
            every = scipy.linalg.eigh_tridiagonal(self._diagonal[index], self._off[index, :-1])[1]
            vectors[index] = every[:, which].T
        reflectors = Each(self._reflectors), self._stride, Each(self._tau)
        work, info = np.empty(count), np.zeros(1, np.intc)
        call_each("dormtr", b"L", b"L", b"N", n, count, *reflectors, Each(vectors), n, work, count, info)
        return values, vectors

    def _inverse_iteration(self, values: Array) -> Array:
        count, n = values.shape[1], self._diagonal.shape[1]
        vectors = np.zeros((len(values), count, n))
        blocks, split = np.ones(count, np.intc), np.full(1, n, np.intc)
        scratch = np.empty(5 * n), np.empty(n, np.intc), np.empty(count, np.intc), np.zeros(1, np.intc)
        tridiagonal = n, Each(self._diagonal), Each(self._off)
        call_each("dstein", *tridiagonal, count, Each(values), blocks, split, Each(vectors), n, *scratch)
        return vectors

    def _sound(self, values: Array, vectors: Array) -> Array:
        """Which matrices have orthonormal eigenvectors. Inverse iteration can fail on repeated eigenvalues."""
        off = self._off[:, None, :-1]
        residual = (self._diagonal[:, None] - values[..., None]) * vectors
        residual[..., 1:] += off * vectors[..., :-1]
        residual[..., :-1] += off * vectors[..., 1:]
        overlap = vectors @ vectors.swapaxes(1, 2) - np.eye(values.shape[1])
        small = np.abs(residual).max(axis=(1, 2)) <= TOLERANCE * np.abs(self._ascending).max(axis=1)
        return small & (np.abs(overlap).max(axis=(1, 2)) <= TOLERANCE)
