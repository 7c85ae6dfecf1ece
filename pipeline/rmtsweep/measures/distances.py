"""How far the distances between samples have collapsed."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.population import Population
from rmtsweep.linalg.gram import STRIP
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register
from rmtsweep.models.distance_kernel import recentred


def _summarise(x: Array, population: Population) -> tuple[float, float, float]:
    """Return the spread, and the sums of ‖x_i − x_j‖ over pairs within and between classes."""
    limit, labels = 2 * population.mixture.tau(population.sizes), population.labels
    x = recentred(x)
    squares = np.einsum("ij,ij->i", x, x)
    spread = within = between = 0.0
    for start in range(0, len(x), STRIP):
        stop = min(start + STRIP, len(x))
        squared = np.maximum(squares[start:stop, None] + squares[:stop] - 2 * (x[start:stop] @ x[:stop].T), 0)
        pairs = np.tri(stop - start, stop, start - 1, dtype=bool)
        same_class = labels[start:stop, None] == labels[:stop]
        spread = max(spread, np.abs(squared[pairs] - limit).max(initial=0))
        within += np.sqrt(squared[pairs & same_class]).sum()
        between += np.sqrt(squared[pairs & ~same_class]).sum()
    if not np.isfinite(limit + within + between):
        raise FloatingPointError("the squared distances overflow")
    return spread, within, between


def _compute(trials: Trials) -> Results:
    population, draws = trials.population, trials.draws
    n, sizes = population.n, population.sizes
    if n == 1:
        raise NotApplicableError("distances need at least two samples")
    spread, within, between = draws.shared(
        "distances", lambda: np.array([_summarise(x, population) for x in draws.x]).T
    )
    within_pairs = int((sizes * (sizes - 1) // 2).sum())
    between_pairs = n * (n - 1) // 2 - within_pairs
    if not between_pairs:
        results = {"distance_spread": spread, "distance_within": within / within_pairs}
        raise PartlyApplicableError("one class has no distance_between; the other distances are stored", results)
    results = {"distance_spread": spread, "distance_between": between / between_pairs}
    if not within_pairs:
        raise PartlyApplicableError("classes of one sample have no distance_within; the others are stored", results)
    return results | {"distance_within": within / within_pairs}


def _cost(point: Point) -> Cost:
    n, p = point.population.n, point.population.p
    return Cost(1e-4 + n**2 * (PER_FLOP * p + PER_ENTRY), 5 * n * min(n, STRIP) + n * p)


DISTANCES = Measure(
    name="distances",
    summary="spread of the squared distances about 2τ, and mean distances within and between classes",
    variables=lambda model: (
        Variable("distance_spread", "largest |‖x − y‖² − 2τ| over pairs", label="max |‖x − y‖² − 2τ|"),
        Variable("distance_within", "mean ‖x − y‖ within classes", label="distance within classes", tolerance=1e-7),
        Variable("distance_between", "mean ‖x − y‖ between classes", label="distance between classes", tolerance=1e-7),
    ),
    compute=_compute,
    cost=_cost,
    needs="draw",
    position=6,
)
register(DISTANCES)
