"""One writer at a time, under a lock kept outside the archive."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import filelock

from rmtsweep.archive.location import Location
from rmtsweep.errors import InputError


@contextmanager
def locked(location: Location) -> Iterator[Callable[[], None]]:
    """Hold the lock, giving a function that raises once it is lost. The system frees a dead writer's."""
    if location.path is None:
        from rmtsweep.archive.lease import leased

        with leased(location) as hold:
            yield hold
        return
    if location.zipped:
        raise InputError(f"{location} is a zip, which is read-only; unzip it, or reuse it with --from")
    lock = filelock.FileLock(str(location.sibling("lock").path), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"another run is writing {location}") from error
    except OSError as error:
        raise InputError(f"cannot write beside {location}: {error.strerror}") from error
    try:
        yield lambda: None
    finally:
        lock.release()
