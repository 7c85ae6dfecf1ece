"""Putting a finished sibling in an archive's place, so that a crash at any moment leaves one whole archive."""

import os
import shutil
from pathlib import Path

from rmtsweep.archive.location import Location


def _paths(location: Location) -> tuple[Path, Path, Path]:
    here, new, old = location.path, location.sibling("new").path, location.sibling("old").path
    assert here and new and old
    return here, new, old


def _sync(folder: Path) -> None:
    """The old archive is deleted next, so the new one must be on the disk and not just in its cache."""
    if os.name == "posix":
        for path in [*folder.rglob("*"), folder]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def swap(location: Location) -> None:
    here, new, old = _paths(location)
    if here.exists():
        _sync(new)
        shutil.copymode(here, new)
        here.rename(old)
    new.rename(here)
    recover(location)


def recover(location: Location) -> None:
    """Finish or undo a swap, and clear what a dead writer left. The lock must be held."""
    here, new, old = _paths(location)
    if old.exists() and not here.exists():
        old.rename(here)
    if old.exists():
        # What the user kept in the archive's folder moves on with it. Growth drops no array.
        for entry in old.iterdir():
            if not os.path.lexists(here / entry.name):
                entry.rename(here / entry.name)
        # Renamed first, since a half-deleted old archive must never be taken for a whole one.
        shutil.rmtree(new, ignore_errors=True)
        old.rename(new)
    if new.exists():
        shutil.rmtree(new)
    for partial in here.glob(f"**/*.{'[0-9a-f]' * 32}.partial"):
        partial.unlink()
