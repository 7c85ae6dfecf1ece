"""Concentrated data: a Lipschitz image of Gaussian latents, as a GAN's generator makes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, PER_NORMAL
from rmtsweep.core.parameters import Values, whole
from rmtsweep.core.streams import stream
from rmtsweep.data.estimates import debiased
from rmtsweep.data.gaps import GAPS, check_gaps, class_means, class_scales
from rmtsweep.data.memo import Memo
from rmtsweep.data.mixture import Dense, Mixture
from rmtsweep.data.population import BLOCK, CLASS_COUNT, Source, block_lengths, common_parameters
from rmtsweep.user.function import UserFunction, checked_samples

LAYERS = 3
SLOPE = 0.2
# The output's mean and scale come from this many samples; its covariance from SAMPLES_PER_DIMENSION·p, if that is more.
CALIBRATION = 8192
SAMPLES_PER_DIMENSION = 64


def random_network(seed: int, latent: int, p: int) -> Callable[[Array], Array]:
    """Draw a network of three layers of p units with Gaussian weights: two leaky ReLUs, then tanh."""
    rng = stream(seed, 0, "generator", {"latent": latent, "p": p})
    weights = [rng.standard_normal((fan_in, p)) * np.sqrt(2 / fan_in) for fan_in in [latent] + [p] * (LAYERS - 1)]

    def network(hidden: Array) -> Array:
        for layer in weights[:-1]:
            hidden = hidden @ layer
            hidden = np.maximum(hidden, SLOPE * hidden)
        return np.tanh(hidden @ weights[-1])

    return network


@dataclass(frozen=True)
class StandardOutput:
    """A generator's output, shifted to mean zero and scaled to a mean squared norm of one."""

    network: Callable[[Array], Array]
    latent: int
    p: int
    seed: int

    def _raw(self, size: int, rng: np.random.Generator) -> Iterator[Array]:
        return (self.network(rng.standard_normal((length, self.latent))) for length in block_lengths(size))

    @cached_property
    def _standard(self) -> tuple[Array, float]:
        sample = np.concatenate(list(self._raw(CALIBRATION, stream(self.seed, 0, "calibration", {}))))
        if (sample == sample[0]).all():
            raise ValueError("the generator's output is constant")
        return sample.mean(axis=0), float(np.sqrt(sample.var(axis=0).sum()))

    def draw(self, size: int, rng: np.random.Generator) -> Iterator[Array]:
        mean, spread = self._standard
        return ((block - mean) / spread for block in self._raw(size, rng))

    @property
    def _size(self) -> int:
        return max(CALIBRATION, SAMPLES_PER_DIMENSION * self.p)

    @cached_property
    def moments(self) -> Mixture:
        """The estimated moments of one class."""
        scatter, norms = np.zeros((self.p, self.p)), []
        for z in self.draw(self._size, stream(self.seed, 0, "calibration", {})):
            scatter += z.T @ z
            norms.append(np.einsum("ij,ij->i", z, z))
        covariance = Dense(scatter * (self.p / self._size))
        return Mixture(np.zeros((1, self.p)), (covariance,), np.concatenate(norms).var(keepdims=True))

    @cached_property
    def unbiased(self) -> Mixture:
        return debiased(self.moments, np.array([self._size]))


class Generator(Source):
    name = "generator"
    summary = "a fixed random Lipschitz network, or your own generator, on Gaussian latents"
    options = ("function", "latent")

    def __init__(self, options: Values, seed: int) -> None:
        self.seed = seed
        self.function: UserFunction | None = options.get("function")
        self.latent = whole(1, "p")("data.latent", options.get("latent", "p"))
        self.identity = {"latent": self.latent, "function": self.function and self.function.name}
        self.own = self.function.parameters(positional=1, supplied=("p",)) if self.function else ()
        self.parameters = (*common_parameters(), CLASS_COUNT, *GAPS, *self.own)
        self._memo = Memo()

    def sizes(self, values: Values) -> Array:
        sizes = super().sizes(values)
        check_gaps(values, values["k"])
        return sizes

    def sample_seconds(self, p: int) -> float:
        return 3 * PER_NORMAL * p + 2 * LAYERS * PER_FLOP * p**2

    def working_floats(self, values: Values) -> float:
        p = values["p"]
        further = 0 if self.latent == "p" else max(self.latent - p, 0)
        return (2 * CALIBRATION + 3 * BLOCK) * (p + further) + (LAYERS + 4 + 2 * values["k"]) * p**2 + further * p

    def _output(self, values: Values) -> StandardOutput:
        p, function = values["p"], self.function
        latent = p if self.latent == "p" else self.latent
        arguments = {parameter.name: values[parameter.name] for parameter in self.own}

        def make() -> StandardOutput:
            if function is None:
                return StandardOutput(random_network(self.seed, latent, p), latent, p, self.seed)

            def network(latents: Array) -> Array:
                return checked_samples(function, function.call(latents, p=p, **arguments), (len(latents), p))

            return StandardOutput(network, latent, p, self.seed)

        return self._memo.get("output", (p, *arguments.values()), make)

    def _classes(self, kind: str, one: Mixture, values: Values) -> Mixture:
        """Apply the gaps to the moments of one class, to give those of all."""
        scales, covariance = class_scales(values, values["k"]), one.covariances[0]
        covariances = self._memo.get(
            kind, (one, *scales), lambda: tuple(Dense(scale * covariance.dense()) for scale in scales)
        )
        return Mixture(class_means(values, values["k"]), covariances, one.phi_variances * scales**2)

    def mixture(self, values: Values) -> Mixture:
        return self._classes("covariances", self._output(values).moments, values)

    def unbiased(self, values: Values) -> Mixture:
        return self._classes("unbiased", self._output(values).unbiased, values)

    def draw(self, values: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        def placed() -> tuple[Array, Array]:
            return class_means(values, values["k"]) / np.sqrt(values["p"]), np.sqrt(class_scales(values, values["k"]))

        means, scales = self._memo.get("placed", tuple(values.items()), placed)
        return (means[label] + scales[label] * z for z in self._output(values).draw(size, rng))
