"""All eigenvalues and a few eigenvectors from one reduction to tridiagonal form."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.lapack import Each, call, call_each
from rmtsweep.linalg.triangle import PADDING

# Bisection finds an eigenvalue in the time in which the QL iteration finds so many.
BISECTION_COST = 24
TOLERANCE = 1e-11
# Eigenvalues that differ by this share of T's size are not tied.
APART = 1e-8
CANCELLED = "a ridge cancels a negative eigenvalue of the kernel, so there is no solution"


class Reduction:
    """The reduction QᵀKQ = T of a stack of matrices held as in `triangle`.

    `eigenvalues` has the shape (stack, n), descending.
    """

    def __init__(self, stack: Array) -> None:
        count, n = stack.shape[:2]
        self._stride = n + PADDING
        self._reflectors = np.empty((count, n, self._stride))
        self._reflectors[..., :n] = stack
        self._diagonal, self._off, self._tau = np.zeros((3, count, n))
        # The room sets the width of a panel, whose own products pay only on a large matrix.
        work, info = np.empty(n * (8 if n < 512 else 16 if n < 1024 else 32)), np.zeros(count, np.intc)
        reduced = Each(self._diagonal), Each(self._off), Each(self._tau)
        call_each("dsytrd", b"L", n, Each(self._reflectors), self._stride, *reduced, work, len(work), Each(info))
        if not (np.isfinite(self._diagonal).all() and np.isfinite(self._off).all()):
            raise FloatingPointError("the matrix holds NaN or infinity")

    @cached_property
    def _ascending(self) -> Array:
        values, info = self._diagonal.copy(), np.zeros(len(self._diagonal), np.intc)
        call_each("dsterf", values.shape[1], Each(values), Each(self._off.copy()), Each(info))
        if info.any():
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        return values

    @property
    def eigenvalues(self) -> Array:
        return self._ascending[:, ::-1]

    @cached_property
    def _sizes(self) -> Array:
        """The largest entry of each T, in size."""
        return np.maximum(np.abs(self._diagonal), np.abs(self._off)).max(axis=1)

    def _bisected(self, sign: int, kind: bytes, lows: Array, count: int, tolerance: float) -> tuple[Array, Array]:
        """Return eigenvalues of sign·T, ascending, and how many each matrix has, or −1 for a failure.

        The `kind` I gives the `count` largest, and V those above `lows`. The tolerance is a share of T's size.
        """
        stack, n = self._diagonal.shape
        # Bisection squares the entries. In these units no eigenvalue exceeds 3.
        units = np.where(self._sizes > 0, self._sizes, 1)[:, None]
        tridiagonal = Each(sign * self._diagonal / units), Each(self._off / units)
        values, (found, info) = np.zeros((stack, n)), np.zeros((2, stack), np.intc)
        blocks, splits, counter, room = (np.empty(size, np.intc) for size in (n, n, 1, 3 * n))
        which = kind, b"E", n, Each(np.maximum(lows, -4 * units) / units), 4.0, n + 1 - count, n, tolerance
        scratch = blocks, splits, np.empty(4 * n), room
        call_each("dstebz", *which, *tridiagonal, Each(found), counter, Each(values), *scratch, Each(info))
        return values[:, :count] * units, np.where(info, -1, found)

    def ends(self, sign: int, count: int) -> Array:
        """Return so many eigenvalues from the top down, or for `sign` −1 from the bottom up, without the others."""
        if BISECTION_COST * count > self._diagonal.shape[1]:
            return self.eigenvalues[:, ::sign][:, :count]
        values, found = self._bisected(sign, b"I", np.zeros(1), count, 0.0)
        values = sign * values[:, ::-1]
        for index in np.flatnonzero(found != count):
            values[index] = self.eigenvalues[index, ::sign][:count]
        return values

    def separated(self, sign: int, count: int, least: Array) -> Array:
        """Return those `ends`, followed by the next eigenvalue or by a bound on it that is `least` away or more.

        Counting the eigenvalues beyond a bound takes one step of bisection, where finding one takes fifty.
        """
        if BISECTION_COST * count > self._diagonal.shape[1]:
            return self.ends(sign, count + 1)
        values = self.ends(sign, count)
        bounds = values[:, -1:] - sign * np.maximum(least, APART * self._sizes)[:, None]
        for index in np.flatnonzero(self._bisected(sign, b"V", sign * bounds, count, 8.0)[1] != count):
            bounds[index] = self.eigenvalues[index, ::sign][count]
        return np.hstack([values, bounds])

    def _rotate(self, rows: Array, transpose: bytes, room: int) -> None:
        """Multiply each matrix's rows by Q or Qᵀ in place, with so much working room."""
        (count, n), info = rows.shape[1:], np.zeros(1, np.intc)
        reflectors = Each(self._reflectors), self._stride, Each(self._tau)
        call_each("dormtr", b"L", b"L", transpose, n, count, *reflectors, Each(rows), n, np.empty(room), room, info)

    def vectors(self, sign: int, values: Array) -> Array:
        """Return the eigenvectors of these `ends`, as (stack, count, n)."""
        count, values = values.shape[1], values[:, ::-sign].copy()
        which = slice(-count, None) if sign > 0 else slice(count)
        vectors = self._inverse_iteration(values)
        for index in np.flatnonzero(~self._sound(values, vectors)):
            every = scipy.linalg.eigh_tridiagonal(self._diagonal[index], self._off[index, :-1])[1]
            vectors[index] = every[:, which].T
        self._rotate(vectors, b"N", count)
        return vectors[:, ::-sign]

    def _inverse_iteration(self, values: Array) -> Array:
        count, n = values.shape[1], self._diagonal.shape[1]
        vectors = np.zeros((len(values), count, n))
        blocks, split = np.ones(count, np.intc), np.full(1, n, np.intc)
        scratch = np.empty(5 * n), np.empty(n, np.intc), np.empty(count, np.intc), np.zeros(1, np.intc)
        tridiagonal = n, Each(self._diagonal), Each(self._off)
        call_each("dstein", *tridiagonal, count, Each(values), blocks, split, Each(vectors), n, *scratch)
        return vectors

    def _sound(self, values: Array, vectors: Array) -> Array:
        """Mark the matrices whose eigenvectors are accurate and orthonormal.

        Inverse iteration can fail on repeated eigenvalues.
        """
        off = self._off[:, None, :-1]
        residual = (self._diagonal[:, None] - values[..., None]) * vectors
        residual[..., 1:] += off * vectors[..., :-1]
        residual[..., :-1] += off * vectors[..., 1:]
        overlap = vectors @ vectors.swapaxes(1, 2) - np.eye(values.shape[1])
        small = np.abs(residual).max(axis=(1, 2)) <= TOLERANCE * self._sizes
        return small & (np.abs(overlap).max(axis=(1, 2)) <= TOLERANCE)


class ShiftedSolver(Reduction):
    """The reduction of one matrix, which then solves K + shift·I for any shift. Vectors are rows.

    For a stack of matrices, every array has one more axis in front.
    """

    def __init__(self, matrix: Array) -> None:
        self._front = matrix.shape[:-2]
        super().__init__(matrix if self._front else matrix[None])

    @property
    def norm(self) -> Array:
        entries = np.hstack([self._diagonal, self._off, self._off])
        return np.reshape(list(map(scipy.linalg.blas.dnrm2, entries)), self._front)

    @property
    def largest(self) -> Array:
        return self.ends(1, 1).reshape(self._front)

    def _decomposed(self) -> tuple[Array, Array]:
        """Return the eigenvalues of T and its eigenvectors, as rows."""
        values, (count, n) = self._diagonal.copy(), self._diagonal.shape
        vectors, work, room = np.empty((count, n, n)), np.empty(1 + 4 * n + n * n), np.empty(3 + 5 * n, np.intc)
        tridiagonal, info = (n, Each(values), Each(self._off.copy())), np.zeros(count, np.intc)
        call_each("dstedc", b"I", *tridiagonal, Each(vectors), n, work, len(work), room, len(room), Each(info))
        if info.any():
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        return values.reshape(*self._front, n), vectors.reshape(*self._front, n, n)

    def rotate(self, rows: Array, *, back: bool = False) -> Array:
        """Return Qᵀv for each row v, or Qv."""
        rows, (count, n) = np.array(rows, order="C"), rows.shape[-2:]
        # With less room than this, LAPACK applies the reflectors one by one.
        self._rotate(rows.reshape(-1, count, n), b"N" if back else b"T", count * 64 + 65 * 64 if count > 4 else count)
        return rows

    def solve(self, shifts: Array, rows: Array) -> Array:
        """Return (T + shift·I)⁻¹v for each shift and each row v. It pivots, so T may be indefinite."""
        # The last entry of `_off` is zero, so the systems can be solved end to end as one.
        count, info = shifts.shape[-1], np.zeros(1, np.intc)
        off, diagonal = np.tile(self._off, count).ravel(), (self._diagonal[:, None] + shifts[..., None]).ravel()
        solutions = np.moveaxis(rows, -2, 0)[..., None, :].repeat(count, axis=-2)
        call("dgtsv", len(off), len(solutions), off, diagonal, off.copy(), solutions, len(off), info)
        if info[0]:
            raise np.linalg.LinAlgError(CANCELLED)
        return np.ascontiguousarray(np.moveaxis(solutions, 0, -2))

    def filtered(self, rows: Array, functions: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Return the eigenvalues, and f(K)v for each function and then each row v. `functions` gives a row for each f.

        Only the results are rotated back, which spares a third of a whole eigendecomposition.
        """
        values, vectors = self._decomposed()
        scaled = functions(values)[..., None, :] * (self.rotate(rows) @ vectors.mT)[..., None, :, :]
        return values, self.rotate(scaled.reshape(*self._front, -1, rows.shape[-1]) @ vectors, back=True)

    def eigenpairs(self) -> tuple[Array, Array]:
        """Return the eigenvalues of K and its eigenvectors, as rows."""
        values, vectors = self._decomposed()
        return values, self.rotate(vectors, back=True)
