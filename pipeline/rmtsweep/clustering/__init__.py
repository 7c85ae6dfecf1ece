"""Clustering of samples in rows, and its scores. Labels and clusters may be numbers, text or any other values."""

import numpy as np
from numpy.typing import ArrayLike

from rmtsweep.clustering import batched
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

__all__ = ["accuracy", "adjusted_rand_index", "alignment", "confusion", "em", "kmeans", "kmeans_oracle"]


def kmeans(x: ArrayLike, k: int, *, rng: np.random.Generator | int | None = 0) -> Array:
    """The cluster, from 0 to k − 1, of each row of `x`: the best of ten greedy k-means++ starts.

    `x` has shape (n, dimensions), or (n,) for one dimension. `rng` is a generator or a seed.
    """
    samples = _stack_of_one(x)
    n = samples.shape[2]
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= n:
        raise InputError(f"k must be a whole number from 1 to the number of samples, {n}, not {k!r:.40}")
    return batched.kmeans(samples, batched.seeding_draws(np.random.default_rng(rng), k)[None])[0]


def em(x: ArrayLike, k: int, *, rng: np.random.Generator | int | None = 0) -> Array:
    """The clusters of a Gaussian mixture with full covariances, fitted by expectation-maximisation from `kmeans`."""
    start = kmeans(x, k, rng=rng)
    samples = _stack_of_one(x)
    # The fit adds a fixed ridge to each covariance, which suits only coordinates of order one.
    spread = samples.std(axis=2, keepdims=True)
    return batched.em(samples / np.where(spread > 0, spread, 1), start[None], k)[0]


def kmeans_oracle(x: ArrayLike, labels: ArrayLike) -> Array:
    """The clusters that k-means reaches from the true class means. Cluster a starts at the a-th label in order."""
    samples = _stack_of_one(x)
    return batched.kmeans_oracle(samples, _codes("labels", labels, samples.shape[2]))[0]


def confusion(labels: ArrayLike, clusters: ArrayLike) -> Array:
    """Counts of samples, with a row for each label that occurs and a column for each cluster, both in order."""
    rows = _codes("labels", labels)
    columns = _codes("clusters", clusters, len(rows))
    counts = np.zeros((rows.max() + 1, columns.max() + 1), int)
    np.add.at(counts, (rows, columns), 1)
    return counts


def accuracy(labels: ArrayLike, clusters: ArrayLike) -> float:
    """The share of samples placed right under the best one-to-one matching of clusters to classes."""
    counts = confusion(labels, clusters)
    square = np.pad(counts, [(0, max(counts.shape) - size) for size in counts.shape])
    return float(batched.accuracy(square[None])[0])


def adjusted_rand_index(labels: ArrayLike, clusters: ArrayLike) -> float:
    """The Rand index corrected for chance (Hubert and Arabie, 1985): 1 if they agree, and near 0 if unrelated."""
    counts = confusion(labels, clusters)
    return 1.0 if counts.size == 1 else float(batched.adjusted_rand_index(counts[None])[0])


def alignment(vectors: ArrayLike, labels: ArrayLike) -> Array | float:
    """The squared length of the projection on the centred class indicators, which is at most 1 for a unit vector.

    `vectors` is one vector of shape (n,), or has one in each column, as `numpy.linalg.eigh` returns them.
    """
    values = _finite("vectors", vectors)
    return batched.alignment(values.T, _codes("labels", labels, len(values)))


def _finite(name: str, given: ArrayLike) -> Array:
    try:
        values = np.asarray(given).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a dense array of real numbers") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{name} must have a row for each sample and no batch axis; it has shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or an infinity, first in row {np.argwhere(~np.isfinite(values))[0, 0]}")
    return values


def _stack_of_one(x: ArrayLike) -> Array:
    values = _finite("x", x)
    # Squared distances must neither overflow nor vanish, and a power of two changes no digit.
    values = np.ldexp(values, -np.frexp(np.abs(values).max())[1])
    return (values - values[0]).reshape(len(values), -1).T[None]


def _codes(name: str, given: ArrayLike, n: int | None = None) -> Array:
    """The rank of each value among the distinct ones."""
    # Workers import this package, and never need pandas.
    from pandas import factorize

    values = np.asarray(given, dtype=object)
    if values.ndim != 1 or not values.size:
        raise InputError(f"{name} must have one value for each sample and no batch axis; it has shape {values.shape}")
    if n is not None and len(values) != n:
        raise InputError(f"{name} has {len(values)} values, but there are {n} samples")
    codes = factorize(values, sort=True)[0]
    if codes.min() < 0:
        raise InputError(f"{name}[{codes.argmin()}] is missing")
    return codes
