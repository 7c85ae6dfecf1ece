"""A stack of symmetric matrices, held whole or as low-rank factors."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.linalg import device, lanczos, tiled, triangle
from rmtsweep.linalg.banded import BandReduction, reduced
from rmtsweep.linalg.operators import NULL, Operators, Streams
from rmtsweep.linalg.single import SINGLE_FROM, Single
from rmtsweep.linalg.tridiagonal import Reduction

# An eigenvalue at the edge of a bulk takes many steps. An iteration pays above the first of these orders, and one that
# starts in single precision above the second.
EDGE_ITERATED, EDGE_ROUGH = 320, 400


def iterates(order: int, count: int) -> bool:
    """Say whether Lanczos finds `count` vectors faster than a reduction does."""
    return order > 256 and count <= order // 128


def reduction_cost(order: int) -> Cost:
    return Cost(5e-5 + 1.5e-8 * order**2 + 5e-11 * min(1 + order / 6000, 1.3) * order**3, order**2)


def vectors_cost(order: int, count: int, *, spectrum: bool) -> Cost:
    if spectrum:
        return Cost(2e-5 + 2e-9 * count * order**2, 4 * count * order)
    if not iterates(order, count):
        return reduction_cost(order)
    is_rough = order >= SINGLE_FROM
    product = 5e-5 + (1e-10 if is_rough else 1.6e-10) * order**2
    vectors = (1.5 + is_rough) * lanczos.most_steps(order) + is_rough * order / 2
    return Cost((2 * count + 4) * order ** (1 / 3) * product, vectors * order)


class Matrices(Operators):
    """Matrices that are held in memory, and so have a spectrum too."""

    def __init__(self, size: int, scales: Array, room: Callable[[], Array] | None = None) -> None:
        super().__init__(size, scales)
        self._room = room
        self._iterations: list[lanczos.Lanczos] = []

    @abstractmethod
    def dense(self) -> Array:
        """Return a new array of shape (stack, size, size)."""

    @property
    @abstractmethod
    def _problem(self) -> Array:
        """The stack whose eigenproblem is solved, held as in `triangle`."""

    @property
    def _order(self) -> int:
        return self._problem.shape[1]

    def _lift(self, vectors: Array) -> Array:
        """Turn eigenvectors of the problem into those of the matrices, up to their length."""
        return vectors

    @cached_property
    def _reduction(self) -> Reduction | BandReduction:
        return reduced(self._problem)

    def _singles(self) -> Sequence[Single | None]:
        if self._order < SINGLE_FROM or device.holds(self._problem):
            return [None] * len(self._problem)
        room = self._room() if self._room else np.empty(self._problem.shape, np.float32)
        return list(map(Single, self._problem, self.scales, room))

    def spectrum(self) -> Array:
        """Return all eigenvalues, descending."""
        return np.sort(self._padded(self._reduction.eigenvalues, self.size), axis=1)[:, ::-1]

    def eigenvectors(self, streams: Streams) -> Array:
        """Return all eigenvectors, as columns in the order of `spectrum`. Each one's largest entry is positive.

        The rows are shuffled for the solver, so that its choice among tied eigenvalues says nothing of their order.
        """
        stack = self.dense()
        for index, matrix in enumerate(stack):
            order = streams(index).permutation(self.size)
            matrix[order] = np.linalg.eigh(matrix[np.ix_(order, order)])[1][:, ::-1]
        return stack * np.sign(np.take_along_axis(stack, np.abs(stack).argmax(axis=1)[:, None], axis=1))

    def largest(self, streams: Streams, *, spectrum: bool) -> Array:
        """Return the largest eigenvalue of each matrix, which is quicker to find than a vector that can be trusted."""
        if spectrum:
            return self.spectrum()[:, 0]
        if self._order <= EDGE_ITERATED:
            return self._padded(self._reduction.ends(1, 1), 1)[:, 0]
        iterating = self._for_top if self._order > EDGE_ROUGH else self._iterating
        return self._padded(np.array([[one.largest(1)] for one in iterating(streams)]), 1)[:, 0]

    def _iterating(self, streams: Streams) -> list[lanczos.Lanczos]:
        if not self._iterations:
            singles = enumerate(self._singles())
            self._iterations = [lanczos.Lanczos(self._problem[index], streams(index), one) for index, one in singles]
        return self._iterations

    def _for_top(self, streams: Streams) -> list[lanczos.Lanczos]:
        """Return the iterations that find the top pair alone."""
        return self._iterating(streams)

    def _pairs(self, sign: int, count: int, streams: Streams, spectrum: bool) -> tuple[Array, Array]:
        solved = min(count, self._order)
        if spectrum or not iterates(self._order, solved):
            reduction = self._reduction
            if spectrum or not isinstance(reduction, Reduction):
                values = reduction.eigenvalues[:, ::sign][:, : solved + 1]
            else:
                values = reduction.separated(sign, solved, 2 * NULL * self.scales)
            return values, self._lift(np.ascontiguousarray(reduction.vectors(sign, values[:, :solved])))
        iterating = self._for_top if (sign, count) == (1, 1) else self._iterating
        iterations = zip(iterating(streams), self.scales, strict=True)
        pairs = [iteration.separated(sign, solved, 2 * NULL * scale) for iteration, scale in iterations]
        lifted = self._lift(np.array([pair[1] for pair in pairs]))
        # Lifting magnifies the trace that a vector has of those with larger eigenvalues.
        return sign * np.array([pair[0] for pair in pairs]), np.linalg.qr(lifted.mT)[0].mT


class Whole(Matrices):
    """Matrices held as in `triangle`, in an array that this object may overwrite."""

    def __init__(
        self,
        stack: Array,
        *,
        definite: bool = True,
        room: Callable[[], Array] | None = None,
        scales: Array | None = None,
    ) -> None:
        self._stack, self.definite = stack, definite
        super().__init__(stack.shape[1], self._scales() if scales is None else scales, room)

    def _scales(self) -> Array:
        traces = triangle.traces(self._stack)
        return traces if self.definite else np.maximum(traces, [triangle.norm(matrix) for matrix in self._stack])

    @property
    def _problem(self) -> Array:
        return self._stack

    def dense(self) -> Array:
        return triangle.full(self._stack)

    def _centre(self) -> None:
        triangle.centre(self._stack, self.degrees)

    def _row_sums(self) -> Array:
        return triangle.row_sums(self._stack)

    def _scale(self, factors: Array) -> None:
        for matrix, row in zip(self._stack, factors, strict=True):
            triangle.scale(matrix, row)
        self.scales = self._scales()


def from_given(stack: Array) -> Whole:
    """Return matrices that may be indefinite and come with both triangles, which makes their norms quick to find."""
    # BLAS counts entries in 32 bits.
    norms = [scipy.linalg.blas.dnrm2(one.ravel()) if one.size < 2**31 else triangle.norm(one) for one in stack]
    return Whole(stack, definite=False, scales=np.maximum(triangle.traces(stack), norms))


class Factored(Matrices):
    """Matrices K = FᵀF, for factors of shape (stack, rank, size) that this object may overwrite.

    They are solved on the small side.
    """

    def __init__(self, factors: Array) -> None:
        self._factors = factors
        super().__init__(factors.shape[2], self._squares())

    def _squares(self) -> Array:
        if device.holds(self._factors):
            return device.host((self._factors**2).sum(axis=(1, 2)))
        return np.array([flat @ flat for flat in (factor.ravel("K") for factor in self._factors)])

    @cached_property
    def _problem(self) -> Array:
        return tiled.squares(self._factors.mT)

    def _lift(self, vectors: Array) -> Array:
        return device.host(device.like(vectors, self._factors) @ self._factors)

    def dense(self) -> Array:
        return device.host(self._factors.mT @ self._factors)

    def _centre(self) -> None:
        self._factors -= self._factors.mean(axis=2, keepdims=True)

    def _row_sums(self) -> Array:
        return device.host(self._factors.sum(axis=2)[:, None] @ self._factors)[:, 0]

    def _scale(self, factors: Array) -> None:
        self._factors *= device.like(factors[:, None], self._factors)
        self.scales = self._squares()


def from_factors(factors: Array) -> Matrices:
    """Return FᵀF for factors of shape (stack, rank, size), in whichever form has the smaller eigenproblem."""
    rank, size = factors.shape[1:]
    if rank < size:
        return Factored(factors)
    return (device.solvers().Full if device.holds(factors) else Whole)(tiled.squares(factors))


def factors_cost(rank: int, size: int) -> Cost:
    """Estimate the cost of `from_factors` and of its eigenproblem's matrix, the factors included."""
    order = min(rank, size)
    return Cost(3.5e-11 * order * rank * size + 3e-9 * rank * size, rank * size + order**2)
