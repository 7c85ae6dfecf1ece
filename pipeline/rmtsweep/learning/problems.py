"""Trials as a learner sees them: their training and test samples, targets, features and kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Parameter, Values, whole
from rmtsweep.data.draws import Draws
from rmtsweep.data.memo import Memo
from rmtsweep.data.population import Population, apportioned
from rmtsweep.data.splits import fill_test_samples
from rmtsweep.learning.targets import Targets
from rmtsweep.linalg import device
from rmtsweep.linalg.gram import TrainingGram
from rmtsweep.measures.measure import Point, Trials
from rmtsweep.models.layers import Composition
from rmtsweep.models.model import GivenKernel, KernelModel
from rmtsweep.models.random_features import RandomFeatures

N_TEST = Parameter("n_test", "n", "number of test samples", whole(1, "n"), label="test samples")


def held_out(population: Population, n_test: int | str) -> Population:
    """Return the law of the test samples, whose classes have the proportions of the training ones."""
    count = population.n if isinstance(n_test, str) else n_test
    sizes = apportioned(count, population.sizes)
    if sizes.min() < 1:
        raise InputError(f"grid.n_test={n_test} leaves one of the {population.k} classes without a test sample")
    pool = population.source.pool_sizes(population.values)
    if pool is not None and (sizes > pool - population.sizes).any():
        left = pool - population.sizes
        label = int(np.argmax(sizes - left))
        raise InputError(
            f"grid.n_test={n_test} needs {sizes[label]} test samples from a class of {pool[label]}, and training on "
            f"grid.n={population.values['n']} leaves {left[label]} of them; lower grid.n or grid.n_test"
        )
    return Population(population.source, population.values, sizes)


@dataclass(eq=False)
class Joined(Draws):
    """Draws whose training samples are followed by others, so that a model gives its values between the two."""

    samples: Array = field(kw_only=True)

    @cached_property
    def x(self) -> Array:
        return self.samples


def with_test_samples(draws: Draws, test: Population) -> Joined:
    """Return the draws with their test samples below their own. They have the same weights."""
    own = draws.population
    samples = np.empty((len(draws), own.n + test.n, own.p))
    draws.write_to(samples[:, : own.n])
    fill_test_samples(samples[:, own.n :], draws, test)
    population = Population(own.source, own.values, np.array([own.n + test.n]))
    return Joined(population, draws.seed, draws.repeats, samples=samples)


def has_intercept(setting: Values) -> bool:
    """Say whether a learner fits an intercept, as it does for a centred kernel."""
    if setting["normalize"] == "laplacian":
        raise NotApplicableError("a Laplacian has no values at new samples; set grid.normalize to center or none")
    return setting["normalize"] == "center"


def width_of(point: Point) -> float:
    """Return the number of random features, which is infinite for any other kernel."""
    is_finite = isinstance(point.model, RandomFeatures) and point.model.is_random(point.setting)
    return point.setting["width"] if is_finite else np.inf


@dataclass(frozen=True, eq=False)
class Problems:
    """A batch of trials, as a learner sees them. `own` has the values of the learner's parameters.

    Every array has the draws along its first axis. The targets `y` and `y_test` then have a row for each output, and
    include their noise.
    """

    point: Trials
    targets: Targets
    own: Values

    def __iter__(self) -> Iterator["Problem"]:
        return (Problem(self, index) for index in range(len(self.point.draws)))

    @cached_property
    def test(self) -> Population:
        return held_out(self.point.population, self.own["n_test"])

    @cached_property
    def samples(self) -> Draws:
        """The draws of n training samples, followed by the test samples."""
        draws, test = self.point.draws, self.test
        # Only the draws of the last `n_test` are kept, with all that is derived from them.
        return draws.shared("with test", Memo).get("last", test.n, partial(with_test_samples, draws, test))

    @property
    def x_test(self) -> Array:
        return self.samples.x[:, self.point.population.n :]

    @cached_property
    def _clean(self) -> Array:
        return self.targets.clean(self.own, self.point.draws.x, self.point.draws)

    @cached_property
    def clean_test(self) -> Array:
        return self.targets.clean(self.own, self.x_test, self.point.draws, self.test)

    def _noisy(self, part: str, clean: Array) -> Array:
        if not self.own["target_noise"]:
            return clean
        rngs = self.point.draws.streams(f"noise on {part} targets", **self.point.population.stream_key)
        return clean + self.own["target_noise"] * np.array([rng.standard_normal(clean.shape[1:]) for rng in rngs])

    @cached_property
    def y(self) -> Array:
        return self._noisy("training", self._clean)

    @cached_property
    def y_test(self) -> Array:
        return self._noisy("test", self.clean_test)

    @cached_property
    def has_classes(self) -> Array:
        """Whether all of a draw's targets are ±1, but for their noise."""
        return np.logical_and(*((np.abs(clean) == 1).all(axis=(1, 2)) for clean in (self._clean, self.clean_test)))

    @cached_property
    def features(self) -> Array | None:
        """F with K = FᵀF/len(F), which has a column for each of `samples`; or None if the kernel has no such F.

        The array must not be written to.
        """
        model, setting = self.point.kernel_model, self.point.setting
        if np.isfinite(width_of(self.point)):
            return model.features(self.samples, setting)
        if isinstance(model, GivenKernel) or model.needs_gram(self.point.population, setting):
            return None
        # The samples are the linear kernel's features, and have twice its digits.
        x = self.samples.x
        return np.multiply(x.mT, np.sqrt(x.shape[2]) * setting["weight_scale"] ** setting["depth"], order="C")

    @cached_property
    def kernels(self) -> tuple[Array, Array]:
        """The kernels of the training samples, and those between them and the test samples.

        Neither is normalised. The first is held as in `triangle`. The one learner that reads them may write to both.
        """
        model, setting, samples, n = self.point.model, self.point.setting, self.samples, self.point.population.n
        if not isinstance(model, KernelModel):
            raise NotApplicableError(f"{model.name} has no values at new samples; a kernel is a function of x and z")
        if isinstance(model, GivenKernel):
            square, cross = np.empty((len(samples), n, n)), np.empty((len(samples), n, self.test.n))
            for index, (x, z) in enumerate(zip(samples.x[:, :n], self.x_test, strict=True)):
                between = partial(model.between, self.point.draws, index, setting, x)
                square[index] = between(x)
                cross[index] = between(z)
            return square, cross
        if self.features is not None:
            features = self.features / np.sqrt(self.features.shape[1])
            return features[..., :n].mT @ features[..., :n], features[..., :n].mT @ features[..., n:]
        entries = partial(Composition, model.layers(setting))
        if model.is_on_device(self.point.population, setting):
            rows = device.solvers().kernels(model.samples(samples), n, entries)
            return device.host(rows[..., :n].contiguous()), device.host(rows[..., n:].contiguous())
        return samples.shared(("training", model.name), lambda: TrainingGram(model.samples(samples), n)).kernels(
            entries
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """One trial of a batch, with its own part of each of the batch's arrays."""

    batch: Problems
    index: int

    @property
    def point(self) -> Trials:
        return self.batch.point

    @property
    def y(self) -> Array:
        return self.batch.y[self.index]

    @property
    def y_test(self) -> Array:
        return self.batch.y_test[self.index]

    @property
    def classes_test(self) -> Array | None:
        """The test targets without noise where all targets are ±1, and otherwise None."""
        return self.batch.clean_test[self.index] if self.batch.has_classes[self.index] else None

    def kernels(self) -> tuple[Array, Array]:
        square, cross = self.batch.kernels
        return square[self.index], cross[self.index]

    def rank(self) -> int:
        """Return the rank that the kernel of the training samples may have in exact arithmetic."""
        return self.point.kernel_model.rank(
            self.batch.samples.x[self.index, : self.point.population.n], self.point.setting
        )
