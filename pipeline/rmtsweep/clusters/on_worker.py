"""What lives on a Dask worker: the studies, sent once, and the function that runs a task."""

import hashlib
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy
from distributed import Reschedule, Worker, WorkerPlugin, get_worker

from rmtsweep.clusters import devices, machine
from rmtsweep.clusters.executor import FILLED, WORKER_BYTES, overdue
from rmtsweep.clusters.isolated import Isolated
from rmtsweep.clusters.team.member import Raised, Share, StripCache, answer_alone
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import SweepError, describe
from rmtsweep.core.streams import NUMERICS_VERSION, probe
from rmtsweep.strips.tiles import Question
from rmtsweep.trial.unit import Outcome, Task, task_memory
from rmtsweep.trial.worker import run_units

RESCHEDULE_SECONDS = 0.5


@cache
def signature() -> dict[str, str]:
    """Return the versions that must be the same on every worker. Dask's own check skips SciPy and this package."""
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


def refusal(address: str, expected: Mapping[str, str], found: Mapping[str, str] | Exception) -> str | None:
    """Say why a worker is refused, if its signature is not the driver's or it has raised an error in place of one."""
    if isinstance(found, Exception):
        return f"worker {address} is refused: it cannot load the driver's rmtsweep ({describe(found)})"
    for key, value in expected.items():
        if found.get(key) != value:
            return f"worker {address} is refused: its {key} is {found.get(key)}, and the driver's is {value}"
    return None


def make_plugin(
    payload: bytes, expected: Mapping[str, str], trial_timeout: float | None, kills_children: bool
) -> WorkerPlugin:
    """Wrap pickled studies, the signature that they ask of a worker, and the time that a trial may take.

    The scheduler sends a plugin to each worker once, late ones included, and it outlives any worker's death. It is of
    Dask's own class, since a worker that cannot unpickle a plugin dies as it joins. A worker that `kills_children`
    takes the processes that it has started with it when it ends.
    """
    plugin = WorkerPlugin()
    vars(plugin).update(payload=payload, expected=expected, trial_timeout=trial_timeout, kills_children=kills_children)
    return plugin


class _RunState:
    """What a worker holds for one run: its studies, a cache of strips, and the processes that enforce a timeout."""

    def __init__(self, payload: bytes, trial_timeout: float | None) -> None:
        self.studies, self.trial_timeout = pickle.loads(payload), trial_timeout
        self.strips, self.strips_lock = StripCache(), threading.Lock()
        # The pickle is as large as the data, and only a second process needs it.
        self._payload = payload if trial_timeout else b""
        self.processes: dict[object, Isolated] = {}

    def process(self, owner: object) -> Isolated:
        if owner not in self.processes:
            self.processes[owner] = Isolated()
            self.processes[owner].load(self._payload)
        return self.processes[owner]

    def close(self, worker: Worker) -> None:
        for process in list(self.processes.values()):
            process.close()


_loading = threading.Lock()


def _run_state(name: str) -> _RunState:
    """Return the state of the run whose plugin has this name, which its first task unpacks."""
    worker = get_worker()
    if (plugin := worker.plugins.get(name)) is None:
        # It is on its way, or else the run has ended, and then the scheduler drops the task.
        time.sleep(RESCHEDULE_SECONDS)
        raise Reschedule
    held = vars(plugin)
    with _loading:
        if "state" not in held:
            if reason := refusal(worker.address, held["expected"], signature()):
                raise SweepError(reason)
            if held["kills_children"]:
                machine.kill_children_on_exit()
            state = _RunState(held["payload"], held["trial_timeout"])
            held.update(state=state, teardown=state.close, payload=None)
    return held["state"]


_room = threading.Condition()
_reserved: list[float] = []


@contextmanager
def _reserving(memory: float, limit: float) -> Iterator[None]:
    """Wait until a task's memory is free, and hold it, since a worker may have several threads."""
    with _room:
        _room.wait_for(lambda: not _reserved or sum(_reserved) + memory <= limit)
        _reserved.append(memory)
    try:
        yield
    finally:
        with _room:
            _reserved.remove(memory)
            _room.notify_all()


def _bounded(room: float, threads: int) -> float:
    """Return the room for strips, which on a worker without a memory limit is its cores' share of the machine's."""
    return room if room < float("inf") else FILLED * machine.memory() * threads / machine.cores()


def answer(plugin: str, share: Share, question: Question, numbers: Sequence[int], seconds: float) -> Array | Raised:
    """Answer a team's question about the strips that this worker holds. The trial has so many seconds left."""
    state = _run_state(plugin)
    share = replace(share, room=_bounded(share.room, share.threads))
    with state.strips_lock:
        if state.trial_timeout is None:
            return state.strips.answer(state.studies, share, question, numbers)
        try:
            asking = partial(answer_alone, share=share, question=question, numbers=numbers)
            return state.process("strips").ask(asking, seconds)
        except TimeoutError:
            return Raised("TimeoutError", overdue(state.trial_timeout))


def free_strips(plugin: str) -> None:
    state = _run_state(plugin)
    with state.strips_lock:
        state.strips = StripCache()
        if process := state.processes.pop("strips", None):
            process.close()


def run_task(plugin: str, task: Task) -> list[Outcome]:
    state = _run_state(plugin)
    task = [replace(unit, room=_bounded(unit.room, unit.threads)) if unit.room else unit for unit in task]
    if kind := task[0].device:
        task = [replace(unit, device=devices.of_worker(kind, get_worker().name)) for unit in task]
    with _reserving(task_memory(task), (get_worker().memory_manager.memory_limit or float("inf")) - WORKER_BYTES):
        if state.trial_timeout is None:
            return run_units(state.studies, task)
        process = state.process(threading.get_ident())
        return [process.run(state.studies[unit.study], unit, state.trial_timeout) for unit in task]


class Call:
    """A call of a function, which is made when this object is unpickled.

    A task is `pickle.loads` of one, so the scheduler needs no rmtsweep, and Dask does not search the units for futures.
    """

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = (function, arguments)

    def __reduce__(self) -> tuple[object, ...]:
        return self._call
