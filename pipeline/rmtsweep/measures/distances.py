"""How far the distances between samples have collapsed."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.population import Population
from rmtsweep.linalg.gram import STRIP, strips_of
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register
from rmtsweep.models.distance_kernel import recentred


def _summarise(x: Array, population: Population) -> Array:
    """Return the spread, and the sums of ‖x_i − x_j‖ over pairs within and between classes, for a stack of draws."""
    limit, labels = 2 * population.mixture.tau(population.sizes), population.labels
    x = recentred(x)
    squares, (spread, within, between) = np.vecdot(x, x), np.zeros((3, len(x)))
    for rows in strips_of(population.n):
        own = np.arange(rows.start, rows.stop)
        squared = x[:, rows] @ x[:, : rows.stop].mT
        squared *= -2
        squared += squares[:, rows, None]
        squared += squares[:, None, : rows.stop]
        squared[:, own - rows.start, own] = limit
        least = squared.min(axis=(1, 2))
        spread = np.maximum.reduce([spread, squared.max(axis=(1, 2)) - limit, limit - np.maximum(least, 0)])
        squared[:, own - rows.start, own] = 0
        distances = np.sqrt(np.maximum(squared, 0, out=squared), out=squared)
        # The strip's corner holds each of its pairs twice.
        distances[..., rows] /= 2
        for label in range(labels[rows.start], labels[rows.stop - 1] + 1):
            start, stop = np.searchsorted(labels, [label, label + 1])
            sums = distances[:, max(start - rows.start, 0) : stop - rows.start].sum(axis=1)
            within += sums[:, start:stop].sum(axis=1)
            between += sums[:, :start].sum(axis=1) + sums[:, stop:].sum(axis=1)
    if not np.isfinite(limit + within + between).all():
        raise FloatingPointError("the squared distances overflow")
    return np.array([spread, within, between])


def _compute(trials: Trials) -> Results:
    population, draws = trials.population, trials.draws
    n, sizes = population.n, population.sizes
    if n == 1:
        raise NotApplicableError("distances need at least two samples")
    spread, within, between = draws.shared("distances", lambda: _summarise(draws.x, population))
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
    return Cost(1e-4 + n**2 * (PER_FLOP * p + PER_ENTRY), 2 * n * min(n, STRIP) + n * p)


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
