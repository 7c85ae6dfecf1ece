"""Ridge regression along a whole path of ridges, from one reduction, or from a Cholesky factor for each of a few.

With QᵀKQ = T, each ridge r costs one banded solve of (T + rI)z = Qᵀy. Where that is too near to singular, the
spectrum takes over. Directions that are known to be null are left out, as in a pseudo-inverse. One that is only lost
in rounding would decide the solution, so a ridge too small to drown it has none.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.linalg import device, tiled, triangle
from rmtsweep.linalg.banded import ShiftedBandSolver, shifted_solver, solved_together
from rmtsweep.linalg.lapack import Each, call_each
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
# one gives a ridge the same bits in any long path.
ROWS = 32
# The rows of features that are added to their products at a time.
STEP = 256
# So many Cholesky factors take less time than one reduction.
FEW = 4
# Above this order, a ridge of this share of the trace is solved in single precision and refined.
REFINED_FROM, REFINED = 768, 1e-6
ROUNDING = 4 * np.finfo(float).eps


class Scores(NamedTuple):
    """The scores of some draws at some ridges, each of shape (draws, ridges, outputs, samples).

    `rounding` bounds the errors of those at the `new` samples. They are NaN where rounding leaves no solution.
    """

    draws: Array
    ridges: slice
    train: Array
    new: Array
    rounding: Array


def _group_size(outputs: int) -> int:
    """Choose how many ridges are solved at once.

    It is a multiple of four, since BLAS treats the rows beyond its last whole tile another way.
    """
    return 4 * max(ROWS // (4 * outputs), 1)


class Regression(ABC):
    """A solver of (K + ridge·I)α = y. With an `intercept`, which is not penalised, it is the least-squares SVM.

    `trace` is that of K before centring, the scale of its rounding errors. Every array has a first axis for a stack of
    draws, but in the copy for `_one` of them, which alone can meet a ridge that is not safe.
    """

    _matrix: Array

    def __init__(self, trace: Array, intercept: bool) -> None:
        self._trace, self._intercept, self._index = trace, intercept, np.arange(len(trace))

    def _one(self, index: int) -> Self:
        one, arrays = copy.copy(self), {"_matrix": self._matrix} | vars(self)
        vars(one).update({name: held[index] for name, held in arrays.items() if isinstance(held, np.ndarray)})
        return one

    @cached_property
    def _reduced(self) -> ShiftedSolver | ShiftedBandSolver:
        return shifted_solver(self._matrix)

    @cached_property
    def _scale(self) -> float:
        return float(np.max([self._trace, self._reduced.norm]))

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
    def _rounding(self, solutions: Array) -> Array:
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
        """Return the arrays of `Scores`, from solutions that have a row for each output at each of these ridges."""
        outputs = targets.shape[-2]
        both = self._scores(solutions, np.tile(targets, (len(ridges), 1)), ridges.repeat(outputs)[:, None])
        every = (*both, np.full(both[1].shape, self._rounding(solutions)))
        return [scores.reshape(*targets.shape[:-2], len(ridges), outputs, -1) for scores in every]

    def _refined(self, index: int, ridge: float, right: Array) -> Array:
        multiply = triangle.multiplier(self._matrix[index])
        return tiled.solve_refined(self._matrix[index], lambda rows: np.array([*map(multiply, rows)]), ridge, right)

    def _factored(self, ridge: float, right: Array) -> Array:
        """Return each draw's solutions from a Cholesky factor, or NaN where there is none."""
        solutions, order = np.full(right.shape, np.nan), right.shape[-1]
        if order > REFINED_FROM and not device.takes(order):
            fits_single = (self._trace > 1e-9) & (np.maximum(self._trace, ridge) < 1e15)
            for index in np.flatnonzero(fits_single & (ridge > REFINED * self._trace)).tolist():
                solutions[index] = self._refined(index, ridge, right[index])
        if (is_left := np.isnan(solutions).any(axis=(1, 2))).any():
            solutions[is_left] = tiled.solve_definite(self._matrix, ridge, right)[is_left]
        return solutions

    def _by_factors(self, targets: Array, ridges: Sequence[float]) -> Iterator[Scores]:
        """Yield the scores of each ridge. Where it is too small, or leaves K indefinite, a reduction does."""
        right, one = self._right_side(targets), cache(self._one)
        for number, ridge in enumerate(ridges):
            is_solved, place = ridge > SAFE * self._trace, slice(number, number + 1)
            if is_solved.any():
                solutions = self._factored(ridge, right)
                is_solved &= np.isfinite(solutions).all(axis=(1, 2))
                parts = self._scored(solutions, targets, np.array([ridge]))
                yield Scores(np.flatnonzero(is_solved), place, *(part[is_solved] for part in parts))
            for index in np.flatnonzero(~is_solved).tolist():
                for scores in one(index)._by_reduction(targets[index], [ridge]):
                    yield scores._replace(ridges=place)

    def _by_reduction(self, targets: Array, ridges: Sequence[float]) -> Iterator[Scores]:
        right, size = self._reduced.rotate(self._right_side(targets)), _group_size(targets.shape[-2])
        for start in range(0, len(ridges), size):
            group = ridges[start : start + size]
            safe = [index for index, ridge in enumerate(group) if self._is_safe(ridge)]
            # LAPACK would skip unused rows of zeros, and so change the shape.
            solutions, padded = np.ones((*right.shape[:-2], size, *right.shape[-2:])), np.zeros(size)
            if safe:
                padded[safe] = np.take(group, safe)
                solutions[..., safe, :, :] = self._reduced.solve(padded[safe], right)
            rows = self._reduced.rotate(solutions.reshape(*right.shape[:-2], -1, right.shape[-1]), back=True)
            scored = self._scored(rows, targets, padded)
            train, new, rounding = (one.reshape(-1, *one.shape[-3:])[:, : len(group)] for one in scored)
            for index in set(range(len(group))) - set(safe):
                train[0, index], new[0, index], rounding[0, index] = self._spectral_scores(targets, group[index])
            yield Scores(np.atleast_1d(self._index), slice(start, start + size), train, new, rounding)

    def _parts(self, least_ridge: float) -> Iterable[tuple[int | slice, Self]]:
        """Return the draws to reduce, with their indices: all at once if they are small and the ridge is safe."""
        every, count = copy.copy(self), len(self._matrix)
        is_one = solved_together(count, self._matrix.shape[1]) == [slice(None)]
        if is_one and least_ridge > SAFE * self._trace.max() and least_ridge > SAFE * every._scale:
            return [(slice(None), every)]
        return ((index, self._one(index)) for index in range(count))

    def path(self, targets: Array, ridges: Sequence[float]) -> Iterator[Scores]:
        """Yield the scores of all draws at all ridges, a few at a time. A draw has a row of targets for each output."""
        offsets = targets.mean(axis=2, keepdims=True) * self._intercept
        centred = targets - offsets
        if len(ridges) <= FEW:
            found = self._by_factors(centred, ridges)
        else:
            found = (some for at, part in self._parts(min(ridges)) for some in part._by_reduction(centred[at], ridges))
        for scores in found:
            offset = offsets[scores.draws, None]
            yield scores._replace(train=scores.train + offset, new=scores.new + offset)


def rounding_errors(rows: Array, sizes: Array | float) -> Array:
    """Bound the rounding errors of the rows' products with columns whose entries have at most these sizes.

    A score that has underflowed has no sign either.
    """
    return ROUNDING * np.abs(rows).sum(axis=-1, keepdims=True) * sizes + np.finfo(float).tiny


def _centre(stack: Array, sums: Array, traces: Array) -> None:
    """Replace K by PKP, made regular: the constant vector, which no centred target meets, gets a typical eigenvalue."""
    triangle.centre(stack, sums, traces / stack.shape[1] ** 2)


class OnKernel(Regression):
    """Regression on K, which may be indefinite, with the `cross` kernel of shape (training samples, new samples).

    K is held as in `triangle`, and may be overwritten.
    `rank(index)` gives the rank that a draw's K may have in exact arithmetic. Only eigenvalues beyond it are null.
    """

    def __init__(
        self, kernel: Array, cross: Array, rank: Callable[[int], int], *, intercept: bool, numerical: bool = False
    ) -> None:
        matrix, n = np.ascontiguousarray(kernel), kernel.shape[1]
        sums, trace = triangle.row_sums(matrix) if intercept else np.zeros(matrix.shape[:2]), triangle.traces(matrix)
        self._cross, self._means, self._rank = cross, sums[..., None] / n, rank
        largest = np.maximum(cross.max(axis=1, keepdims=True), -cross.min(axis=1, keepdims=True))
        self._sizes = largest + np.abs(self._means).max(axis=1, keepdims=True)
        if intercept:
            scales = [own or scipy.linalg.norm(triangle.full(one)) for own, one in zip(trace, matrix, strict=True)]
            _centre(matrix, sums, np.array(scales))
        super().__init__(trace, intercept)
        self._matrix, self._numerical = matrix, numerical

    @property
    def _least(self) -> float:
        return (LEAST_NUMERICAL if self._numerical else LEAST) * self._scale

    def _crossed(self, rows: Array) -> Array:
        rows = rows - rows.mean(axis=-1, keepdims=True) * self._intercept
        return rows @ self._cross - rows @ self._means

    def _scores(self, solutions: Array, targets: Array, ridges: Array) -> tuple[Array, Array]:
        return targets - ridges * solutions, self._crossed(solutions)

    def _rounding(self, solutions: Array) -> Array:
        return rounding_errors(solutions, self._sizes)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        values, vectors = self._reduced.eigenpairs()
        kept = np.abs(values) > NULL * self._scale
        kept[np.argsort(-np.abs(values))[: self._rank(int(self._index))]] = True
        return values[kept], vectors[kept], self._crossed(vectors[kept])


class Products:
    """The products FᵀF over the first n columns of each F in a stack, held as in `triangle`.

    They are kept for features that go on with further rows.
    """

    def __init__(self, n: int) -> None:
        self.n, self._rows, self._sums = n, 0, np.zeros(0)

    def _add(self, rows: Array, totals: Array) -> None:
        for total, training in zip(totals, rows[..., : self.n], strict=True):
            tiled.update(total, 1.0, training, training)

    def of(self, features: Array) -> Array:
        """Return the products as a new array.

        Rows are summed in fixed steps, so their bits do not depend on what was asked for before.
        """
        if device.takes(self.n):
            return tiled.squares(features[..., : self.n])
        count, width = features.shape[:2]
        if not 0 < self._rows <= width:
            self._rows, self._sums = 0, np.zeros((count, self.n, self.n))
        while self._rows + STEP <= width:
            self._add(features[:, self._rows : self._rows + STEP], self._sums)
            self._rows += STEP
        totals = self._sums.copy()
        if self._rows < width:
            self._add(features[:, self._rows :], totals)
        return totals


def _are_flat(features: Array, intercept: bool) -> Array:
    """Mark the features that are so nearly constant that the scores are lost. Without an intercept it is sooner."""
    first = features[..., :1]
    least = np.abs(first).max(axis=(1, 2)) * (10 * LEAST) ** (1 if intercept else 0.5)
    flat = ~(np.abs(features[..., :4] - first).max(axis=(1, 2)) > least)
    for index in np.flatnonzero(flat):
        flat[index] = not np.abs(features[index] - first[index]).max() > least[index]
    return flat


class OnFeatures(Regression):
    """Regression on K = FᵀF/N, solved on its smaller side.

    `features` has a column for each training sample, and then for the new ones.
    """

    def __init__(self, features: Array, products: Products, *, intercept: bool) -> None:
        width, n = features.shape[1], products.n
        self._train, self._new, self._is_narrow = features[..., :n], features[..., n:], width < n - intercept
        self._means, self._is_flat = self._train @ np.full((n, 1), intercept / n), _are_flat(self._train, intercept)
        self._products = partial(products.of, features)
        super().__init__(np.vecdot(self._train, self._train).sum(axis=1) / width, intercept)

    @cached_property
    def _matrix(self) -> Array:  # type: ignore[override]
        width, n = self._train.shape[1:]
        matrix = tiled.squares(self._train.mT, 1 / width) if self._is_narrow else self._products() / width
        if self._is_narrow:
            call_each("dsyr", b"L", width, -n / width, Each(self._means), 1, Each(matrix), width)
        elif self._intercept:
            _centre(matrix, triangle.row_sums(matrix), self._trace)
        return matrix

    @cached_property
    def _rough(self) -> Array:
        centred = np.subtract(self._train, self._means, out=np.empty(self._train.shape, np.float32))
        return tiled.squares(centred.mT, 1 / centred.shape[1])

    def _refined(self, index: int, ridge: float, right: Array) -> Array:
        if not self._is_narrow:
            return super()._refined(index, ridge, right)
        train, means = self._train[index], self._means[index]
        return tiled.solve_refined(
            self._rough[index], lambda rows: (rows @ train - rows @ means) @ train.T / len(train), ridge, right
        )

    @property
    def _least(self) -> float:
        return LEAST**2 * float(self._trace)

    def _right_side(self, targets: Array) -> Array:
        return targets @ self._train.mT if self._is_narrow else targets

    def _applied(self, weights: Array, features: Array) -> Array:
        return (weights @ features - weights @ self._means) / features.shape[-2]

    def _scores(self, solutions: Array, targets: Array, ridges: Array) -> tuple[Array, Array]:
        if self._is_narrow:
            return self._applied(solutions, self._train), self._applied(solutions, self._new)
        centred = solutions - solutions.mean(axis=-1, keepdims=True) * self._intercept
        return targets - ridges * solutions, self._applied(centred @ self._train.mT, self._new)

    def _rounding(self, solutions: Array) -> Array:
        return np.where(self._is_flat, np.inf, 0.0)[..., None, None]

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array]:
        # K has only half the digits of F, and near N = n its smallest eigenvalues need them all.
        left, singular, right = scipy.linalg.svd(self._train - self._means, full_matrices=False)
        values = singular**2 / len(self._train)
        kept = values > NULL**2 * self._trace
        # Beyond a clear gap the rest are null. Otherwise they only fade, but for the one that centring makes null.
        if self._is_flat or not kept.any() or values[kept][-1] < SAFE**2 * self._trace:
            kept[: self._train.shape[1] - self._intercept] = True
        return values[kept], right[kept], self._applied((left[:, kept] * singular[kept]).T, self._new)


def path_cost(order: int, products: float, outputs: int, ridges: int) -> Cost:
    """Estimate the cost of a path on a matrix of this order, whose solutions meet `products` entries."""
    if ridges <= FEW:
        return Cost(ridges * (2e-5 + PER_FLOP * (order**3 / 3 + 20 * outputs * (order**2 + products))), 3 * order**2)
    rows = outputs * max(ridges, _group_size(outputs))
    solves = Cost(ridges * (4e-5 + 2e-8 * order * outputs) + rows * 4 * PER_FLOP * (order**2 + products))
    return reduction_cost(order) + solves + Cost(0, 2 * order**2)
