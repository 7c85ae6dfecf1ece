"""The driver's loop: a bounded window of tasks goes out, and results go to the archive."""

import time
from collections import deque
from dataclasses import replace

import numpy as np

from rmtsweep.archive.writer import Writer
from rmtsweep.errors import SweepError
from rmtsweep.study import Outcome, blank_outcome
from rmtsweep.sweep.executor import WORKER_BYTES, Executor, Lost
from rmtsweep.sweep.interrupts import uninterrupted
from rmtsweep.sweep.progress import Progress
from rmtsweep.sweep.schedule import Schedule, Task, Work, task_memory
from rmtsweep.variables import FAILED

FLUSH_SECONDS = 2.0
POLL_SECONDS = 0.2
# After this many failures and no success, the rest of the grid is sampled before the run is given up.
HOPELESS = 32
DEATHS_ALONE = 2
KILLED = "the worker died each time it ran this trial alone; it may have run out of memory or of wall time"


def _pieces(task: Task) -> list[Task]:
    if len(task) > 1:
        return [task[: len(task) // 2], task[len(task) // 2 :]]
    return [[half] for half in task[0].halves()]


class Driver:
    """A task whose worker died is halved and tried again. A single trial is blamed only if it dies running alone."""

    def __init__(self, schedule: Schedule, executor: Executor, writer: Writer, progress: Progress) -> None:
        self.schedule, self.executor, self.writer, self.progress = schedule, executor, writer, progress
        self._fresh = schedule.tasks()
        self._ready: deque[Task] = deque()
        self._flying: list[tuple[Task, float]] = []
        self._suspects: deque[Task] = deque()
        self._deaths = 0
        self._alone = self._probing = False
        first = schedule.backlogs[0]
        self._hopeful = first.count < first.needs.size
        self._failures, self._error = 0, ""
        self._trials_left, self._seconds_left = schedule.count, schedule.seconds

    def run(self) -> None:
        self.executor.load(self.schedule.survey.sweep)
        flushed = time.monotonic()
        while self._top_up():
            ended = self.executor.poll(POLL_SECONDS, self._seconds_left * self.schedule.pace.factor)
            with uninterrupted():
                for task, result in ended:
                    self._flying = [entry for entry in self._flying if entry[0] is not task]
                    self._lose(task) if isinstance(result, Lost) else self._accept(task, result)
            if self.writer.full or time.monotonic() - flushed > FLUSH_SECONDS:
                # Workers get their next tasks before the driver turns to the disk.
                self._top_up()
                with uninterrupted():
                    self.writer.flush()
                flushed = time.monotonic()
            self.progress.refresh()
        if self._probing and self._trials_left:
            raise SweepError(f"stopped early: all {self._failures} trials tried have failed, as in {self._error}")

    def _top_up(self) -> bool:
        """Send out what there is room for, and say whether anything is in flight."""
        slots = self.schedule.slots = max(self.executor.slots, 1)
        if self._hopeful:
            self._probing = False
        elif self._failures >= HOPELESS and not self._probing:
            self._probing = True
            self._ready.extend(self.schedule.probes())
        # Running suspects alone idles the cluster, so they wait until the end unless nothing works anyway.
        while not self._alone and len(self._flying) < self._window(slots) and (self._hopeful or not self._suspects):
            self.schedule.underway = self._underway() if self.schedule.ending else 0
            if not self._ready and not self._probing and (task := next(self._fresh, None)):
                self._ready.append(task)
            if not self._ready or not self._fits(self._ready[0], slots):
                break
            self._send(self._ready.popleft(), slots)
        if self._suspects and not self._flying:
            self._alone = True
            self._send(self._suspects.popleft(), slots)
        return bool(self._flying)

    def _window(self, slots: int) -> int:
        """A second task for each slot hides the round trip. On this machine that is short, so the end does without."""
        return slots if self.executor.capacity.cores and self.schedule.ending else 2 * slots + 1

    def _underway(self) -> float:
        now, factor = time.monotonic(), self.schedule.pace.factor
        return sum(max(sum(work.seconds for work in task) - (now - sent) / factor, 0) for task, sent in self._flying)

    def _fits(self, task: Task, slots: int) -> bool:
        """Whether this machine has the memory, whichever of the tasks in flight run together."""
        largest = sorted(map(task_memory, [*(other for other, _ in self._flying), task]))[-slots:]
        return not self._flying or sum(largest) + slots * WORKER_BYTES <= self.executor.capacity.memory

    def _send(self, task: Task, slots: int) -> None:
        capacity = self.executor.capacity
        together = min(slots, self._trials_left, max(capacity.memory / max(task_memory(task), 1), 1))
        threads = max(capacity.cores // max(int(together), 1), 1)
        task = [replace(work, unit=replace(work.unit, threads=threads)) for work in task]
        self._flying.append((task, time.monotonic()))
        self.executor.submit(task)

    def _accept(self, task: Task, outcomes: list[Outcome]) -> None:
        self._alone, self._deaths = False, 0
        measured = float(sum(np.nansum(outcome.seconds) for outcome in outcomes))
        self.schedule.pace.observe(sum(work.seconds for work in task), measured)
        for work, outcome in zip(task, outcomes, strict=True):
            self._record(work, outcome)

    def _record(self, work: Work, outcome: Outcome) -> None:
        failed = np.zeros(work.count, bool)
        for name, cells in outcome.cells.items():
            indices = (work.points[:, None] * self.writer.manifest.columns(name) + work.unit.repeats).ravel()
            self.writer.add(name, indices, cells, None if work.per_point else outcome.seconds)
            failing = cells.status == FAILED
            if failing.any():
                self._error = cells.notes[failing.argmax()]
            failed |= failing
        self._failures += int(failed.sum())
        self._hopeful |= not failed.all()
        self._trials_left -= work.count
        self._seconds_left -= work.seconds
        self.progress.advance(0 if work.per_point else work.count, work.seconds, int(failed.sum()))

    def _lose(self, task: Task) -> None:
        alone, self._alone = self._alone, False
        if len(task) > 1 or task[0].count > 1:
            self._ready.extendleft(_pieces(task))
        elif not alone:
            self._suspects.append(task)
        elif self._deaths + 1 < DEATHS_ALONE:
            self._deaths += 1
            self._suspects.appendleft(task)
        else:
            self._deaths = 0
            outcome = blank_outcome(self.schedule.survey.sweep.study, task[0].unit)
            outcome.seconds[:] = np.nan
            for cells in outcome.cells.values():
                cells.put(np.arange(1), FAILED, KILLED, {})
            self._record(task[0], outcome)
