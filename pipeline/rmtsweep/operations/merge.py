"""Joining archives that were computed apart."""

from collections.abc import Sequence

from rmtsweep.archive import provenance
from rmtsweep.archive.building import writing
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.reader import read
from rmtsweep.archive.update import Update
from rmtsweep.core.errors import InputError
from rmtsweep.core.interface import step


def merge_archives(archives: Sequence[Where], output: Where, command: Sequence[str]) -> str:
    """Write the union of the archives, and of the output if it is one already. Return a line on what was done."""
    if not archives:
        raise InputError("name the archives to merge")
    location, merged = Location.of(output), [read(Location.of(archive)) for archive in archives]
    # What can be refused is refused before the lock is taken.
    Update(location, merged=merged)
    with writing(location) as hold:
        update = Update(location, merged=merged, hold=hold)
        for archive, findings in zip(update.archives, update.findings, strict=True):
            if not findings.sound:
                raise InputError(
                    f"{archive.location} is damaged; heal it first with {step('run', output=str(archive.location))}"
                )
        update.begin(provenance.record(command, location)).close()
    tipped = f" {update.tipped:,} overlapping clusterings were tipped by a near-tie; the first of each is kept."
    return f"Merged {len(update.archives)} archives into {location}.{tipped if update.tipped else ''}"
