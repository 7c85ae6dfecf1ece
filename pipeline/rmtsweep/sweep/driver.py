"""The driver's loop: a bounded window of tasks goes out, and results go to the archive."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rmtsweep.archive.writer import Writer
from rmtsweep.clusters.executor import WORKER_BYTES, Executor, Lost
from rmtsweep.clusters.interrupts import uninterrupted
from rmtsweep.core.errors import SweepError
from rmtsweep.core.variables import FAILED
from rmtsweep.sweep.progress import Progress
from rmtsweep.sweep.retries import KILLED, Suspects, halves
from rmtsweep.sweep.schedule import Schedule
from rmtsweep.trial.evaluate import failed_outcome
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task, Unit, task_memory, task_seconds

FLUSH_SECONDS = 2.0
POLL_SECONDS = 0.2
# After this many failures and no success, the rest of the grid is sampled before the run is given up.
HOPELESS = 32


class Driver:
    """Runs one schedule on workers that hold `studies`. `proven` says that some trial is known to work."""

    def __init__(
        self,
        studies: Sequence[Study],
        schedule: Schedule,
        executor: Executor,
        writer: Writer,
        progress: Progress,
        *,
        proven: bool,
    ) -> None:
        self._studies, self._schedule, self._executor = studies, schedule, executor
        self._writer, self._progress = writer, progress
        self._ready: deque[Task] = deque()
        # Each task in flight, with the time at which it was sent.
        self._flying: list[tuple[Task, float]] = []
        self._suspects = Suspects()
        self._proven, self._probed = proven, False
        self._failures, self._last_error = 0, ""
        self._trials_left, self._seconds_left = schedule.count, schedule.seconds

    def run(self) -> None:
        flushed = time.monotonic()
        self._send_tasks()
        while self._flying:
            ended = self._executor.poll(POLL_SECONDS, self._seconds_left * self._schedule.pace)
            with uninterrupted():
                for task, result in ended:
                    self._end(task, result)
            # Workers get their next tasks before the driver turns to the disk.
            self._send_tasks()
            if self._writer.full or not self._flying or time.monotonic() - flushed > FLUSH_SECONDS:
                with uninterrupted():
                    self._writer.flush()
                flushed = time.monotonic()
            self._progress.refresh()
        if self._is_hopeless and self._trials_left:
            raise SweepError(f"stopped early: all {self._failures} trials tried have failed, as in {self._last_error}")

    @property
    def _is_hopeless(self) -> bool:
        return not self._proven and self._failures >= HOPELESS

    @property
    def _slots(self) -> int:
        return max(self._executor.slots, 1)

    def _send_tasks(self) -> None:
        if self._is_hopeless and not self._probed:
            self._probed = True
            self._ready.extend(self._schedule.probes())
        while self._has_room():
            if not self._ready and not self._is_hopeless:
                self._draw_task()
            if not self._ready or not self._fits_memory(self._ready[0]):
                break
            self._send(self._ready.popleft())
        if self._suspects.waiting and not self._flying:
            self._send(self._suspects.try_next())

    def _draw_task(self) -> None:
        underway = 0.0
        if self._schedule.is_ending(self._slots):
            for task, sent in self._flying:
                underway += max(task_seconds(task) - (time.monotonic() - sent) / self._schedule.pace, 0)
        if task := self._schedule.next_task(self._slots, underway):
            self._ready.append(task)

    def _has_room(self) -> bool:
        # Trying suspects idles the cluster, so they wait until the end, unless nothing has worked anyway.
        if self._suspects.on_trial or (self._suspects.waiting and not self._proven):
            return False
        # A second task for each slot hides the round trip. On this machine that is short, so the end does without.
        if self._executor.capacity.cores and self._schedule.is_ending(self._slots):
            return len(self._flying) < self._slots
        return len(self._flying) <= 2 * self._slots

    def _fits_memory(self, task: Task) -> bool:
        """Whether this machine has the memory, whichever of the tasks in flight run together."""
        if not self._flying:
            return True
        memories = sorted([task_memory(task), *(task_memory(other) for other, _ in self._flying)], reverse=True)
        return sum(memories[: self._slots]) + self._slots * WORKER_BYTES <= self._executor.capacity.memory

    def _send(self, task: Task) -> None:
        """Where memory or the work left keeps some cores idle, the task may use those too."""
        capacity = self._executor.capacity
        at_once = min(self._slots, self._trials_left, capacity.memory / max(task_memory(task), 1))
        threads = max(capacity.cores // max(int(at_once), 1), 1)
        task = [replace(unit, threads=threads) for unit in task]
        self._flying.append((task, time.monotonic()))
        self._executor.submit(task)

    def _end(self, task: Task, result: list[Outcome] | Lost) -> None:
        self._flying = [entry for entry in self._flying if entry[0] is not task]
        if not isinstance(result, Lost):
            self._suspects.survived()
            self._schedule.observe(task_seconds(task), float(sum(outcome.seconds.sum() for outcome in result)))
            for unit, outcome in zip(task, result, strict=True):
                self._record(unit, outcome)
        elif sum(unit.count for unit in task) > 1:
            self._ready.extendleft(halves(task))
        elif self._suspects.died(task):
            [unit] = task
            self._record(unit, failed_outcome(self._studies[unit.study], unit, KILLED))

    def _record(self, unit: Unit, outcome: Outcome) -> None:
        per_point = self._studies[unit.study].measures[unit.measures[0]].per_point
        failed = np.zeros(unit.count, bool)
        for name, cells in outcome.cells.items():
            indices = np.add.outer(np.multiply(unit.points, self._writer.manifest.columns(name)), unit.repeats).ravel()
            self._writer.add(name, indices, cells, None if per_point else outcome.seconds)
            failing = cells.status == FAILED
            if failing.any():
                self._last_error = cells.notes[failing.argmax()]
            failed |= failing
        self._failures += int(failed.sum())
        # Predictions that work say nothing of the trials.
        if not failed.all() and not (per_point and self._schedule.trials):
            self._proven = True
        self._trials_left -= unit.count
        self._seconds_left -= unit.seconds
        self._progress.advance(0 if per_point else unit.count, unit.seconds, int(failed.sum()))
