"""The errors of ridge regression on n samples and N features, from the spectrum of the kernel's operator.

With λ_j its eigenvalues, b_j² the target's power on each eigenfunction and e_j = κ/(λ_j + κ),

    κ·(n − df₁)·(1 − df₁/N) = r,    df₁ = Σ (1 − e_j),    df₂ = Σ (1 − e_j)²,    w = (N − df₁)/(N − df₂),
    test = (Σ b_j²·(w·e_j² + (1 − w)·e_j) + noise²) / (1 − (w·df₂ + (1 − w)·df₁)/n),    train = test·(1 − df₁/n)².

See Defilippis, Loureiro and Misiakiewicz (2024), and for N = ∞ Bordelon, Canatar and Pehlevan (2020). Some λ_j may be
negative, as long as K + r·I is positive definite.
"""

import numpy as np
from scipy import optimize, special

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.theory.sums import ENDLESS, Operator, Spectrum, Sums

# With fewer degrees of freedom than this to spare, the error varies so much between draws that its mean is not the
# formula's. At N = n and ridge 0 it is infinite.
LEAST_ROOM = 10
# The formula takes every sample to have the same leverage. Their variance may be this share of their mean.
MOST_DISPERSION = 0.15
# An indefinite kernel's df₂ reaches n where K + r·I turns singular, and may be this share of it.
MOST_USED = 0.6
_NODES, _WEIGHTS = special.roots_hermitenorm(16)


def gaussian_accuracy(means: Array, variances: Array, targets: Array, weights: Array) -> float:
    """Return the accuracy of independent Gaussian scores that have these variances about their means."""
    deviations = np.broadcast_to(np.sqrt(np.maximum(variances, 1e-30)), means.shape)
    if len(means) == 1:
        return float(special.ndtr(means[0] * targets[0] / deviations[0]) @ weights)
    right = targets.argmax(axis=0), np.arange(len(weights))
    own = means[right] + deviations[right] * _NODES[:, None]
    beaten = np.where(targets > 0, 1, special.ndtr((own[:, None] - means) / deviations))
    return float(_WEIGHTS @ beaten.prod(axis=1) @ weights / _WEIGHTS.sum())


def least_ridge(operator: Operator | Spectrum, count: float) -> tuple[float, float]:
    """Return the least ridge that keeps K + r·I clear of singular, and its shift. Both are 0 if K is definite."""
    if count < LEAST_ROOM:
        raise NotApplicableError("there are too few samples for the theory of learning")
    if not operator.least:
        return 0.0, 0.0

    def spare(logarithm: float) -> float:
        return MOST_USED * count - operator.sums(-operator.least * (1 + np.exp(logarithm))).df2

    # Where most eigenvalues equal the least one, df₂ stays low all the way down to it.
    shift = -operator.least * (1 + np.exp(optimize.brentq(spare, -20, 40) if spare(-20) < 0 else -20))
    sums = operator.sums(shift)
    return max(sums.kappa * (count - sums.df1), 0.0), shift


def shift_of(operator: Operator | Spectrum, count: float, width: float, ridge: float) -> float:
    """Return the shift at which κ·(count − df₁)·(1 − df₁/N) is the ridge."""
    scale = operator.trace or 1.0

    def balance(logarithm: float) -> float:
        sums = operator.sums(lowest + scale * np.exp(logarithm))
        return sums.kappa * max(count - sums.df1, 0) * max(1 - sums.df1 / width, 0) - least

    needed, lowest = least_ridge(operator, count)
    if lowest and ridge <= needed * (1 + 1e-9):
        raise NotApplicableError(
            "the kernel has negative eigenvalues, which leave K + r·I nearly singular in some draws"
        )
    least = max(ridge, 1e-18 * scale / (operator.counts.sum() if isinstance(operator, Spectrum) else 1))
    highest = np.log(1e6 * (1 + ridge / scale) * ENDLESS)
    return lowest + scale * np.exp(optimize.brentq(balance, -80, highest, xtol=1e-13))


def with_width(sums: Sums, width: float) -> tuple[float, float]:
    """Return w, and the degrees of freedom w·df₂ + (1 − w)·df₁ that the noise of the samples meets."""
    share = 1 - (sums.df1 - sums.df2) / (width - sums.df2) if width > sums.df1 else 0.0
    return share, share * sums.df2 + (1 - share) * sums.df1


def trusted_leverages(operator: Operator, shift: float, n: int, width: float) -> Array:
    """Return the leverages at a shift, or raise NotApplicableError if the formula does not hold there."""
    sums = operator.sums(shift)
    if n - operator.intercept - with_width(sums, width)[1] < LEAST_ROOM:
        raise NotApplicableError("so near to interpolation, a few draws decide the mean error")
    leverages = operator.leverages(shift)
    if leverages.var() * max(sums.df1, sums.df2) / n > MOST_DISPERSION:
        raise NotApplicableError("in so close a fit the samples' leverages are too unequal, as with heavy tails")
    return leverages


def predict(operator: Operator, n: int, width: float, ridge: float, noise: float) -> tuple[float, float, float]:
    """Predict the training error, the test error and the accuracy, which is NaN for a target that is not ±1.

    Raises NotApplicableError where they cannot be trusted.
    """
    # An intercept uses up one sample.
    count = n - operator.intercept
    shift = shift_of(operator, count, width, ridge)
    sums, leverages = operator.sums(shift), trusted_leverages(operator, shift, n, width)
    share, used = with_width(sums, width)
    growth = n / (count - used)

    def errors(own: Operator) -> tuple[float, float]:
        sums = own.sums(shift)
        bias, accuracy = share * sums.bias2 + (1 - share) * sums.bias1, np.nan
        if scores := own.scores(shift):
            # Every draw has the same class sizes, so the error between the classes does not make the constant vary.
            bias -= scores.constant * scores.between / n
            # But for the noise, k outputs have a fixed sum, so they differ as independent ones of a larger variance do.
            larger = len(bias) / max(len(bias) - 1, 1)
            of_samples = (larger * bias + noise**2) * growth * (used + own.intercept - scores.constant) / n
            varying = of_samples + larger * (1 - share) * (sums.bias1 - sums.bias2)
            # The constant varies alike at all samples, and the rest in proportion to a sample's leverage.
            of_constant = scores.constant * (larger * scores.within + noise**2 + varying) / n
            variances = np.outer(varying + larger * scores.spread, leverages) + of_constant[:, None]
            accuracy = gaussian_accuracy(scores.means, variances, scores.targets, scores.weights)
        return float(bias.mean() + noise**2) * growth, accuracy

    test, accuracy = errors(operator)
    if operator.has_signs and len(sums.bias1) > 1 and not operator.intercept:
        # Without an intercept the sum of the outputs varies too, but moves them all alike.
        accuracy = errors(operator.contrasted())[1]
    return test * (max(count - sums.df1, 0) / n) ** 2, test, accuracy
