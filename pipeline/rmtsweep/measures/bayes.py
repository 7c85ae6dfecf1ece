"""The accuracy of the Gaussian likelihood rule that knows the class means and covariances."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.draws import Draws
from rmtsweep.data.mixture import Covariance
from rmtsweep.measures.measure import Measure, Point, Results, Trials, register


def _accuracy(draws: Draws) -> Array:
    population = draws.population
    mixture = population.mixture
    # What a singular class gets where it has no variance. It follows each feature's own unit, as the rule does.
    variances = np.mean([covariance.diagonal for covariance in mixture.covariances], axis=0)
    floor = 1e-10 * np.where(variances > 0, variances, variances.mean())
    scores = np.empty((population.k, len(draws), population.n))
    for label, covariance in enumerate(mixture.covariances):
        offsets = draws.x * np.sqrt(population.p) - mixture.means[label]
        distances = [_mahalanobis(covariance, z, floor) for z in offsets]
        scores[label] = np.log(population.sizes[label]) - np.array(distances) / 2
    if not np.isfinite(scores).all():
        raise FloatingPointError("a likelihood is NaN or infinite")
    return (scores.argmax(axis=0) == population.labels).mean(axis=1)


def _mahalanobis(covariance: Covariance, z: Array, floor: Array) -> Array:
    """zᵀC⁻¹z + log det C for each row."""
    white, log_determinant = covariance.whiten(z, floor)
    return np.einsum("ij,ij->i", white, white) + log_determinant


def _compute(trials: Trials) -> Results:
    population = trials.population
    if population.k == 1:
        raise NotApplicableError("a classification rule needs at least two classes")
    pool = population.source.pool_sizes(population.values)
    if pool is not None and pool.min() <= population.p:
        # Such a class lies in a subspace of its own, so even pure noise would score 100 %.
        raise NotApplicableError("a class has no more samples than dimensions, so the rule would only memorise them")
    if population.mixture.tau(population.sizes) == 0:
        raise NotApplicableError("no class has any variance, so there is no likelihood")
    return {"bayes_accuracy": trials.draws.shared("bayes", lambda: _accuracy(trials.draws))}


def _cost(point: Point) -> Cost:
    n, p, k = point.population.n, point.population.p, point.population.k
    return Cost(k * n * p * (5e-9 + PER_FLOP * p / 4), 5 * n * p)


BAYES = Measure(
    name="bayes",
    summary="accuracy of the Gaussian likelihood rule that knows the mixture",
    variables=lambda model: (
        Variable("bayes_accuracy", "accuracy of the Gaussian likelihood rule that knows the mixture"),
    ),
    compute=_compute,
    cost=_cost,
    needs="draw",
    position=5,
)
register(BAYES)
