"""Putting a finished sibling in an archive's place, so that a crash at any moment leaves one whole archive."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zarr.storage import LocalStore

from rmtsweep.archive import root
from rmtsweep.archive.location import Location
from rmtsweep.archive.schema import arrays, is_own_file
from rmtsweep.core.errors import InputError

# What Zarr writes before it renames a file into place.
PARTIAL = f"*.{'[0-9a-f]' * 32}.partial"


def _paths(location: Location) -> tuple[Path, Path, Path]:
    here, new, old = location.path, location.sibling("new").path, location.sibling("old").path
    assert here and new and old
    return here, new, old


def _sync(folder: Path) -> None:
    """Flush a folder to the disk, since the old archive is deleted next."""
    if os.name == "posix":
        for path in [*folder.rglob("*"), folder]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def check_room(location: Location, names: Iterable[str]) -> None:
    """Refuse new arrays whose names the user has taken in the archive's folder."""
    for name in names:
        path = _paths(location)[0] / name
        # A run that was cut short while it appended may have left the array's own files.
        is_ours = path.is_dir() and all(is_own_file(file.name) or file.match(PARTIAL) for file in path.iterdir())
        if os.path.lexists(path) and not is_ours:
            raise InputError(f"{location} needs the name {name!r} for an array; move your {name} out of its folder")


@contextmanager
def replacing(location: Location) -> Iterator[Location]:
    """Give a sibling to build, and swap it in once it is built."""
    here, new, old = _paths(location)
    try:
        new.mkdir()
        if here.exists():
            shutil.copymode(here, new)
        yield location.sibling("new")
        if here.exists():
            _sync(new)
            here.rename(old)
        new.rename(here)
    except BaseException:
        # The first error is the one to tell. The next writer clears what this cannot.
        with suppress(OSError):
            recover(location)
        raise
    recover(location)


def _carry(old: Path, here: Path) -> None:
    """Move on what the user kept in the archive's folder, but no array that a replaced measure has left behind."""
    manifest = root.load(LocalStore(old, read_only=True), str(old))
    own = arrays(manifest) if manifest else {}
    for entry in sorted(old.iterdir()):
        if entry.name not in own and not os.path.lexists(here / entry.name):
            entry.rename(here / entry.name)
        elif entry.is_dir():
            for file in sorted(entry.iterdir()):
                if not is_own_file(file.name):
                    (here / entry.name).mkdir(exist_ok=True)
                    file.rename(here / entry.name / file.name)


def recover(location: Location) -> None:
    """Finish or undo a swap, and clear what a dead writer left. The lock must be held."""
    here, new, old = _paths(location)
    if old.exists() and not here.exists():
        old.rename(here)
    if new.exists():
        shutil.rmtree(new)
    if old.exists():
        _carry(old, here)
        # Renamed first, since a half-deleted old archive must never be taken for a whole one.
        old.rename(new)
        shutil.rmtree(new)
    for partial in [*here.glob(PARTIAL), *here.glob(f"*/{PARTIAL}")]:
        partial.unlink()
