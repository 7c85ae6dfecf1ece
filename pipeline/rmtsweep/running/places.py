"""The archives under results/ that runs write when none is named."""

import glob
import re
from contextlib import suppress
from pathlib import Path

from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import Archive, find
from rmtsweep.core.errors import InputError

_HASHED = re.compile(r"sweep-[0-9a-f]{8}")


def numbered(first: Location, number: int) -> Location:
    """Return the place of a sweep after an edit: results/NAME.2.zarr follows results/NAME.zarr, and so on."""
    return Location.of(f"{first.text.removesuffix('.zarr')}.{number}.zarr")


def relatives(first: Location) -> list[Archive]:
    """Open the archives of the same experiment, or those of all sweeps that have none, the latest first."""
    folder, stem = Path(first.text).parent, Path(first.text).stem
    paths = folder.glob("sweep-*.zarr" if _HASHED.fullmatch(stem) else f"{glob.escape(stem)}.*zarr")
    archives: list[Archive] = []
    for path in paths:
        with suppress(InputError):
            archives += filter(None, [find(Location.of(path))])
    return sorted(archives, key=lambda one: [run["time"] for run in one.manifest.runs[-1:]], reverse=True)
