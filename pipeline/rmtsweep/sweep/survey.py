"""One pass over a sweep's data points: it validates each, and learns the costs and the lengths of the results."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Declared, Manifest, Request, Stored
from rmtsweep.arrays import Array
from rmtsweep.config.sweep import Sweep
from rmtsweep.costs import Cost
from rmtsweep.data.population import Population
from rmtsweep.errors import InputError
from rmtsweep.measures.clustering import embedding_size
from rmtsweep.streams import NUMERICS_VERSION, probe
from rmtsweep.study import Study, arguments

MAX_SETTINGS = 10**5
MAX_BATCH = 64
BATCH_FLOATS = 4 * 2**20
# Allocators keep some freed memory, and libraries hold buffers of their own.
MEMORY_MARGIN = 1.08


@dataclass(frozen=True)
class Workload:
    """The cost of one repeat at a data point.

    `matrix` numbers the settings by the matrix that they resolve to. `seconds` has each setting's share of the time
    and `shared_seconds` what a unit pays whatever its settings. Sizes are in bytes; `stored` is for each setting.
    """

    matrix: Array
    seconds: Array
    shared_seconds: float
    batch: int
    memory: float
    stored: Array

    def repeat_seconds(self, settings: Array | slice = slice(None)) -> float:
        """The time of one repeat of these settings, in one unit."""
        return self.shared_seconds + float(self.seconds[settings].sum())


def workload(
    study: Study, population: Population, settings: list[dict[str, Any]], per_point: bool, lengths: dict[str, list[int]]
) -> Workload:
    """Of the measures with repeats, or of those without. The lengths met are added to `lengths`."""
    measures = [measure for measure in study.measures.values() if measure.per_point == per_point]
    builds = not per_point and any(measure.needs != "draw" for measure in measures)
    shared = {"draw": population.cost()} if not per_point and any(one.needs == "draw" for one in measures) else {}
    numbers: dict[tuple[Any, ...], int] = {}
    counted: set[tuple[Any, ...]] = set()
    matrix, (seconds, stored), floats = np.zeros(len(settings), int), np.zeros((2, len(settings))), 0.0
    for index, setting in enumerate(settings):
        case = study.case(population, setting)
        number = matrix[index] = numbers.setdefault(tuple(case.setting.items()), len(numbers))
        costs: dict[tuple[Any, ...], Cost] = {}
        if builds:
            footprint = study.model.footprint(population, case.setting)
            costs[number,] = footprint.own
            shared |= footprint.shared
        for measure in measures:
            own = arguments(measure, setting)
            costs[number, measure.name, *own.values()] = measure.cost(case, **own)
            inner = measure.lengths(case, **own)
            for dim, length in inner.items():
                least, greatest = lengths.get(dim, (length, length))
                lengths[dim] = [min(least, length), max(greatest, length)]
            variables = measure.variables(study.model)
            stored[index] += 9 + 8 * sum(math.prod(inner[dim] for dim in variable.dims) for variable in variables)
        seconds[index] = 2e-6 + sum(cost.seconds for key, cost in costs.items() if key not in counted)
        floats = max(floats, sum(cost.floats for cost in costs.values()))
        counted.update(costs)
    common = sum(shared.values(), Cost())
    floats += common.floats
    batch = int(np.clip(BATCH_FLOATS // max(floats, 1), 1, MAX_BATCH))
    memory = 8 * MEMORY_MARGIN * (batch * floats + study.source.working_floats(population.point))
    return Workload(matrix, seconds, common.seconds, batch, memory, stored)


class Survey:
    """`kinds` numbers the data points by cost; `workloads[per_point][kind]` is that of a point."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.points = sweep, sweep.points
        study, settings = sweep.study, sweep.settings
        if settings.size > MAX_SETTINGS:
            raise InputError(
                f"the grid has {settings.size:,} model settings at each data point, and at most {MAX_SETTINGS:,} fit"
            )
        self.settings = [settings.point(index) for index in range(settings.size)]
        self.kinds = np.empty(self.points.size, np.int32)
        self.workloads: dict[bool, list[Workload]] = {one.per_point: [] for one in study.measures.values()}
        self._lengths: dict[str, list[int]] = {}
        self._embeddings: set[int] = set()
        kinds: dict[tuple[Any, ...], int] = {}
        for index in range(self.points.size):
            population = study.source.population(self.points.point(index))
            kind = (*population.sizes.tolist(), population.p, population.point["twin"], population.fixed)
            if kind not in kinds:
                kinds[kind] = len(kinds)
                self._add_kind(population)
            self.kinds[index] = kinds[kind]

    def _add_kind(self, population: Population) -> None:
        study = self.sweep.study
        for per_point, workloads in self.workloads.items():
            workloads.append(workload(study, population, self.settings, per_point, self._lengths))
        if self.sweep.grid.values.get("embedding") == ("auto",):
            self._embeddings.update(embedding_size(study.case(population, one), "auto") for one in self.settings)

    @cached_property
    def identity(self) -> dict[str, Any]:
        study = self.sweep.study
        return {
            "seed": study.seed,
            "data": study.source.name,
            **{f"data.{key}": value for key, value in study.source.identity.items()},
            "model": study.model.name,
            "numerics": NUMERICS_VERSION,
            "streams": probe(),
        }

    def manifest(self, location: Location) -> Manifest:
        """That of an archive at this location which holds this sweep alone."""
        sweep, study, grid = self.sweep, self.sweep.study, self.sweep.grid
        config = sweep.config()
        if "path" in sweep.data:
            config["data"] = sweep.data | {"path": location.portable(sweep.data["path"])}
        declared = {}
        for name, values in grid.values.items():
            parameter = sweep.parameters[name]
            # Trials without the user's function do not depend on its parameter, so they add no value to its axis.
            fill = values[0] if parameter.user and parameter.default not in values else parameter.default
            declared[name] = Declared(parameter.meaning, fill, parameter.user, parameter.instead_of)
        return Manifest(
            identity=self.identity,
            functions=sweep.functions,
            grid=grid,
            declared=declared,
            automatic={"embedding": min(self._embeddings)} if len(self._embeddings) == 1 else {},
            repeats=sweep.repeats,
            measures={name: Stored(one.variables(study.model), one.per_point) for name, one in study.measures.items()},
            lengths={dim: (least, greatest) for dim, (least, greatest) in self._lengths.items()},
            requests=(Request(grid, grid, sweep.repeats, tuple(study.measures)),),
            config=config,
        )
