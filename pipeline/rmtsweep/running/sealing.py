"""Sealing: the worker that has computed a slab of trials makes its files, so that the driver only has to put them.

A slab is a region of the archive that consists of whole chunks and holds nothing yet. Workers import this module.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rmtsweep.archive import chunk_files
from rmtsweep.archive.addresses import summed
from rmtsweep.archive.digests import digests
from rmtsweep.archive.schema import Region, Spec, extent, flat_cells
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.variables import FAILED, Variable, corner
from rmtsweep.trial.tally import Tally
from rmtsweep.trial.unit import Outcome, Unit


@dataclass(frozen=True)
class Tallied:
    """The statuses and the tally of each measure in a slab."""

    region: Region
    statuses: dict[str, Array]
    tallies: dict[str, Tally]


@dataclass(frozen=True)
class Sealed(Outcome):
    """The outcome of a slab's last unit. Its `stages` are the files of the values, the digests and the statuses."""

    stages: Sequence[dict[str, bytes]]
    tallied: Tallied


@dataclass(frozen=True, eq=False)
class Sealer:
    """All that a worker needs to know of the archive to seal one slab.

    `terms` give the addresses, `paths` has the stored variables of each measure with a path, and `curves` are tallied.
    """

    region: Region
    specs: dict[str, Spec]
    terms: list[Array]
    paths: dict[str, tuple[Variable, ...]]
    curves: list[str]

    def _files(self, arrays: dict[str, Array]) -> dict[str, bytes]:
        contents: dict[str, bytes | None] = {}
        for name, rows in arrays.items():
            region, values = (*self.region, *corner(rows.shape[1:])), rows.reshape(extent(self.region) + rows.shape[1:])
            contents |= chunk_files.changes(lambda keys: [None] * len(keys), name, self.specs[name], region, values)
        return {key: content for key, content in contents.items() if content is not None}

    def _assembled(self, name: str, rows: Sequence[Array], outcomes: Sequence[Outcome]) -> Cells:
        parts, count = [outcome.cells[name] for outcome in outcomes], sum(map(len, rows))
        cells = Cells.blank(self.paths.get(name, parts[0].variables), count)
        for curve in cells.values.keys() & self.curves:
            cells.values[curve] = self.specs[curve].blank((count, *self.specs[curve].shape[len(self.region) :]))
        for own, part in zip(rows, parts, strict=True):
            cells.put(own, part.status, part.notes, part.values)
        if name not in self.paths:
            return cells
        # This loads Zarr, which other workers are spared.
        from rmtsweep.archive import path_cells

        wanted = np.ones((count, self.specs[self.paths[name][0].name].shape[-1]), bool)
        return path_cells.completed(Cells.blank(self.paths[name], count), cells, wanted)

    def __call__(self, units: Sequence[Unit], outcomes: list[Outcome]) -> list[Outcome]:
        """Replace the outcomes of a slab's units by its files. A part of it, or one with a failure, stays as it is."""
        has_failed = any((cells.status == FAILED).any() for outcome in outcomes for cells in outcome.cells.values())
        if has_failed or sum(unit.count for unit in units) < math.prod(extent(self.region)):
            return outcomes
        shape = self.specs["seconds"].shape
        indices, addresses = flat_cells(self.region, shape), summed(self.terms)
        rows = [np.searchsorted(indices, unit.indices(shape[-1])) for unit in units]
        seconds, every = np.empty(len(indices)), np.ones(len(indices), bool)
        seconds[np.concatenate(rows)] = np.concatenate([outcome.seconds for outcome in outcomes])
        values, sums, tallied = {"seconds": seconds}, {}, Tallied(self.region, {}, {})
        for name in units[0].measures:
            cells = self._assembled(name, rows, outcomes)
            values |= {**cells.values, f"{name}_note": cells.notes}
            sums[f"{name}_digest"], tallied.statuses[name] = digests(cells, addresses), cells.status
            tallied.tallies[name] = Tally.of(cells, *np.divmod(indices, shape[-1]), every, self.curves)
        statuses = {f"{name}_status": cells for name, cells in tallied.statuses.items()}
        sealed = Sealed({}, seconds.sum(keepdims=True), list(map(self._files, (values, sums, statuses))), tallied)
        return [*[Outcome({}, np.zeros(0))] * (len(units) - 1), sealed]
