"""The terms of a kernel at a finite size, those that the equivalent leaves out included.

Between samples of given classes and norms, the inner product g is nearly Gaussian. Regressing k(u, v, g) on it gives

    K = A·G·A + (a matrix of low rank) + (a diagonal) + (a rest whose entries are uncorrelated),

where G is the Gram matrix and A is diagonal. Nothing is expanded about τ, so this holds where the norms spread. Each
term is a table over the *types* of sample: a class, and a node of the standard normal score of its norm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.data.mixture import Mixture
from rmtsweep.models.inner_product import InnerProductLayer
from rmtsweep.models.layers import Layer, tabulate
from rmtsweep.theory.features import features

SCORES = np.linspace(-4, 4, 13)
# The scores of g. The trapezoid rule on them is exact to rounding for a smooth kernel.
_PRODUCTS = np.linspace(-6, 6, 17)
# An inner-product kernel may jump within that range.
_FINE_PRODUCTS = np.linspace(-6, 6, 400)
# The Gaussian law of g reaches past what two samples can have.
_LARGEST_COSINE = 0.9
# The most directions of the class means that are followed one by one.
_HEAD = 3


def generic(rows: int, columns: int) -> Array:
    """Return a fixed matrix that shares no symmetry with any data."""
    return np.random.default_rng(0).standard_normal((rows, columns))


def canonical(factors: Array) -> Array:
    """Rotate the factors F in a way that depends on FFᵀ alone, so that seeded draws agree between eigensolvers."""
    left, _, right = np.linalg.svd(factors.T @ generic(*factors.shape))
    return factors @ left @ right


def _normal(scores: Array) -> Array:
    """Return weights along the last axis that follow the normal density."""
    squares = scores**2
    density = np.exp((squares.min(axis=-1, keepdims=True) - squares) / 2)
    return density / density.sum(axis=-1, keepdims=True)


WEIGHTS = _normal(SCORES)


@dataclass(frozen=True)
class Stage:
    """One layer, or all of them at infinite width. Tables have a row for each type.

    The Gram matrix is multiplied by `gain` on both sides, and F·diag(`signs`)·Fᵀ and a `diagonal` are added, with F the
    `factors`. In each class, the score of a sample's norm has the correlation `memory` with its score a stage earlier.
    """

    gain: Array
    factors: Array
    signs: Array
    diagonal: Array
    memory: Array
    units: Array | None


@dataclass(frozen=True)
class Head:
    """A sample's coordinates along the class means: `centres[a]` + w·`roots[a]`, for standard normal w.

    They are so large that their products are eigenvectors of the rest by themselves, with the factor `bends` for each
    type. They also move the norm, whose score has the part w·`pulls[a]`.
    """

    centres: Array
    roots: Array
    pulls: Array
    bends: Array


@dataclass(frozen=True)
class Terms:
    """The terms of a kernel at a finite size.

    `radii` multiply each sample's noise. `rest` is the variance of the rest's entries, by the last stage's types.
    `skews` is the third free cumulant of the rest of n samples of each class, over the 1.5th power of the second and
    over √n. `outlier` is about the largest entry of the rest. `neglected` is the share of an entry's variance that the
    limit leaves out: the rest, and the spread of the gains. `level` is the mean entry off the diagonal, and
    `height` on it.
    """

    radii: Array
    head: Head
    stages: tuple[Stage, ...]
    rest: Array
    skews: Array
    outlier: float
    neglected: float
    level: float
    height: float


def _lognormal(means: Array, variances: Array) -> Array:
    """Return the values at the scores of log-normal laws with these moments, in one row for each class."""
    spreads = np.sqrt(np.log1p(ratio(variances, means**2)))[:, None]
    values = np.exp(spreads * SCORES)
    return means[:, None] * values / (values @ WEIGHTS)[:, None]


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, and give zero where the denominator is not positive."""
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    return np.divide(numerator, denominator, out=np.zeros(shape), where=denominator > 0)


def _moments(table: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of a table in each class."""
    rows = table.reshape(-1, len(SCORES))
    means = rows @ WEIGHTS
    return means, (rows - means[:, None]) ** 2 @ WEIGHTS


def _inputs(mixture: Mixture) -> tuple[Array, Array, Array, Array]:
    """Return ‖z‖² over its class's mean and ‖x‖² for each type, and the mean and variance of g for each pair."""
    p, means = mixture.p, mixture.means
    classes = np.repeat(np.arange(mixture.k), len(SCORES))
    pairs = np.ix_(classes, classes)
    gram, taus = means @ means.T / p, mixture.traces / p
    along = np.array([np.vecdot(covariance.times(means), means) for covariance in mixture.covariances]) / p**2
    stretch = _lognormal(np.ones(mixture.k), ratio(mixture.phi_variances, taus**2)).ravel()
    norms = _lognormal(taus + gram.diagonal(), mixture.phi_variances + 4 * along.diagonal()).ravel()
    mixed = stretch[:, None] * along[pairs]
    return stretch, norms, gram[pairs], np.outer(stretch, stretch) * mixture.products[pairs] / p + mixed + mixed.T


def _radii(mixture: Mixture, stretch: Array, gain: Array) -> Array:
    """Return the factor on each type's noise.

    Gaussian rows vary in norm by themselves, so only the excess is put on them.
    """
    weight = (stretch * gain**2).reshape(mixture.k, -1)
    means, variances = _moments(weight)
    gaussian = ratio(mixture.gaussian_phi_variances, (mixture.traces / mixture.p) ** 2)
    kept = np.sqrt(ratio(np.maximum(variances - gaussian * means**2, 0), variances))
    narrowed = means[:, None] + kept[:, None] * (weight - means[:, None])
    return np.sqrt(ratio(narrowed.ravel(), gain**2))


def _gain(slopes: Array, weights: Array) -> Array:
    """Return the vector whose outer product is nearest to the slopes.

    Where d₁ = 0 its sign can differ between classes.
    """
    roots = np.sqrt(weights)
    values, vectors = np.linalg.eigh(roots[:, None] * slopes * roots)
    return ratio(slopes @ (roots * canonical(vectors[:, -1:])[:, 0]), np.sqrt(np.maximum(values[-1], 0)))


def _low_rank(table: Array, weights: Array, n: int, least: float) -> tuple[Array, Array]:
    """Return the factors and signs of a symmetric table, without the eigenvalues under `least` among n samples."""
    roots = np.sqrt(np.maximum(weights, 0.1 / n))
    values, vectors = np.linalg.eigh(roots[:, None] * table * roots)
    floor, scaled = max(least / n, 1e-13 * np.abs(values).max()), vectors * np.sqrt(np.abs(values))
    negative, positive = canonical(scaled[:, values < -floor]), canonical(scaled[:, values > floor])
    return np.hstack([negative, positive]) / roots[:, None], np.repeat([-1, 1], [negative.shape[1], positive.shape[1]])


def _feature_scales(layer: Layer, norm: float, product: float) -> Array:
    """Return the standard deviation of each feature, with squares that sum to 1."""
    variances, width = features(layer, norm, product).variances, int(layer.width)
    variances = variances[((np.arange(width) + 0.5) * len(variances) / width).astype(int)]
    return np.sqrt(variances / variances.sum())


def _noisy_norms(norms: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Return the norms with noise added, their correlation with the old scores, and the law of old types given new."""
    means, variances = _moments(norms)
    memory = ratio(norms.reshape(len(means), -1) @ (WEIGHTS * SCORES), np.sqrt(variances + noise)).clip(-1, 1)
    given = np.zeros((len(norms), len(norms)))
    for label, correlation in enumerate(memory):
        block = slice(label * len(SCORES), (label + 1) * len(SCORES))
        given[block, block] = _normal((SCORES - correlation * SCORES[:, None]) / np.sqrt(max(1 - correlation**2, 0.05)))
    return _lognormal(means, variances + noise).ravel(), memory, given


def _head(mixture: Mixture, bends: Array) -> Head:
    means = mixture.means / np.sqrt(mixture.p)
    count = int(np.clip(np.linalg.matrix_rank(means, rtol=1e-6), 1, _HEAD))
    directions = canonical(np.linalg.qr(means.T @ generic(mixture.k, count))[0]).T
    blocks = [covariance.times(directions) @ directions.T / mixture.p for covariance in mixture.covariances]
    values, vectors = np.linalg.eigh(blocks)
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.swapaxes(1, 2)
    centres = means @ directions.T
    pulls = 2 * np.vecdot(roots, centres[:, None])
    return Head(centres, roots, ratio(pulls, np.sqrt(mixture.phi_variances + np.vecdot(pulls, pulls))[:, None]), bends)


def _skews(mixture: Mixture, products: Array, deviations: Array, rest: Array) -> Array:
    """Return each class's skew of the rest, from its Hermite terms of degree 2 and 3.

    Those are Gram matrices of products of coordinates.
    """
    spectra = np.array([covariance.spectrum for covariance in mixture.covariances])
    peakedness = ratio(np.sum(spectra**3, axis=1), np.sum(spectra**2, axis=1) ** 1.5)
    middles = np.arange(mixture.k) * len(SCORES) + len(SCORES) // 2
    weighted, spread = _normal(products) * deviations[:, middles, middles].T, np.sqrt(rest[middles, middles])
    second = ratio(weighted @ (products**2 - 1), spread)
    third = ratio(weighted @ (products**3 - 3 * products), spread)
    return second**3 * peakedness**2 + third**3 * peakedness**3


def terms(mixture: Mixture, sizes: Array, layers: Sequence[Layer]) -> Terms:
    """Return the terms of the kernel of these layers, for classes of these sizes."""
    n, k = int(sizes.sum()), mixture.k
    products = _FINE_PRODUCTS if isinstance(layers[0], InnerProductLayer) else _PRODUCTS
    weights, scores = np.outer(sizes / n, WEIGHTS).ravel(), products[:, None, None]
    stretch, norms, mean, variance = _inputs(mixture)
    groups = [layers] if np.isinf(layers[0].width) else [[layer] for layer in layers]
    stages: list[Stage] = []
    memory, skews, outlier = np.zeros(k), np.zeros(k), 0.0
    carried, rest, limit = mean, np.zeros_like(variance), weights @ variance @ weights
    for group in groups:
        bound = np.maximum(_LARGEST_COSINE * np.sqrt(np.outer(norms, norms)), np.abs(mean))
        bound = np.minimum(bound + 0.9 * (np.sqrt(np.outer(norms, norms)) - bound), np.sqrt(np.outer(norms, norms)))
        grams = np.clip(mean + np.sqrt(variance) * scores, -bound, bound)
        values, heights = tabulate(group, norms, grams)
        level = np.tensordot(_normal(products), values, 1)
        shifts = grams - np.tensordot(_normal(products), grams, 1)
        slopes = ratio(*np.tensordot([shifts * (values - level), shifts**2], _normal(products), (1, 0)))
        gain = _gain(slopes, weights)
        gains = np.outer(gain, gain)
        deviations = values - level - gains * shifts
        deviations[np.abs(deviations) < 1e-13 * np.abs(values).max(axis=0)] = 0
        # Clipping has moved the mean of g.
        level -= gains * (grams[0] - shifts[0] - mean)
        own = np.tensordot(_normal(products), deviations**2, 1)
        if not stages:
            second = (_normal(products) * (products**2 - 1)) @ values.diagonal(axis1=1, axis2=2)
            head = _head(mixture, np.sqrt(np.maximum(ratio(second, 2 * variance.diagonal()), 0)))
            radii, skews = _radii(mixture, stretch, gain), _skews(mixture, products, deviations, own)
        rest, variance = gains**2 * rest + own, gains**2 * variance + own
        # Among n²/2 entries, the eighth root of the sum of eighth powers is close to the largest.
        unit = np.abs(deviations).max() or 1.0
        eighth = weights @ np.tensordot(_normal(products), (deviations / unit) ** 8, 1) @ weights
        outlier = max(outlier * float(weights @ gain**2), float(unit * (n * n / 2 * eighth) ** (1 / 8)))
        width = group[-1].width
        sampling = np.maximum(np.outer(heights, heights) - level**2, 0) / width
        least = 1e-3 * np.sqrt(n * weights @ (variance + sampling) @ weights)
        factors, signs = _low_rank(level - gains * carried, weights, n, least)
        diagonal = heights - level.diagonal() - gain**2 * (norms - carried.diagonal())
        product = float(weights @ mean @ weights)
        units = _feature_scales(group[0], float(weights @ norms), product) if np.isfinite(width) else None
        stages.append(Stage(gain, factors, signs, diagonal, memory, units))
        variance, limit = variance + sampling, (weights @ gain) ** 4 * limit + weights @ sampling @ weights
        if len(stages) < len(groups):
            each = [features(group[0], norm, product) for norm in _moments(norms)[0]]
            norms, memory, given = _noisy_norms(heights, np.array([one.norm_noise for one in each]))
            mean, variance, rest = (given @ table @ given.T for table in (level, variance, rest))
            carried = mean
            couplings = np.array([one.coupling for one in each])
            along = np.outer(ratio(couplings, np.sqrt(_moments(norms)[1])), SCORES).ravel()
            mean = mean + along + along[:, None] + ratio(np.outer(along, along), weights @ mean @ weights)
    neglected = float(1 - ratio(limit, weights @ variance @ weights))
    means = float(weights @ level @ weights), float(weights @ heights)
    return Terms(radii, head, tuple(stages), rest, skews, outlier, neglected, *means)
