"""The sample covariance (p/n)·XXᵀ."""

import numpy as np

from rmtsweep.core.costs import PER_FLOP, Cost, Footprint
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import BLOCK, Population
from rmtsweep.linalg.matrices import Factored, Matrices, Whole, factors_cost
from rmtsweep.linalg.squared import squared
from rmtsweep.linalg.tiled import squares
from rmtsweep.models.layers import Layer
from rmtsweep.models.model import Model


def _is_streamed(population: Population) -> bool:
    """Say whether a draw is so much larger than its covariance that it is taken a block at a time."""
    return population.n > max(BLOCK, 3 * population.p)


class SampleCovarianceModel(Model):
    name = "sample_covariance"
    summary = "(p/n)·XXᵀ, p × p, not centred"

    def layers(self, setting: Values) -> tuple[Layer, ...]:
        return ()

    def size(self, population: Population, setting: Values) -> int:
        return population.p

    def matrices(self, draws: Draws, setting: Values) -> Matrices:
        n, p = draws.population.n, draws.population.p
        if n < p:
            return Factored(draws.x * np.sqrt(p / n))
        if not _is_streamed(draws.population):
            return squared(draws.x, p / n)
        stack = np.zeros((len(draws), p, p))
        for index, matrix in enumerate(stack):
            for block in draws.blocks(index):
                matrix += squares(block[None], p / n)[0]
        return Whole(stack)

    def footprint(self, population: Population, setting: Values) -> Footprint:
        n, p = population.n, population.p
        if n < p:
            return Footprint(n, factors_cost(n, p), {"draw": population.cost()})
        return Footprint(p, population.cost(streamed=_is_streamed(population)) + Cost(PER_FLOP * n * p**2, 2 * p**2))
