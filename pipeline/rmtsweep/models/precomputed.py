"""The data itself as the matrix: a graph, or a kernel that was computed elsewhere."""

from dataclasses import replace

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost, Footprint
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population, Source
from rmtsweep.data.splits import StoredMatrix
from rmtsweep.data.stored import Stored
from rmtsweep.linalg.matrices import Matrices, from_given
from rmtsweep.models.function import FunctionModel
from rmtsweep.models.model import NORMALIZE, GivenKernel, Model


class Precomputed(GivenKernel):
    name = "precomputed"
    summary = "the data itself, a symmetric n × n matrix such as a graph"
    definite = False
    parameters = (replace(NORMALIZE, default="none"),)

    def between(self, draws: Draws, index: int, setting: Values, x: Array, z: Array) -> Array:
        # Each sample is its row of the matrix, in the columns of the training samples.
        return z.T

    def kernel(self, draws: Draws, setting: Values) -> Matrices:
        return from_given(draws.x.copy())

    def footprint(self, population: Population, setting: Values) -> Footprint:
        n = population.n
        return Footprint(n, Cost(1e-4 + 3e-9 * n**2, n**2), {"draw": population.cost()})


def source_for(model: Model, source: Source) -> Source:
    """Return a source as a model reads it. A symmetric matrix stays one for `precomputed` and for a user's matrix."""
    is_precomputed = isinstance(model, Precomputed)
    if isinstance(source, Stored) and source.is_symmetric and (is_precomputed or type(model) is FunctionModel):
        return StoredMatrix(source)
    if is_precomputed:
        raise InputError(
            f"model=precomputed needs data that is a symmetric n × n matrix, and data={source.name} is not; "
            "store a directed graph A as (A + A.T)/2"
        )
    return source
