"""Building a whole archive beside its place, and putting it there."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from rmtsweep.archive import status, swap
from rmtsweep.archive.location import Location
from rmtsweep.archive.lock import locked
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive, find
from rmtsweep.archive.schema import is_own_file
from rmtsweep.archive.writer import Writer
from rmtsweep.core.errors import InputError, SweepError

Hold = Callable[[], None]


def _check_old(location: Location) -> None:
    """Refuse to delete the archive that a swap has set aside, unless the one in its place was built from it."""
    aside = location.sibling("old")
    assert location.path and aside.path
    if not (location.path.exists() and aside.path.exists()):
        return
    old, new = find(replace(aside, text=str(aside.path))), find(location)
    # A successor records the runs of the archive that it replaces, and then its own.
    if not (old and new and new.manifest.runs[:-1][: len(old.manifest.runs)] == old.manifest.runs):
        raise InputError(
            f"{aside.path} is left from a run that was cut short, and {location} was not built from it; "
            "give it another name, and merge the two if you want both"
        )


@contextmanager
def writing(location: Location) -> Iterator[Hold]:
    """Hold the lock, with what a dead writer left cleared away, and yield a function that raises once it is lost."""
    with locked(location) as hold:
        if location.path:
            _check_old(location)
            swap.recover(location)
        yield hold


def anchored(location: Location, hold: Hold) -> Hold:
    """Wrap a lock's check, so that it also raises once the archive's folder has been moved or replaced."""
    if location.path is None:
        return hold
    path, folder = location.path, location.path.stat()

    def check() -> None:
        hold()
        if not (path.exists() and os.path.samestat(path.stat(), folder)):
            raise SweepError(f"{location} was moved or removed during the run; run again at its new place")

    return check


def _keep_old_coordinates(old: Archive, new: Archive, site: Location) -> None:
    """Keep the old files of a coordinate that gains a dimension.

    A reader with old metadata would otherwise find nothing, and take an integer for 0.
    """
    assert old.location.path and site.path
    for name, spec in new.specs.items():
        if spec.data is not None and name in old.specs:
            for file in (old.location.path / name).glob("c*"):
                if is_own_file(file.name) and file.name.count(".") < len(spec.dims):
                    shutil.copyfile(file, site.path / name / file.name)


@contextmanager
def building(location: Location, manifest: Manifest, hold: Hold, replaced: Archive | None = None) -> Iterator[Writer]:
    """Give the writer of a blank archive, which is at the location once the block ends. A URL has no rename, so
    there it is built in place."""
    with swap.replacing(location) if location.path else nullcontext(location) as site:
        writer = Writer(Archive(location, site.store(), manifest), status.blank(manifest), hold)
        writer.save(manifest)
        writer.write_structure()
        if replaced is not None:
            _keep_old_coordinates(replaced, writer.archive, site)
        yield writer
        if any(cells.any() for cells in writer.statuses.values()):
            writer.save(writer.manifest)
    writer.archive, writer.hold = Archive(location, location.store(), writer.manifest), anchored(location, hold)
