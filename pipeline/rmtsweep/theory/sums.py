"""The sums over the spectrum of a kernel's operator, in closed form or from a reference sample.

Every learner is predicted from them. `ridge` has their notation.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.operators import NULL
from rmtsweep.models.layers import Expansion

# A sample of this size has the spectrum of its population, to rounding.
ENDLESS = 1e16


@dataclass(frozen=True)
class Sums:
    """The sums over the spectrum at one κ: df₁ and df₂, and for each output Σ b_j²·e_j and Σ b_j²·e_j²."""

    kappa: float
    df1: float
    df2: float
    bias1: Array
    bias2: Array


@dataclass(frozen=True)
class Scores:
    """The `means` of the scores at some samples, with a row for each output, their `targets` of ±1 and their `weights`.

    For each output, `between` and `within` split the squared error of the mean scores into its parts between and within
    the classes, and `spread` is what these samples lack of the variance of the scores, or have too much of.
    `constant` is the constant function's part in df₂, counting an intercept as 1.
    """

    means: Array
    targets: Array
    weights: Array
    between: Array
    within: Array
    spread: Array
    constant: float


class Spectrum:
    """The eigenvalues of the kernel of M samples, with their `counts`, for sums at any real or complex shift.

    `powers` has, for each eigenvalue, the products of some targets' coefficients on it. The sums are `Reference`'s.
    """

    def __init__(self, values: Array, counts: Array, powers: Array) -> None:
        self.values, self.counts, self.powers = values, counts, powers
        self.trace, self.least = float(np.abs(values) @ counts) or 1.0, min(float(values.min()), 0.0)

    def first(self, shifts: Any) -> tuple[Array, Array, Array, Array]:
        """Return κ, df₁ and their derivatives in the shift."""
        inverses = 1 / (self.values + np.asarray(shifts)[..., None])
        weights = np.array([self.counts, self.counts * self.values]).T
        once, twice = inverses @ weights, inverses**2 @ weights
        return 1 / once[..., 0], once[..., 1], twice[..., 0] / once[..., 0] ** 2, -twice[..., 1]

    def bias(self, shifts: Any, power: int = 1) -> Array:
        """Return Σ b_j·b_jᵀ·e_j, or the same with e_j², as a matrix for each shift."""
        inverses = (1 / (self.values + np.asarray(shifts)[..., None])) ** power
        return np.tensordot(inverses / (inverses @ self.counts)[..., None], self.powers, 1)

    def sums(self, shift: float) -> Sums:
        kappa, df1, slope, fall = self.first(shift)
        return Sums(float(kappa), float(df1), float(df1 + kappa * fall / slope), self.bias(shift), self.bias(shift, 2))


class White:
    """The kernel of white data of variance τ/p, whose classes have these `means` of x, in rows, and `shares`.

    It has p eigenvalues d₁τ/p, which the means raise along their span, p(p + 1)/2 eigenvalues of the second degree, and
    a tail of negligible ones. Without an intercept the constant is one more eigenfunction. `codes` has each class's
    targets in a column, or is None for a linear teacher.
    """

    least = 0.0

    def __init__(self, expansion: Expansion, tau: float, means: Array, shares: Array, codes: Array | None) -> None:
        p, self.intercept, self._codes, self.shares = means.shape[1], expansion.centred, codes, shares
        centre, self.has_signs = shares @ means, codes is not None
        left, singular, _ = np.linalg.svd(np.sqrt(shares)[:, None] * (means - centre), full_matrices=False)
        variances, pairs = tau / p + singular**2, p * (p + 1) / 2
        quadratic = min(2 * expansion.d3 * tau**2, expansion.d0)
        constant = 0.0 if self.intercept else max(expansion.level, 0) + expansion.d1 * float(centre @ centre)
        self._values = np.array([constant, *expansion.d1 * variances, expansion.d1 * tau / p, quadratic / pairs, 0])
        self._counts = np.array([1, *np.ones(len(variances)), p - len(variances), pairs, 0])
        self._tail = expansion.d0 - quadratic
        self.trace = float(self._values @ self._counts + self._tail)
        # The mean of the constant, and of each eigenfunction along the means, in each class.
        self._functions = np.vstack([np.ones(len(shares)), (left * singular / np.sqrt(variances)).T / np.sqrt(shares)])
        # This is the mean square of the centred kernel between two samples.
        self.square = float(self._values[1:] ** 2 @ self._counts[1:])
        self._powers = np.array([[centre @ centre, *variances, (p - len(variances)) * tau / p, 0, 0]])
        if codes is not None:
            self._learn(codes)

    def _learn(self, codes: Array) -> None:
        self._codes, self._coefficients = codes, codes * self.shares @ self._functions.T
        rows = zip(self._coefficients**2, codes**2 @ self.shares, strict=True)
        self._powers = np.array([[*row, 0, 0, whole - row.sum()] for row, whole in rows])

    def contrasted(self) -> "White":
        """Return this operator with the mean over the outputs taken from its targets."""
        assert self._codes is not None
        other = copy(self)
        other._learn(self._codes - self._codes.mean(axis=0))
        return other

    def _left(self, kappa: float) -> Array:
        left = kappa / (self._values + kappa)
        left[0] *= not self.intercept
        return left

    def sums(self, shift: float) -> Sums:
        left, learnt = self._left(shift), self._values / (self._values + shift)
        df1 = float(self._counts @ learnt) + self._tail / shift
        return Sums(shift, df1, float(self._counts @ learnt**2), self._powers @ left, self._powers @ left**2)

    def scores(self, shift: float) -> Scores | None:
        """Return the scores of the class means, or None unless the targets are ±1."""
        if self._codes is None:
            return None
        learnt = 1 - self._left(shift)[: len(self._functions)]
        means = self._coefficients * learnt @ self._functions
        between = (means - self._codes) ** 2 @ self.shares
        within = np.maximum(self.sums(shift).bias2 - between, 0)
        return Scores(means, self._codes, self.shares, between, within, within, float(learnt[0] ** 2))

    def leverages(self, shift: float) -> Array:
        return np.ones(1)

    def spectrum(self, *, of_classes: bool) -> Spectrum:
        """Return the spectrum with the powers of the target, or with those of the classes' indicators."""
        powers = self._powers.mean(axis=0)[:, None, None]
        if of_classes:
            coefficients, powers = self._functions * self.shares, np.zeros((len(powers), *[len(self.shares)] * 2))
            powers[: len(coefficients)] = coefficients[:, None] * coefficients[..., None]
            powers[-1] = np.diag(self.shares) - powers.sum(axis=0)
        counts, own = np.append(self._counts[:-1], ENDLESS - self._counts.sum()), slice(self.intercept, None)
        values = ENDLESS * self._values + self._tail
        return Spectrum(values[own], counts[own], ENDLESS * powers[own])


def _kurtosis(kernel: Array) -> float:
    """Return the median kurtosis of a row off the diagonal, which is over n if one of n samples outweighs the rest."""
    rows = np.array([np.delete(kernel[index], index) for index in range(0, len(kernel), 16)])
    rows -= rows.mean(axis=1, keepdims=True)
    squares = (rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)) ** 2
    return float(np.median(np.mean(squares**2, axis=1) / np.maximum(squares.mean(axis=1) ** 2, 1e-300)))


class ReferenceKernel:
    """The eigenpairs of the kernel of M reference samples. With an intercept they are PKP's, but for the constant."""

    def __init__(self, kernel: Array, *, intercept: bool) -> None:
        self.intercept, self.trace = intercept, float(np.abs(kernel.diagonal()).sum())
        self.kurtosis = _kurtosis(kernel)
        if intercept:
            # The constant vector gets an eigenvalue below all others.
            means = kernel.mean(axis=0)
            kernel = kernel - means - means[:, None] + (means.mean() - (1 + 2 * linalg.norm(kernel)) / len(kernel))
        values, vectors = linalg.eigh(kernel, overwrite_a=True, driver="evd")
        values, self.vectors = values[int(intercept) :], vectors[:, int(intercept) :]
        if values[0] < -1e-6 * self.trace / len(kernel):
            self.values, self.trace = values, float(np.abs(values).sum())
        else:
            self.values = np.where(values > NULL * self.trace, values, 0)

    @cached_property
    def squares(self) -> Array:
        return self.vectors**2

    @cached_property
    def sums(self) -> Array:
        return self.vectors.sum(axis=0)


class Reference:
    """The operator of any data, from ridge regression on one reference sample, whose ridge is the `shift` μ.

    That regression has the κ of κ·(M − df₁) = μ, and its df₁ is tr K(K + μ)⁻¹. So the sums follow from its spectrum and
    its residuals, as in generalised cross-validation, with no bias from the size of the sample. `targets` has a row for
    each output; a linear teacher is given as the p coordinates, whose errors are to be `summed`.
    `sizes` are those of the classes.
    """

    def __init__(self, kernel: ReferenceKernel, targets: Array, sizes: Array, *, summed: bool, signs: bool) -> None:
        self._kernel, self._targets, self._sizes, self.has_signs = kernel, targets, sizes, signs
        self.intercept, self.trace, self.shares = kernel.intercept, kernel.trace, sizes / sizes.sum()
        self._coefficients, self.least = targets @ kernel.vectors, min(float(kernel.values[0]), 0.0)
        self._powers = np.sum(self._coefficients**2, axis=0, keepdims=True) if summed else self._coefficients**2

    def contrasted(self) -> "Reference":
        """Return this operator with the mean over the outputs taken from its targets."""
        return Reference(
            self._kernel, self._targets - self._targets.mean(axis=0), self._sizes, summed=False, signs=True
        )

    def sums(self, shift: float) -> Sums:
        inverses = 1 / (self._kernel.values + shift)
        first, second, learnt = float(inverses.sum()), float(inverses @ inverses), self._kernel.values * inverses
        df1 = float(learnt.sum())
        df2 = df1 - first * float(learnt @ inverses) / second
        return Sums(1 / first, df1, df2, self._powers @ inverses / first, self._powers @ inverses**2 / second)

    def _left_out(self, coefficients: Array, shift: float) -> Array:
        """Return each sample's residual in the regression on all others, but with the constant of all.

        Every draw has the same class sizes, so the constant must not learn that the sample's class is one short.
        """
        kernel, inverses = self._kernel, 1 / (self._kernel.values + shift)
        count = len(kernel.vectors)
        constant = 1.0 if self.intercept else float(kernel.values * inverses @ kernel.sums**2) / count
        return coefficients * inverses @ kernel.vectors.T / (kernel.squares @ inverses) * (1 - constant / count)

    def scores(self, shift: float) -> Scores | None:
        """Score each sample by the regression on all others. Return None unless the targets are ±1."""
        if not self.has_signs:
            return None
        kernel, count, sums = self._kernel, self._targets.shape[1], self.sums(shift)
        inverses, residuals = 1 / (kernel.values + shift), self._left_out(self._coefficients, shift)
        classes = np.split(residuals, np.cumsum(self._sizes)[:-1], axis=1)
        between = self._sizes @ np.array([rows.mean(axis=1) ** 2 for rows in classes]) / count
        within = self._sizes @ np.array([rows.var(axis=1) for rows in classes]) / count
        constant = 1.0
        if not self.intercept:
            # The rest of df₂ may be minute, so it is summed over the other directions, and is no difference.
            others = 1 - kernel.sums**2 / count
            first, second, learnt = others @ inverses, others @ inverses**2, others * kernel.values * inverses
            constant = sums.df2 - float(learnt.sum() - first * (learnt @ inverses) / second)
        own = sums.bias2 * (sums.df2 + self.intercept - constant) / count
        weights = np.full(count, 1 / count)
        return Scores(self._targets - residuals, self._targets, weights, between, within, -own, constant)

    def leverages(self, shift: float) -> Array:
        """Return φᵀ(Λ + κ)⁻¹φ for each sample of `scores`, over its mean df₁.

        That has either sign in an indefinite kernel, so there it is the squared norm of a score's weights.
        """
        squares, inverses = self._kernel.squares, 1 / (self._kernel.values + shift)
        if self.least:
            own = squares @ inverses**2 / (squares @ inverses) ** 2 - 1
        else:
            own = squares @ (self._kernel.values * inverses) / (squares @ inverses)
        return own / own.mean() if own.any() else np.ones(1)

    def spectrum(self, *, of_classes: bool) -> Spectrum:
        """Return the spectrum with the powers of the target, or with those of the classes' indicators."""
        kernel, count = self._kernel, self._sizes.sum()
        if not of_classes:
            powers = self._powers.mean(axis=0)[:, None, None] * len(kernel.values) / count
            return Spectrum(kernel.values, np.ones(len(powers)), powers)
        own = np.add.reduceat(kernel.vectors, np.cumsum(self._sizes) - self._sizes).T
        centred, spread = (
            own - np.outer(kernel.sums, self.shares),
            np.diag(self.shares) - np.outer(self.shares, self.shares),
        )
        # The sums hold for independent samples, whose class sizes would vary, and move some power to the constant.
        moved = kernel.sums[:, None, None] ** 2 * spread - centred[:, None] * centred[..., None]
        return Spectrum(kernel.values, np.ones(len(own)), own[:, None] * own[..., None] + moved / count)

    def scatter(self, shift: float, targets: Array) -> tuple[Array, Array, Array]:
        """Score each sample by the regression on all others, of one target for each class.

        Return each sample's class, each class's mean score, and each score's distance from that.
        """
        labels = np.arange(len(targets)).repeat(self._sizes)
        scores = targets[labels] - self._left_out(targets[labels] @ self._kernel.vectors, shift)
        means = np.bincount(labels, scores) / self._sizes
        return labels, means, scores - means[labels]


# A kernel's operator and a target. Its sums are given at a `shift`, which grows with κ from −`least`.
Operator = White | Reference
