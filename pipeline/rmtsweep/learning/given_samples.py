"""Ridge regression's prediction at a finite width, as a mean over draws of the samples."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.memo import Memo
from rmtsweep.data.population import Population
from rmtsweep.learning.operators import KEPT_FLOATS
from rmtsweep.learning.problems import Problems, has_intercept, width_of
from rmtsweep.learning.targets import Targets
from rmtsweep.measures.measure import Trials

if TYPE_CHECKING:
    from rmtsweep.theory.given_samples import GivenSamples

# Each draw has so many test samples, if the data has that many left.
TEST_SAMPLES = 512
# Draws are added, up to the most, until the test error has a standard error of this share. Twice it is accepted.
LEAST_DRAWS, MOST_DRAWS, WANTED_ERROR = 8, 64, 0.02
# Beyond so many samples, the least number of draws would take too long.
MOST_SAMPLES = 2048
NOTE = "the prediction is a mean over draws of the samples, by the formula given them, at ridge"


def spare_samples(population: Population) -> int:
    """Return the number of test samples in each of the theory's own draws."""
    pool = population.source.pool_sizes(population.values)
    return TEST_SAMPLES if pool is None else min(int(np.min(pool / population.sizes - 1) * population.n), TEST_SAMPLES)


def over_draws(trials: Trials, targets: Targets, own: Values) -> Callable[[float, list[str]], Array]:
    """Return the function that predicts the three variables at a ridge, and notes how."""
    from rmtsweep.theory.given_samples import GivenSamples

    has_intercept(trials.setting)
    population, model, n = trials.population, trials.kernel_model, trials.population.n
    n_test = spare_samples(population)
    most = int(np.clip(KEPT_FLOATS // (n * (n + TEST_SAMPLES)), LEAST_DRAWS, MOST_DRAWS))
    # The kernels serve every width, ridge and target.
    family = tuple({**trials.setting, "width": None}.items())
    kernels: dict[int, GivenSamples] = trials.draws.shared("given samples", Memo).get("last", family, dict)

    used: dict[float, float] = {}

    @cache
    def drawn(number: int) -> tuple["GivenSamples", Any]:
        # No trial has a negative repeat.
        draws = Draws(population, trials.draws.seed, [-1 - number])
        [problem] = Problems(replace(trials, draws=draws), targets, {**own, "n_test": n_test})
        if number not in kernels:
            kernel = model.kernel(problem.batch.samples, model.expected(trials.setting, draws)).dense()[0]
            kernels[number] = GivenSamples(kernel, n, intercept=has_intercept(trials.setting))
        return kernels[number], (problem.y, problem.y_test, problem.classes_test)

    def at(ridge: float, notes: list[str]) -> Array:
        if n_test * population.sizes.min() < 10 * n:
            raise NotApplicableError("the data leaves too few test samples for the theory")
        found = []
        for kernel, (y, y_test, classes) in map(drawn, range(most)):
            found.append(kernel.predict(y, y_test, classes, width_of(trials), ridge))
            errors = np.array(found)[:, 1]
            if len(found) % LEAST_DRAWS == 0 or len(found) == most:
                error = errors.std(ddof=1) / np.sqrt(len(found)) / (errors.mean() + 1e-12)
                if error <= WANTED_ERROR:
                    break
        if not error <= 2 * WANTED_ERROR:
            raise NotApplicableError("a few draws of the samples decide the mean error, as with heavy tails")
        used[ridge] = error
        notes[:] = [one for one in notes if not one.startswith(NOTE)]
        ridges = ", ".join(f"{one:g}" for one in used)
        notes.append(f"{NOTE} {ridges}; the test error has a standard error of at most {max(used.values()):.1%} there")
        return np.mean(found, axis=0)

    return at
