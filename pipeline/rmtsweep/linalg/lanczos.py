"""The largest eigenpairs of a large matrix, by Lanczos iteration."""

import copy
import math

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import triangle
from rmtsweep.linalg.banded import reduced
from rmtsweep.linalg.operators import NULL
from rmtsweep.linalg.single import Single

BASIS = 400
CHECK_EVERY = 4
# The residual bounds the error of the eigenvalue.
TOLERANCE = 5e-10
ROUNDING = 1e-14
RANDOM_PART = 0.01
# A vector's error is its residual over the gap to the next eigenvalue, so that gap must be this many residuals.
LEAST_GAP = 2e4
# The chance that a repeated eigenvalue passes for a simple one. Its vector is then a random one of the eigenspace.
MISSED = 1e-3
# The first round in single precision ends at this residual. After so many rounds, double precision takes over.
ROUGH_ERROR, ROUGH_ROUNDS = 1e-6, 3
# So many pairs are found sooner all at once than one by one: in double precision, and where single precision helps.
AT_ONCE, AT_ONCE_OVER_SINGLE = 2, 5


def least_gap(values: Array, norm: float) -> Array:
    """Return how far the next eigenvalue must lie from each of these for an iteration to tell their vectors apart."""
    return LEAST_GAP * np.maximum(TOLERANCE * np.abs(values), ROUNDING * norm)


class Lanczos:
    """An iteration that finds eigenpairs one at a time, each from a new start orthogonal to those before it.

    One Krylov space holds a single vector of each eigenspace, so it would miss repeated eigenvalues. A start is the
    runner-up of the search before, plus a random part far above the tolerance, which shows any that it missed.

    With `sign` −1 they are those of the matrix's negative. Most products use the `single` copy, if there is one.
    """

    def __init__(self, matrix: Array, rng: np.random.Generator, sign: int = 1, single: Single | None = None) -> None:
        self._matrix, self._rng, self._sign, self._single = matrix, rng, sign, single
        self._stalled = False
        self._values: list[float] = []
        self._vectors = np.empty((0, len(matrix)))
        # An estimate of the matrix's norm, and what it was when each pair was found.
        self._norm, self._norms = 0.0, list[float]()
        self._seed = int(copy.deepcopy(rng).integers(2**63))
        self._runner_up = np.zeros(len(matrix))

    def top(self, count: int) -> tuple[Array, Array]:
        """Return the largest eigenvalues, and their vectors as rows."""
        if self._finds(count):
            return np.array(self._values[:count]), self._vectors[:count]
        values, vectors = self._by_reduction(count)
        return values[:count], vectors

    def separated(self, count: int, least: float) -> tuple[Array, Array]:
        """Return the same as `top`, and after the eigenvalues the next one or a bound on it.

        Such a bound lies at least `least` below the last. Where the next eigenvalue is too near for an iteration to
        tell their vectors apart, a reduction does.
        """
        if count >= (AT_ONCE_OVER_SINGLE if self._single else AT_ONCE) and (found := self._at_once(count, least)):
            return found
        if not self._finds(count):
            return self._by_reduction(count)
        values, vectors = np.array(self._values[:count]), self._vectors[:count]
        norm = self._norms[count - 1]
        gaps = np.maximum(least_gap(values, norm), ROUGH_ERROR * norm / 10)
        if (-np.diff(values) < gaps[:-1]).any():
            # Close eigenvalues within the set have mixed vectors, which the space that they span unmixes.
            products = np.array([triangle.multiply(self._matrix, vector) for vector in vectors])
            values, rotation = np.linalg.eigh(self._sign * products @ vectors.T)
            values, vectors = values[::-1], rotation.T[::-1] @ vectors
        bound = values[-1] - max(gaps[-1], least)
        return (np.append(values, bound), vectors) if self._is_bound(bound, vectors) else self._by_reduction(count)

    def _at_once(self, count: int, least: float) -> tuple[Array, Array] | None:
        """Return the same as `separated` from one Krylov space, or None if that may have missed an eigenvalue."""
        n, norm = len(self._matrix), 0.0

        def multiply(vector: Array) -> Array:
            nonlocal norm
            product = triangle.multiply(self._matrix, np.ascontiguousarray(vector)) * self._sign / unit
            norm = max(norm, _length(product) / (_length(vector) or 1))
            return product

        # ARPACK's tolerance is an absolute one for small eigenvalues.
        unit, rng = least / (2 * NULL * n) or 1.0, np.random.default_rng([self._seed, count, 1])
        operator, basis = scipy.sparse.linalg.LinearOperator((n, n), multiply, dtype=float), 2 * count + 36
        try:
            values, columns = scipy.sparse.linalg.eigsh(
                operator, count, which="LA", rng=rng, ncv=basis, maxiter=n // basis, tol=TOLERANCE
            )
        except scipy.sparse.linalg.ArpackError:
            return None
        values, vectors, norm = unit * values[::-1], np.ascontiguousarray(columns.T[::-1]), unit * norm
        bound = values[-1] - max(least_gap(values[-1], norm), ROUGH_ERROR * norm / 10, least)
        return (np.append(values, bound), vectors) if self._is_bound(bound, vectors) else None

    def _finds(self, count: int) -> bool:
        while len(self._values) < count and not self._stalled:
            self._search()
        return len(self._values) >= count

    def _by_reduction(self, count: int) -> tuple[Array, Array]:
        reduction = reduced(self._matrix[None])
        values = reduction.ends(self._sign, count + 1)
        return self._sign * values[0], reduction.vectors(self._sign, values[:, :count])[0]

    def _is_bound(self, bound: float, found: Array) -> bool:
        """Say whether all eigenvalues but those of the `found` vectors lie below the bound.

        A random start has about 1/n of its weight on each eigenvector. The Lanczos polynomials p_j limit its weight
        above the bound to 1/Σ p_j(bound)², for as long as they are positive there. That takes half a search.
        """
        n, rng = len(self._matrix), np.random.default_rng([self._seed, len(found)])
        vector: Array = rng.standard_normal(n)
        before, length = np.zeros(n), 0.0
        vector -= (found @ vector) @ found
        vector /= np.linalg.norm(vector)
        height, last_height, total = 1.0, 0.0, 1.0
        for _ in range(BASIS + n // 2):
            product = self._single.multiply(vector) if self._single else triangle.multiply(self._matrix, vector)
            product *= self._sign
            diagonal = vector @ product
            product -= diagonal * vector + length * before
            product -= (found @ product) @ found
            rise, length = (bound - diagonal) * height - length * last_height, float(np.linalg.norm(product))
            if rise <= 0:
                return False
            if rise >= length * np.sqrt(max(n / MISSED**2 - total, 0)):
                return True
            before, vector, last_height, height = vector, product / length, height, rise / length
            total += height**2
        return False

    def _search(self) -> None:
        """Find one more pair, or give up once a reduction would have been cheaper.

        That happens where eigenvalues crowd at the top, as they do just under zero in a negative definite kernel.
        """
        n = len(self._matrix)
        vector = self._runner_up + RANDOM_PART / np.sqrt(n) * self._rng.standard_normal(n)
        self._runner_up = np.zeros(n)
        rounds = ROUGH_ROUNDS if self._single else 0
        for number in range(rounds + 1 + n // BASIS):
            rough = self._single if number < rounds else None
            value, vector, converged = self._iterate(vector, rough, is_first=not number)
            if converged:
                self._values.append(value)
                self._norms.append(self._norm)
                self._vectors = np.vstack([self._vectors, vector])
                return
        self._stalled = True

    def _tolerance(self, value: float) -> float:
        return max(TOLERANCE * abs(value), ROUNDING * self._norm)

    def _iterate(self, start: Array, rough: Single | None, *, is_first: bool) -> tuple[float, Array, bool]:
        """Return a better vector than `start`, from its Krylov space.

        Products may be `rough`, since they only correct a vector that is nearly right. Each later round then begins
        with an exact one, which gives the residual to correct or shows that the vector has converged.
        """
        found, n = self._vectors.shape
        steps = min(BASIS, n - found)
        basis = np.empty((found + steps, n))
        basis[:found] = self._vectors
        diagonal, off = np.empty((2, steps))
        vector = start - (self._vectors @ start) @ self._vectors
        length, is_almost = _length(vector), False
        for step in range(steps):
            known = basis[: found + step + 1]
            known[-1] = vector / length
            single = rough if step or is_first else None
            vector = single.multiply(known[-1]) if single else triangle.multiply(self._matrix, known[-1])
            vector *= self._sign
            diagonal[step] = known[-1] @ vector
            # The three-term recurrence does the cancelling; one full pass then restores orthogonality.
            vector -= diagonal[step] * known[-1]
            if step:
                vector -= length * known[-2]
            vector -= (known @ vector) @ known
            length = off[step] = _length(vector)
            self._norm = max(self._norm, abs(diagonal[step]), length)
            if not (step or single) and length <= self._tolerance(diagonal[0]):
                return float(diagonal[0]), known[-1].copy(), True
            last = step == steps - 1 or length <= TOLERANCE * self._norm
            if last or is_almost or step % CHECK_EVERY == CHECK_EVERY - 1:
                value, ritz = _ritz(diagonal[: step + 1], off[:step], step)
                target = self._tolerance(value)
                if rough:
                    floor = ROUGH_ERROR * self._norm
                    target = max(0.8 * target, floor if off[0] > 10 * floor else 1e-5 * off[0])
                residual = length * abs(ritz[-1])
                converged, is_almost = residual <= target, rough is not None and residual <= 4 * target
                if converged or step == steps - 1:
                    break
        if step and not self._runner_up.any():
            self._runner_up = _ritz(diagonal[: step + 1], off[:step], step - 1)[1] @ known[found:]
        vector = ritz @ known[found:]
        return value, vector / np.linalg.norm(vector), bool(converged and not rough)


def _length(vector: Array) -> float:
    length = math.sqrt(vector @ vector)
    if not math.isfinite(length):
        raise FloatingPointError("the matrix holds NaN or infinity")
    return length


def _ritz(diagonal: Array, off: Array, index: int) -> tuple[float, Array]:
    values, vectors = scipy.linalg.eigh_tridiagonal(
        diagonal, off, select="i", select_range=(index, index), check_finite=False
    )
    return float(values[0]), vectors[:, 0]
