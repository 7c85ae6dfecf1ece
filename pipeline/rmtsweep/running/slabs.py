"""Where an archive's chunks lie, for a schedule that cuts its tasks along them."""

import math
from dataclasses import replace

import numpy as np

from rmtsweep.archive import chunk_files
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.path_cells import is_marks
from rmtsweep.archive.schema import extent
from rmtsweep.archive.writer import Writer
from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import BATCH_REPEATS
from rmtsweep.running.sealing import Sealer
from rmtsweep.trial.unit import Task, task_count

# A variable along a measure's own dimensions is summarised only if it has at most so many means.
MAX_MEANS = 10**6


def tallied_curves(manifest: Manifest, measure: str) -> list[str]:
    """Name the variables of a measure that have a mean for each value along their dimensions."""
    curves = [one for one in manifest.measures[measure].variables if manifest.is_curve(one) and not is_marks(one)]
    means = {one: manifest.grid.size * math.prod(manifest.lengths[dim][1] for dim in one.dims) for one in curves}
    return [one.name for one in curves if manifest.path_of(one) or means[one] <= MAX_MEANS]


class Slabs:
    """The slabs of a writer's archive. Each has the points of one chunk, and one or more `stripe`s of repeats."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._status = writer, writer.archive.specs["status"]
        self.stripe = self._status.chunks[-1] * math.ceil(BATCH_REPEATS / self._status.chunks[-1])

    def _positions(self, points: Array) -> Array:
        """Return the position of each point along each axis, and a last row of zeros for the repeats."""
        return np.array(np.unravel_index(points, (*self._status.shape[:-1], 1)))

    def chunks(self, points: Array) -> Array:
        """Return a number for the chunk of each point."""
        chunks = self._positions(points) // np.array(self._status.chunks)[:, None]
        return np.ravel_multi_index(tuple(chunks), (*self._status.shape[:-1], 1))

    def sealing(self, units: Task) -> Task:
        """Have their worker seal these units, if they make a slab."""
        if not units or any(unit.measures != units[0].measures or unit.strips for unit in units):
            return units
        archive, measures = self._writer.archive, units[0].measures
        positions = self._positions(np.concatenate([unit.points for unit in units]))[:-1]
        repeats = slice(min(unit.repeats[0] for unit in units), max(unit.repeats[-1] for unit in units) + 1)
        region = (*(slice(int(along.min()), int(along.max()) + 1) for along in positions), repeats)
        names = ["seconds", *(array for name in measures for array in archive.manifest.arrays_of(name))]
        specs = {name: replace(archive.specs[name], attributes={}) for name in names}
        is_whole = all(chunk_files.is_whole(spec, region) for spec in specs.values())
        if not (is_whole and task_count(units) == math.prod(extent(region)) and self._writer.is_blank(region)):
            return units
        stored = archive.manifest.measures
        paths = {name: stored[name].variables for name in measures if archive.manifest.path_dims([name])}
        curves = [curve for name in measures for curve in tallied_curves(archive.manifest, name)]
        sealer = Sealer(region, specs, archive.addresses.terms(region), paths, curves)
        return [replace(unit, sealer=sealer) for unit in units]
