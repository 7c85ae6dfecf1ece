"""One writer at a time, under a lock kept outside the archive."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from rmtsweep.archive.compatibility import another_archive
from rmtsweep.archive.lease import leased
from rmtsweep.archive.location import Location
from rmtsweep.core.errors import InputError, SweepError

# How a file system says that it has no flock, as Lustre does without that mount option.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def locked(location: Location) -> AbstractContextManager[Callable[[], None]]:
    """Take the lock, giving a function that raises once it is lost. A dead writer's is freed, or expires."""
    if location.path is None:
        return leased(location)
    if location.path.suffix.lower() == ".zip" and not location.path.is_dir():
        raise InputError(f"{location} is a zip, which only an export writes; unzip it, or {another_archive(location)}")
    file = str(location.sibling("lock").path)
    lock = filelock.FileLock(file, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
        return _holding(location, lock, os.stat(file))
    except filelock.Timeout as error:
        raise InputError(f"another run is writing {location}") from error
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise InputError(f"cannot write beside {location}: {error.strerror}") from error
    Path(file).unlink(missing_ok=True)
    return leased(location)


@contextmanager
def _holding(location: Location, lock: filelock.BaseFileLock, taken: os.stat_result) -> Iterator[Callable[[], None]]:
    file = lock.lock_file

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
