"""What a measure declares, and the trials that it is given."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Parameter, Values
from rmtsweep.core.variables import Variable
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.linalg.matrices import Matrices, iterates, vectors_cost
from rmtsweep.linalg.operators import Eigenpairs, Operators
from rmtsweep.models.model import KernelModel, Model, normalised_kernels
from rmtsweep.strips.kernel import LARGEST_WHOLE, StripKernel
from rmtsweep.strips.tiles import Keeper, kept_here
from rmtsweep.user.function import UserFunction

Results = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Point:
    """One point of the grid, with the model's setting resolved. `spectrum` says that all eigenvalues are asked for."""

    population: Population
    model: Model
    setting: Values
    spectrum: bool

    @property
    def kernel_model(self) -> KernelModel:
        assert isinstance(self.model, KernelModel)
        return self.model

    @property
    def size(self) -> int:
        """The number of rows of its matrix."""
        return self.model.size(self.population, self.setting)

    @property
    def order(self) -> int:
        """The size of its eigenproblem."""
        return self.model.footprint(self.population, self.setting).order

    def in_strips(self, count: int = 1) -> bool:
        """Say whether so many extreme eigenvectors are found without the whole matrix."""
        n, model = self.population.n, self.model
        is_large = n > LARGEST_WHOLE and not self.spectrum and iterates(n, count)
        if not (is_large and isinstance(model, KernelModel) and model.needs_gram(self.population, self.setting)):
            return False
        return not model.is_on_device(self.population, self.setting)

    def vectors_cost(self, count: int) -> Cost:
        """Estimate the cost of `count` extreme eigenvectors. In strips all measures share one cost, counted apart."""
        return Cost() if self.in_strips(count) else vectors_cost(self.order, count, spectrum=self.spectrum)


@dataclass(frozen=True)
class StripStorage:
    """Say where the strips of a large kernel are stored, and where its progress is reported.

    They are here, within `room` bytes, unless `remote(trials)` gives their keeper on other workers.
    """

    room: float = 0.0
    remote: Callable[["Trials"], Keeper] | None = None
    report: Callable[[str], None] = lambda words: None


@dataclass(frozen=True, eq=False)
class Trials(Point):
    """A batch of repeats of one point. Its matrices are built when first needed, once for all measures."""

    draws: Draws
    storage: StripStorage = field(default=StripStorage(), kw_only=True)

    @cached_property
    def matrices(self) -> Matrices:
        return self.model.matrices(self.draws, self.setting)

    @cached_property
    def _strip_operators(self) -> Operators:
        model, storage, n = self.kernel_model, self.storage, self.population.n
        if storage.remote:
            keeper = storage.remote(self)
        else:
            keeper = kept_here(model.strips(self.draws, self.setting, storage.room), n)
        kernel = StripKernel(keeper, n, storage.report, definite=model.is_definite(self.setting))
        return normalised_kernels(kernel, self.setting["normalize"])

    def operators(self, count: int = 1) -> Operators:
        """Return the matrices, in the form that gives so many extreme eigenvectors."""
        return self._strip_operators if self.in_strips(count) else self.matrices

    def streams(self, index: int) -> np.random.Generator:
        """Return the solver's stream for one draw."""
        return self.draws.stream(index, "solver")

    def top(self, count: int) -> Eigenpairs:
        """Return the largest eigenvalues and their vectors, as `Operators.top` gives them."""
        return self.operators(count).top(count, self.streams, spectrum=self.spectrum)

    def bottom(self, count: int) -> Eigenpairs:
        """Return the smallest eigenvalues and their vectors, of matrices that are not known to be definite."""
        return self.operators(count).bottom(count, self.streams, spectrum=self.spectrum)


class PartlyApplicableError(NotApplicableError):
    """Some variables of a measure have no meaning. `results` holds the others."""

    def __init__(self, reason: str, results: Results) -> None:
        super().__init__(reason)
        self.results = results


@dataclass(frozen=True, eq=False)
class Measure:
    """Something computed from each trial.

    `compute(trials, **parameters)` gives each variable with the repeats along its first axis; shorter inner
    dimensions are padded. `lengths(point, **parameters)` bounds those dimensions, and `cost` takes the same arguments.
    `needs` is "draw", "matrix", "kernel" (n × n), "built-in kernel" (which has values at new samples) or "covariance"
    (p × p). A `per_point` measure has no repeat dimension: it is given a batch of one, and pays for no matrix. One that
    `is_random` differs between repeats even where their draw and their matrix are the same.
    Measures are listed by `position`. One that needs nothing of the draw but top eigenvectors says how many, by
    `vectors(point, **parameters)`, and can then be computed for a kernel that no worker holds.

    `version` is raised when the definition changes, so that old cells are not mixed with new ones. A change that keeps
    every variable within its tolerance, such as a faster solver, raises none. Nor does one that only withholds wrong
    numbers: `mended` names that release, and the trials of earlier ones are checked before they are used.

    The parameters and names of one that is `on_request` enter no sweep without it. It comes by itself once all measures
    in `implied_by` are asked for. `given(functions)` is the measure with the user's functions that its parameters name.
    `check(population, **parameters)` raises InputError for what no trial could do. `path_values` has the values of its
    path, once it is part of a study.
    """

    name: str
    summary: str
    variables: Callable[[Model], tuple[Variable, ...]]
    compute: Callable[..., Results]
    cost: Callable[..., Cost]
    lengths: Callable[..., dict[str, int]] = lambda point, **parameters: {}
    parameters: tuple[Parameter, ...] = ()
    needs: str = "matrix"
    per_point: bool = False
    is_random: bool = False
    position: int = 99
    version: int | str = 1
    mended: tuple[int, ...] = ()
    on_request: bool = False
    implied_by: tuple[str, ...] = ()
    given: Callable[[Mapping[str, UserFunction]], "Measure"] | None = None
    vectors: Callable[..., int] | None = None
    check: Callable[..., object] | None = None
    path_values: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    def arguments(self, setting: Values) -> dict[str, Any]:
        """Return the values of its own parameters."""
        return {one.name: (self.path_values if one.is_path else setting)[one.name] for one in self.parameters}


# Every built-in measure, by the name that `measures` takes.
MEASURES: dict[str, Measure] = {}


def with_implied(names: Collection[str]) -> list[str]:
    """List these measures, and those that they imply."""
    implied = [name for name, one in MEASURES.items() if one.implied_by and all(by in names for by in one.implied_by)]
    return [*names, *(name for name in implied if name not in names)]


def register(measure: Measure) -> None:
    ordered = sorted([*MEASURES.values(), measure], key=lambda one: one.position)
    MEASURES.clear()
    MEASURES.update({one.name: one for one in ordered})
