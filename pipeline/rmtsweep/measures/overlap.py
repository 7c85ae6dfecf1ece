"""How much of the population's top eigenvector the sample covariance finds."""

from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.principal import principal, principal_floats
from rmtsweep.linalg.matrices import vectors_cost
from rmtsweep.measures.measure import Measure, Point, Results, Trials, register


def require_covariance(trials: Trials) -> None:
    if trials.matrices.size != trials.population.p:
        raise NotApplicableError("the matrix is not p × p, so it is no covariance")


def _compute(trials: Trials) -> Results:
    require_covariance(trials)
    population = trials.population
    direction = principal(population.mixture, tuple(population.sizes.tolist())).vector
    if direction is None:
        raise NotApplicableError("the population's top eigenvalue is repeated, so it has no one top eigenvector")
    values, vectors, tied = trials.top(1)
    if not values.all():
        raise NotApplicableError("the largest eigenvalue is zero, so there is no top eigenvector")
    if tied.any():
        raise NotApplicableError("the matrix's top eigenvalue is repeated, so it has no one top eigenvector")
    return {"overlap": (vectors[:, 0] * direction).sum(axis=1) ** 2}


def _cost(point: Point) -> Cost:
    return vectors_cost(point.order, 1, spectrum=point.spectrum) + Cost(0, principal_floats(point.population))


COSINE = Variable(
    "overlap", "squared cosine with the population's top eigenvector", tolerance=1e-5, floor=1, bounds=(0.0, 1.0)
)
OVERLAP = Measure(
    name="overlap",
    summary="squared cosine between the top eigenvectors of the sample covariance and of the population",
    variables=lambda model: (COSINE,),
    compute=_compute,
    cost=_cost,
    needs="covariance",
    position=10,
    mended=(0, 3),
)
register(OVERLAP)
