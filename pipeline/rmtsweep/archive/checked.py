"""Reading an archive for a user, who gets right numbers or an error."""

import numpy as np

from rmtsweep.archive import schema, status
from rmtsweep.archive.digests import digests
from rmtsweep.archive.reader import Archive
from rmtsweep.archive.root import CORRUPT
from rmtsweep.archive.schema import Region
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import SweepError
from rmtsweep.core.variables import finished


class CheckedReader:
    """`status` is read once, before all else, so that a trial that it calls done has its values while a run goes on."""

    def __init__(self, archive: Archive) -> None:
        self.archive, manifest = archive, archive.manifest
        self.owners = {name: measure for measure in manifest.measures for name in manifest.arrays_of(measure)}
        self._unreadable: list[str] = []
        self._status = archive.whole("status", self._unreadable)
        self._asked = {
            name: mask for name, mask in status.asked(manifest).items() if not manifest.measures[name].per_point
        }

    def rows(self, name: str, region: Region) -> Array:
        """An array's rows in a region of cells. No read outlives the archive's layout."""
        try:
            rows = self._of_measure(name, region) if name in self.owners else self._of_trials(name, region)
        except CORRUPT:
            rows = None
        location = self.archive.location
        if self.archive.is_replaced():
            raise SweepError(f"{location} has grown or been replaced since this dataset was opened; open it again")
        if rows is None:
            raise SweepError(
                f"{location} is damaged in {name}: rmtsweep verify names the trials, and rmtsweep run heals them"
            )
        return rows

    def _at_rest(self) -> bool:
        """Whether no writer can have left a cell half written."""
        return self.archive.manifest.closed and self.archive.current() == self.archive.manifest

    def _is_lost(self, measure: str, indices: Array, statuses: Array) -> bool:
        """Whether a finished trial lacks this measure. Digests miss that where all files of a block are gone."""
        if measure not in self._asked:
            return False
        return bool((finished(self._status[indices]) & self._asked[measure][indices] & ~finished(statuses)).any())

    def _of_measure(self, name: str, region: Region) -> Array | None:
        measure = self.owners[name]
        block = self.archive.block(measure, region)
        if (
            block.unreadable
            or (block.bad & finished(block.cells.status)).any()
            or (block.bad.any() and self._at_rest())
            or self._is_lost(measure, block.indices, block.cells.status)
        ):
            return None
        cells = block.trusted()
        if name == f"{measure}_digest":
            return digests(cells, self.archive.addresses.of(region))
        return {f"{measure}_status": cells.status, f"{measure}_note": cells.notes, **cells.values}[name]

    def _of_trials(self, name: str, region: Region) -> Array | None:
        manifest = self.archive.manifest
        indices = schema.flat_cells(region, manifest.shape())
        held = self._status[indices]
        if name == "seconds":
            seconds = self.archive.read(name, region)
            return None if np.isnan(seconds[finished(held)]).any() else seconds
        statuses = {measure: self.archive.read(f"{measure}_status", region) for measure in self._asked}
        masks = {measure: mask[indices] for measure, mask in self._asked.items()}
        if (
            self._unreadable
            or any(self._is_lost(measure, indices, own) for measure, own in statuses.items())
            or ((held != status.combine(manifest, statuses, masks, np.arange(len(held)))).any() and self._at_rest())
        ):
            return None
        return held
