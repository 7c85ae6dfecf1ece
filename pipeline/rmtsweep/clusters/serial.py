"""Trials one after another in this process."""

import queue
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack

from rmtsweep.clusters import machine
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.devices import survey
from rmtsweep.clusters.executor import Capacity, Executor, Result
from rmtsweep.clusters.isolated import Isolated
from rmtsweep.trial.evaluate import TASK_STATE, TaskState
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.trial.worker import run_units
from rmtsweep.user.library import Library


class SerialExecutor(Executor):
    """An executor that computes in a thread, so that the driver can write and take Ctrl-C during a long trial.

    One thread takes all tasks, since glibc keeps freed memory for each thread apart.
    """

    def __init__(self, capacity: Capacity, trial_timeout: float | None) -> None:
        self.capacity, self.slots, self.task_state = capacity, 1, TaskState()
        # Those that have not ended. The first is running, if any is.
        self.tasks: deque[Task] = deque()
        self._results: queue.SimpleQueue[list[Outcome] | BaseException] = queue.SimpleQueue()
        self._trial_timeout, self._is_running = trial_timeout, False
        self._isolated = Isolated()
        self._started: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def load(self, studies: Sequence[Study], library: Library) -> None:
        self._studies = studies
        if self._trial_timeout is not None:
            self._isolated.load(library.pickle(studies))

    def submit(self, task: Task) -> None:
        self.tasks.append(task)

    def _compute(self, task: Task) -> list[Outcome]:
        if self._trial_timeout is None:
            return run_units(self._studies, task)
        # Only a process can be stopped in the middle of a call.
        return [self._isolated.run(self._studies[unit.study], unit, self._trial_timeout) for unit in task]

    def _run(self) -> None:
        TASK_STATE.set(self.task_state)
        while task := self._started.get():
            try:
                self._results.put(self._compute(task))
            except BaseException as error:
                self._results.put(error)

    def poll(self, timeout: float, seconds_left: float) -> list[Result]:
        if not self._is_running:
            self._is_running = True
            self._started.put(self.tasks[0])
        try:
            outcomes = self._results.get(timeout=timeout)
        except queue.Empty:
            return []
        if isinstance(outcomes, BaseException):
            raise outcomes
        self._is_running = False
        return [(self.tasks.popleft(), outcomes)]

    def close(self) -> None:
        # A task that an interrupt leaves behind in its thread starts no further trial.
        self.task_state.is_cancelled = True
        self._started.put(None)
        self._isolated.close()


class Cluster(BaseCluster):
    is_elsewhere = False

    def capacity(self) -> Capacity:
        memory, devices = min(machine.memory(), machine.process_memory()), survey(self.device) if self.device else None
        return Capacity(workers=1, worker_memory=memory, spreads=False, devices=devices)

    def start(self, count: int, seconds: float, stack: ExitStack) -> Executor:
        return SerialExecutor(self.capacity(), self.trial_timeout)
