"""What a learner sees, as inputs of a user's measure."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.learning.learner import learning_cost
from rmtsweep.learning.problems import N_TEST, Problem, Problems, held_out, width_of
from rmtsweep.learning.targets import Targets
from rmtsweep.linalg import triangle
from rmtsweep.measures.measure import Point, Trials
from rmtsweep.user.function import UserFunction


def _by_sample(targets: Array) -> Array:
    return (targets[0] if len(targets) == 1 else targets.T).copy()


def _kernel(problem: Problem) -> Array:
    trials = problem.point
    # Matrices of the trial's own draws would overwrite the one that other measures read.
    alone = Draws(trials.population, trials.draws.seed, [trials.draws.repeats[problem.index]])
    if not trials.model.embeds:
        raise NotApplicableError(f"{trials.model.name} has no kernel")
    return trials.model.matrices(alone, {**trials.setting, "normalize": "none"}).dense()[0]


def _require_features(point: Point) -> None:
    if np.isinf(width_of(point)):
        raise NotApplicableError("only random_features at a finite width has features and weights")


def _features_test(problem: Problem) -> Array:
    trials = problem.point
    _require_features(trials)
    assert problem.batch.features is not None
    return problem.batch.features[problem.index, :, trials.population.n :].T.copy()


def _weights(problem: Problem) -> list[Array]:
    """Return each layer's W, scaled so that the layer maps its input h to σ(Wh)."""
    trials, setting = problem.point, problem.point.setting
    _require_features(trials)
    width, layers = setting["width"], []
    for layer, fan_in in enumerate([trials.population.p] + [width] * (setting["depth"] - 1)):
        rng = trials.draws.stream(problem.index, "weights", layer=layer, fan_in=fan_in)
        layers.append(rng.standard_normal((width, fan_in)) * (setting["weight_scale"] / np.sqrt(width if layer else 1)))
    return layers


def _covariances(problem: Problem) -> Array:
    mixture = problem.point.population.mixture
    return np.array([covariance.dense() for covariance in mixture.covariances]) / mixture.p


_INPUTS: dict[str, Callable[[Problem], Any]] = {
    "y": lambda problem: _by_sample(problem.y),
    "x_test": lambda problem: problem.batch.x_test[problem.index].copy(),
    "y_test": lambda problem: _by_sample(problem.y_test),
    "labels_test": lambda problem: problem.batch.test.labels.copy(),
    "kernel": _kernel,
    "features_test": _features_test,
    "weights": _weights,
    "means": lambda problem: problem.point.population.mixture.means / np.sqrt(problem.point.population.p),
    "covariances": _covariances,
}
NAMES = (*_INPUTS, "cross_kernel")


class LearnerInputs:
    """The inputs of a learner that one function asks for, given the user's targets.

    `names` lists them, and `parameters` are those that they depend on. An argument with a plain default is none of
    them, but a parameter of the function's own.
    """

    def __init__(self, user: UserFunction, functions: Mapping[str, UserFunction] | None = None) -> None:
        self._user, self._targets, self.names = user, Targets(functions or {}), user.asked(NAMES)
        self._has_test = self._asks("x_test", "y_test", "labels_test", "cross_kernel", "features_test")
        self.needs_features = self._asks("features_test", "weights")
        self.of_model = self.needs_features or self._asks("kernel", "cross_kernel")
        # A teacher and the noise differ between repeats, even where the samples do not.
        self.is_random = self._asks("y", "y_test")
        self.parameters = self._targets.parameters * self.is_random + (N_TEST,) * self._has_test

    def _asks(self, *names: str) -> bool:
        return any(name in self.names for name in names)

    def given(self, functions: Mapping[str, UserFunction]) -> "LearnerInputs":
        return LearnerInputs(self._user, functions)

    def check(self, population: Population, /, **own: Any) -> None:
        if self._has_test:
            held_out(population, own["n_test"])

    def values(self, trials: Trials, own: Values) -> Iterator[dict[str, Any]]:
        """Yield the inputs of each trial of a batch, as new arrays."""
        for problem in Problems(trials, self._targets, own):
            found = {}
            if "cross_kernel" in self.names:
                kernel, cross = problem.kernels()
                found = {"kernel": triangle.full(kernel), "cross_kernel": cross.T.copy()}
            yield {name: found[name] if name in found else _INPUTS[name](problem) for name in self.names}

    def cost(self, point: Point, own: Values) -> Cost:
        population = point.population
        floats = 2 * population.k * population.p**2 * self._asks("covariances") + 4 * population.n**2 * self._asks(
            "kernel"
        )
        if self._asks("weights") and isinstance(width := point.setting.get("width"), int):
            floats += 2 * width * (population.p + width * (point.setting.get("depth", 1) - 1))
        return Cost(6e-9 * floats, floats) + (learning_cost(point, own["n_test"], 1) if self._has_test else Cost())
