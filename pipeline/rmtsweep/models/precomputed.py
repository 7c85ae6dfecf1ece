"""The data itself as the matrix: a graph, or a kernel that was computed elsewhere."""

from dataclasses import replace

from rmtsweep.core.costs import Cost, Footprint
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population, Source
from rmtsweep.data.splits import StoredMatrix
from rmtsweep.data.stored import Stored
from rmtsweep.linalg.matrices import Matrices, Whole
from rmtsweep.models.model import MODELS, NORMALIZE, Model, normalised


class Precomputed(Model):
    name = "precomputed"
    summary = "the data itself, a symmetric n × n matrix such as a graph"
    embeds = True
    definite = False
    parameters = (replace(NORMALIZE, default="none"),)

    def size(self, population: Population, setting: Values) -> int:
        return population.n

    def matrices(self, draws: Draws, setting: Values) -> Matrices:
        return normalised(Whole(draws.x.copy(), definite=False), setting["normalize"])

    def footprint(self, population: Population, setting: Values) -> Footprint:
        n = population.n
        return Footprint(n, Cost(1e-4 + 3e-9 * n**2, n**2), {"draw": population.cost()})


def source_for(model: Model, source: Source) -> Source:
    """Return a source as a model reads it. A symmetric matrix stays one for `precomputed` and for a user's model."""
    is_precomputed = isinstance(model, Precomputed)
    if isinstance(source, Stored) and source.is_symmetric and (is_precomputed or model.name not in MODELS):
        return StoredMatrix(source)
    if is_precomputed:
        raise InputError(
            f"model=precomputed needs data that is a symmetric n × n matrix, and data={source.name} is not; "
            "store a directed graph A as (A + A.T)/2"
        )
    return source
