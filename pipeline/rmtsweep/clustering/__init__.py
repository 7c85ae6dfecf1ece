"""Clustering of a stack of embeddings, and its scores. Samples have shape (stack, dimensions, n)."""

from rmtsweep.clustering.em import em
from rmtsweep.clustering.kmeans import kmeans, kmeans_oracle, seeding_draws
from rmtsweep.clustering.scores import accuracy, adjusted_rand_index, alignment, confusion

__all__ = [
    "accuracy",
    "adjusted_rand_index",
    "alignment",
    "confusion",
    "em",
    "kmeans",
    "kmeans_oracle",
    "seeding_draws",
]
