"""Spectral clustering, scored against the classes."""

from functools import partial

import numpy as np

from rmtsweep.clustering import batched
from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Parameter, choice, whole
from rmtsweep.core.variables import ACCURACY, Variable
from rmtsweep.linalg.operators import Eigenpairs
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register
from rmtsweep.strips.block_lanczos import CrowdedError


def embedding_size(point: Point, embedding: int | str) -> int:
    """Return the number of eigenvectors: by default k − 1 if centred, else k."""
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
    label="embedding size",
)
METHOD = Parameter(
    "clustering",
    "kmeans",
    "clustering method (kmeans_oracle uses the true labels)",
    choice(batched.METHODS),
    caveats={"kmeans_oracle": "uses the true labels"},
)
CLUSTERING_ACCURACY = Variable(
    "accuracy", "clustering accuracy", label="accuracy", tippable=True, has_threshold=True, importance=1, **ACCURACY
)
ARI = Variable(
    "ari",
    "adjusted Rand index",
    label="adjusted Rand index",
    floor=1,
    tippable=True,
    bounds=(-0.5, 1),
    has_threshold=True,
    importance=-1,
)
TOP_EIGENVALUES = Variable(
    "top_eigenvalues", "eigenvalue of each vector of the embedding", ("embedding_index",), label="eigenvalue"
)
# This is an inner product of eigenvectors, which are less exact than eigenvalues.
Alignment = partial(Variable, tolerance=1e-5, floor=1)
ALIGNMENT = Alignment(
    "alignment",
    "alignment with the classes of each vector of the embedding",
    ("embedding_index",),
    bounds=(0.0, 1.0),
    has_threshold=True,
)
BOTTOM = Alignment("bottom_alignment", "alignment with the classes of the better of the two bottom eigenvectors")
VARIABLES = (CLUSTERING_ACCURACY, ARI, TOP_EIGENVALUES, ALIGNMENT)
UNDETERMINED = (
    "the embedding's last eigenvalue is tied with the next, as in a nearly diagonal kernel or a graph in pieces, so "
    "the matrix does not determine the embedding"
)


def require_embedding(trials: Trials) -> None:
    if trials.operators().size != trials.population.n:
        raise NotApplicableError("the matrix is not n × n, so its eigenvectors do not embed the samples")


def why_null(trials: Trials, lacking: str) -> str:
    """Say why there is nothing at the top of the spectrum."""
    if trials.operators().definite or not trials.bottom(1)[0].any():
        return f"the matrix is zero, so it has no {lacking}"
    return (
        "the top eigenvalues are zero and the others negative. If the information is at the bottom of the spectrum, "
        "negate the matrix; otherwise add a multiple of the identity to it"
    )


def determined_alignment(pairs: Eigenpairs, labels: Array) -> Array:
    """Return each vector's alignment, as far as the matrix determines it, and NaN elsewhere.

    The vectors of a repeated eigenvalue each get their mean, which is the same in any basis of their space.
    """
    alignment = batched.alignment(pairs.vectors, labels)
    if pairs.tied.any():
        alignment = (pairs.same_space * alignment[:, None]).sum(axis=2) / pairs.same_space.sum(axis=2)
    return np.where(pairs.found & ~pairs.arbitrary, alignment, np.nan)


def _bottom(trials: Trials) -> Results:
    """Find the better alignment of the two bottom vectors, since centring's own may be the last."""
    if trials.operators().definite:
        return {}
    bottom = trials.bottom(2)
    if bottom.arbitrary[:, 0].any():
        raise CrowdedError("the eigenvalue is repeated")
    return {BOTTOM.name: np.fmax.reduce(determined_alignment(bottom, trials.population.labels), axis=1, initial=0)}


def _scores(trials: Trials, vectors: Array, clustering: str) -> Results:
    population, draws = trials.population, trials.draws
    k, samples = population.k, vectors * np.sqrt(population.n)
    if clustering == "kmeans_oracle":
        clusters = batched.kmeans_oracle(samples, population.labels)
    else:
        seeding = draws.shared(
            "seeding", lambda: np.array([batched.seeding_draws(rng, k) for rng in draws.streams("clustering")])
        )
        clusters = batched.kmeans(samples, seeding)
        if clustering == "em":
            clusters = batched.em(samples, clusters, k)
    counts = batched.confusion(population.labels, clusters, k)
    return {"accuracy": batched.accuracy(counts), "ari": batched.adjusted_rand_index(counts)}


def _compute(trials: Trials, embedding: int | str, clustering: str) -> Results:
    if trials.population.k == 1:
        raise NotApplicableError("clustering needs at least two classes")
    require_embedding(trials)
    top, results, reasons = trials.top(embedding_size(trials, embedding)), {}, []
    if not top.found[:, 0].all():
        reasons.append(why_null(trials, "eigenvector to cluster"))
    else:
        results["top_eigenvalues"] = np.where(top.found, top.values, np.nan)
        results["alignment"] = determined_alignment(top, trials.population.labels)
        if top.arbitrary.any():
            reasons.append(UNDETERMINED)
        else:
            results |= _scores(trials, top.vectors, clustering)
    try:
        results |= _bottom(trials)
    except CrowdedError as error:
        reasons.append(f"{BOTTOM.name} is left out, since at the bottom {error}")
    if reasons:
        raise PartlyApplicableError("; ".join(reasons), results)
    return results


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
    variables=lambda model: VARIABLES if model.definite else (*VARIABLES, BOTTOM),
    compute=_compute,
    cost=_cost,
    lengths=lambda point, embedding, clustering: {"embedding_index": embedding_size(point, embedding)},
    parameters=(EMBEDDING, METHOD),
    needs="kernel",
    position=2,
    mended=(0, 3),
    vectors=lambda point, embedding, clustering: embedding_size(point, embedding),
)
register(CLUSTERING)
