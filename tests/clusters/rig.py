"""Processes that end with a test, and a sweep that can be halted midway."""

import contextlib
import subprocess
import time

import psutil

import rmtsweep
from tests.support import assert_same_bits, sweep

# Enough trials for many tasks, and a point that some of those tasks have passed.
MANY, MIDWAY = ["grid.n=[16,24]", "grid.p=8", "repeats=200"], 200
MEASURE = """
def paced(x):
    import os, pathlib, time

    folder = pathlib.Path({folder!r})
    with (folder / "calls").open("a") as calls:
        print(os.getpid(), file=calls)
    place = len((folder / "calls").read_text().split())
    while place > int((folder / "allowed").read_text()):
        time.sleep(0.05)
    return x[0, 0]
"""


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


@contextlib.contextmanager
def running(*words, **options):
    """A process, which is killed with its descendants on leaving."""
    with subprocess.Popen([str(word) for word in words], text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()


class Gate:
    """A measure that lets so many trials pass, and holds the rest until more are allowed."""

    def __init__(self, folder, allowed=MIDWAY):
        self.folder = folder
        folder.mkdir()
        (folder / "calls").touch()
        (folder / "paced.py").write_text(MEASURE.format(folder=str(folder)))
        self.measures = f"measures=[spectrum,clustering,'{folder}/paced.py:paced']"
        self.allow(allowed)

    def allow(self, count=10**9):
        (self.folder / "next").write_text(str(count))
        (self.folder / "next").replace(self.folder / "allowed")

    def calls(self):
        """The process of each trial that has started."""
        return [int(word) for word in (self.folder / "calls").read_text().split()]

    def reached(self):
        return len(self.calls()) > int((self.folder / "allowed").read_text())

    def assert_as_serial(self, archive, *arguments):
        self.allow()
        found = rmtsweep.open(archive).load()
        assert (found.status == 1).all()
        assert_same_bits(found, sweep(self.folder / "serial.zarr", self.measures, *arguments))
