"""Data drawn by a function of the user's."""

from collections.abc import Iterator

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Parameter, Values
from rmtsweep.core.streams import stream
from rmtsweep.data.memo import Memo
from rmtsweep.data.mixture import Mixture
from rmtsweep.data.population import CLASS_COUNT, Source, common_parameters, estimate_mixture
from rmtsweep.user.function import UserFunction, checked_samples

SUPPLIED = ("rng", "n", "p", "label", "k")


def _calibration_size(p: int) -> int:
    return max(8192, 32 * p)


class Custom(Source):
    name = "function"
    summary = "your own function(rng, n, p, label), which draws n samples of one class"
    options = ("function",)

    def __init__(self, options: Values, seed: int) -> None:
        if "function" not in options:
            raise InputError("data=function needs data.function=FILE.py:NAME")
        self.seed = seed
        self.function: UserFunction = options["function"]
        for needed in ("rng", "n"):
            if needed not in self.function.arguments:
                raise InputError(
                    f"{self.function.name} must take the argument {needed!r}: it is called as "
                    f"{self.function.name}(rng, n, p, label) and returns n samples of one class, drawn from rng"
                )
        self.identity = {"function": self.function.name}
        self.own = self.function.parameters(supplied=SUPPLIED)
        self.parameters = (*self.declared(), *self.own)
        self._memo = Memo()

    @classmethod
    def declared(cls) -> tuple[Parameter, ...]:
        return *common_parameters(), CLASS_COUNT

    def _arguments(self, values: Values) -> Values:
        return {name: values[name] for name in ("p", "k", *(parameter.name for parameter in self.own))}

    def working_floats(self, values: Values) -> float:
        return 2 * _calibration_size(values["p"]) * values["p"]

    def draw(self, values: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        samples = self.function.call(rng=rng, n=size, label=label, **self._arguments(values))
        yield checked_samples(self.function, samples, (size, values["p"]))

    def estimated_from(self, values: Values) -> Array:
        return np.full(values["k"], _calibration_size(values["p"]))

    def mixture(self, values: Values) -> Mixture:
        def estimate() -> Mixture:
            rng, size = stream(self.seed, 0, "calibration", {}), _calibration_size(values["p"])
            return estimate_mixture(next(self.draw(values, label, size, rng)) for label in range(values["k"]))

        return self._memo.get("mixture", tuple(self._arguments(values).values()), estimate)
