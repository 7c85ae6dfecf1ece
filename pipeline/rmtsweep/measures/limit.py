"""The papers' formulas for large n and p, with no correction for the size at hand."""

from dataclasses import replace

import numpy as np

from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.measures.clustering import (
    ALIGNMENT,
    CLUSTERING_ACCURACY,
    EMBEDDING,
    METHOD,
    TOP_EIGENVALUES,
    embedding_size,
)
from rmtsweep.measures.measure import Measure, Point, Results, Trials, register
from rmtsweep.measures.theory import limit_cost, standard_error

# Where the accuracy has no formula, so many rows are drawn at a time that matching gains under half a point by chance.
_ROWS = 2**13


def _limit_of(variable: Variable) -> Variable:
    named = variable.prediction(role="limit", tolerance=max(variable.tolerance, 1e-5))
    label = variable.label and f"limit of the {variable.label}"
    return replace(
        named, name=f"limit_{variable.name}", long_name=f"large-n limit of the {variable.long_name}", label=label
    )


LIMITS = tuple(map(_limit_of, (CLUSTERING_ACCURACY, ALIGNMENT, TOP_EIGENVALUES)))
VARIABLES = (*LIMITS, standard_error(LIMITS[0]))


def _compute(trials: Trials, embedding: int | str, clustering: str) -> Results:
    from rmtsweep.theory.accuracy import accuracy_with_error
    from rmtsweep.theory.kernel import Kernel

    population, layers = trials.population, trials.model.layers(trials.setting)
    if not np.isfinite(population.unbiased.phi_variances).all():
        raise NotApplicableError("the noise has no fourth moment, so the top eigenvalues have no limit")
    kernel = Kernel(population.unbiased, population.sizes, layers, trials.setting["normalize"], plain=True)
    top, accuracy, error = kernel.embedding(embedding_size(trials, embedding)), np.nan, np.nan
    if population.k > 1 and len(top.eigenvalues):
        large = replace(top, sizes=top.sizes * -(-_ROWS // population.n), diagonal=None)
        accuracy, error = accuracy_with_error(large, clustering)
    values = accuracy, top.alignment, top.eigenvalues, error
    return {variable.name: np.asarray(value)[None] for variable, value in zip(VARIABLES, values, strict=True)}


def _cost(point: Point, embedding: int | str, clustering: str) -> Cost:
    rows, k = 8 * (_ROWS + point.population.n), point.population.k
    return limit_cost(point) + Cost(1e-6 * k * rows, rows * (60 + 25 * k + 4 * k * embedding_size(point, embedding)))


register(
    Measure(
        name="limit",
        summary="the papers' large-n accuracy, alignment and top eigenvalues, with no correction, once a point",
        variables=lambda model: VARIABLES,
        compute=_compute,
        cost=_cost,
        lengths=lambda point, embedding, clustering: {"embedding_index": embedding_size(point, embedding)},
        parameters=(EMBEDDING, METHOD),
        needs="kernel",
        per_point=True,
        position=9,
        on_request=True,
    )
)
