"""Spectral clustering, scored against the classes."""

import numpy as np

from rmtsweep.clustering import batched
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Parameter, choice, whole
from rmtsweep.core.variables import Variable
from rmtsweep.linalg.block_lanczos import CrowdedError
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register


def embedding_size(point: Point, embedding: int | str) -> int:
    """The number of eigenvectors: by default k − 1 if centred, else k."""
    if isinstance(embedding, int):
        return min(embedding, point.population.n)
    centred = point.setting.get("normalize") == "center"
    return point.population.source.embedding or max(point.population.k - centred, 1)


EMBEDDING = Parameter(
    "embedding",
    "auto",
    "number of top eigenvectors clustered",
    whole(1, "auto"),
    automatic=lambda point: embedding_size(point, "auto"),
)
METHOD = Parameter(
    "clustering",
    "kmeans",
    "clustering method (kmeans_oracle uses the true labels)",
    choice(batched.METHODS),
    caveats={"kmeans_oracle": "uses the true labels"},
)
BOTTOM = Variable(
    "bottom_alignment",
    "alignment with the classes of the better of the two bottom eigenvectors",
    tolerance=1e-5,
    floor=1,
)


def require_embedding(trials: Trials) -> None:
    if trials.operators().size != trials.population.n:
        raise NotApplicableError("the matrix is not n × n, so its eigenvectors do not embed the samples")


def why_null(trials: Trials, lacking: str) -> str:
    """Why there is nothing at the top of the spectrum."""
    if trials.operators().definite or not trials.bottom(1)[0].any():
        return f"the matrix is zero, so it has no {lacking}"
    return (
        "the top eigenvalues are zero and the others negative. If the information is at the bottom of the spectrum, "
        "negate the matrix; otherwise add a multiple of the identity to it"
    )


def _bottom(trials: Trials) -> Results:
    """Two vectors, since centring's own may be the last."""
    if trials.operators().definite:
        return {}
    return {BOTTOM.name: batched.alignment(trials.bottom(2)[1], trials.population.labels).max(axis=1)}


def _compute(trials: Trials, embedding: int | str, clustering: str) -> Results:
    population, draws = trials.population, trials.draws
    k, labels = population.k, population.labels
    if k == 1:
        raise NotApplicableError("clustering needs at least two classes")
    require_embedding(trials)
    values, vectors = trials.top(embedding_size(trials, embedding))
    found = np.count_nonzero(vectors, axis=2) > 0
    if not found[:, 0].all():
        raise PartlyApplicableError(why_null(trials, "eigenvector to cluster"), _bottom(trials))
    samples = vectors * np.sqrt(population.n)
    if clustering == "kmeans_oracle":
        clusters = batched.kmeans_oracle(samples, labels)
    else:
        seeding = draws.shared(
            "seeding",
            lambda: np.array([batched.seeding_draws(draws.stream(one, "clustering"), k) for one in range(len(draws))]),
        )
        clusters = batched.kmeans(samples, seeding)
        if clustering == "em":
            clusters = batched.em(samples, clusters, k)
    counts = batched.confusion(labels, clusters, k)
    results = {
        "accuracy": batched.accuracy(counts),
        "ari": batched.adjusted_rand_index(counts),
        "top_eigenvalues": np.where(found, values, np.nan),
        "alignment": np.where(found, batched.alignment(vectors, labels), np.nan),
    }
    try:
        return results | _bottom(trials)
    except CrowdedError as error:
        raise PartlyApplicableError(f"{BOTTOM.name} is left out, since at the bottom {error}", results) from None


def _cost(point: Point, embedding: int | str, clustering: str) -> Cost:
    n, k, count = point.population.n, point.population.k, embedding_size(point, embedding)
    seconds = 3e-5 + 1e-7 * k * n**1.3 * (3 if clustering == "em" else 1)
    floats = n * (60 + 25 * k + 4 * count + 3 * k * count)
    cost = Cost(seconds, floats) + point.vectors_cost(count)
    if point.model.definite or point.in_strips():
        return cost
    # Iteration at the bottom may end in a reduction.
    return cost + point.vectors_cost(2) + Cost(0, point.order**2)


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
        *(() if model.definite else (BOTTOM,)),
    ),
    compute=_compute,
    cost=_cost,
    lengths=lambda point, embedding, clustering: {"embedding_index": embedding_size(point, embedding)},
    parameters=(EMBEDDING, METHOD),
    needs="kernel",
    position=2,
    vectors=lambda point, embedding, clustering: embedding_size(point, embedding),
)
register(CLUSTERING)
