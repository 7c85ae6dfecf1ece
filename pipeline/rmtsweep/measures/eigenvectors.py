"""The top k + 2 eigenvectors."""

import numpy as np

from rmtsweep.clustering import alignment
from rmtsweep.errors import NotApplicableError
from rmtsweep.linalg.matrices import vectors_cost
from rmtsweep.measures.measure import Case, Measure, Results, Trials
from rmtsweep.variables import Variable


def _count(case: Case) -> int:
    return min(case.population.k + 2, case.population.n)


def _compute(trials: Trials) -> Results:
    values, vectors = trials.top(_count(trials))
    if (values[:, 0] <= 0).any():
        raise NotApplicableError("the matrix is zero, so it has no top eigenvectors")
    labels = trials.population.labels
    return {
        "eigenvectors": np.where(values[..., None] > 0, vectors, np.nan).swapaxes(1, 2),
        "eigenvector_alignment": np.where(values > 0, alignment(vectors, labels), np.nan),
        "labels": np.broadcast_to(labels, (len(values), len(labels))),
    }


EIGENVECTORS = Measure(
    name="eigenvectors",
    summary="the top k + 2 eigenvectors, their alignment, and the labels",
    variables=lambda model: (
        Variable("eigenvectors", "top eigenvectors", ("sample_index", "vector_index"), tolerance=1e-4),
        Variable(
            "eigenvector_alignment",
            "alignment with the classes of each top eigenvector",
            ("vector_index",),
            tolerance=1e-5,
            floor=1,
        ),
        Variable("labels", "class of each sample (-1 pads)", ("sample_index",), dtype="int32"),
    ),
    compute=_compute,
    cost=lambda case: vectors_cost(case.order, _count(case), spectrum=case.spectrum),
    lengths=lambda case: {"sample_index": case.population.n, "vector_index": _count(case)},
    needs="kernel",
)
