"""How far a finite number of random features is from the expected kernel."""

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.linalg.operators import NULL
from rmtsweep.measures.measure import Measure, Point, Results, Trials, register
from rmtsweep.models.random_features import RandomFeatures


def _norms(stack: Array) -> Array:
    """Return Frobenius norms. BLAS scales as it sums, so the squares of a deep kernel's entries cannot overflow."""
    return np.array([scipy.linalg.blas.dnrm2(matrix.ravel()) for matrix in stack])


def _compute(trials: Trials) -> Results:
    model, setting = trials.model, trials.setting
    if not isinstance(model, RandomFeatures):
        raise NotApplicableError(f"{model.name} has no width")
    if not model.is_random(setting):
        return {"width_error": np.zeros(len(trials.draws))}
    centred = {**setting, "normalize": "center"}
    finite = trials.matrices if setting == centred else model.matrices(trials.draws, centred)
    limit = model.matrices(trials.draws, centred | {"width": "inf"})
    expected = limit.dense()
    scales = _norms(expected)
    if (scales <= NULL * limit.scales).any():
        raise NotApplicableError("the centred expected kernel is zero, so a relative error has no meaning")
    expected -= finite.dense()
    return {"width_error": _norms(expected) / scales}


def _cost(point: Point) -> Cost:
    if not (isinstance(point.model, RandomFeatures) and point.model.is_random(point.setting)):
        return Cost()
    n, p = point.population.n, point.population.p
    limit = point.model.footprint(point.population, {**point.setting, "width": "inf"})
    return limit.own + Cost(3e-11 * n**2 * (p + point.order), 3.3 * n**2)


WIDTH = Measure(
    name="width",
    summary="distance of the finite-width matrix from the expected kernel",
    variables=lambda model: (
        Variable(
            "width_error",
            "relative Frobenius distance from the expected kernel, both centred",
            label="relative kernel error",
            floor=1,
        ),
    ),
    compute=_compute,
    cost=_cost,
    needs="kernel",
    position=8,
)
register(WIDTH)
