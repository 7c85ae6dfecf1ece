"""The centred kernel of a deep, smooth network, by a route that loses nothing to cancellation."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from tests import reference


def centred_kernel(x, function, depth, weight_scale=1.0, nodes=121):
    """PKP = −PDP/2, where D = E(σ(wᵀx) − σ(wᵀy))² is carried from layer to layer by the trapezoid rule."""
    t = np.linspace(-9, 9, nodes)
    weights = np.exp(-t * t / 2)
    weights /= weights.sum()
    left, right = np.triu_indices(len(x), 1)
    squares, distances = (x * x).sum(axis=1), pdist(x, "sqeuclidean")
    for _ in range(depth):
        squares, distances = weight_scale**2 * squares, weight_scale**2 * distances
        norms = np.sqrt(squares)
        along = (squares[right] - squares[left] - distances) / (2 * norms[left])
        across = np.sqrt(np.maximum(distances - along**2, 0))
        for pair, (norm, a, b) in enumerate(zip(norms[left], along, across, strict=True)):
            difference = function((norm + a) * t[:, None] + b * t) - function(norm * t[:, None])
            distances[pair] = weights @ difference**2 @ weights
        squares = function(norms[:, None] * t) ** 2 @ weights
    return -reference.centre(squareform(distances)) / 2
