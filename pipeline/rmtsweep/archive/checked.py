"""Reading an archive for a user, who gets right numbers or an error."""

import numpy as np

from rmtsweep.archive import schema, status
from rmtsweep.archive.digests import digests
from rmtsweep.archive.files import CORRUPT
from rmtsweep.archive.reader import Archive
from rmtsweep.archive.schema import Region
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import SweepError
from rmtsweep.core.interface import step
from rmtsweep.core.variables import finished


def damaged(location: object, where: str = "") -> SweepError:
    """Return the error for an archive that is damaged."""
    verify, run = step("verify", location), step("run", output=str(location))
    return SweepError(f"{location} is damaged{where}: {verify} names the trials, and {run} heals them")


class CheckedReader:
    """A reader that holds all that it returns against the digests.

    It reads `status` once, before all else, so that a trial that it calls done has its values while a run goes on.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive, manifest = archive, archive.manifest
        self.owners = {name: measure for measure in manifest.measures for name in manifest.arrays_of(measure)}
        self._unreadable: list[str] = []
        self._status = archive.whole("status", self._unreadable)
        self._asked = {
            name: mask for name, mask in status.asked(manifest).items() if not manifest.measures[name].per_point
        }

    def rows(self, name: str, region: Region) -> Array:
        """Return an array's rows in a region of cells. No read outlives the archive's layout."""
        try:
            rows = self._of_measure(name, region) if name in self.owners else self._of_trials(name, region)
        except CORRUPT:
            rows = None
        location = self.archive.location
        if self.archive.is_replaced():
            raise SweepError(f"{location} has been rebuilt or replaced since this dataset was opened; open it again")
        if rows is None:
            raise damaged(location, f" in {name}")
        return rows

    def _at_rest(self) -> bool:
        """Say whether no writer can have left a cell half written."""
        return self.archive.manifest.closed and self.archive.current() == self.archive.manifest

    def _of_measure(self, name: str, region: Region) -> Array | None:
        measure = self.owners[name]
        block = self.archive.block(measure, region)
        statuses = block.cells.status
        if block.unreadable or (block.bad & finished(statuses)).any() or (block.bad.any() and self._at_rest()):
            return None
        if self._is_lost(measure, region, statuses):
            return None
        cells = block.trusted()
        if name == f"{measure}_digest":
            return digests(cells, self.archive.addresses.of(region))
        return {f"{measure}_status": cells.status, f"{measure}_note": cells.notes, **cells.values}[name]

    def _is_lost(self, measure: str, region: Region, statuses: Array) -> bool:
        """Say whether cells that read as pending were finished.

        Digests miss that where all files of a block are gone.
        """
        if finished(statuses).all():
            return False
        indices = schema.flat_cells(region, self.archive.manifest.shape(measure))[~finished(statuses)]
        if measure in self._asked and (finished(self._status[indices]) & self._asked[measure][indices]).any():
            return True
        name = schema.status_array(measure)
        chunks = (chunk for chunk, _, _ in schema.by_region(self.archive.specs[name], indices))
        return any(self.archive.is_short(measure, chunk, self.archive.read(name, chunk)) for chunk in chunks)

    def _of_trials(self, name: str, region: Region) -> Array | None:
        manifest = self.archive.manifest
        held = self._status[schema.flat_cells(region, manifest.shape())]
        statuses = {measure: self.archive.read(f"{measure}_status", region) for measure in self._asked}
        if name == "seconds":
            seconds = self.archive.read(name, region)
            is_blank = np.isnan(seconds).all() and any(self._is_lost(key, region, one) for key, one in statuses.items())
            return None if is_blank or np.isnan(seconds[finished(held)]).any() else seconds
        if self._unreadable or any(self._is_lost(measure, region, own) for measure, own in statuses.items()):
            return None
        masks = {measure: mask[schema.flat_cells(region, manifest.shape())] for measure, mask in self._asked.items()}
        is_stale = (held != status.combine(manifest, statuses, masks, np.arange(len(held)))).any()
        return None if is_stale and self._at_rest() else held
