"""What all learners share: their cost, and the measure that a learner becomes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, PER_FLOP, Cost
from rmtsweep.core.parameters import Parameter
from rmtsweep.core.variables import Variable
from rmtsweep.learning.problems import N_TEST, Problem, Problems, has_intercept, held_out, width_of
from rmtsweep.learning.regression import path_cost
from rmtsweep.learning.targets import CLASSES, Targets, require_classes
from rmtsweep.linalg.gram import KEPT_PRODUCTS
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials
from rmtsweep.models.model import GivenKernel, KernelModel
from rmtsweep.user.function import UserFunction

# An accuracy is given unless rounding decides the class of more than this share of the samples.
UNDECIDED = 0.01
UNSIGNED = "the scores are as small as their rounding errors, so the accuracy is left out"


def is_undecided(scores: Array, errors: Array) -> Array:
    """Mark where these errors could change the class of too many samples, for a stack of scores."""
    if scores.shape[-2] == 1:
        return np.mean(np.abs(scores) < errors, axis=(-2, -1)) > UNDECIDED
    second, first = np.moveaxis(np.sort(scores, axis=-2)[..., -2:, :], -2, 0)
    return np.mean(first - second < 2 * errors.max(axis=-2), axis=-1) > UNDECIDED


Fit = tuple[Results, list[str]]


def reasons_of(marked: Mapping[str, Array]) -> list[str]:
    """Return the reasons for a NaN that mark some value."""
    return [reason for reason, marks in marked.items() if marks.any()]


def one_by_one(fit: Callable[[Problem, tuple[float, ...]], Fit]) -> Callable[[Problems, tuple[float, ...]], Fit]:
    """Make the `fit` of a learner from a function that fits one trial."""

    def fit_each(problems: Problems, values: tuple[float, ...]) -> Fit:
        fits = [fit(problem, values) for problem in problems]
        results = {name: np.array([found[name] for found, _ in fits]) for name in fits[0][0]}
        return results, list(dict.fromkeys(reason for _, said in fits for reason in said))

    return fit_each


def learning_cost(point: Point, n_test: int | str, count: int) -> Cost:
    """Estimate the cost of a path of `count` values, as that of ridge regression."""
    population, test = point.population, held_out(point.population, n_test)
    n, total, outputs = population.n, population.n + test.n, population.k if population.k > 2 else 1
    samples = Cost(2e-5 + test.n * population.source.sample_seconds(population.p), 2 * total * population.p)
    if np.isfinite(width_of(point)):
        width, order = point.setting["width"], point.order
        seconds = width * total * (PER_ENTRY / 2 + PER_FLOP * (population.p + 2 * width * (point.setting["depth"] - 1)))
        # The weights, the projections, the features with room to grow, later layers, and an SVD.
        copies = 4 if point.setting["depth"] == 1 else 6
        floats = width * (population.p + copies * total + 3 * n) + 5 * order**2
        features = Cost(seconds + PER_FLOP * width * n * order, floats)
        return samples + features + path_cost(order, width * total, outputs, count)
    # The kernel, the inner products if they are kept, and a numerical kernel's series for each sample.
    series = 600 * (isinstance(point.model, KernelModel) and point.model.is_numerical(point.setting))
    floats = (n + series) * total + min(n * total, KEPT_PRODUCTS) + 4 * n * total * isinstance(point.model, GivenKernel)
    kernels = Cost(n * (total - n / 2) * (PER_ENTRY + 2 * PER_FLOP * population.p), floats)
    return samples + kernels + path_cost(n, n * test.n, outputs, count)


@dataclass(frozen=True)
class Learner:
    """A way to learn from a trial's kernel, at every value of a `path`, which is the one dimension of its `variables`.

    `fit(problems, values)` returns each variable by draws and values, and the reason for each kind of NaN in them.
    One that is `of_classes` learns the classes, and has no other target. `extra` is what it costs beyond ridge
    regression, as a multiple of that.
    """

    name: str
    summary: str
    path: Parameter
    variables: tuple[Variable, ...]
    fit: Callable[[Problems, tuple[float, ...]], Fit]
    mended: tuple[int, ...] = ()
    of_classes: bool = False
    extra: float = 0.0

    def _compute(self, targets: Targets, trials: Trials, **own: Any) -> Results:
        own, values = CLASSES | own, own[self.path.name]
        has_intercept(trials.setting)
        if self.of_classes:
            require_classes(trials.population)
        results, reasons = self.fit(Problems(trials, targets, own), values)
        if reasons:
            raise PartlyApplicableError("; ".join(reasons), results)
        return results

    def _cost(self, point: Point, n_test: int | str, **own: Any) -> Cost:
        cost = learning_cost(point, n_test, len(own[self.path.name]))
        return Cost(cost.seconds * (1 + self.extra), cost.floats * (1 + self.extra / 2))

    def measure(self, functions: Mapping[str, UserFunction] | None = None) -> Measure:
        """Return the measure to register. `functions` are the user's targets."""
        targets, path = Targets(functions or {}), self.path.name
        return Measure(
            name=self.name,
            summary=self.summary,
            variables=lambda model: self.variables,
            compute=partial(self._compute, targets),
            cost=self._cost,
            lengths=lambda point, **own: {path: len(own[path])},
            parameters=(*(() if self.of_classes else targets.parameters), N_TEST, self.path),
            needs="built-in kernel",
            position=11,
            mended=self.mended,
            on_request=True,
            given=self.measure,
            check=lambda population, n_test, **own: held_out(population, n_test),
        )
