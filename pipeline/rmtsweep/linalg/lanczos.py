"""The extreme eigenpairs of a large matrix, by Lanczos iteration.

One Krylov space gives all the pairs. Its further Ritz vectors then speed up two kinds of linear solve: one that takes
a vector from single to double precision, and one that shows that no eigenvalue was missed.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import triangle
from rmtsweep.linalg.banded import reduced
from rmtsweep.linalg.single import Single

Product = Callable[[Array], Array]
Solver = Callable[[Array, Array], tuple[Array, Array]]

# The residual bounds the error of the eigenvalue.
TOLERANCE = 5e-10
ROUNDING = 1e-14
# A vector's error is its residual over the gap to the next eigenvalue, so that gap must be this many residuals.
LEAST_GAP = 2e4
# The chance that a repeated eigenvalue passes for a simple one. Its vector is then a random one of the eigenspace.
MISSED = 1e-3
# Single precision reaches this residual, as a share of the norm. After so many corrections, double takes over.
ROUGH_ERROR, CORRECTIONS = 1e-6, 3
# Correcting more vectors than this takes longer than a search in double precision.
MOST_ROUGH = 4
# A look at the Ritz pairs takes as long as steps on vectors with so many entries in all.
LOOK = 2048


def most_steps(order: int) -> int:
    """Return after how many steps an iteration gives way to a reduction, as it must where eigenvalues crowd."""
    return min(400 + order // 16, order - 1)


def _tolerances(values: Array, norm: float) -> Array:
    return np.maximum(TOLERANCE * np.abs(values), ROUNDING * norm)


def least_gap(values: Array, norm: float) -> Array:
    """Return how far the next eigenvalue must lie from each of these for an iteration to tell their vectors apart."""
    return LEAST_GAP * _tolerances(values, norm)


def _length(vector: Array) -> float:
    length = math.sqrt(vector.dot(vector))
    if not math.isfinite(length):
        raise FloatingPointError("the matrix holds NaN or infinity")
    return length


def _one_pair(number: int, diagonal: Array, off: Array) -> tuple[Array, Array]:
    """Return a tridiagonal matrix's pair of this number from the bottom, in a third of `eigh_tridiagonal`'s time."""
    _, values, *blocks, _ = scipy.linalg.lapack.dstebz(diagonal, off, 2, 0, 0, number, number, 0, "B")
    return values[:1], scipy.linalg.lapack.dstein(diagonal, off, values[:1], *blocks)[0]


class _Ritz(NamedTuple):
    """Ritz pairs of `sign` times a matrix of about this `norm`, from the top down. The first `found` have converged."""

    sign: int
    found: int
    values: Array
    vectors: Array
    norm: float


class _Krylov:
    """A Krylov space that grows as it is asked to. Its first steps are the same however many follow."""

    def __init__(self, multiply: Product, n: int, rng: np.random.Generator, error: float) -> None:
        self._multiply, self._rng, self._error = multiply, rng, error
        self._basis, self._size = np.empty((most_steps(n) + 1, n)), 0
        self._diagonal, self._off, self._norms = np.zeros((3, most_steps(n)))
        self._start_anew()

    def _start_anew(self) -> None:
        known, vector = self._basis[: self._size], self._rng.standard_normal(self._basis.shape[1])
        vector -= (known @ vector) @ known
        self._basis[self._size] = vector / _length(vector)

    def _grow(self) -> None:
        step, known = self._size, self._basis[: self._size + 1]
        vector = self._multiply(known[-1])
        # The last two vectors do the cancelling; one full pass then restores orthogonality.
        parts = known[-2:].dot(vector)
        vector -= parts.dot(known[-2:])
        vector -= known.dot(vector).dot(known)
        diagonal, length = parts[-1], _length(vector)
        self._diagonal[step] = diagonal
        self._norms[step], self._size = max(self._norms[step - 1], abs(diagonal), length), step + 1
        if length > ROUNDING * self._norms[step]:
            self._off[step], self._basis[step + 1] = length, vector / length
        else:
            self._start_anew()

    def _pairs(self, sign: int, size: int, solver: Solver) -> tuple[Array, Array, Array]:
        """Return the first steps' Ritz values from the top down, their coordinates, and residuals over goals."""
        norm = self._norms[size - 1] or 1.0
        diagonal, off = sign / norm * self._diagonal[:size], sign / norm * self._off[:size]
        values, columns = solver(diagonal, off[:-1])
        excess = np.abs(off[-1] * columns[-1]) / np.maximum(_tolerances(values, 1), self._error)
        return norm * values[::-1], columns.T[::-1], excess[::-1]

    def converged(self, sign: int, count: int) -> Iterator[_Ritz]:
        """Yield the pairs once `count` have converged, and then from twice as many steps each time.

        The space holds one vector of each eigenspace at first. Rounding brings in the others as it grows.
        """
        fewest = math.ceil(LOOK / self._basis.shape[1])
        size = count + fewest
        while size <= len(self._diagonal):
            while self._size < size:
                self._grow()
            excess = self._pairs(sign, size, partial(_one_pair, size + 1 - count))[2][0]
            if excess <= 1:
                values, coordinates, every = self._pairs(sign, size, scipy.linalg.eigh_tridiagonal)
                if (excess := every[:count].max()) <= 1:
                    kept = count + 1 + (size - count) // 6
                    vectors = coordinates[:kept] @ self._basis[:size]
                    yield _Ritz(sign, count, values[:kept], vectors, float(self._norms[size - 1]))
                    size *= 2
            # At the edge of a bulk a digit takes three to six steps, and an isolated pair takes few in all.
            size += max(min(int(3 * math.log10(max(excess, 1))), size // 2), fewest)


class _Rest:
    """The matrix shift·I − sign·K beside the converged vectors, scaled on both sides by `stretched`.

    That levels the further Ritz values with the last. It saves a third of the steps of a solve, and changes the sign of
    no eigenvalue.
    """

    def __init__(self, multiply: Product, ritz: _Ritz, shift: float) -> None:
        self._multiply, self._ritz, self._shift = multiply, ritz, shift
        distances = shift - ritz.values[ritz.found :]
        self._factors = np.append(np.zeros(ritz.found), np.sqrt(distances[-1] / distances)) - 1

    def stretched(self, vector: Array) -> Array:
        return vector + (self._ritz.vectors @ vector * self._factors) @ self._ritz.vectors

    def solve(self, right: Array, goal: float) -> Array | None:
        """Return a solution whose residual is under the goal, or None if the matrix is not seen to be definite.

        It is the mean of the iterates of conjugate gradients that has the least residual. While all curvatures are
        positive, no step shrinks the part of `right` that lies along an eigenvalue of zero or less.
        """
        length, (iterate, mean) = _length(right), np.zeros((2, len(right)))
        rest = direction = right / (length or 1)
        size = total = 1.0
        for _ in range(most_steps(len(right))):
            if length <= goal * math.sqrt(total):
                return length * mean
            inner = self.stretched(direction)
            product = self.stretched(self._shift * inner - self._ritz.sign * self._multiply(inner))
            if not (curvature := direction @ product) > 0:
                return None
            iterate, rest = iterate + size / curvature * direction, rest - size / curvature * product
            size, before = max(float(rest @ rest), ROUNDING**4), size
            direction, total = rest + size / before * direction, total + 1 / size
            mean += (iterate - mean) / (size * total)
        return None


class Lanczos:
    """The pairs at either end of a matrix that is held as in `triangle`. Most products use the `single` copy, if any.

    With `sign` −1 they are the largest of the matrix's negative. No result depends on what was asked before.
    `exact` gives the products in double precision, if the matrix does not.
    """

    # The share of the norm by which single precision may have moved an eigenvalue.
    _moved = ROUGH_ERROR / 10

    def __init__(
        self, matrix: Array, rng: np.random.Generator, single: Single | None = None, exact: Product | None = None
    ) -> None:
        self._matrix, self._exact = matrix, exact or triangle.multiplier(matrix)
        self._quick = single.multiply if single else self._exact
        self._seed = int(rng.integers(2**63))
        self._in_double = _Krylov(self._exact, len(matrix), np.random.default_rng(self._seed) if single else rng, 0.0)
        self._in_single = single and _Krylov(self._quick, len(matrix), rng, ROUGH_ERROR)

    def _in_full(self) -> Array:
        """Return the matrix as a stack of one, for a reduction."""
        return self._matrix[None]

    def largest(self, sign: int) -> float:
        for values, _, _ in self._candidates(sign, 1):
            return float(values[0])
        return float(sign * reduced(self._in_full()).ends(sign, 1)[0, 0])

    def separated(self, sign: int, count: int, least: float) -> tuple[Array, Array]:
        """Return the largest eigenvalues, followed by the next one or a bound on it, and their vectors as rows.

        Such a bound lies at least `least` below the last. Where the next eigenvalue is too near for an iteration to
        tell their vectors apart, a reduction does.
        """
        for values, vectors, ritz in self._candidates(sign, count):
            bound = values[-1] - max(least_gap(values[-1], ritz.norm), self._moved * ritz.norm, least)
            if ritz.values[count] >= bound:
                break
            if self._is_bound(bound, ritz):
                return np.append(values, bound), vectors
        reduction = reduced(self._in_full())
        values = reduction.ends(sign, count + 1)
        return sign * values[0], reduction.vectors(sign, values[:, :count])[0]

    def _candidates(self, sign: int, count: int) -> Iterator[tuple[Array, Array, _Ritz]]:
        """Yield `count` eigenpairs, each time with more effort to miss none above them."""
        if self._in_single and count <= MOST_ROUGH:
            for ritz in self._in_single.converged(sign, count):
                if (pairs := self._corrected(ritz)) is None:
                    break
                yield *pairs, ritz
        for ritz in self._in_double.converged(sign, count):
            yield ritz.values[:count], ritz.vectors[:count], ritz

    def _corrected(self, ritz: _Ritz) -> tuple[Array, Array] | None:
        """Take the converged pairs from single to double precision, or give None. A small step needs few digits."""
        vectors = ritz.vectors[: ritz.found]
        products = ritz.sign * np.array([self._exact(vector) for vector in vectors])
        for _ in range(CORRECTIONS):
            values, rotation = scipy.linalg.eigh(products @ vectors.T, vectors @ vectors.T)
            values, vectors, products = values[::-1], rotation.T[::-1] @ vectors, rotation.T[::-1] @ products
            residuals, goals = products - values[:, None] * vectors, _tolerances(values, ritz.norm)
            rough = np.flatnonzero(np.linalg.norm(residuals, axis=1) > goals)
            if not len(rough):
                return values, vectors
            if values[-1] - ritz.values[ritz.found] <= ROUGH_ERROR * ritz.norm:
                return None
            for index in rough:
                rest = _Rest(self._quick, ritz, values[index])
                if (step := rest.solve(rest.stretched(residuals[index]), 0.9 * goals[index])) is None:
                    return None
                step = rest.stretched(step)
                multiply = self._quick if ROUGH_ERROR * ritz.norm * _length(step) < goals[index] / 10 else self._exact
                vectors[index] += step
                products[index] += ritz.sign * multiply(step)
        return None

    def _is_bound(self, bound: float, ritz: _Ritz) -> bool:
        """Say whether all eigenvalues but the converged ones lie below the bound.

        A random vector has a standard normal part along each eigenvector, which a solve could not remove otherwise.
        """
        found = ritz.vectors[: ritz.found]
        vector = np.random.default_rng([self._seed, ritz.found]).standard_normal(found.shape[1])
        return _Rest(self._quick, ritz, bound).solve(vector - (found @ vector) @ found, MISSED) is not None
