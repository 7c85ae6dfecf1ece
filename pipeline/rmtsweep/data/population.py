"""The interface of data sources, and the population that a source gives for each combination of its values."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any, ClassVar, Literal

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_FLOP, PER_NORMAL, Cost
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Parameter, Values, changed, flag, real, resolve_proportion, whole
from rmtsweep.data.estimates import debiased
from rmtsweep.data.memo import Memo
from rmtsweep.data.mixture import Dense, Mixture
from rmtsweep.user.function import UserFunction

# Samples are drawn in blocks of this many, so that a model can stream them.
BLOCK = 2048

# Every source, by the name that `data=` takes. A subclass of Source that has a name is entered here.
SOURCES: dict[str, type["Source"]] = {}

Structure = Literal["white", "diagonal", "toeplitz", "dense"]

CLASS_COUNT = Parameter("k", 2, "number of classes", whole(1, most=10**6), label="classes", symbol="k")


def common_parameters(*, stored: bool = False, p: int = 256) -> tuple[Parameter, ...]:
    """Return the parameters that every source has."""
    every = "all" if stored else None
    return (
        Parameter("n", every or 256, "number of samples", whole(1, every), label="samples", symbol="n"),
        Parameter("p", p, "dimension", whole(1), label="dimension", symbol="p"),
        Parameter(
            "ratio", None, "dimension over samples, p/n", real(above=0), instead_of="p", label="ratio", symbol="p/n"
        ),
        Parameter("imbalance", 1.0, "largest class over smallest", real(least=1)),
        Parameter(
            "twin", False, "drawn from the Gaussian mixture with the same class moments", flag, label="Gaussian twin"
        ),
    )


def apportioned(total: int, weights: Array) -> Array:
    """Divide the total into whole numbers in these proportions, rounded by largest remainder."""
    shares = total * weights / weights.sum()
    sizes = np.floor(shares).astype(int)
    # Rounding keeps the last bits of a power from breaking a tie.
    sizes[np.argsort((sizes - shares).round(9), kind="stable")[: total - sizes.sum()]] += 1
    return sizes


def class_sizes(n: int, k: int, imbalance: float) -> Array:
    """Return the sizes of k classes, in geometric steps from the largest down."""
    if k > n:
        raise InputError(f"grid.n={n} is too few for {k} classes")
    sizes = apportioned(n, imbalance ** (-np.arange(k) / max(k - 1, 1)))
    if sizes.min() < 1:
        raise InputError(f"grid.n={n} with imbalance {imbalance:g} leaves one of the {k} classes empty")
    return sizes


@lru_cache(maxsize=1)
def _debiased(mixture: Mixture, counts: tuple[int, ...]) -> Mixture:
    """Debias a mixture, and return the same object each time, since the theory caches its bulk by it."""
    return debiased(mixture, np.array(counts))


class Source(ABC):
    """A kind of data, set up from the `data` section of a config.

    `options` declares that section's keys, of which an archive keeps all but the `transient` ones. `identity` is what
    of them decides the numbers, and `nbytes` is what the source holds in memory. `defaults` replace those of the
    measures' parameters. Values passed to the methods have a number under "p".
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    transient: ClassVar[tuple[str, ...]] = ()
    parameters: tuple[Parameter, ...]
    identity: dict[str, Any]
    defaults: Values = MappingProxyType({})
    nbytes = 0
    embedding: int | None = None
    function: UserFunction | None = None

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            SOURCES[cls.name] = cls

    @abstractmethod
    def __init__(self, options: Values, seed: int) -> None: ...

    @classmethod
    def declared(cls) -> tuple[Parameter, ...]:
        """Return the source's parameters, as far as they are known without options or data."""
        return cls({}, 0).parameters

    def forget(self) -> None:
        """Drop what has been derived from a user's `function`, so that the next trial calls it again."""
        if self.function:
            self._memo = Memo()

    def class_count(self, values: Values) -> int:
        return values["k"]

    def sizes(self, values: Values) -> Array:
        """Return the size of each class, or raise InputError if these values cannot be drawn."""
        return class_sizes(values["n"], values["k"], values["imbalance"])

    def pool_sizes(self, values: Values) -> Array | None:
        """Return how many samples each class has to draw from, if its moments are also estimated from them."""
        return None

    def estimated_from(self, values: Values) -> Array | None:
        """Return how many samples of each class `mixture` is estimated from, or None if it is exact."""
        return self.pool_sizes(values)

    def structure(self, values: Values) -> Structure:
        """Return what is known of the covariances without finding them, which decides the theory's route and cost."""
        return "dense"

    def is_plain_gaussian(self, values: Values) -> bool:
        """Say whether `draw` only shapes standard normal rows, to a covariance that is not dense."""
        return False

    def unbiased(self, values: Values) -> Mixture:
        """Return the moments that the theory reads: `mixture`, less what estimating it has added."""
        counts = self.estimated_from(values)
        return self.mixture(values) if counts is None else _debiased(self.mixture(values), tuple(counts))

    @abstractmethod
    def mixture(self, values: Values) -> Mixture:
        """Return the class means and covariances."""

    @abstractmethod
    def draw(self, values: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield the samples of one class, in blocks of rows."""

    def stream_key(self, values: Values) -> dict[str, Any]:
        return changed(values, self.parameters) | {"data": self.name, "n": values["n"], "p": values["p"]}

    def scale(self, values: Values) -> float | None:
        """Return the factor by which the data that was given is multiplied, if it is."""
        return None

    def sample_seconds(self, p: int) -> float:
        return PER_NORMAL * p

    def working_floats(self, values: Values) -> float:
        """Return how many floats the source holds beside the draw itself."""
        return self.nbytes / 8

    def population(self, values: Values) -> "Population":
        values = {**values, "p": resolve_proportion(values, "p", "ratio")}
        return self.with_sizes(values, self.sizes(values))

    def with_sizes(self, values: Values, sizes: Array) -> "Population":
        return Population(self, values, sizes)


def block_lengths(size: int) -> Iterator[int]:
    return (min(BLOCK, size - start) for start in range(0, size, BLOCK))


def join_rows(blocks: Iterable[Array], out: Array) -> None:
    start = 0
    for block in blocks:
        out[start : start + len(block)] = block
        start += len(block)


def shape_noise(mixture: Mixture, label: int, white: Array) -> Array:
    """Turn rows of mean zero and unit covariance into samples of a class, in place."""
    mixture.covariances[label].colour(white)
    # Synthetic means lie along the first few axes.
    if len(axes := np.flatnonzero(mixture.means[label])):
        white[..., : axes[-1] + 1] += mixture.means[label, : axes[-1] + 1]
    white *= 1 / np.sqrt(mixture.p)
    return white


def draw_gaussian(mixture: Mixture, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    for length in block_lengths(size):
        yield shape_noise(mixture, label, rng.standard_normal((length, mixture.p)))


def exact_mean(x: Array) -> Array:
    """Return the mean of the rows, exact in a constant column, where its rounding error would pass for variance."""
    return np.where((x == x[0]).all(axis=0), x[0], x.mean(axis=0))


def estimate_mixture(classes: Iterator[Array]) -> Mixture:
    """Return the moments of a pool, given as one array of samples for each class."""
    means, covariances, norm_variances = [], [], []
    for x in classes:
        p, mean = x.shape[1], exact_mean(x)
        z = x - mean
        means.append(np.sqrt(p) * mean)
        covariances.append(Dense(z.T @ z * (p / len(z))))
        norm_variances.append(np.einsum("ij,ij->i", z, z).var())
    return Mixture(np.array(means), tuple(covariances), np.array(norm_variances))


@dataclass(frozen=True, eq=False)
class Population:
    """The law of the data, for one value of each of its parameters. Samples come class by class."""

    source: Source
    values: Values
    sizes: Array

    @cached_property
    def n(self) -> int:
        return int(self.sizes.sum())

    @property
    def p(self) -> int:
        return self.values["p"]

    @property
    def k(self) -> int:
        return len(self.sizes)

    @property
    def fixed(self) -> bool:
        """Whether every repeat is the same draw."""
        return self.values["n"] == "all" and not self.values["twin"]

    @property
    def shape(self) -> tuple[Any, ...]:
        """A key of all that the cost of its trials and the lengths of their results depend on."""
        return *self.sizes.tolist(), self.p, self.values["twin"], self.fixed, self.source.structure(self.values)

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """The values as a user's function gets them, with a number for each of n, p and their ratio."""
        return {"ratio": self.p / self.n, **self.values, "n": self.n}

    @cached_property
    def labels(self) -> Array:
        return np.repeat(np.arange(self.k), self.sizes)

    @cached_property
    def mixture(self) -> Mixture:
        moments = self.source.mixture(self.values)
        return Mixture(moments.means, moments.covariances) if self.values["twin"] else moments

    @cached_property
    def unbiased(self) -> Mixture:
        """The moments of the law that the samples come from. A twin is drawn from `mixture` itself."""
        return self.mixture if self.values["twin"] else self.source.unbiased(self.values)

    @property
    def estimated_from(self) -> Array | None:
        """The number of samples of each class that `mixture` is estimated from, or None if it is exact."""
        return None if self.values["twin"] else self.source.estimated_from(self.values)

    def resized(self, n: int) -> "Population":
        """Return the same law with n samples in the same proportions, or with as many as a pool allows."""
        pool = self.source.pool_sizes(self.values)
        factor = min(n / self.n, np.inf if pool is None else np.min(pool / self.sizes))
        sizes = np.maximum(np.floor(factor * self.sizes + 1e-9).astype(int), 1)
        return self.source.with_sizes({**self.values, "n": int(sizes.sum())}, sizes)

    @cached_property
    def stream_key(self) -> dict[str, Any]:
        return self.source.stream_key(self.values)

    def blocks(self, rng: np.random.Generator) -> Iterator[Array]:
        """Yield one draw, in blocks of rows."""
        for label, size in enumerate(self.sizes.tolist()):
            if self.values["twin"]:
                yield from draw_gaussian(self.mixture, label, size, rng)
            else:
                yield from self.source.draw(self.values, label, size, rng)

    def fill(self, stack: Array, rngs: Iterable[np.random.Generator]) -> None:
        """Put the draw from each stream in a stack. Plain Gaussian noise is drawn in place, and shaped all at once."""
        if self.values["twin"] or not self.source.is_plain_gaussian(self.values):
            # Putting a function's modules in place once saves a tenth of a small trial.
            with self.source.function.neighbours if self.source.function else nullcontext():
                for x, rng in zip(stack, rngs, strict=True):
                    join_rows(self.blocks(rng), x)
            return
        for x, rng in zip(stack, rngs, strict=True):
            rng.standard_normal(out=x)
        for label, white in enumerate(np.split(stack, np.cumsum(self.sizes[:-1]), axis=1)):
            shape_noise(self.mixture, label, white)

    def cost(self, *, streamed: bool = False) -> Cost:
        """Return the cost of one draw, whole or block by block."""
        sample = self.source.sample_seconds(self.p)
        if self.values["twin"]:
            sample = PER_NORMAL * self.p + 2 * PER_FLOP * self.p**2
        rows = 2 * min(BLOCK, int(self.sizes.max())) + (0 if streamed else self.n)
        return Cost(5e-5 + self.n * sample, rows * self.p)
