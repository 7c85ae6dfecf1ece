"""The synthetic mixture, and the laws of its white noise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Parameter, Values, choice, real
from rmtsweep.data.covariances import adjusted, decaying, from_function
from rmtsweep.data.gaps import GAPS, check_gaps, class_means, class_scales
from rmtsweep.data.memo import Memo
from rmtsweep.data.mixture import Covariance, Dense, Mixture, Toeplitz, trace_product
from rmtsweep.data.population import CLASS_COUNT, Source, Structure, block_lengths, common_parameters, shape_noise
from rmtsweep.user.function import UserFunction

Shape = tuple[int, int]


@dataclass(frozen=True)
class Noise:
    """A law of noise, whose rows `draw(rng, shape, dof)` gives.

    `excess_kurtosis(dof)` is that of its independent entries, or None for rows that are uniform on a sphere.
    """

    draw: Callable[[np.random.Generator, Shape, float], Array]
    excess_kurtosis: Callable[[float], float] | None

    def norm_variance(self, covariance: Covariance, dof: float) -> float:
        """Return Var ‖z‖² once the rows have been given this covariance."""
        p, square = covariance.p, trace_product(covariance, covariance)
        if self.excess_kurtosis is None:
            return 2 * max(square - covariance.trace**2 / p, 0) / (p * (p + 2))
        fourth = self.excess_kurtosis(dof) * float(np.sum(covariance.root_column_norms() ** 2))
        return max(2 * square + fourth, 0) / p**2


def _sphere(rng: np.random.Generator, shape: Shape, dof: float) -> Array:
    white = rng.standard_normal(shape)
    return white / np.sqrt(np.mean(white * white, axis=1, keepdims=True))


NOISES = {
    "gaussian": Noise(lambda rng, shape, dof: rng.standard_normal(shape), lambda dof: 0),
    "rademacher": Noise(lambda rng, shape, dof: np.where(rng.random(shape) < 0.5, -1.0, 1.0), lambda dof: -2),
    "uniform": Noise(lambda rng, shape, dof: (rng.random(shape) - 0.5) * np.sqrt(12), lambda dof: -1.2),
    "student": Noise(
        lambda rng, shape, dof: rng.standard_t(dof, shape) * np.sqrt(1 - 2 / dof),
        lambda dof: 6 / (dof - 4) if dof > 4 else math.inf,
    ),
    "sphere": Noise(_sphere, None),
}


class Gmm(Source):
    name = "gmm"
    summary = "a mixture whose classes differ in mean, trace or covariance"
    options = ("layout", "covariance")

    def __init__(self, options: Values, seed: int) -> None:
        layout = choice(["simplex", "crossed"])("data.layout", options.get("layout", "simplex"))
        self.crossed = layout == "crossed"
        self.function: UserFunction | None = options.get("covariance")
        self.identity = {"layout": layout} | ({"covariance": self.function.name} if self.function else {})
        self.own = self.function.parameters(supplied=("p", "label", "k")) if self.function else ()
        self._memo = Memo()
        self.embedding = 2 if self.crossed else None
        self.parameters = (
            *common_parameters(),
            replace(CLASS_COUNT, default=4) if self.crossed else CLASS_COUNT,
            *GAPS,
            Parameter(
                "correlation",
                0.0,
                "Toeplitz correlation of the last class",
                real(above=-1, below=1),
                label="correlation",
                symbol="ρ",
            ),
            Parameter("decay", 0.0, "the covariance's eigenvalues fall as j^−decay", real(least=0)),
            Parameter("spike", 0.0, "added to every class's variance along the last axis", real(least=0)),
            Parameter("noise", "gaussian", "law of the noise", choice(NOISES)),
            Parameter("dof", 5.0, "degrees of freedom of student noise", real(above=2), label="degrees of freedom"),
            *self.own,
        )

    def sizes(self, values: Values) -> Array:
        if self.crossed and values["k"] != 4:
            raise InputError(f"data.layout=crossed has four classes; grid.k is {values['k']}")
        ways = {f"grid.{name}": values[name] for name in ("correlation", "decay")} | {"data.covariance": self.function}
        if len(chosen := [name for name, value in ways.items() if value]) > 1:
            raise InputError(f"{' and '.join(chosen)} each set the covariance; keep one of them")
        sizes = super().sizes(values)
        check_gaps(values, 2 if self.crossed else values["k"])
        return sizes

    def stream_key(self, values: Values) -> dict[str, Any]:
        key = super().stream_key(values)
        if values["noise"] != "student":
            key.pop("dof", None)
        return key | ({"layout": "crossed"} if self.crossed else {})

    def structure(self, values: Values) -> Structure:
        if self.function or (values["correlation"] and values["spike"]):
            return "dense"
        if values["correlation"]:
            return "toeplitz"
        return "diagonal" if values["decay"] or values["spike"] else "white"

    def is_plain_gaussian(self, values: Values) -> bool:
        if values["noise"] != "gaussian":
            return False
        return not any(isinstance(covariance, Dense) for covariance in self.mixture(values).covariances)

    def sample_seconds(self, p: int) -> float:
        return super().sample_seconds(p) + (2 * PER_FLOP * p**2 if self.function else 0)

    def working_floats(self, values: Values) -> float:
        return (4 + 3 * values["k"]) * values["p"] ** 2 if self.structure(values) == "dense" else 0

    def _bases(self, values: Values, levels: Array) -> list[Covariance]:
        """Return each class's covariance, before its scale and the spike."""
        p, k, function = values["p"], values["k"], self.function
        if function:
            own = {"k": k, **{parameter.name: values[parameter.name] for parameter in self.own}}

            def call() -> list[Covariance]:
                if "label" in function.arguments:
                    return [from_function(function, p, label, own) for label in range(k)]
                return [from_function(function, p, 0, own)] * k

            return self._memo.get("bases", (p, *own.values()), call)
        if values["decay"]:
            return [decaying(p, values["decay"])] * k
        steps = levels / levels.max() if k > 1 else np.ones(1)
        return [Toeplitz(p, 1.0, float(values["correlation"] * step)) for step in steps]

    def mixture(self, values: Values) -> Mixture:
        def make() -> Mixture:
            # Crossed classes take two means and two covariances in every combination.
            count, labels = 2 if self.crossed else values["k"], np.arange(values["k"])
            means, levels = class_means(values, count)[labels // 2 if self.crossed else labels], labels % count
            covariances = adjusted(self._bases(values, levels), class_scales(values, count)[levels], values["spike"])
            variances = [NOISES[values["noise"]].norm_variance(covariance, values["dof"]) for covariance in covariances]
            return Mixture(means, tuple(covariances), np.array(variances))

        return self._memo.get("mixture", tuple(values.items()), make)

    def draw(self, values: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        mixture, noise = self.mixture(values), NOISES[values["noise"]]
        for length in block_lengths(size):
            yield shape_noise(mixture, label, noise.draw(rng, (length, values["p"]), values["dof"]))
