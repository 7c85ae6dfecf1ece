"""The accuracy that clustering reaches on the Gaussian mixture that the top eigenvectors tend to."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from rmtsweep.clustering import batched
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import unknown

if TYPE_CHECKING:
    from rmtsweep.theory.prediction import Embedding

# Rows drawn in all, over as many embeddings as that makes. The standard error is typically under half a point.
_ROWS = 2**14
_LEAST_DRAWS = 8


def accuracy(embedding: "Embedding", method: str = "kmeans") -> float:
    """Predict the share of samples placed right, under the best matching of clusters to classes.

    For k-means on one eigenvector of two classes this is the exact limit. Otherwise the method is run on seeded draws
    of n rows from the limiting mixture: where two partitions have nearly the same inertia, as when a noise vector is
    in the embedding, sampling noise picks between them, and the optimum of the limit would promise too much.

    Parameters
    ----------
    embedding : Embedding
        The limit of the top eigenvectors.
    method : {"kmeans", "em", "kmeans_oracle"}, default "kmeans"
        The clustering method.

    Returns
    -------
    float
        The accuracy.

    Examples
    --------
    >>> from rmtsweep.theory import CentredKernel
    >>> from rmtsweep.data.mixture import Mixture, Toeplitz
    >>> mixture = Mixture(np.outer([1.5, -1.5], np.eye(512)[0]), (Toeplitz(512), Toeplitz(512)))
    >>> round(accuracy(CentredKernel(mixture, [512, 512], (0, 1, 0)).embedding(1)), 3)
    0.901
    """
    return accuracy_with_error(embedding, method)[0]


def accuracy_with_error(embedding: "Embedding", method: str) -> tuple[float, float]:
    """Return the accuracy of clustering the limit, and its standard error, which is 0 where nothing is drawn."""
    if method not in batched.METHODS:
        raise unknown("clustering", method, batched.METHODS)
    if method == "kmeans" and embedding.means.shape == (2, 1):
        deviations = np.sqrt(np.maximum(embedding.covariances.ravel(), 1e-20))
        return _best_cut(embedding.sizes / embedding.sizes.sum(), embedding.offsets.ravel(), deviations), 0.0
    found = _sampled(embedding, method)
    return float(found.mean()), float(found.std(ddof=1) / np.sqrt(len(found)))


def _best_cut(shares: Array, means: Array, deviations: Array) -> float:
    """Return the accuracy at the cut of least inertia, for two Gaussians on a line whose overall mean is 0."""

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
    """Return the size of each entry of the top eigenvector of a diagonal matrix plus noise with rows of unit norm.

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


def _sampled(embedding: "Embedding", method: str) -> Array:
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
    if embedding.constant and dimensions > 1:
        rows = rows[..., 1:]
    # Eigenvectors are exactly centred and orthonormal, so no direction wins k-means by a chance excess of variance.
    left, _, right = np.linalg.svd(rows - rows.mean(axis=1, keepdims=True), full_matrices=False)
    return scores(np.sqrt(n) * (left @ right).swapaxes(1, 2), labels, method, rng)


def scores(samples: Array, labels: Array, method: str, rng: np.random.Generator) -> Array:
    """Return the accuracy of a clustering method on each of a stack of embeddings, of shape (stack, vectors, n)."""
    k = int(labels.max()) + 1
    if method == "kmeans_oracle":
        clusters = batched.kmeans_oracle(samples, labels)
    else:
        clusters = batched.kmeans(samples, np.array([batched.seeding_draws(rng, k) for _ in samples]))
    if method == "em":
        clusters = batched.em(samples, clusters, k)
    return batched.accuracy(batched.confusion(labels, clusters, k))
