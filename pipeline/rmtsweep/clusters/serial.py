"""Trials one after another in this process."""

import queue
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from rmtsweep.clusters import machine
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.executor import Capacity, Executor, News
from rmtsweep.clusters.isolated import Isolated
from rmtsweep.trial.study import Study
from rmtsweep.trial.underway import Stall, Underway
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.trial.worker import run_units
from rmtsweep.user.library import Library


class SerialExecutor(Executor):
    """A task runs in a thread, so that the driver can write finished work and take Ctrl-C during a long trial."""

    slots = 1

    def __init__(self, capacity: Capacity, trial_timeout: float | None) -> None:
        self.capacity, self._trial_timeout = capacity, trial_timeout
        self._waiting: deque[Task] = deque()
        self._news: queue.SimpleQueue[tuple[Task, list[Outcome] | Stall | BaseException]] = queue.SimpleQueue()
        self._running: Task | None = None
        self._underway = Underway()
        self._isolated: Isolated | None = None

    def load(self, studies: Sequence[Study], library: Library) -> None:
        self._studies = studies
        # Only a process can be stopped in the middle of a call.
        if self._trial_timeout is not None:
            self._isolated = Isolated("rmtsweep-trials")
            self._isolated.load(library.pickle(studies))

    def submit(self, task: Task) -> None:
        self._waiting.append(task)

    @property
    def tasks(self) -> list[Task]:
        """Those that have not ended."""
        return [task for task in (self._running, *self._waiting) if task]

    @property
    def activity(self) -> str:
        return self._underway.words

    def _compute(self, task: Task) -> list[Outcome]:
        if self._isolated and self._trial_timeout:
            return self._isolated.run(self._studies, task, self._trial_timeout)
        return run_units(self._studies, task, self._underway)

    def _run(self, task: Task) -> None:
        try:
            self._news.put((task, self._compute(task)))
        except BaseException as error:
            self._news.put((task, error))

    def inquire(self, task: Task, patience: float) -> None:
        if task is self._running and (stall := self._underway.stall(patience)):
            self._news.put((task, stall))

    def poll(self, timeout: float, seconds_left: float) -> list[News]:
        if self._running is None:
            self._running, self._underway = self._waiting.popleft(), Underway()
            threading.Thread(target=self._run, args=(self._running,), daemon=True).start()
        try:
            task, result = self._news.get(timeout=timeout)
        except queue.Empty:
            return []
        if task is not self._running:
            # It ended just as it was found to be stalled.
            return []
        if isinstance(result, BaseException):
            raise result
        if isinstance(result, list):
            self._running = None
        return [(task, result)]

    def close(self) -> None:
        # A task that an interrupt leaves behind in its thread starts no further trial.
        self._underway.stall(0)
        if self._isolated:
            self._isolated.close()


class Cluster(BaseCluster):
    name = "serial"
    is_elsewhere = False

    def capacity(self) -> Capacity:
        return Capacity(workers=1, worker_memory=min(machine.memory(), machine.process_memory()), spreads=False)

    @contextmanager
    def start(self, count: int, seconds: float) -> Iterator[Executor]:
        with closing(SerialExecutor(self.capacity(), self.trial_timeout)) as executor:
            yield executor
