"""The fork server, from which local workers and the checks of users' functions start. This loads no library."""

import multiprocessing
import multiprocessing.resource_tracker
import multiprocessing.util
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

# Forking from a server that has imported the libraries starts, and restarts, a worker in milliseconds.
FORKSERVER = sys.platform == "linux"
# The path of its socket may have about 100 bytes, of which 32 follow the temporary folder.
LONGEST_FOLDER = 70
FOR_CHECKS = (
    "rmtsweep.checks.process",
    "rmtsweep.checks.jobs",
    "rmtsweep.trial.catalogue",
    "scipy.linalg",
    "cloudpickle",
)
FOR_WORKERS = (*FOR_CHECKS, "rmtsweep.clusters.on_worker")


@contextmanager
def masked() -> Iterator[None]:
    """Keep Ctrl-C, which reaches the whole process group, from the threads and processes that start in this block."""
    if os.name != "posix":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def main_hidden() -> Iterator[None]:
    """Keep new processes from running the user's script again, so that it needs no __main__ guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


def can_fork_checks() -> bool:
    """Say whether checks start from the fork server. A process of the user's own pool may have inherited another's."""
    return FORKSERVER and multiprocessing.parent_process() is None


def warm_up(modules: Sequence[str] = FOR_WORKERS) -> None:
    """Start the fork server unless it runs. It imports these modules while this process goes on."""
    if os.name == "posix":
        # Started later, by the first worker, it would lift the mask.
        multiprocessing.resource_tracker.ensure_running()
    if FORKSERVER:
        from multiprocessing import forkserver

        if len(os.fsencode(folder := tempfile.gettempdir())) > LONGEST_FOLDER:
            tempfile.tempdir = "/tmp"
            try:
                multiprocessing.util.get_temp_dir()
            finally:
                tempfile.tempdir = folder
        multiprocessing.set_forkserver_preload(list(modules))
        with masked():
            forkserver.ensure_running()
