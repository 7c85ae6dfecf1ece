"""One writer at a time, under a lock kept outside the archive."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import filelock

from rmtsweep.archive.location import Location
from rmtsweep.core.errors import InputError, SweepError


@contextmanager
def locked(location: Location) -> Iterator[Callable[[], None]]:
    """Hold the lock, giving a function that raises once it is lost. The system frees a dead writer's."""
    if location.path is None:
        from rmtsweep.archive.lease import leased

        with leased(location) as lease:
            yield lease
        return
    if location.path.suffix.lower() == ".zip" and not location.path.is_dir():
        raise InputError(f"{location} is a zip, which only rmtsweep export writes; unzip it, or reuse it with --from")
    file = str(location.sibling("lock").path)
    lock = filelock.FileLock(file, blocking=False)
    try:
        lock.acquire()
        taken = os.stat(file)
    except filelock.Timeout as error:
        raise InputError(f"another run is writing {location}") from error
    except OSError as error:
        raise InputError(f"cannot write beside {location}: {error.strerror}") from error

    def hold() -> None:
        if not (os.path.exists(file) and os.path.samestat(os.stat(file), taken)):
            raise SweepError(f"the lock of {location} was removed, so another run could write it; run again")

    try:
        yield hold
    finally:
        # Removed while it is held: filelock gives up a file that it finds unlinked once it has locked it.
        with suppress(OSError, SweepError):
            hold()
            os.unlink(file)
        lock.release()
