"""Trials one after another in this process."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rmtsweep.clusters import machine
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.executor import Capacity, Executor, Lost
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.trial.worker import run_units
from rmtsweep.user.library import Library


class SerialExecutor(Executor):
    """A task runs in a thread, so that the driver can write finished work and take Ctrl-C during a long trial."""

    slots = 1

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self._waiting: deque[Task] = deque()
        self._ended: queue.SimpleQueue[list[Outcome] | BaseException] = queue.SimpleQueue()
        self._running: Task | None = None

    def load(self, studies: Sequence[Study], library: Library) -> None:
        self._studies = studies

    def submit(self, task: Task) -> None:
        self._waiting.append(task)

    def _run(self, task: Task) -> None:
        try:
            self._ended.put(run_units(self._studies, task))
        except BaseException as error:
            self._ended.put(error)

    def poll(self, timeout: float, seconds_left: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        if self._running is None:
            self._running = self._waiting.popleft()
            threading.Thread(target=self._run, args=(self._running,), daemon=True).start()
        try:
            result = self._ended.get(timeout=timeout)
        except queue.Empty:
            return []
        if isinstance(result, BaseException):
            raise result
        task, self._running = self._running, None
        return [(task, result)]


class Cluster(BaseCluster):
    name = "serial"

    def __init__(self, section: Mapping[str, Any]) -> None:
        pass

    def capacity(self) -> Capacity:
        return Capacity(workers=1, worker_memory=min(machine.memory(), machine.process_memory()))

    @contextmanager
    def start(self, count: int, seconds: float) -> Iterator[Executor]:
        yield SerialExecutor(self.capacity())
