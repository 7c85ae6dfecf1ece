"""Ridge regression along a whole path of ridges, from one reduction, or from a Cholesky factor for each of a few.

With QᵀKQ = T, each ridge r costs one banded solve of (T + rI)z = Qᵀy. Where that is too near to singular, the
spectrum takes over. Directions that are known to be null are left out, as in a pseudo-inverse. One that is only lost
in rounding would decide the solution, so a ridge too small to drown it has none.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.linalg import tiled, triangle
from rmtsweep.linalg.banded import ShiftedBandSolver, shifted_solver
from rmtsweep.linalg.lapack import call
from rmtsweep.linalg.matrices import reduction_cost
from rmtsweep.linalg.operators import NULL
from rmtsweep.linalg.tridiagonal import ShiftedSolver

# K + rI is solved directly if its eigenvalues are this far from zero, as a share of the trace. That keeps nine digits.
SAFE = 1e-7
# Nearer to zero than this share, fewer than four digits are left.
LEAST = 1e-12
# The same for a kernel that is found numerically.
LEAST_NUMERICAL = 1e-9
# About this many solutions are multiplied at once, even for one ridge. BLAS picks its routine by the shape, so a fixed
# one gives a ridge the same bits in any path.
ROWS = 32
# The rows of features that are added to their products at a time.
STEP = 256
# So many Cholesky factors of a large matrix take less time than one reduction.
FEW = 4


def _is_factored(order: int, ridges: int) -> bool:
    return order > tiled.UNTILED and ridges <= FEW


def _group_size(outputs: int) -> int:
    """Choose how many ridges are solved at once.

    It is a multiple of four, since BLAS treats the rows beyond its last whole tile another way.
    """
    return 4 * max(ROWS // (4 * outputs), 1)


class Regression(ABC):
    """A solver of (K + ridge·I)α = y. With an `intercept`, which is not penalised, it is the least-squares SVM.

    `trace` is that of K before centring, the scale of its rounding errors.
    """

    def __init__(self, matrix: Array, trace: float, intercept: bool) -> None:
        self._matrix, self._trace, self._intercept = matrix, trace, intercept

    @cached_property
    def _reduced(self) -> ShiftedSolver | ShiftedBandSolver:
        return shifted_solver(self._matrix)

    @cached_property
    def _scale(self) -> float:
        return max(self._trace, self._reduced.norm)

    @property
    @abstractmethod
    def _least(self) -> float:
        """How far from zero an eigenvalue of K + rI must be."""

    def _right_side(self, targets: Array) -> Array:
        return targets

    @abstractmethod
    def _scores(self, solutions: Array, targets: Array, ridges: Array) -> tuple[Array, Array]:
        """Return the scores at the training and at the new samples, for each row of the arguments."""

    @property
    @abstractmethod
    def _spectrum(self) -> tuple[Array, Array, Array]:
        """The eigenvalues of K that are not null, their vectors u in rows, and the cross kernel times each u."""

    @abstractmethod
    def _rounding(self, solutions: Array) -> Array | float:
        """Bound the rounding errors of the scores at the new samples, for each row."""

    def _is_safe(self, ridge: float) -> bool:
        least = SAFE * self._scale
        return ridge > least or np.abs(self._reduced.eigenvalues + ridge).min() > least

    def _spectral_scores(self, targets: Array, ridge: float) -> tuple[Array, Array, Array | float]:
        values, vectors, crossed = self._spectrum
        if (np.abs(values + ridge) <= self._least).any():
            return np.array(np.nan), np.array(np.nan), 0.0
        weights = targets @ vectors.T / (values + ridge)
        return (weights * values) @ vectors, weights @ crossed, self._rounding(weights @ vectors)

    def _scored(self, solutions: Array, targets: Array, ridges: Array) -> list[Array]:
        """Return what `path` yields, from solutions that have a row for each output at each of these ridges."""
        both = self._scores(solutions, np.tile(targets, (len(ridges), 1)), ridges.repeat(len(targets))[:, None])
        every = (*both, np.full(both[1].shape, self._rounding(solutions)))
        return [scores.reshape(len(ridges), len(targets), -1) for scores in every]

    def _by_factors(self, targets: Array, ridges: Sequence[float]) -> Iterator[list[Array]]:
        """Yield the scores of each ridge. From one that is too small or leaves K indefinite, a reduction does."""
        for index, ridge in enumerate(ridges):
            is_safe = ridge > SAFE * self._trace
            solutions = tiled.solve_definite(self._matrix, ridge, self._right_side(targets)) if is_safe else None
            if solutions is None:
                yield from self._by_reduction(targets, ridges[index:])
                return
            yield self._scored(solutions, targets, np.array([ridge]))

    def _by_reduction(self, targets: Array, ridges: Sequence[float]) -> Iterator[list[Array]]:
        right, size = self._reduced.rotate(self._right_side(targets)), _group_size(len(targets))
        for start in range(0, len(ridges), size):
            group = ridges[start : start + size]
            safe = [index for index, ridge in enumerate(group) if self._is_safe(ridge)]
            # LAPACK would skip unused rows of zeros, and so change the shape.
            solutions, padded = np.ones((size, *right.shape)), np.zeros(size)
            if safe:
                padded[safe] = np.take(group, safe)
                solutions[safe] = self._reduced.solve(padded[safe], right)
            rows = self._reduced.rotate(solutions.reshape(-1, right.shape[1]), back=True)
            train, new, rounding = (scores[: len(group)] for scores in self._scored(rows, targets, padded))
            for index in set(range(len(group))) - set(safe):
                train[index], new[index], rounding[index] = self._spectral_scores(targets, group[index])
            yield [train, new, rounding]

    def path(self, targets: Array, ridges: Sequence[float]) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the scores at the training and at the new samples, and the rounding errors of the latter.

        They come for one group of ridges after another, in the shape (ridges, outputs, samples). `targets` has a row
        for each output. The scores are NaN at a ridge that rounding leaves without a solution.
        """
        offsets = targets.mean(axis=1, keepdims=True) * self._intercept
        solver = self._by_factors if _is_factored(len(self._matrix), len(ridges)) else self._by_reduction
        for train, new, rounding in solver(targets - offsets, ridges):
            yield train + offsets, new + offsets, rounding


def _centre(kernel: Array, trace: float) -> None:
    """Replace K by PKP, made regular: the constant vector, which no centred target meets, gets a typical eigenvalue."""
    n = len(kernel)
    triangle.centre(kernel[None], triangle.row_sums(kernel[None]), trace / n**2)


class OnKernel(Regression):
    """Regression on K, which may be indefinite, with the `cross` kernel of shape (training samples, new samples).

    K is held as in `triangle`, and may be overwritten.
    `rank()` gives the rank that K may have in exact arithmetic. Only eigenvalues beyond it are taken to be null.
    """

    def __init__(
        self, kernel: Array, cross: Array, rank: Callable[[], int], *, intercept: bool, numerical: bool = False
    ) -> None:
        matrix, n = np.ascontiguousarray(kernel), len(kernel)
        self._cross, self._means, self._rank = cross, triangle.multiply(matrix, np.full(n, intercept / n)), rank
        self._sizes = np.maximum(cross.max(axis=0), -cross.min(axis=0)) + np.abs(self._means).max()
        trace = float(np.abs(matrix.diagonal()).sum())
        if intercept:
            _centre(matrix, trace or float(scipy.linalg.norm(triangle.full(matrix))))
        super().__init__(matrix, trace, intercept)
        self._numerical = numerical

    @property
    def _least(self) -> float:
        return (LEAST_NUMERICAL if self._numerical else LEAST) * self._scale

    def _crossed(self, rows: Array) -> Array:
        rows = rows - rows.mean(axis=1, keepdims=True) * self._intercept
        return rows @ self._cross - (rows @ self._means[:, None])

    def _scores(self, solutions: Array, targets: Array, ridges: Array) -> tuple[Array, Array]:
        return targets - ridges * solutions, self._crossed(solutions)

    def _rounding(self, solutions: Array) -> Array:
        # A score that has underflowed has no sign either.
        limits = np.finfo(float)
        return 4 * limits.eps * np.abs(solutions).sum(axis=1, keepdims=True) * self._sizes + limits.tiny

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        values, vectors = self._reduced.eigenpairs()
        kept = np.abs(values) > NULL * self._scale
        kept[np.argsort(-np.abs(values))[: self._rank()]] = True
        return values[kept], vectors[kept], self._crossed(vectors[kept])


class Products:
    """The product FᵀF over the first n columns of F, held as in `triangle`.

    It is kept for an F that goes on with further rows.
    """

    def __init__(self, n: int) -> None:
        self.n, self._rows = n, 0

    @cached_property
    def _sum(self) -> Array:
        return np.zeros((self.n, self.n))

    def _add(self, rows: Array, total: Array) -> None:
        training = rows[:, : self.n]
        tiled.update(total, 1.0, training, training)

    def of(self, features: Array) -> Array:
        """Return the product as a new array.

        Rows are summed in fixed steps, so its bits do not depend on what was asked for before.
        """
        if len(features) < self._rows:
            self._rows, self._sum[:] = 0, 0
        while self._rows + STEP <= len(features):
            self._add(features[self._rows : self._rows + STEP], self._sum)
            self._rows += STEP
        total = self._sum.copy()
        if self._rows < len(features):
            self._add(features[self._rows :], total)
        return total


class OnFeatures(Regression):
    """Regression on K = FᵀF/N, solved on its smaller side.

    `features` has a column for each training sample, and then for the new ones.
    """

    def __init__(self, features: Array, products: Products, *, intercept: bool) -> None:
        width, n = len(features), products.n
        self._train, self._new, self._is_narrow = features[:, :n], features[:, n:], width < n - intercept
        self._means = self._train @ np.full(n, intercept / n)
        matrix = tiled.squares(self._train.T[None])[0] if self._is_narrow else products.of(features)
        matrix /= width
        trace = float(np.trace(matrix))
        if self._is_narrow:
            call("dsyr", b"L", width, -n / width, self._means, 1, matrix, width)
        elif intercept:
            _centre(matrix, trace)
        super().__init__(matrix, trace, intercept)

    @property
    def _least(self) -> float:
        return LEAST**2 * self._trace

    def _right_side(self, targets: Array) -> Array:
        return targets @ self._train.T if self._is_narrow else targets

    def _applied(self, weights: Array, features: Array) -> Array:
        return (weights @ features - weights @ self._means[:, None]) / len(features)

    def _scores(self, solutions: Array, targets: Array, ridges: Array) -> tuple[Array, Array]:
        if self._is_narrow:
            return self._applied(solutions, self._train), self._applied(solutions, self._new)
        centred = solutions - solutions.mean(axis=1, keepdims=True) * self._intercept
        return targets - ridges * solutions, self._applied(centred @ self._train.T, self._new)

    @cached_property
    def _is_flat(self) -> bool:
        """Whether the features are so nearly constant that the scores are lost. Without an intercept it is sooner."""
        first = self._train[:, :1]
        least = np.abs(first).max() * (10 * LEAST) ** (1 if self._intercept else 0.5)
        return not any(np.abs(self._train[:, :count] - first).max() > least for count in (4, None))

    def _rounding(self, solutions: Array) -> float:
        return np.inf if self._is_flat else 0.0

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        # K has only half the digits of F, and near N = n its smallest eigenvalues need them all.
        left, singular, right = scipy.linalg.svd(self._train - self._means[:, None], full_matrices=False)
        values = singular**2 / len(self._train)
        kept = values > NULL**2 * self._trace
        # Beyond a clear gap the rest are null. Otherwise they only fade, but for the one that centring makes null.
        if self._is_flat or not kept.any() or values[kept][-1] < SAFE**2 * self._trace:
            kept[: self._train.shape[1] - self._intercept] = True
        return values[kept], right[kept], self._applied((left[:, kept] * singular[kept]).T, self._new)


def path_cost(order: int, products: float, outputs: int, ridges: int) -> Cost:
    """Estimate the cost of a path on a matrix of this order, whose solutions meet `products` entries."""
    rows = outputs * max(ridges, _group_size(outputs))
    solves = Cost(ridges * (4e-5 + 2e-8 * order * outputs) + rows * 4 * PER_FLOP * (order**2 + products))
    factors = Cost(ridges * PER_FLOP * order**3 / 3, order**2)
    return (factors if _is_factored(order, ridges) else reduction_cost(order)) + solves + Cost(0, 2 * order**2)
