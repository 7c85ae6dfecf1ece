"""All eigenvalues and a few eigenvectors of a large matrix, by way of a band (Bischof, Lang and Sun, 2000).

Half of a direct reduction to tridiagonal form is matrix-vector products, which wait for memory. A reduction to a band
is all matrix products, and the band is small enough for the cache.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import device, tiled
from rmtsweep.linalg.lapack import call
from rmtsweep.linalg.threads import for_each
from rmtsweep.linalg.triangle import PADDING
from rmtsweep.linalg.tridiagonal import CANCELLED, TOLERANCE, Reduction, ShiftedSolver

WIDTH = 48
SOLVES = 3
# Below this order the direct reduction is as fast.
BANDED_FROM = 2816


def reduced(stack: Array) -> "Reduction | BandReduction":
    if device.holds(stack) or device.takes(stack.shape[1]):
        return device.solvers().Reduction(stack)
    return Reduction(stack) if stack.shape[1] < BANDED_FROM else BandReduction(stack)


def shifted_solver(matrix: Array) -> "ShiftedSolver | ShiftedBandSolver":
    if device.takes(matrix.shape[-1]):
        return device.solvers().ShiftedSolver(matrix)
    return ShiftedSolver(matrix) if matrix.shape[-1] < BANDED_FROM else ShiftedBandSolver(matrix)


def solved_together(count: int, order: int) -> Sequence[int | slice]:
    """Return indices into a stack for `shifted_solver`, which takes all at once unless the matrices are large."""
    return range(count) if device.takes(order) or order >= BANDED_FROM else [slice(None)]


class BandReduction:
    """A reduction by way of a band, with the methods of `Reduction`."""

    def __init__(self, stack: Array) -> None:
        self._bands, self._n = [_Band(matrix) for matrix in stack], stack.shape[1]
        self.eigenvalues = np.array([band.ascending[::-1] for band in self._bands])

    def ends(self, sign: int, count: int) -> Array:
        return self.eigenvalues[:, ::sign][:, :count]

    def vectors(self, sign: int, values: Array) -> Array:
        count = values.shape[1]
        start = self._n - count if sign > 0 else 0
        return np.array([band.vectors(start, start + count)[::-sign] for band in self._bands])


class _Band:
    """The reduction QᵀKQ = B of one matrix, held as in `triangle`, to a band. `ascending` has its eigenvalues."""

    def __init__(self, matrix: Array) -> None:
        n = self._n = len(matrix)
        self._stride = n + PADDING
        # As in LAPACK, a row here is a column of the lower triangle: the band, and then a reflector.
        self._reflectors = np.zeros((n + 1, self._stride))
        tiled.copy(matrix, self._reflectors[:n, :n])
        self._factors = {start: self._reduce(start) for start in range(0, n - WIDTH - 1, WIDTH)}
        skewed = self._reflectors.ravel()[: n * (self._stride + 1)].reshape(n, -1)
        self._band = np.where(np.add.outer(np.arange(n), np.arange(WIDTH + 1)) < n, skewed[:, : WIDTH + 1], 0)
        if not np.isfinite(self._band).all():
            raise FloatingPointError("the matrix holds NaN or infinity")

    @cached_property
    def ascending(self) -> Array:
        n, info = self._n, np.zeros(1, np.intc)
        values, off, work = np.empty((3, n))
        call("dsbtrd", b"N", b"L", n, WIDTH, self._band.copy(), WIDTH + 1, values, off, work, 1, work, info)
        call("dsterf", n, values, off, info)
        if info.any():
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        return values

    def _from(self, row: int, column: int) -> Array:
        """Return what LAPACK takes for the submatrix that starts at this entry."""
        return self._reflectors.ravel()[column * self._stride + row :]

    def _reduce(self, start: int) -> Array:
        """Clear one panel below the band, and give the T of its reflectors I − VTVᵀ."""
        below, stride = start + WIDTH, self._stride
        rows, info = self._n - below, np.zeros(1, np.intc)
        count = min(rows, WIDTH)
        factor = np.zeros((WIDTH, count))
        call("dgeqrt", rows, WIDTH, count, self._from(below, start), stride, factor, count, np.empty(WIDTH**2), info)
        factor = factor[:count]
        reflectors = np.triu(self._reflectors[start : start + count, below : self._n], 1)
        np.fill_diagonal(reflectors, 1)
        # The rest becomes A − VWᵀ − WVᵀ, with X = AVT and W = X − V(TᵀVᵀX)/2.
        rest, scaled = self._reflectors[below : self._n, below : self._n], factor @ reflectors
        update = tiled.times_symmetric(scaled, rest)
        update -= (update @ scaled.T / 2) @ reflectors
        tiled.update(rest, -1.0, np.vstack([reflectors, update]), np.vstack([update, reflectors]))
        return factor

    def vectors(self, start: int, stop: int) -> Array:
        """Return the eigenvectors of a range of the ascending eigenvalues, as rows."""
        vectors = self._inverse_iteration(self.ascending[start:stop])
        if vectors is None:
            found = scipy.linalg.eig_banded(self._band.T, lower=True, select="i", select_range=(start, stop - 1))
            vectors = found[1].T
        return self.rotate(vectors, back=True)

    def rotate(self, rows: Array, *, back: bool = False) -> Array:
        """Return Qᵀv for each row v, or Qv."""
        rows, n, turn = np.array(rows, order="C"), self._n, b"N" if back else b"T"
        work, info = np.empty(WIDTH * len(rows)), np.zeros(1, np.intc)
        for first, factor in sorted(self._factors.items(), reverse=back):
            below, count = first + WIDTH, len(factor)
            sizes, panel = (n - below, len(rows), count, count), (self._from(below, first), self._stride, factor, count)
            call("dgemqrt", b"L", turn, *sizes, *panel, rows.ravel()[below:], n, work, info)
        return rows

    @cached_property
    def _both_triangles(self) -> Array:
        """The band as LAPACK's general routines take it, under WIDTH more diagonals that pivoting fills."""
        general = np.zeros((self._n, 3 * WIDTH + 1))
        general[:, 2 * WIDTH :] = self._band
        for offset in range(1, WIDTH + 1):
            general[offset:, 2 * WIDTH - offset] = self._band[:-offset, offset]
        return general

    def _inverse_iteration(self, values: Array) -> Array | None:
        """Return the band's vectors, each kept orthogonal to those before it; or None if one is not accurate."""
        n, norm = self._n, np.abs(self.ascending).max() or 1.0
        band, rng = self._band / norm, np.random.default_rng(0)
        vectors = np.empty((len(values), n))
        for index, value in enumerate(values / norm):
            shifted = self._both_triangles / norm
            shifted[:, 2 * WIDTH] -= value + TOLERANCE / 100
            factors, pivots, _ = scipy.linalg.lapack.dgbtrf(shifted.T, WIDTH, WIDTH, overwrite_ab=True)
            vector, before = rng.standard_normal(n), vectors[:index]
            for _ in range(SOLVES):
                vector = scipy.linalg.lapack.dgbtrs(factors, WIDTH, WIDTH, vector, pivots)[0]
                for _ in range(2):
                    vector -= (before @ vector) @ before
                vector /= np.linalg.norm(vector)
            residual = scipy.linalg.blas.dsbmv(WIDTH, 1.0, band.T, vector, lower=True) - value * vector
            if not np.linalg.norm(residual) <= TOLERANCE:
                return None
            vectors[index] = vector
        return vectors


class ShiftedBandSolver(_Band):
    """A reduction to a band, with the methods of `ShiftedSolver`."""

    @property
    def norm(self) -> float:
        return float(scipy.linalg.norm(self._both_triangles.ravel()))

    @property
    def eigenvalues(self) -> Array:
        return self.ascending[::-1]

    @property
    def largest(self) -> float:
        return float(self.ascending[-1])

    def solve(self, shifts: Array, rows: Array) -> Array:
        solutions = np.tile(rows, (len(shifts), 1, 1))

        def solve_one(index: int) -> None:
            shifted, pivots, info = self._both_triangles.copy(), np.empty(self._n, np.intc), np.zeros(1, np.intc)
            shifted[:, 2 * WIDTH] += shifts[index]
            sizes = self._n, WIDTH, WIDTH, len(rows)
            call("dgbsv", *sizes, shifted, 3 * WIDTH + 1, pivots, solutions[index], self._n, info)
            if info[0]:
                raise np.linalg.LinAlgError(CANCELLED)

        for_each(solve_one, range(len(shifts)))
        return solutions

    def eigenpairs(self) -> tuple[Array, Array]:
        # LAPACK's banded routine accumulates plane rotations, which is far slower than starting from a full matrix.
        full = scipy.sparse.dia_array((self._band.T, -np.arange(WIDTH + 1)), shape=(self._n, self._n)).toarray()
        values, vectors = np.linalg.eigh(full)
        return values, self.rotate(vectors.T, back=True)
