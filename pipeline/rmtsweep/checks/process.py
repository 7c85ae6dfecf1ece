"""The one process in which a run checks users' functions, so that one that hangs or kills spares the driver."""

import hashlib
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from rmtsweep.clusters import machine
from rmtsweep.clusters.forking import FOR_CHECKS, can_fork_checks, main_hidden, warm_up
from rmtsweep.clusters.isolated import Answer, Isolated, serve
from rmtsweep.trial.costs import trial_memory
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Task, Unit
from rmtsweep.user.imports import INSTALLED
from rmtsweep.user.library import Library

Job = Callable[[Sequence[Study], Task], Answer]
ROLE = "rmtsweep-check"
# Files in these folders describe the machine or the installed libraries.
_IGNORED = [*INSTALLED, "/proc", "/sys", "/etc"]
_opened: list[tuple[str, bool]] = []


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        _opened.append((os.path.abspath(os.fsdecode(arguments[0])), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))))


@cache
def _listen() -> None:
    sys.addaudithook(_note)


@cache
def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def files_read() -> Iterator[dict[str, str]]:
    """Give a dict that ends with a digest of each file that the block has only read, by its name without folders.

    An audit hook cannot be removed, so this is for a process of its own.
    """
    _listen()
    _opened.clear()
    digests: dict[str, str] = {}
    yield digests
    for path in sorted({Path(path) for path, _ in _opened} - {Path(path) for path, writes in _opened if writes}):
        is_input = path.suffix != ".pyc" and not any(map(path.is_relative_to, _IGNORED))
        if is_input and path.is_file() and os.access(path, os.R_OK):
            digests[path.name] = digests.get(path.name, "") + _digest(path)


def _noting_files(job: Job[Answer], unit: Unit, studies: Sequence[Study]) -> tuple[Answer, dict[str, str]]:
    with files_read() as files:
        answer = job(studies, [unit])
    return answer, files


def _serve(streams: Sequence[Connection], environment: dict[str, str]) -> None:
    """Take on the standard streams and the environment that the driver has now, and answer its questions."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["-c", ROLE]
    serve()


class _Forked:
    """A process from the fork server, which has the libraries loaded already. It acts as a `Popen`."""

    def __init__(self) -> None:
        warm_up(FOR_CHECKS)
        (questions, asking), (answers, answering) = os.pipe(), os.pipe()
        self.stdin, self.stdout = open(asking, "wb"), open(answers, "rb")  # noqa: SIM115
        streams = [Connection(end) for end in (questions, answering, os.dup(2))]
        self._process = get_context("forkserver").Process(target=_serve, args=(streams, dict(os.environ)))
        with main_hidden():
            self._process.start()
        self.pid = self._process.pid
        for stream in streams:
            stream.close()

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> None:
        self._process.join()


class CheckProcess(Isolated):
    """A process that starts when it is first needed. `files` has a digest of each file that a function has read."""

    def __init__(self) -> None:
        super().__init__(ROLE)
        self.files: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._pickle: Callable[[], bytes] | None = None

    def _launch(self) -> Any:
        return _Forked() if can_fork_checks() else super()._launch()

    def use(self, studies: Sequence[Study], library: Library) -> None:
        """Set the studies of later calls. They may hold much data, so they are pickled only if a call comes."""
        self._pickle = partial(library.pickle, studies)

    def call(self, function: str, job: Job[Answer], unit: Unit, costed: Study, seconds: float) -> Answer:
        """Return `job(studies, [unit])`, for a unit of one trial that uses the function of this name.

        Raise as `ask` does, or MemoryError if this machine has no room for that trial of the study `costed`.
        """
        self.start()
        if (spare := machine.memory() - trial_memory(costed, unit)) < 0:
            raise MemoryError
        if self._pickle:
            self.load(self._pickle())
            self._pickle = None
        answer, files = self.ask(partial(_noting_files, job, replace(unit, room=spare / 2)), seconds)
        self.files[function].update(files)
        return answer
