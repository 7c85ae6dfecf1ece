"""The driver's loop: a bounded window of tasks goes out, and results go to the archive."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rmtsweep.archive.writer import Writer
from rmtsweep.clusters.executor import DEATHS_ALONE, KILLED, WORKER_BYTES, Executor
from rmtsweep.clusters.interrupts import uninterrupted
from rmtsweep.clusters.team.placement import placed
from rmtsweep.core.errors import SweepError
from rmtsweep.core.variables import FAILED
from rmtsweep.running.progress import Progress
from rmtsweep.running.schedule import Schedule
from rmtsweep.running.sealing import Sealed, Tallied
from rmtsweep.running.slabs import Slabs
from rmtsweep.trial.evaluate import failed_outcome
from rmtsweep.trial.unit import Outcome, Task, Unit, halves, task_count, task_memory, task_seconds

FLUSH_SECONDS = 5.0
POLL_SECONDS = 1.0
# After this many failures and no success, the rest of the grid is sampled before the run is given up.
MOST_FAILURES = 32
# A task is named when it has taken this long, and so many times its estimate.
LATE_SECONDS, LATE_FACTOR = 20.0, 10
MOST_NAMED = 10


class Driver:
    """The loop that runs one schedule.

    `has_succeeded` says that some trial is known to work, and the `known` outcomes are taken in place of their units.
    """

    def __init__(
        self,
        schedule: Schedule,
        executor: Executor,
        writer: Writer,
        progress: Progress,
        *,
        has_succeeded: bool,
        known: Sequence[tuple[Unit, Outcome]] = (),
    ) -> None:
        self._known = known
        self._schedule, self._executor, self._writer, self._progress = schedule, executor, writer, progress
        self._studies = {part.number: part.costs.study for part in schedule.pending}
        schedule.slabs, self._tallied = Slabs(writer), list[Tallied]()
        self._ready: deque[Task] = deque()
        # Each task and the time at which it was sent, by the task's id, oldest first.
        self._in_flight: dict[int, tuple[Task, float]] = {}
        self._oldest: Task | None = None
        self._oldest_since, self._named = 0.0, 0
        # Single trials whose worker has died. Each is tried again with nothing else in flight.
        self._retries: deque[Task] = deque()
        self._is_retrying, self._deaths = False, 0
        self._has_succeeded, self._probed = has_succeeded, False
        self._failures, self._last_error = 0, ""
        self._trials_left, self._seconds_left = schedule.count, schedule.seconds

    def run(self) -> list[Tallied]:
        """Compute the schedule, and return what workers have tallied of it."""
        flushed = time.monotonic()
        self._send_tasks()
        while self._in_flight:
            self._warn_if_late()
            results = self._executor.poll(POLL_SECONDS, self._seconds_left * self._schedule.pace)
            with uninterrupted():
                for task, outcomes in results:
                    self._end(task, outcomes)
            # Workers get their next tasks before the driver turns to the disk.
            self._send_tasks()
            if self._writer.full or not self._in_flight or time.monotonic() - flushed > FLUSH_SECONDS:
                with uninterrupted():
                    self._writer.flush()
                flushed = time.monotonic()
            self._progress.refresh(self._executor.task_state.activity)
        if self._has_only_failed and self._trials_left:
            raise SweepError(f"stopped early: all {self._failures} trials tried have failed, as in {self._last_error}")
        return self._tallied

    @property
    def _has_only_failed(self) -> bool:
        return not self._has_succeeded and self._failures >= MOST_FAILURES

    @property
    def _slots(self) -> int:
        return max(self._executor.slots, 1)

    def _send_tasks(self) -> None:
        if self._has_only_failed and not self._probed:
            self._probed = True
            for probe in self._schedule.probes():
                self._place(probe, self._seconds_left)
        while self._has_room():
            if not self._ready and not self._has_only_failed:
                self._take_task()
            if not self._ready or not self._may_join(self._ready[0]):
                break
            self._send(self._ready.popleft())
        if self._retries and not self._in_flight:
            self._is_retrying = True
            self._send(self._retries.popleft())

    def _take_task(self) -> None:
        running_seconds = 0.0
        if self._schedule.is_ending(self._slots):
            for task, sent in self._in_flight.values():
                running_seconds += max(task_seconds(task) - (time.monotonic() - sent) / self._schedule.pace, 0)
        if task := self._schedule.next_task(self._slots, running_seconds):
            self._place(task, max(self._schedule.seconds_left, 0) + running_seconds)

    def _place(self, task: Task, seconds_left: float) -> None:
        self._ready.extend(placed(task, self._executor.capacity, self._slots, seconds_left))

    def _has_room(self) -> bool:
        # Retries idle the cluster, so they wait until the end, unless nothing has worked anyway.
        if self._is_retrying or (self._retries and not self._has_succeeded):
            return False
        # A second task for each slot hides the round trip. On this machine that is short, so the end does without.
        if self._executor.capacity.cores and self._schedule.is_ending(self._slots):
            return len(self._in_flight) < self._slots
        return len(self._in_flight) <= 2 * self._slots

    def _may_join(self, task: Task) -> bool:
        """Say whether a task fits in memory beside any of those in flight. A team takes all there is."""
        if not self._in_flight:
            return True
        tasks = [task, *(other for other, _ in self._in_flight.values())]
        if any(one[0].team for one in tasks):
            return False
        memories = sorted(map(task_memory, tasks), reverse=True)
        return sum(memories[: self._slots]) + self._slots * WORKER_BYTES <= self._executor.capacity.memory

    def _send(self, task: Task) -> None:
        """Send a task, and let it use the cores that are idle for want of memory or of work."""
        capacity = self._executor.capacity
        at_once = min(self._slots, self._trials_left, capacity.memory / max(task_memory(task), 1))
        threads = max(capacity.cores // max(int(at_once), 1), capacity.worker_cores)
        device = capacity.devices.kind if capacity.devices else None
        task = [replace(unit, threads=threads, device=device) for unit in task]
        self._in_flight[id(task)] = task, time.monotonic()
        if len(task) == 1 and (known := [outcome for unit, outcome in self._known if unit.computes_as(task[0])]):
            with uninterrupted():
                self._end(task, known[:1])
                self._writer.flush()
        else:
            self._executor.submit(task)

    def _warn_if_late(self) -> None:
        """Name the oldest task in flight, once, if it runs far beyond its estimate. Others may just wait behind it."""
        now, (task, _) = time.monotonic(), next(iter(self._in_flight.values()))
        # A task is not late while it has no worker, or reports its progress.
        if task is not self._oldest or not self._executor.slots or self._executor.task_state.activity:
            self._oldest, self._oldest_since = task, now
        seconds, estimate = now - self._oldest_since, task_seconds(task) * self._schedule.pace
        if seconds > max(LATE_SECONDS, LATE_FACTOR * estimate) and self._named < MOST_NAMED:
            self._oldest_since, self._named = math.inf, self._named + 1
            self._progress.say(
                f"rmtsweep: {self._name(task)} has run for {seconds:.0f} s, far beyond its estimate; "
                "cluster.trial_timeout=SECONDS fails such trials"
            )

    def _name(self, task: Task) -> str:
        unit, count = task[0], task_count(task)
        axes, values = self._studies[unit.study].grid.values, {**unit.values, **unit.settings[0]}
        point = [f"{name}={value}" for name, value in values.items() if name == "n" or len(axes.get(name, ())) > 1]
        first = " ".join([*point, f"repeat={unit.repeats[0]}"])
        return f"the trial {first}" if count == 1 else f"one of {count} trials, from {first} on,"

    def _end(self, task: Task, outcomes: list[Outcome] | None) -> None:
        """Record a task's outcomes. If its worker has died, narrow the task down to the trial that is to blame."""
        del self._in_flight[id(task)]
        was_alone, self._is_retrying = self._is_retrying, False
        if outcomes is not None:
            self._deaths = 0
            self._schedule.observe(task_seconds(task), float(sum(np.nansum(one.seconds) for one in outcomes)))
            for unit, outcome in zip(task, outcomes, strict=True):
                self._record(unit, outcome)
        elif task_count(task) > 1:
            self._ready.extendleft(halves(task))
        elif not was_alone:
            self._retries.append(task)
        elif self._deaths + 1 < DEATHS_ALONE:
            self._deaths += 1
            self._retries.appendleft(task)
        else:
            self._deaths = 0
            self._record(task[0], failed_outcome(self._studies[task[0].study], task[0], KILLED))

    def _record(self, unit: Unit, outcome: Outcome) -> None:
        per_point = self._studies[unit.study].measures[unit.measures[0]].per_point
        failed = np.zeros(unit.count, bool)
        if isinstance(outcome, Sealed):
            self._writer.put(outcome.tallied.region, outcome.stages, outcome.tallied.statuses)
            self._tallied.append(outcome.tallied)
        for name, cells in outcome.cells.items():
            indices = unit.indices(self._writer.manifest.columns(name))
            self._writer.add(name, indices, cells, None if per_point or unit.is_remainder else outcome.seconds)
            failing = cells.status == FAILED
            if failing.any():
                self._last_error = cells.notes[failing.argmax()]
            failed |= failing
        self._failures += int(failed.sum())
        # Predictions that work say nothing of the trials.
        if not failed.all() and not (per_point and self._schedule.trials):
            self._has_succeeded = True
        counted = 0 if unit.is_remainder else unit.count
        self._trials_left -= counted
        self._seconds_left -= unit.seconds
        self._progress.advance(0 if per_point else counted, unit.seconds, int(failed.sum()))
