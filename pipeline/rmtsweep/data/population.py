"""What every data source provides: a population at each data point, from which trials draw."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rmtsweep.arrays import Array
from rmtsweep.costs import PER_FLOP, PER_NORMAL, Cost
from rmtsweep.data.mixture import Dense, Mixture
from rmtsweep.errors import InputError
from rmtsweep.parameters import Parameter, Values, changed, flag, real, resolve_proportion, whole

# Samples are drawn in blocks of this many, so that a model can stream them.
BLOCK = 2048

CLASS_COUNT = Parameter("k", 2, "number of classes", whole(1))


def common_parameters(*, stored: bool = False, p: int = 256) -> tuple[Parameter, ...]:
    """The parameters of all data."""
    return (
        Parameter("n", "all" if stored else 256, "number of samples", whole(1, "all" if stored else None)),
        Parameter("p", p, "dimension", whole(1)),
        Parameter("ratio", None, "dimension over samples, p/n", real(above=0), instead_of="p"),
        Parameter("imbalance", 1.0, "largest class over smallest", real(least=1)),
        Parameter("twin", False, "drawn from the Gaussian mixture with the same class moments", flag),
    )


def class_sizes(n: int, k: int, imbalance: float) -> Array:
    """Sizes in geometric steps from the largest down, rounded by largest remainder."""
    if k > n:
        raise InputError(f"grid.n={n} is too few for {k} classes")
    weights = imbalance ** (-np.arange(k) / max(k - 1, 1))
    shares = n * weights / weights.sum()
    sizes = np.floor(shares).astype(int)
    # Rounding keeps the last bits of a power from breaking a tie.
    sizes[np.argsort((sizes - shares).round(9), kind="stable")[: n - sizes.sum()]] += 1
    if sizes.min() < 1:
        raise InputError(f"grid.n={n} with imbalance {imbalance:g} leaves one of the {k} classes empty")
    return sizes


class Source(ABC):
    """A kind of data, set up from the `data` section of a config.

    `options` declares that section's keys. `identity` is what of them decides the numbers, and `nbytes` is what the
    source holds in memory. Points passed to the methods have a number under "p".
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    parameters: tuple[Parameter, ...]
    identity: dict[str, Any]
    nbytes = 0
    embedding: int | None = None

    @abstractmethod
    def __init__(self, options: Values, seed: int) -> None: ...

    def class_count(self, point: Values) -> int:
        return point["k"]

    def sizes(self, point: Values) -> Array:
        """The size of each class. Raises InputError where the point cannot be drawn."""
        return class_sizes(point["n"], point["k"], point["imbalance"])

    def pool_sizes(self, point: Values) -> Array | None:
        """How many samples each class has to draw from, where they are also what its moments are estimated from."""
        return None

    @abstractmethod
    def mixture(self, point: Values) -> Mixture:
        """The class means and covariances."""

    @abstractmethod
    def draw(self, point: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        """The samples of one class, in blocks of rows."""

    def stream_key(self, point: Values) -> dict[str, Any]:
        return changed(point, self.parameters) | {"data": self.name, "n": point["n"], "p": point["p"]}

    def sample_seconds(self, p: int) -> float:
        return PER_NORMAL * p

    def working_floats(self, point: Values) -> float:
        """What the source holds beside the draw itself."""
        return self.nbytes / 8

    def population(self, point: Values) -> "Population":
        point = {**point, "p": resolve_proportion(point, "p", "ratio")}
        return Population(self, point, self.sizes(point))


def block_lengths(size: int) -> Iterator[int]:
    return (min(BLOCK, size - start) for start in range(0, size, BLOCK))


def shape_noise(mixture: Mixture, label: int, white: Array) -> Array:
    """Turn rows of mean zero and unit covariance into samples of a class, in place."""
    mixture.covariances[label].colour(white)
    white += mixture.means[label]
    white *= 1 / np.sqrt(mixture.p)
    return white


def draw_gaussian(mixture: Mixture, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
    for length in block_lengths(size):
        yield shape_noise(mixture, label, rng.standard_normal((length, mixture.p)))


def exact_mean(x: Array) -> Array:
    """The mean of the rows, exact in a constant column, where its rounding error would pass for variance."""
    return np.where((x == x[0]).all(axis=0), x[0], x.mean(axis=0))


def estimate_mixture(classes: Iterator[Array]) -> Mixture:
    """The moments of a pool, given as one array of samples for each class."""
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
    """The law of the data at one data point. Samples come class by class."""

    source: Source
    point: Values
    sizes: Array

    @cached_property
    def n(self) -> int:
        return int(self.sizes.sum())

    @property
    def p(self) -> int:
        return self.point["p"]

    @property
    def k(self) -> int:
        return len(self.sizes)

    @property
    def fixed(self) -> bool:
        """Whether every repeat is the same draw."""
        return self.point["n"] == "all" and not self.point["twin"]

    @cached_property
    def labels(self) -> Array:
        return np.repeat(np.arange(self.k), self.sizes)

    @cached_property
    def mixture(self) -> Mixture:
        moments = self.source.mixture(self.point)
        return Mixture(moments.means, moments.covariances) if self.point["twin"] else moments

    @cached_property
    def stream_key(self) -> dict[str, Any]:
        return self.source.stream_key(self.point)

    def blocks(self, rng: np.random.Generator) -> Iterator[Array]:
        """One draw, in blocks of rows."""
        for label, size in enumerate(self.sizes.tolist()):
            if self.point["twin"]:
                yield from draw_gaussian(self.mixture, label, size, rng)
            else:
                yield from self.source.draw(self.point, label, size, rng)

    def cost(self, *, streamed: bool = False) -> Cost:
        """The cost of one draw, whole or block by block."""
        sample = self.source.sample_seconds(self.p)
        if self.point["twin"]:
            sample = PER_NORMAL * self.p + 2 * PER_FLOP * self.p**2
        rows = 2 * min(BLOCK, int(self.sizes.max())) + (0 if streamed else self.n)
        return Cost(5e-5 + self.n * sample, rows * self.p)
