"""What a measure declares, and the trials that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rmtsweep.arrays import Array
from rmtsweep.costs import Cost
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.errors import NotApplicableError
from rmtsweep.linalg.matrices import Matrices
from rmtsweep.models.model import KernelModel, Model
from rmtsweep.parameters import Parameter, Values
from rmtsweep.variables import Variable

Results = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Case:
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
    def order(self) -> int:
        """The size of its eigenproblem."""
        return self.model.footprint(self.population, self.setting).order


@dataclass(frozen=True, eq=False)
class Trials(Case):
    """A batch of repeats of one case. Its matrices are built when first needed, once for all measures."""

    draws: Draws

    @cached_property
    def matrices(self) -> Matrices:
        return self.model.matrices(self.draws, self.setting)

    def top(self, count: int) -> tuple[Array, Array]:
        """The largest eigenvalues and their vectors, as `Matrices.top` gives them."""
        return self.matrices.top(count, lambda index: self.draws.stream(index, "solver"), spectrum=self.spectrum)


class PartlyApplicableError(NotApplicableError):
    """Some variables of a measure have no meaning. `results` holds the others."""

    def __init__(self, reason: str, results: Results) -> None:
        super().__init__(reason)
        self.results = results


@dataclass(frozen=True, eq=False)
class Measure:
    """Something computed from each trial.

    `compute(trials, **parameters)` gives each variable with the repeats along its first axis; shorter inner
    dimensions are padded. `lengths(case, **parameters)` bounds those dimensions, and `cost` takes the same arguments.
    `needs` is "draw", "matrix" or "kernel", which is a matrix that embeds the samples. A `per_point` measure has no
    repeat dimension: it is given a batch of one, and pays for no matrix.
    """

    name: str
    summary: str
    variables: Callable[[Model], tuple[Variable, ...]]
    compute: Callable[..., Results]
    cost: Callable[..., Cost]
    lengths: Callable[..., dict[str, int]] = lambda case, **parameters: {}
    parameters: tuple[Parameter, ...] = ()
    needs: str = "matrix"
    per_point: bool = False
