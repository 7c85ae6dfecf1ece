"""Joining archives that were computed apart."""

from collections.abc import Sequence

from rmtsweep.archive import provenance
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.reader import read
from rmtsweep.archive.update import updating
from rmtsweep.core.errors import InputError


def merge_archives(archives: Sequence[Where], output: Where, command: Sequence[str]) -> str:
    """Write the union of the archives, and of the output if it is one already. Gives a line that says what was done."""
    location, sources = Location.of(output), [read(Location.of(archive)) for archive in archives]
    with updating(location, sources, []) as (update, hold):
        for archive, findings in zip(update.archives, update.findings, strict=True):
            if not findings.sound:
                raise InputError(
                    f"{archive.location} is damaged; heal it first with rmtsweep run -o {archive.location}"
                )
        update.begin(provenance.record(command, location), hold).close()
    tipped = f" {update.tipped:,} overlapping clusterings were tipped by a near-tie; the first of each is kept."
    return f"Merged {len(update.archives)} archives into {location}.{tipped if update.tipped else ''}"
