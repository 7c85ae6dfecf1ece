"""Models that are users' functions: any symmetric matrix, or a kernel of `x` and `z`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, Cost, Footprint
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.linalg.matrices import Matrices, from_given
from rmtsweep.models.model import MODELS, NORMALIZE, GivenKernel, Model, normalised
from rmtsweep.user.function import UserFunction, checked_array, checked_symmetric

SUPPLIED = ("x", "labels", "n", "p", "rng")


class FunctionModel(Model):
    """A model that is a user's function, and is labelled by its name.

    `of_data` are the source's parameters, for which the function may ask.
    """

    summary = "your own function of x, labels, n, p or rng, which returns a symmetric matrix; or a kernel of x and z"
    # Where its matrix turns out not to be n × n, the measures of an embedding say so.
    embeds = True
    definite = False

    def __init__(self, function: UserFunction, of_data: Collection[str]) -> None:
        if function.name in MODELS:
            raise InputError(f"your model {function.name!r} has the name of a built-in one; rename it")
        self.name, self._function = function.name, function
        self.asked = function.asked(of_data)
        self._own = function.parameters(supplied=(*SUPPLIED, *function.asked({"z"}), *self.asked))
        # Centring unasked would take away a spike along the constant vector.
        self.parameters = (replace(NORMALIZE, default="none"), *self._own)
        # What `checks.shapes` has found, by `key`.
        self.sizes: dict[tuple[Any, ...], int] = {}

    def is_random(self, setting: Values) -> bool:
        return "rng" in self._function.arguments

    def _arguments(self, population: Population, setting: Values) -> dict[str, Any]:
        asked = {name: population.numbers[name] for name in ("n", "p", *self.asked)}
        return asked | {parameter.name: setting[parameter.name] for parameter in self._own}

    def _each(self, draws: Draws, setting: Values) -> Iterator[Array]:
        """Yield the matrix of each draw. It may be the function's own array, which the next call changes."""
        population, function = draws.population, self._function
        arguments = self._arguments(population, setting)
        rngs = draws.streams("matrix", **population.stream_key) if self.is_random(setting) else [None] * len(draws)
        for index, rng in enumerate(rngs):
            x = draws.x[index].copy() if "x" in function.arguments else None
            result = function.call(x=x, labels=population.labels.copy(), rng=rng, **arguments)
            yield checked_symmetric(function, result, "a model returns a square matrix of real numbers")

    def key(self, population: Population, setting: Values) -> tuple[Any, ...]:
        """Return all that the size of the matrix may depend on."""
        return population.shape, *self._arguments(population, setting).values()

    def size(self, population: Population, setting: Values) -> int:
        return self.sizes.get(self.key(population, setting), population.n)

    def _stack(self, draws: Draws, setting: Values) -> Array:
        matrices = self._each(draws, setting)
        first = next(matrices)
        size = self.sizes.get(self.key(draws.population, setting), len(first))
        stack = np.empty((len(draws), size, size))
        for index, matrix in enumerate(chain([first], matrices)):
            if len(matrix) != size:
                raise ValueError(
                    f"{self.name} returned a matrix of {len(matrix)} rows, and not {size}; "
                    "its shape must not change between repeats"
                )
            stack[index] = matrix
        return stack

    def matrices(self, draws: Draws, setting: Values) -> Matrices:
        # Putting the function's modules in place once saves a tenth of a small trial.
        with self._function.neighbours:
            stack = self._stack(draws, setting)
        return normalised(from_given(stack), setting["normalize"])

    def footprint(self, population: Population, setting: Values) -> Footprint:
        """Guess the cost as one product of the samples, and room for a few arrays like the result."""
        size, samples = self.size(population, setting), population.n * population.p * ("x" in self._function.arguments)
        cost = Cost(2e-4 + 3e-8 * size**2 + PER_FLOP * size * samples, 6 * size**2 + 2 * samples)
        return Footprint(size, cost, {"draw": population.cost()} if samples else {})


class KernelFunction(FunctionModel, GivenKernel):
    """A user's function of `x` and `z`, which returns the kernel's values between their rows."""

    def between(self, draws: Draws, index: int, setting: Values, x: Array, z: Array) -> Array:
        """Return the values between any samples. Every call for one draw gets the same `rng`."""
        population, function = draws.population, self._function

        def call(x: Array, z: Array) -> Any:
            rng = draws.stream(index, "matrix", **population.stream_key) if self.is_random(setting) else None
            return function.call(x=x, z=z, rng=rng, **self._arguments(population, setting))

        # NumPy multiplies an array by its own transpose in half the time. A function that writes to it needs two.
        own = x.copy()
        result = call(own, own if z is x else z.copy())
        if z is x and not np.array_equal(own, x):
            result = call(x.copy(), x.copy())
        advice = "a kernel returns a value for each row of x and each row of z"
        if z is x and np.shape(result) == (len(x), len(x)):
            return checked_symmetric(function, result, advice)
        return checked_array(function, result, (len(x), len(z)), advice)

    def _each(self, draws: Draws, setting: Values) -> Iterator[Array]:
        return (self.between(draws, index, setting, x, x) for index, x in enumerate(draws.x))


def function_model(function: UserFunction, of_data: Collection[str]) -> FunctionModel:
    """Make a model of a user's function, which is a kernel if it takes `x` and `z`."""
    if len(function.asked({"x", "z"})) < 2:
        return FunctionModel(function, of_data)
    if "labels" in function.arguments:
        raise InputError(f"{function.name} is a kernel of x and z, so it cannot take labels, which new samples lack")
    return KernelFunction(function, of_data)
