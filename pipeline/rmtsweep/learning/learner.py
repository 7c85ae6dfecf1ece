"""What all learners share: a trial's samples and targets, their cost, and the measure that a learner becomes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, PER_FLOP, Cost
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Parameter, Values, whole
from rmtsweep.core.variables import Variable
from rmtsweep.data.draws import Draws
from rmtsweep.data.memo import Memo
from rmtsweep.data.population import Population, apportioned
from rmtsweep.data.splits import test_blocks
from rmtsweep.learning.regression import path_cost
from rmtsweep.learning.targets import CLASSES, Targets, are_signs, require_classes
from rmtsweep.linalg.gram import KEPT_PRODUCTS, TrainingGram
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials
from rmtsweep.models.layers import Composition
from rmtsweep.models.model import GivenKernel, KernelModel
from rmtsweep.models.random_features import RandomFeatures
from rmtsweep.user.function import UserFunction

N_TEST = Parameter("n_test", "n", "number of test samples", whole(1, "n"), label="test samples")
# An accuracy is given unless rounding decides the class of more than this share of the samples.
UNDECIDED = 0.01
UNSIGNED = "the scores are as small as their rounding errors, so the accuracy is left out"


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


def with_test_samples(draws: Draws, index: int, test: Population) -> Array:
    """Return one draw's samples, and below them its test samples."""
    return np.concatenate([draws.x[index], *test_blocks(draws, index, test)])


def joined(draws: Draws, index: int, samples: Array) -> Joined:
    """Return one repeat of the draws, with these samples in place of its own. It has the same weights."""
    population = Population(draws.population.source, draws.population.values, np.array([len(samples)]))
    return Joined(population, draws.seed, [draws.repeats[index]], samples=samples[None])


def has_intercept(setting: Values) -> bool:
    """Say whether a learner fits an intercept, as it does for a centred kernel."""
    if setting["normalize"] == "laplacian":
        raise NotApplicableError("a Laplacian has no values at new samples; set grid.normalize to center or none")
    return setting["normalize"] == "center"


def width_of(point: Point) -> float:
    """Return the number of random features, which is infinite for any other kernel."""
    is_finite = isinstance(point.model, RandomFeatures) and point.model.is_random(point.setting)
    return point.setting["width"] if is_finite else np.inf


def is_undecided(scores: Array, errors: Array) -> Array:
    """Mark where these errors could change the class of too many samples, for a stack of scores."""
    if scores.shape[1] == 1:
        return np.mean(np.abs(scores) < errors, axis=(1, 2)) > UNDECIDED
    second, first = np.sort(scores, axis=1)[:, -2:].swapaxes(0, 1)
    return np.mean(first - second < 2 * errors.max(axis=1), axis=1) > UNDECIDED


@dataclass(frozen=True, eq=False)
class Problem:
    """One trial, as a learner sees it: the repeat `index` of a batch. `own` has the values of the learner's parameters.

    The targets `y` and `y_test` have a row for each output, and include their noise.
    """

    point: Trials
    index: int
    targets: Targets
    own: Values

    @cached_property
    def test(self) -> Population:
        return held_out(self.point.population, self.own["n_test"])

    @cached_property
    def samples(self) -> Draws:
        """The draw of n training samples, followed by the test samples."""
        draws, index, test = self.point.draws, self.index, self.test
        # Only the draw of the last `n_test` is kept, with all that is derived from it.
        memo = draws.shared(("with test", index), Memo)
        return memo.get("last", test.n, lambda: joined(draws, index, with_test_samples(draws, index, test)))

    @cached_property
    def _clean(self) -> Array:
        draws = self.point.draws
        return self.targets.clean(self.own, draws.x[self.index], draws, self.index)

    @property
    def x_test(self) -> Array:
        return self.samples.x[0, self.point.population.n :]

    @cached_property
    def _clean_test(self) -> Array:
        return self.targets.clean(self.own, self.x_test, self.point.draws, self.index, self.test)

    def _noisy(self, part: str, clean: Array) -> Array:
        if not self.own["target_noise"]:
            return clean
        rng = self.point.draws.stream(self.index, f"noise on {part} targets", **self.point.population.stream_key)
        return clean + self.own["target_noise"] * rng.standard_normal(clean.shape)

    @cached_property
    def y(self) -> Array:
        return self._noisy("training", self._clean)

    @cached_property
    def y_test(self) -> Array:
        return self._noisy("test", self._clean_test)

    @cached_property
    def classes_test(self) -> Array | None:
        """The test targets without noise where all targets are ±1, and otherwise None."""
        return self._clean_test if are_signs(self._clean) and are_signs(self._clean_test) else None

    def features(self) -> Array | None:
        """Return F with K = FᵀF/len(F), which has a column for each of `samples`; or None if the kernel has no such F.

        The array must not be written to.
        """
        model, setting = self.point.kernel_model, self.point.setting
        if np.isfinite(width_of(self.point)):
            return model.features(self.samples, 0, setting)
        if isinstance(model, GivenKernel) or model.needs_gram(self.point.population, setting):
            return None
        # The samples are the linear kernel's features, and have twice its digits.
        x = self.samples.x[0]
        return np.multiply(x.T, np.sqrt(x.shape[1]) * setting["weight_scale"] ** setting["depth"], order="C")

    def kernels(self) -> tuple[Array, Array]:
        """Return the kernel of the training samples, and that between them and the test samples.

        Neither is normalised. The first is held as in `triangle`, and both are new arrays.
        """
        model, setting, samples, n = self.point.model, self.point.setting, self.samples, self.point.population.n
        if not isinstance(model, KernelModel):
            raise NotApplicableError(f"{model.name} has no values at new samples; a kernel is a function of x and z")
        if isinstance(model, GivenKernel):
            x = samples.x[0, :n]
            between = partial(model.between, self.point.draws, self.index, setting, x)
            return between(x), between(self.x_test)
        if (features := self.features()) is not None:
            features = features / np.sqrt(len(features))
            return features[:, :n].T @ features[:, :n], features[:, :n].T @ features[:, n:]
        gram = samples.shared(("training", model.name), lambda: TrainingGram(model.samples(samples)[0], n))
        return gram.kernels(partial(Composition, model.layers(setting)))


def learning_cost(point: Point, n_test: int | str, count: int) -> Cost:
    """Estimate the cost of a path of `count` values, as that of ridge regression."""
    population, test = point.population, held_out(point.population, n_test)
    n, total, outputs = population.n, population.n + test.n, population.k if population.k > 2 else 1
    samples = Cost(3e-4, 2 * total * population.p)
    if np.isfinite(width_of(point)):
        width, order = point.setting["width"], point.order
        seconds = width * total * (PER_ENTRY / 2 + PER_FLOP * (population.p + 2 * width * (point.setting["depth"] - 1)))
        # The projections, the features with room to grow, later layers, and a singular value decomposition.
        copies = 4 if point.setting["depth"] == 1 else 6
        features = Cost(seconds + PER_FLOP * width * n * order, copies * width * total + 3 * width * n + 5 * order**2)
        return samples + features + path_cost(order, width * total, outputs, count)
    # The kernel, the inner products if they are kept, and a numerical kernel's series for each sample.
    floats = (n + 600) * total + min(n * total, KEPT_PRODUCTS) + 4 * n * total * isinstance(point.model, GivenKernel)
    kernels = Cost(n * (total - n / 2) * (PER_ENTRY + 2 * PER_FLOP * population.p), floats)
    return samples + kernels + path_cost(n, n * test.n, outputs, count)


@dataclass(frozen=True)
class Learner:
    """A way to learn from a trial's kernel, at every value of a `path`, which is the one dimension of its `variables`.

    `fit(problem, values)` returns each variable along the values, and the reason for each kind of NaN among them.
    One that is `of_classes` learns the classes, and has no other target. `extra` is what it costs beyond ridge
    regression, as a multiple of that.
    """

    name: str
    summary: str
    path: Parameter
    variables: tuple[Variable, ...]
    fit: Callable[[Problem, tuple[float, ...]], tuple[Results, list[str]]]
    mended: tuple[int, ...] = ()
    of_classes: bool = False
    extra: float = 0.0

    def _compute(self, targets: Targets, trials: Trials, **own: Any) -> Results:
        own, values = CLASSES | own, own[self.path.name]
        has_intercept(trials.setting)
        if self.of_classes:
            require_classes(trials.population)
        fits = [self.fit(Problem(trials, index, targets, own), values) for index in range(len(trials.draws))]
        results = {one.name: np.array([found[one.name] for found, _ in fits]) for one in self.variables}
        if reasons := dict.fromkeys(reason for _, said in fits for reason in said):
            raise PartlyApplicableError("; ".join(reasons), results)
        return results

    def _cost(self, point: Point, n_test: int | str, **own: Any) -> Cost:
        cost = learning_cost(point, n_test, len(own[self.path.name]))
        return Cost(cost.seconds * (1 + self.extra), cost.floats * (1 + self.extra / 2))

    def measure(self, functions: Mapping[str, UserFunction] | None = None) -> Measure:
        """Return the measure to register. `functions` are the user's targets."""
        targets, path = Targets(functions or {}), self.path.name
        return Measure(
            name=self.name,
            summary=self.summary,
            variables=lambda model: self.variables,
            compute=partial(self._compute, targets),
            cost=self._cost,
            lengths=lambda point, **own: {path: len(own[path])},
            parameters=(*(() if self.of_classes else targets.parameters), N_TEST, self.path),
            needs="built-in kernel",
            position=11,
            mended=self.mended,
            on_request=True,
            given=self.measure,
            check=lambda population, n_test, **own: held_out(population, n_test),
        )
