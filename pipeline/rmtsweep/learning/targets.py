"""What is learnt from samples: their classes, a linear teacher, or a function of the user's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Parameter, Values, choice, real
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.data.splits import given_targets
from rmtsweep.user.function import UserFunction, checked_array

BUILT_IN = ("classes", "linear", "given")
# The setting of a learner that has no other target.
CLASSES: dict[str, Any] = {"target": "classes", "target_noise": 0.0}
NOISE = Parameter(
    "target_noise", 0.0, "standard deviation of the noise on the targets", real(least=0), label="target noise"
)


def class_codes(k: int) -> Array:
    """Return the targets of each class, in columns: −1 and 1 for two classes, and otherwise one against the rest."""
    if k == 1:
        raise NotApplicableError(
            "target=classes needs two classes; set grid.target=linear, or given with data.task=regression"
        )
    return np.array([[-1.0, 1.0]]) if k == 2 else 2 * np.eye(k) - 1


def require_classes(population: Population) -> None:
    if population.k == 1:
        raise NotApplicableError("this learner needs at least two classes")


def are_signs(targets: Array) -> bool:
    """Say whether targets say no more than which class a sample is in."""
    return bool((np.abs(targets) == 1).all())


def accuracy(scores: Array, targets: Array) -> Array:
    """Return the share of samples with the target's sign, or the top score for its class, for a stack of scores."""
    if targets.shape[-2] == 1:
        return np.mean((scores > 0) == (targets > 0), axis=(-2, -1))
    return np.mean(scores.argmax(axis=-2) == targets.argmax(axis=-2), axis=-1)


def _parameters(function: UserFunction) -> tuple[Parameter, ...]:
    return function.parameters(positional=1, supplied=function.asked({"rng"}))


class Targets:
    """The targets that `grid.target` can name, given the user's functions."""

    def __init__(self, functions: Mapping[str, UserFunction]) -> None:
        for name in functions.keys() & BUILT_IN:
            raise InputError(f"your target {name!r} has the name of a built-in one; rename it")
        self._functions = functions
        names = choice([*BUILT_IN, *functions])
        self.parameters = (
            Parameter(
                "target", "classes", "what is learnt: classes, linear, given or your own", names, takes_function=True
            ),
            NOISE,
            *(one for function in functions.values() for one in _parameters(function)),
        )

    def is_random(self, target: str) -> bool:
        """Say whether a user's target takes `rng`, and so is another function in each repeat."""
        return target in self._functions and bool(self._functions[target].asked({"rng"}))

    def clean(self, setting: Values, x: Array, draws: Draws, test: Population | None = None) -> Array:
        """Return the targets of each repeat's samples in `x` without noise, of shape (draws, outputs, samples).

        They are its test samples if `test` is given. A teacher is drawn from the same stream for both.
        """
        count, n, p = x.shape
        if setting["target"] == "classes":
            return np.tile(class_codes(draws.population.k)[:, (test or draws.population).labels], (count, 1, 1))
        if setting["target"] == "given":
            return np.array([given_targets(draws, index, test)[None, -n:] for index in range(count)])
        if setting["target"] == "linear":
            teachers = np.array([rng.standard_normal((1, p)) for rng in draws.streams("teacher", p=p)])
            return teachers * np.sqrt(p / np.sum(teachers**2, axis=2, keepdims=True)) @ x.mT
        function, advice = self._functions[setting["target"]], "a target returns one number for each row of x"
        own, targets = {one.name: setting[one.name] for one in _parameters(function)}, np.empty((count, 1, n))
        rngs = draws.streams("teacher", p=p) if self.is_random(setting["target"]) else []
        for index, (samples, out) in enumerate(zip(x, targets, strict=True)):
            drawn = {"rng": rngs[index]} if rngs else {}
            out[0] = checked_array(function, function.call(samples.copy(), **drawn, **own), (n,), advice)
        return targets
