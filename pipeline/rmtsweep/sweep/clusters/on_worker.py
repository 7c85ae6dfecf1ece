"""What lives on a Dask worker: the study, sent once, and the function that runs a task."""

import hashlib
import pickle
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import scipy
from distributed import WorkerPlugin, get_worker

from rmtsweep.errors import SweepError
from rmtsweep.streams import NUMERICS_VERSION, probe
from rmtsweep.study import Outcome, Study, Unit
from rmtsweep.sweep.worker import run_units


@cache
def signature() -> dict[str, str]:
    """What must be the same on every worker. Dask's own check skips SciPy and this package."""
    package, code = Path(__file__).parents[2], hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        code.update(file.read_text(encoding="utf-8").encode())
    return {
        "version of the numerics": str(NUMERICS_VERSION),
        "rmtsweep code": code.hexdigest()[:12],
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


class StudyPlugin(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, late ones included, and it outlives any worker's death."""

    def __init__(self, payload: bytes, expected: Mapping[str, str]) -> None:
        self.payload, self.expected = payload, expected

    @cached_property
    def study(self) -> Study:
        if reason := difference(self.expected, signature()):
            raise SweepError(f"worker {get_worker().address} is refused: {reason}")
        return pickle.loads(self.payload)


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


def run_task(plugin: str, units: bytes, memory: float, overhead: float) -> list[Outcome]:
    """The units come pickled, which spares Dask a search through them for futures."""
    worker = get_worker()
    holder = worker.plugins[plugin]
    assert isinstance(holder, StudyPlugin)
    study = holder.study
    unpacked: Sequence[Unit] = pickle.loads(units)
    with _reserving(memory, (worker.memory_manager.memory_limit or float("inf")) - overhead):
        return run_units(study, unpacked)
