"""The accuracy that clustering reaches on the Gaussian mixture that the top eigenvectors tend to."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from rmtsweep.clustering import batched as clustering
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError, unknown

if TYPE_CHECKING:
    from rmtsweep.theory.prediction import Embedding

_METHODS = ("kmeans", "em", "kmeans_oracle")
# Rows drawn in all, over as many embeddings as that makes. The standard error is typically under half a point.
_ROWS = 2**14
_LEAST_DRAWS = 8
# From this standard deviation of the diagonal on, its largest entry takes over a vector of the bulk.
_LOCALISING = 0.2


def accuracy(embedding: "Embedding", method: str = "kmeans") -> float:
    """The share of samples placed right, under the best matching of clusters to classes.

    For k-means on one eigenvector of two classes this is the exact limit. Otherwise the method is run on seeded draws
    of n rows from the limiting mixture: where two partitions have nearly the same inertia, as when a noise vector is
    in the embedding, sampling noise picks between them, and the optimum of the limit would promise too much.
    """
    if method not in _METHODS:
        raise unknown("clustering", method, _METHODS)
    if method == "kmeans" and embedding.means.shape == (2, 1):
        deviations = np.sqrt(np.maximum(embedding.covariances.ravel(), 1e-20))
        return _best_cut(embedding.sizes / embedding.sizes.sum(), embedding.means.ravel(), deviations)
    k, dimensions = embedding.means.shape
    localised = embedding.noise and embedding.diagonal is not None and abs(embedding.diagonal[:, 1]).max() > _LOCALISING
    if localised and dimensions >= k and embedding.means.any():
        # Drawn from the limit, such cases came out up to 25 points too low.
        raise NotApplicableError(
            "the accuracy has no limit: a spare vector of the embedding lies on single samples, and clustering tips "
            "between those and the classes from draw to draw; use fewer vectors"
        )
    return _sampled(embedding, method)


def _best_cut(shares: Array, means: Array, deviations: Array) -> float:
    """The accuracy at the cut of least inertia, for two Gaussians on a line whose overall mean is 0."""

    def separation(cut: Array) -> Array:
        scores = (np.asarray(cut)[..., None] - means) / deviations
        left = scipy.special.ndtr(scores)
        moment = (means * left - deviations * np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)) @ shares
        return moment**2 / np.maximum((left @ shares) * (1 - left @ shares), 1e-12)

    # A narrow class far from a wide one gives two local optima, so a search comes before the polish.
    cuts = np.sort(np.append(means + deviations * np.linspace(-5, 5, 101)[:, None], means.mean()))
    best = int(np.clip(separation(cuts).argmax(), 2, len(cuts) - 3))
    bounds = cuts[best - 2], cuts[best + 2]
    cut = scipy.optimize.minimize_scalar(lambda cut: -separation(cut), bounds=bounds, options={"xatol": 1e-9}).x
    left = scipy.special.ndtr((cut - means) / deviations)
    right = shares[0] * left[0] + shares[1] * (1 - left[1])
    return float(max(right, 1 - right))


def _envelope(diagonal: Array) -> Array:
    """The size of each entry of the top eigenvector of a diagonal matrix plus noise with rows of unit norm.

    It is 1/(z − diagonal), for the z above the diagonal at which its mean square is 1. A narrow diagonal leaves it
    flat. A wide one, as where d₁ = 0, puts most of the vector on the sample of greatest norm, and k-means then spends a
    whole cluster on that sample.
    """
    z = diagonal.max(axis=1, keepdims=True) + diagonal.shape[1] ** -0.5
    for _ in range(20):
        # Newton's method on the inverse root of the mean square, which is concave and nearly straight.
        envelope = 1 / (z - diagonal)
        square = np.mean(envelope * envelope, axis=1, keepdims=True)
        if square.max() < 1 + 1e-3:
            break
        z += square * (np.sqrt(square) - 1) / np.mean(envelope * envelope * envelope, axis=1, keepdims=True)
    return envelope


def _sampled(embedding: "Embedding", method: str) -> float:
    (k, dimensions), n = embedding.means.shape, int(embedding.sizes.sum())
    draws = max(_ROWS // n, _LEAST_DRAWS)
    # One seed for all settings, so that a predicted curve is not roughened by independent noise.
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(k), embedding.sizes)
    values, vectors = np.linalg.eigh(embedding.covariances)
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.swapaxes(1, 2)
    rows = np.einsum("nij,dnj->dni", roots[labels], rng.standard_normal((draws, n, dimensions)))
    if embedding.diagonal is not None and embedding.noise:
        mean, deviation = embedding.diagonal[labels].T
        diagonal = mean + deviation * rng.standard_normal((draws, n))
        for index in embedding.noise:
            peak = np.arange(draws), diagonal.argmax(axis=1)
            rows[*peak, index] = roots[labels[peak[1]], index, index]
            rows[..., index] *= _envelope(diagonal)
            diagonal[peak] = -np.inf
    rows += embedding.means[labels]
    # Eigenvectors are exactly centred and orthonormal, so no direction wins k-means by a chance excess of variance.
    left, _, right = np.linalg.svd(rows - rows.mean(axis=1, keepdims=True), full_matrices=False)
    points = np.sqrt(n) * (left @ right).swapaxes(1, 2)
    if method == "kmeans_oracle":
        clusters = clustering.kmeans_oracle(points, labels)
    else:
        clusters = clustering.kmeans(points, np.array([clustering.seeding_draws(rng, k) for _ in range(draws)]))
    if method == "em":
        clusters = clustering.em(points, clusters, k)
    return float(clustering.accuracy(clustering.confusion(labels, clusters, k)).mean())
