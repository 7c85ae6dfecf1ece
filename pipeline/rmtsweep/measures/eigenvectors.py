"""The top k + 2 eigenvectors."""

import numpy as np

from rmtsweep.clustering.batched import alignment
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.measures.clustering import Alignment, require_embedding, why_null
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register


def _count(point: Point) -> int:
    return min(point.population.k + 2, point.population.n)


def _compute(trials: Trials) -> Results:
    require_embedding(trials)
    top, labels = trials.top(_count(trials)), trials.population.labels
    if not top.found[:, 0].all():
        raise NotApplicableError(why_null(trials, "top eigenvectors"))
    results = {
        "eigenvectors": np.where(top.unique[..., None], top.vectors, np.nan).swapaxes(1, 2),
        "eigenvector_alignment": np.where(top.unique, alignment(top.vectors, labels), np.nan),
        "labels": np.broadcast_to(labels, (len(top.values), len(labels))),
    }
    if (top.found & ~top.unique).any():
        raise PartlyApplicableError("a repeated eigenvalue has no one eigenvector, so those are left out", results)
    return results


EIGENVECTORS = Measure(
    name="eigenvectors",
    summary="the top k + 2 eigenvectors, their alignment, and the labels",
    variables=lambda model: (
        Variable("eigenvectors", "top eigenvectors", ("sample_index", "vector_index"), tolerance=1e-4),
        Alignment(
            "eigenvector_alignment",
            "alignment with the classes of each top eigenvector",
            ("vector_index",),
            label="alignment",
        ),
        Variable("labels", "class of each sample (-1 pads)", ("sample_index",), dtype="int32"),
    ),
    compute=_compute,
    cost=lambda point: point.vectors_cost(_count(point)),
    lengths=lambda point: {"sample_index": point.population.n, "vector_index": _count(point)},
    needs="kernel",
    position=3,
    mended=(0, 3),
    vectors=_count,
)
register(EIGENVECTORS)
