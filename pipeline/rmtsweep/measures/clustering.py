"""Spectral clustering, scored against the classes."""

import numpy as np

from rmtsweep import clustering as methods
from rmtsweep.costs import Cost
from rmtsweep.errors import NotApplicableError
from rmtsweep.linalg.matrices import vectors_cost
from rmtsweep.measures.measure import Case, Measure, Results, Trials
from rmtsweep.parameters import Parameter, choice, whole
from rmtsweep.variables import Variable

EMBEDDING = Parameter("embedding", "auto", "number of top eigenvectors clustered", whole(1, "auto"))
METHOD = Parameter(
    "clustering",
    "kmeans",
    "clustering method (kmeans_oracle uses the true labels)",
    choice(["kmeans", "em", "kmeans_oracle"]),
)


def embedding_size(case: Case, embedding: int | str) -> int:
    """The number of eigenvectors: by default k − 1 if centred, else k."""
    if isinstance(embedding, int):
        return min(embedding, case.population.n)
    centred = case.setting.get("normalize") == "center"
    return case.population.source.embedding or max(case.population.k - centred, 1)


def _compute(trials: Trials, embedding: int | str, clustering: str) -> Results:
    population, draws = trials.population, trials.draws
    k, labels = population.k, population.labels
    if k == 1:
        raise NotApplicableError("clustering needs at least two classes")
    values, vectors = trials.top(embedding_size(trials, embedding))
    if (values[:, 0] <= 0).any():
        raise NotApplicableError("the matrix is zero, so it has no eigenvector to cluster")
    points = vectors * np.sqrt(population.n)
    if clustering == "kmeans_oracle":
        clusters = methods.kmeans_oracle(points, labels)
    else:
        seeding = draws.shared(
            "seeding",
            lambda: np.array([methods.seeding_draws(draws.stream(one, "clustering"), k) for one in range(len(draws))]),
        )
        clusters = methods.kmeans(points, seeding)
        if clustering == "em":
            clusters = methods.em(points, clusters, k)
    counts = methods.confusion(labels, clusters, k)
    return {
        "accuracy": methods.accuracy(counts),
        "ari": methods.adjusted_rand_index(counts),
        "top_eigenvalues": np.where(values > 0, values, np.nan),
        "alignment": np.where(values > 0, methods.alignment(vectors, labels), np.nan),
    }


def _cost(case: Case, embedding: int | str, clustering: str) -> Cost:
    n, k, count = case.population.n, case.population.k, embedding_size(case, embedding)
    seconds = 3e-5 + 1e-7 * k * n**1.3 * (3 if clustering == "em" else 1)
    floats = n * (60 + 25 * k + 4 * count + 3 * k * count)
    return Cost(seconds, floats) + vectors_cost(case.order, count, spectrum=case.spectrum)


CLUSTERING = Measure(
    name="clustering",
    summary="accuracy of clustering the top eigenvectors",
    variables=lambda model: (
        Variable("accuracy", "clustering accuracy", tippable=True),
        Variable("ari", "adjusted Rand index", floor=1, tippable=True),
        Variable("top_eigenvalues", "eigenvalue of each vector of the embedding", ("embedding_index",)),
        Variable(
            "alignment",
            "alignment with the classes of each vector of the embedding",
            ("embedding_index",),
            tolerance=1e-5,
            floor=1,
        ),
    ),
    compute=_compute,
    cost=_cost,
    lengths=lambda case, embedding, clustering: {"embedding_index": embedding_size(case, embedding)},
    parameters=(EMBEDDING, METHOD),
    needs="kernel",
)
