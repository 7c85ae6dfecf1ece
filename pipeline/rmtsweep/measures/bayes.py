"""The accuracy of the Gaussian likelihood rule that knows the class means and covariances, or has learnt them."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import ACCURACY, Variable
from rmtsweep.data.draws import Draws
from rmtsweep.data.estimates import LEAST_SAMPLES
from rmtsweep.linalg.gram import TOGETHER
from rmtsweep.linalg.tiled import spans
from rmtsweep.measures.measure import Measure, Point, Results, Trials, register


def _known_scores(draws: Draws) -> Array:
    """Return the log-likelihood of each class at each sample, for moments that owe nothing to the draw."""
    population = draws.population
    mixture = population.mixture
    # What a singular class gets where it has no variance. It follows each feature's own unit, as the rule does.
    variances = np.mean([covariance.diagonal for covariance in mixture.covariances], axis=0)
    floor = 1e-10 * np.where(variances > 0, variances, variances.mean())
    scores = np.empty((population.k, len(draws), population.n))
    for part in spans(0, len(draws), max(TOGETHER // (population.n * population.p), 1)):
        x = draws.x[part] * np.sqrt(population.p)
        for label, covariance in enumerate(mixture.covariances):
            white, log_determinant = covariance.whiten(x - mixture.means[label], floor)
            scores[label, part] = -(np.vecdot(white, white) + log_determinant) / 2
    return scores


def _shrinkage(values: Array, count: int) -> float:
    """Return the weight of the identity in a covariance with these eigenvalues (Chen and others, 2010)."""
    spread = (count + 1) * (values @ values - values.sum() ** 2 / len(values))
    return min((values @ values + values.sum() ** 2) / spread, 1) if spread > 0 else 1


def _held_out_scores(draws: Draws, counts: Array) -> Array:
    """Return the log-likelihoods of samples of the pool, each of which is first taken out of its class's moments."""
    population, mixture = draws.population, draws.population.mixture
    spreads = np.array([covariance.diagonal for covariance in mixture.covariances])
    centre = np.average(mixture.means - mixture.means[0], axis=0, weights=counts)
    # The pool's own variances use no label, and make the rule free of each feature's unit.
    units = np.sqrt(np.average(spreads + (mixture.means - mixture.means[0] - centre) ** 2, axis=0, weights=counts))
    varies = units > 0
    scores = np.empty((population.k, len(draws), population.n))
    for label, (covariance, count) in enumerate(zip(mixture.covariances, counts, strict=True)):
        scaled = covariance.dense()[np.ix_(varies, varies)] / np.outer(units[varies], units[varies])
        values, vectors = np.linalg.eigh(scaled)
        values, weight = np.maximum(values, 0), _shrinkage(values, count)
        floor = max(weight * values.mean(), 1e-10)
        offsets = (draws.x * np.sqrt(population.p) - mixture.means[label])[..., varies] / units[varies]
        squares, own = (offsets @ vectors) ** 2, population.labels == label
        variances = (1 - weight) * values + floor
        scores[label] = -(squares @ (1 / variances) + np.log(variances).sum()) / 2
        # Leaving a sample out moves the mean away from it, and takes a matrix of rank one from the covariance.
        growth = count / (count - 1)
        variances = (1 - weight) * growth * values + floor
        distances = growth**2 * squares[:, own] @ (1 / variances)
        left = np.maximum(1 - (1 - weight) * distances / count, 1e-12)
        scores[label][:, own] = -(distances / left + np.log(left) + np.log(variances).sum()) / 2
    return scores


def _accuracy(draws: Draws, pool: Array | None) -> Array:
    scores = _known_scores(draws) if pool is None else _held_out_scores(draws, pool)
    if not np.isfinite(scores).all():
        raise FloatingPointError("a likelihood is NaN or infinite")
    scores += np.log(draws.population.sizes)[:, None, None]
    return (scores.argmax(axis=0) == draws.population.labels).mean(axis=1)


def _compute(trials: Trials) -> Results:
    population = trials.population
    if population.k == 1:
        raise NotApplicableError("a classification rule needs at least two classes")
    pool = population.source.pool_sizes(population.values)
    if pool is not None and pool.min() < LEAST_SAMPLES:
        raise NotApplicableError(f"a rule that is scored on other samples needs {LEAST_SAMPLES} of each class")
    if population.mixture.tau(population.sizes) == 0:
        raise NotApplicableError("no class has any variance, so there is no likelihood")
    return {"bayes_accuracy": trials.draws.shared("bayes", lambda: _accuracy(trials.draws, pool))}


def _cost(point: Point) -> Cost:
    n, p, k = point.population.n, point.population.p, point.population.k
    return Cost(k * n * p * (5e-9 + PER_FLOP * p / 4), 5 * n * p)


SUMMARY = "accuracy of the Gaussian likelihood rule that knows the mixture"
BAYES_ACCURACY = Variable(
    "bayes_accuracy",
    SUMMARY,
    label="Bayes accuracy",
    has_threshold=True,
    importance=1,
    predicts="accuracy",
    role="Bayes rule",
    **ACCURACY,
)
BAYES = Measure(
    name="bayes",
    summary=SUMMARY,
    variables=lambda model: (BAYES_ACCURACY,),
    compute=_compute,
    cost=_cost,
    needs="draw",
    position=5,
    version=2,
)
register(BAYES)
