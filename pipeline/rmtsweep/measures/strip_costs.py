"""What the measures of a large kernel cost, which depends on how many of its strips there is room for."""

from collections.abc import Mapping
from dataclasses import dataclass

from rmtsweep.core.costs import Cost
from rmtsweep.linalg.block_lanczos import block_width
from rmtsweep.linalg.stripped import stripped_cost
from rmtsweep.linalg.strips import TILE
from rmtsweep.measures.measure import Point

# Passes for eigenvalues that stand apart, and for the bottom of an indefinite kernel.
ISOLATED, BOTTOM = 12, 60


@dataclass(frozen=True)
class StripCost:
    """Of one kernel of n rows, for these `measures`.

    Its strips take `size` bytes, and `making` seconds to compute. Each of the `passes` sends a `block` of so many bytes
    to every holder of strips, and gets one back. `least` is the cost with room for all, beside that room.
    """

    measures: tuple[str, ...]
    n: int
    size: float
    making: float
    passes: float
    block: float
    least: Cost

    def remaking(self, room: float) -> float:
        """The further seconds where there is room for so many bytes."""
        return (self.passes - 1) * self.making * max(1 - room / self.size, 0)


def strip_cost(point: Point, counts: Mapping[str, int]) -> StripCost:
    """For measures that each need so many top vectors."""
    population, count = point.population, max(counts.values())
    n, footprint = population.n, point.model.footprint(population, point.setting)
    making = footprint.own.seconds + footprint.shared["gram"].seconds
    # No more than k − 1 eigenvalues of a centred kernel, or k of another, stand apart from the bulk.
    apart = population.k - (point.setting["normalize"] == "center")
    passes = ISOLATED if count <= apart else max(4 * min(n, population.p) ** (1 / 3), ISOLATED)
    passes += BOTTOM * (not point.kernel_model.is_definite(point.setting))
    # Moved samples, and a numerical kernel's series, each take about as much again as the draw may.
    least = stripped_cost(n, passes, count) + Cost(making, n * (population.p + TILE))
    return StripCost(tuple(counts), n, 4 * n * (n + TILE), making, passes, 8 * n * block_width(count), least)
