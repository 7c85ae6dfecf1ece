"""Ridge regression on N random features, in expectation over the weights alone.

Given the samples, it is regression with the expected kernel at the ridge γ of γ·(1 − df₁/N) = r, plus a variance. That
needs no assumption on the data. See Louart, Liao and Couillet (2018).
"""

import numpy as np
from scipy import optimize

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.linalg.operators import NULL
from rmtsweep.theory.ridge import LEAST_ROOM, gaussian_accuracy


class GivenSamples:
    """The expected kernel of one draw, whose first n samples are for training and the others for the test."""

    def __init__(self, kernel: Array, n: int, *, intercept: bool) -> None:
        self._intercept, self._trace = intercept, float(kernel.diagonal()[:n].sum()) or 1.0
        means = kernel[:n].mean(axis=0) * intercept
        kernel = kernel - means - means[:, None] + means[:n].mean()
        values, self._vectors = np.linalg.eigh(kernel[:n, :n])
        self._values = np.where(values > NULL * self._trace, values, 0)
        self._rows, self._diagonal = kernel[n:, :n] @ self._vectors * (self._values > 0), kernel.diagonal()[n:].copy()

    def predict(self, y: Array, y_test: Array, classes: Array | None, width: float, ridge: float) -> list[float]:
        """Return the training error, the test error and, given the test targets' `classes`, the accuracy."""
        values, ridge = self._values, max(ridge, 1e-18 * self._trace)

        def balance(logarithm: float) -> float:
            return np.exp(logarithm) * (1 - np.sum(values / (values + np.exp(logarithm))) / width) - ridge

        effective = np.exp(optimize.brentq(balance, np.log(ridge) - 1, np.log(ridge + self._trace) + 1, xtol=1e-13))
        inverses, offsets = 1 / (values + effective), y.mean(axis=1, keepdims=True) * self._intercept
        room, solutions = width - np.sum((values * inverses) ** 2), (y - offsets) @ self._vectors * inverses
        if room < LEAST_ROOM:
            raise NotApplicableError("so near to interpolation, a few draws decide the mean error")
        spread, means = solutions**2 @ values / room, solutions @ self._rows.T + offsets
        reach = np.maximum(self._diagonal - self._rows**2 @ (inverses + effective * inverses**2), 0)
        train = effective**2 * np.mean(np.sum(solutions**2, axis=1) + spread * (values @ inverses**2)) / len(values)
        test = np.mean((means - y_test) ** 2) + spread.mean() * reach.mean()
        if classes is None:
            return [train, test, np.nan]
        if len(y) > 1:
            # Only the differences between k outputs count, and independent ones of this variance have the same.
            spread = (solutions - solutions.mean(axis=0)) ** 2 @ values / room * len(y) / (len(y) - 1)
        return [
            train,
            test,
            gaussian_accuracy(means, np.outer(spread, reach), classes, np.ones(len(reach)) / len(reach)),
        ]
