"""What lives on a Dask worker: the studies, sent once, and the function that runs a task."""

import hashlib
import pickle
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import scipy
from distributed import Worker, WorkerPlugin, get_worker

from rmtsweep.core.errors import SweepError
from rmtsweep.core.streams import NUMERICS_VERSION, probe
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Unit
from rmtsweep.trial.worker import run_units


@cache
def signature() -> dict[str, str]:
    """What must be the same on every worker. Dask's own check skips SciPy and this package."""
    package, code = Path(__file__).parents[1], hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        code.update(file.read_text(encoding="utf-8").encode())
    return {
        "version of the numerics": str(NUMERICS_VERSION),
        "rmtsweep code": code.hexdigest()[:12],
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "NumPy": np.__version__,
        "SciPy": scipy.__version__,
        "random streams": probe(),
    }


def difference(expected: Mapping[str, str], found: Mapping[str, str]) -> str | None:
    """How a worker's signature differs from the driver's."""
    for key, value in expected.items():
        if found.get(key) != value:
            return f"its {key} is {found.get(key)}, and the driver's is {value}"
    return None


def parcel(payload: bytes, expected: Mapping[str, str]) -> WorkerPlugin:
    """Pickled studies, and the signature that they ask of a worker.

    The scheduler hands a plugin to each worker once, late ones included, and it outlives any worker's death. It is of
    Dask's own class, since a worker that cannot unpickle a plugin dies as it joins.
    """
    plugin = WorkerPlugin()
    vars(plugin).update(payload=payload, expected=dict(expected))
    return plugin


_unpacking = threading.Lock()


def _studies(worker: Worker, plugin: str) -> Sequence[Study]:
    held = vars(worker.plugins[plugin])
    with _unpacking:
        if "studies" not in held:
            if reason := difference(held["expected"], signature()):
                raise SweepError(f"worker {worker.address} is refused: {reason}")
            held["studies"] = pickle.loads(held["payload"])
            del held["payload"]
    return held["studies"]


_room = threading.Condition()
_reserved: list[float] = []


@contextmanager
def _reserving(memory: float, limit: float) -> Iterator[None]:
    """On a worker with several threads, a task waits until its memory is free."""
    with _room:
        _room.wait_for(lambda: not _reserved or sum(_reserved) + memory <= limit)
        _reserved.append(memory)
    try:
        yield
    finally:
        with _room:
            _reserved.remove(memory)
            _room.notify_all()


def run_task(plugin: str, units: Sequence[Unit], memory: float, overhead: float) -> list[Outcome]:
    worker = get_worker()
    studies = _studies(worker, plugin)
    with _reserving(memory, (worker.memory_manager.memory_limit or float("inf")) - overhead):
        return run_units(studies, units)


class Call:
    """Unpickling it calls `run_task`.

    A task is `pickle.loads` of one, so the scheduler needs no rmtsweep, and Dask does not search the units for futures.
    """

    def __init__(self, plugin: str, units: Sequence[Unit], memory: float, overhead: float) -> None:
        self._arguments = (plugin, units, memory, overhead)

    def __reduce__(self) -> tuple[object, ...]:
        return run_task, self._arguments
