"""The largest eigenpairs of a large matrix, by Lanczos iteration."""

import numpy as np
from scipy import linalg

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import triangle
from rmtsweep.linalg.tridiagonal import Reduction

BASIS = 400
CHECK_EVERY = 4
# The residual bounds the error of the eigenvalue.
TOLERANCE = 5e-10
ROUNDING = 1e-14
RANDOM_PART = 0.01


class Lanczos:
    """Finds eigenpairs one at a time, each from a new start orthogonal to those before it.

    One Krylov space holds a single vector of each eigenspace, so it would miss repeated eigenvalues. A start is the
    runner-up of the search before, plus a random part far above the tolerance, which shows any that it missed.

    With `sign` −1 they are those of the matrix's negative.
    """

    def __init__(self, matrix: Array, rng: np.random.Generator, sign: int = 1) -> None:
        self._matrix, self._rng, self._sign = matrix, rng, sign
        self._stalled = False
        self._values: list[float] = []
        self._vectors = np.empty((0, len(matrix)))
        self._norm = 0.0
        self._runner_up = np.zeros(len(matrix))

    def top(self, count: int) -> tuple[Array, Array]:
        """The largest eigenvalues, and their vectors as rows."""
        while len(self._values) < count and not self._stalled:
            self._search()
        if len(self._values) >= count:
            return np.array(self._values[:count]), self._vectors[:count]
        reduction = Reduction(self._matrix[None])
        values, vectors = reduction.top(count) if self._sign > 0 else reduction.bottom(count)
        return self._sign * values[0], vectors[0]

    def _search(self) -> None:
        """Find one more pair, or give up once a reduction would have been cheaper.

        That happens where eigenvalues crowd at the top, as they do just under zero in a negative definite kernel.
        """
        n = len(self._matrix)
        vector = self._runner_up + RANDOM_PART / np.sqrt(n) * self._rng.standard_normal(n)
        for _ in range(1 + n // BASIS):
            value, vector, converged = self._iterate(vector)
            if converged:
                self._values.append(value)
                self._vectors = np.vstack([self._vectors, vector])
                return
        self._stalled = True

    def _iterate(self, start: Array) -> tuple[float, Array, bool]:
        found, n = self._vectors.shape
        steps = min(BASIS, n - found)
        basis = np.empty((found + steps, n))
        basis[:found] = self._vectors
        diagonal, off = np.empty((2, steps))
        vector = start - (self._vectors @ start) @ self._vectors
        length = np.linalg.norm(vector)
        for step in range(steps):
            known = basis[: found + step + 1]
            known[-1] = vector / length
            vector = self._sign * triangle.multiply(self._matrix, known[-1])
            diagonal[step] = known[-1] @ vector
            # The three-term recurrence does the cancelling; one full pass then restores orthogonality.
            vector -= diagonal[step] * known[-1]
            if step:
                vector -= length * known[-2]
            vector -= (known @ vector) @ known
            length = off[step] = np.linalg.norm(vector)
            if not np.isfinite(length):
                raise FloatingPointError("the matrix holds NaN or infinity")
            self._norm = max(self._norm, abs(diagonal[step]), float(length))
            last = step == steps - 1 or length <= TOLERANCE * self._norm
            if last or step % CHECK_EVERY == CHECK_EVERY - 1:
                values, ritz = linalg.eigh_tridiagonal(
                    diagonal[: step + 1], off[:step], select="i", select_range=(step, step), check_finite=False
                )
                converged = length * abs(ritz[-1, 0]) <= max(TOLERANCE * abs(values[0]), ROUNDING * self._norm)
                if converged or step == steps - 1:
                    break
        vector = ritz[:, 0] @ known[found:]
        second = linalg.eigh_tridiagonal(
            diagonal[: step + 1], off[:step], select="i", select_range=(max(step - 1, 0),) * 2
        )
        self._runner_up = second[1][:, 0] @ known[found:] * (step > 0)
        return float(values[0]), vector / np.linalg.norm(vector), bool(converged)
