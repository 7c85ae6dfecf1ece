"""The interface that every model provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost, Footprint
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Parameter, Values, choice
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.linalg import device
from rmtsweep.linalg.gram import STRIP, Gram, gram_cost
from rmtsweep.linalg.matrices import Matrices
from rmtsweep.linalg.operators import Operators
from rmtsweep.models.layers import NORMALIZATIONS, Composition, Layer
from rmtsweep.strips.tiles import Strips
from rmtsweep.user.function import UserFunction

Held = TypeVar("Held", bound=Operators)

NORMALIZE = Parameter(
    "normalize", "center", "normalisation of the kernel", choice(NORMALIZATIONS), label="normalisation"
)

# The least that the mean eigenvalue of PKP may be, as a share of the trace of K. Rounding then stays under 1e-4 of it.
RESOLVED = 1e-11
# Eigensolvers and d₂ square the kernel's scale, and near the smallest double a square loses its digits.
LEAST_TRACE = 1e-120

# Every model, by the name that `model=` takes. A subclass of Model that has a name is entered here.
MODELS: dict[str, type["Model"]] = {}


class Model(ABC):
    """A way to build a matrix from a draw. A setting holds the values of its parameters.

    A model `embeds` the samples if its matrix is n × n, with a row for each. It is `definite` if none of its matrices
    has a negative eigenvalue. `asked` are the data's parameters that it reads.
    """

    name: str
    summary: ClassVar[str]
    embeds: ClassVar[bool] = False
    definite = True
    asked: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] = ()

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            MODELS[cls.name] = cls

    def __init__(self, functions: Mapping[str, UserFunction]) -> None:  # noqa: B027
        """Set the model up with those of the user's `functions` that its parameters name."""

    def resolve(self, setting: Values, population: Population) -> dict[str, Any]:
        """Return the values that decide the matrix, and no others. Settings that resolve equally are computed once."""
        return {parameter.name: setting[parameter.name] for parameter in self.parameters}

    def is_random(self, setting: Values) -> bool:
        """Return whether the matrix of one draw differs between repeats."""
        return False

    def expected(self, setting: Values, draws: Draws) -> Values:
        """Return the setting whose matrix is the mean of this one's over its own randomness, or near it."""
        return setting

    def layers(self, setting: Values) -> tuple[Layer, ...]:
        """Return the kernel's layers for the theory, or none if the matrix is the data's own second moment."""
        raise NotApplicableError(f"there is no theory for the model {self.name}")

    def features(self, draws: Draws, setting: Values) -> Array:
        """Return the last layer's σ(·) at a finite width, of shape (draws, width, n)."""
        raise NotApplicableError(f"{self.name} has no features")

    @abstractmethod
    def size(self, population: Population, setting: Values) -> int:
        """Return the number of rows of the matrix."""

    @abstractmethod
    def matrices(self, draws: Draws, setting: Values) -> Matrices:
        """Return the matrix of each draw, valid until the next call on the same draws."""

    @abstractmethod
    def footprint(self, population: Population, setting: Values) -> Footprint: ...


class KernelModel(Model):
    """A model whose matrix is n × n, so that its eigenvectors embed the samples.

    Unless a subclass has a shorter way, its kernel is its `layers`, applied to the Gram matrix of its `samples`.
    """

    embeds = True

    def samples(self, draws: Draws) -> Array:
        return draws.x

    def is_definite(self, setting: Values) -> bool:
        return self.definite

    def is_numerical(self, setting: Values) -> bool:
        """Say whether the kernel comes from a series that is cut short, and so has only about eight digits."""
        return False

    def rank(self, x: Array, setting: Values) -> int:
        """Return the rank that the kernel of these samples may have in exact arithmetic."""
        return len(np.unique(x, axis=0))

    def needs_gram(self, population: Population, setting: Values) -> bool:
        """Return whether the kernel is built from the Gram matrix, and not in a shorter way."""
        return True

    def is_on_device(self, population: Population, setting: Values) -> bool:
        """Say whether the run's device makes the kernel from the Gram matrix."""
        return device.takes(population.n) and not self.is_numerical(setting)

    def kernel(self, draws: Draws, setting: Values) -> Matrices:
        """Return the matrices before normalisation."""
        if self.is_on_device(draws.population, setting):
            n, entries, solvers = draws.population.n, partial(Composition, self.layers(setting)), device.solvers()
            return solvers.Full(solvers.kernels(self.samples(draws), n, entries), definite=self.is_definite(setting))
        gram = draws.shared(("gram", self.name), lambda: Gram(self.samples(draws)))
        return gram.kernel(partial(Composition, self.layers(setting)), definite=self.is_definite(setting))

    def strips(self, draws: Draws, setting: Values, room: float) -> Strips:
        """Return the kernel of a single draw as strips that take at most `room` bytes."""
        [x] = self.samples(draws)
        return Strips(x, partial(Composition, self.layers(setting)), room)

    def size(self, population: Population, setting: Values) -> int:
        return population.n

    def matrices(self, draws: Draws, setting: Values) -> Matrices:
        return normalised_kernels(self.kernel(draws, setting), setting["normalize"])


class GivenKernel(KernelModel):
    """A kernel that has no layers, and gives its values between samples itself."""

    def needs_gram(self, population: Population, setting: Values) -> bool:
        return False

    @abstractmethod
    def between(self, draws: Draws, index: int, setting: Values, x: Array, z: Array) -> Array:
        """Return the values between the training samples `x` and the samples `z`.

        The array is valid until the next call, and must not be written to.
        """


def normalised(matrices: Held, normalize: str) -> Held:
    if normalize == "center":
        matrices.centre()
    elif normalize == "laplacian":
        matrices.laplacian()
    return matrices


def normalised_kernels(kernels: Held, normalize: str) -> Held:
    if kernels.definite:
        _require_resolved(kernels)
    return normalised(kernels, normalize)


def _require_resolved(kernels: Operators) -> None:
    """Refuse a kernel whose differences between samples are lost to rounding.

    Entries are accurate relative to K, while all that tells samples apart is in PKP, which can be far smaller.
    """
    n, traces = kernels.size, kernels.scales
    if ((traces > 0) & (traces < LEAST_TRACE)).any():
        raise NotApplicableError("the kernel is too small for double precision")
    centred = traces - kernels.degrees.sum(axis=1) / n
    if n > 1 and (centred < RESOLVED * n * traces).any():
        raise NotApplicableError("the kernel is so nearly constant that rounding hides the differences between samples")


def gram_footprint(population: Population, seconds_per_entry: float) -> Footprint:
    n = population.n
    own = Cost(1e-4 + seconds_per_entry * n * (n + min(n, STRIP)) / 2, 600 * n)
    return Footprint(n, own, {"draw": population.cost(), "gram": gram_cost(n, population.p)})
