"""What the trials of a study cost, and how long their results are. Finding that validates every point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import BATCH_REPEATS, Cost
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Values
from rmtsweep.data.population import Population
from rmtsweep.linalg import device
from rmtsweep.measures.measure import Measure, Point
from rmtsweep.strips.costs import StripCost, strip_cost
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Unit

MAX_SETTINGS = 10**5
# The driver holds the coordinate of each dimension of a result, even of trials that no worker has room for.
MAX_LENGTH = 10**7
BATCH_FLOATS = 8 * 2**20
# Allocators keep some freed memory, and libraries hold buffers of their own.
MEMORY_MARGIN = 1.08
# PyTorch's eigensolvers work in so many matrices more than ours.
SOLVER_COPIES = 5


@dataclass(frozen=True)
class RepeatCost:
    """The cost of one repeat of a population.

    `matrix` numbers the settings by the matrix that they resolve to. `seconds` has each setting's share of the time and
    `shared_seconds` what a unit pays whatever its settings. Sizes are in bytes; `stored` is for each setting. `lengths`
    has the lengths that each dimension of a result takes, and `strips` the settings whose kernels are in strips.
    `device_memory` is what it takes on the run's device, if it has one.
    """

    matrix: Array
    seconds: Array
    shared_seconds: float
    batch: int
    memory: float
    stored: Array
    lengths: dict[str, set[int]]
    strips: dict[int, StripCost]
    device_memory: float

    def unit_seconds(self, settings: Array | slice = slice(None)) -> float:
        """Return the time of one repeat of these settings, in one unit."""
        return self.shared_seconds + float(self.seconds[settings].sum())


def _vector_counts(point: Point, measures: Sequence[Measure], setting: Values) -> dict[str, int]:
    """Return the number of eigenvectors that each measure needs, for those that can use a kernel in strips."""
    if not point.in_strips():
        return {}
    counts = {one.name: one.vectors(point, **one.arguments(setting)) for one in measures if one.vectors}
    return {name: count for name, count in counts.items() if point.in_strips(count)}


def _strip_cost(point: Point, counts: dict[str, int]) -> StripCost:
    population, footprint = point.population, point.model.footprint(point.population, point.setting)
    making = footprint.own.seconds + footprint.shared["gram"].seconds
    apart = population.k - (point.setting["normalize"] == "center")
    definite = point.kernel_model.is_definite(point.setting)
    return strip_cost(population.n, population.p, making, counts, apart, definite=definite)


def repeat_cost(study: Study, population: Population, settings: Sequence[Values], per_point: bool) -> RepeatCost:
    """Return the cost of one repeat of a population, for the measures with repeats or for those `per_point`."""
    measures = [measure for measure in study.measures.values() if measure.per_point == per_point]
    of_draws = not per_point and any(measure.needs == "draw" for measure in measures)
    of_matrices = {measure.name for measure in measures if not per_point and measure.needs != "draw"}
    shared = {"draw": population.cost()} if of_draws else {}
    strips: dict[int, StripCost] = {}
    kept = workspace = 0.0
    numbers: dict[tuple[Any, ...], int] = {}
    counted: set[tuple[Any, ...]] = set()
    lengths: dict[str, set[int]] = {}
    matrix, (seconds, stored), floats = np.zeros(len(settings), int), np.zeros((2, len(settings))), 0.0
    for index, setting in enumerate(settings):
        point = study.point(population, setting)
        number = matrix[index] = numbers.setdefault(tuple(point.setting.items()), len(numbers))
        costs: dict[tuple[Any, ...], Cost] = {}
        if counts := _vector_counts(point, measures, setting):
            strips[index] = _strip_cost(point, counts)
            costs[number, "strips", max(counts.values())] = strips[index].least
            shared["draw"] = population.cost()
        if of_matrices - counts.keys():
            footprint = study.model.footprint(population, point.setting)
            costs[number,] = footprint.own
            shared |= footprint.shared
            kept = max(kept, footprint.kept)
            if device.takes(max(footprint.order, population.n * study.model.embeds)):
                is_iterated = not point.spectrum and all(measure.vectors for measure in measures)
                workspace = max(workspace, (0.1 if is_iterated else SOLVER_COPIES) * footprint.order**2)
        for measure in measures:
            own = measure.arguments(setting)
            costs[number, measure.name, *own.values()] = measure.cost(point, **own)
            own_lengths = measure.lengths(point, **own)
            for dim, length in own_lengths.items():
                if length > MAX_LENGTH:
                    raise InputError(
                        f"{measure.name} would store {length:,} values along {dim} for each trial, "
                        f"and at most {MAX_LENGTH:,} fit; lower n, or leave out that measure"
                    )
                lengths.setdefault(dim, set()).add(length)
            variables = measure.variables(study.model)
            stored[index] += 9 + 8 * sum(math.prod(own_lengths[dim] for dim in variable.dims) for variable in variables)
        seconds[index] = 2e-6 + sum(cost.seconds for key, cost in costs.items() if key not in counted)
        floats = max(floats, sum(cost.floats for cost in costs.values()))
        counted.update(costs)
    common = sum(shared.values(), Cost())
    floats += common.floats
    batch = 1 if strips else int(np.clip(BATCH_FLOATS // max(floats, 1), 1, BATCH_REPEATS))
    memory = 8 * MEMORY_MARGIN * (batch * floats + kept + study.source.working_floats(population.values))
    device_memory = workspace and 8 * batch * (floats + workspace)
    return RepeatCost(matrix, seconds, common.seconds, batch, memory, stored, lengths, strips, device_memory)


def trial_memory(study: Study, unit: Unit) -> float:
    """Return the bytes that one trial of a unit needs, if it is computed alone."""
    per_point = study.measures[unit.measures[0]].per_point
    cost = repeat_cost(study, study.source.population(unit.values), unit.settings, per_point)
    return cost.memory / cost.batch


def _most_extreme(study: Study) -> str:
    """Name the value of the grid that is the most orders of magnitude from 1."""
    values = [(name, one) for name, own in study.grid.values.items() for one in own if one and not isinstance(one, str)]
    name, value = max(values, key=lambda item: abs(math.log(abs(item[1]))))
    return f"grid.{name}={value:g}"


class Costs:
    """The costs of a study. Populations of one shape cost the same, so each shape is costed once.

    `examples` has a population of each shape, `shapes` the shape of each population, and `by_shape[per_point]` the cost
    of each shape.
    """

    def __init__(self, study: Study) -> None:
        count = study.settings.size
        if count > MAX_SETTINGS:
            raise InputError(f"the grid has {count:,} model settings for each draw, and at most {MAX_SETTINGS:,} fit")
        self.study, self.settings = study, [study.settings.point(index) for index in range(count)]
        self.shapes, self.examples = np.empty(study.populations.size, np.int32), list[Population]()
        numbers: dict[tuple[Any, ...], int] = {}
        for index in range(study.populations.size):
            population = study.population(index)
            shape = study.shape(population)
            if shape not in numbers:
                numbers[shape] = len(numbers)
                self.examples.append(population)
            self.shapes[index] = numbers[shape]
        try:
            self.by_shape = {
                per_point: [repeat_cost(study, population, self.settings, per_point) for population in self.examples]
                for per_point in sorted({measure.per_point for measure in study.measures.values()})
            }
        except ArithmeticError as error:
            raise InputError(f"{_most_extreme(study)} is too large or too small to compute with") from error
