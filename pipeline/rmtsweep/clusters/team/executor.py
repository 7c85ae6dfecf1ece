"""One trial on many workers. They hold the strips of its kernel, and the driver iterates across them.

Nothing but strips is on a worker, so its death costs nothing else.
"""

import pickle
import queue
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import dask
import numpy as np
from distributed import Client, Future, KilledWorker

from rmtsweep.clusters import on_worker
from rmtsweep.clusters.executor import DEATHS_ALONE, Capacity, overdue
from rmtsweep.clusters.serial import SerialExecutor
from rmtsweep.clusters.team.member import Raised, Share
from rmtsweep.clusters.team.placement import Assignment
from rmtsweep.clusters.watch import ANSWER_SECONDS, Watch
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import SweepError, describe
from rmtsweep.measures.measure import Trials
from rmtsweep.strips.tiles import Keeper, Question, strip_count
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task, Unit
from rmtsweep.trial.worker import run_units

TICK_SECONDS = 0.2
KEPT_DYING = "workers kept dying while they held its strips; they may have run out of memory or of wall time"


class _ClusterError(BaseException):
    """The run or the cluster has ended. It is no Exception, since it is no fault of the trial's."""


class Team(SerialExecutor):
    """An executor that runs one task at a time in a thread of the driver, with the kernel's strips on Dask workers."""

    def __init__(self, client: Client, watch: Watch, capacity: Capacity, trial_timeout: float | None) -> None:
        super().__init__(capacity, trial_timeout)
        self.task_state.remote_keeper = self._keeper
        self._client, self._watch = client, watch
        self._answers: queue.SimpleQueue[tuple[str, Future, object]] = queue.SimpleQueue()
        # By address: each member's cores, the strips that it is asked about, and when a worker was seen to die.
        self._members: dict[str, int] = {}
        self._asked: dict[str, tuple[Future, Sequence[int]]] = {}
        self._died: dict[str, float] = {}

    def join(self, studies: Sequence[Study], plugin: str) -> None:
        """Take the studies that the workers hold in this plugin."""
        self._studies, self._plugin = studies, plugin

    def _compute(self, task: Task) -> list[Outcome]:
        try:
            outcomes = run_units(self._studies, task)
            cores = max(sum(self._members.values()), 1)
            self._free_strips()
        except _ClusterError as error:
            raise SweepError(f"the cluster failed: {error}") from error
        finally:
            self._forget(*self._asked)
        # A trial's time is that of one core.
        return [replace(outcome, seconds=cores * outcome.seconds) for outcome in outcomes]

    def _keeper(self, unit: Unit, trials: Trials) -> Keeper:
        share = Share(unit.study, unit.values, trials.setting, trials.draws.repeats[0])
        deadline = time.monotonic() + (self._trial_timeout or float("inf"))
        return partial(self._gather, unit, share, Assignment(strip_count(trials.size)), deadline)

    def _gather(
        self, unit: Unit, whole: Share, assignment: Assignment, deadline: float, question: Question, merge: np.ufunc
    ) -> Array:
        """Put a question to every strip once."""
        missing, total, deaths, size = set(range(assignment.count)), None, 0, 0
        # Answers that are still on their way belong to a question that failed.
        self._forget(*self._asked)
        while missing:
            if (seconds := deadline - time.monotonic()) < 0:
                raise TimeoutError(overdue(self._trial_timeout))
            deaths += self._update_members(unit.team)
            size = max(size, len(self._members))
            if deaths > DEATHS_ALONE * size:
                raise ChildProcessError(KEPT_DYING)
            assignment.update(self._members)
            unasked = missing.difference(*(asked for _, asked in self._asked.values()))
            for address, held in assignment.strips.items():
                if address not in self._asked and (numbers := [number for number in held if number in unasked]):
                    cores = self._members[address]
                    threads = cores * self.capacity.worker_cores
                    share = replace(whole, numbers=held, room=cores * unit.room, threads=threads)
                    self._ask(address, numbers, on_worker.answer, share, question, numbers, seconds)
            answered, part = self._await()
            if isinstance(part, Raised):
                raise part.error()
            if answered:
                total = part if total is None else merge(total, part)
                missing.difference_update(answered)
        assert isinstance(total, np.ndarray)
        return total

    def _update_members(self, cores: int) -> int:
        """Drop the members that have died or frozen, count them, and fill the team up to so many cores."""
        now = time.monotonic()
        # The watch may list a dead worker for a moment, and another may then take its address.
        usable = {
            address: worker.threads
            for address, worker in self._watch.workers.items()
            if not worker.frozen and now - self._died.get(address, -np.inf) > ANSWER_SECONDS
        }
        lost = self._members.keys() - usable.keys()
        for address in lost:
            del self._members[address]
            self._forget(address)
        for address, threads in usable.items():
            if sum(self._members.values()) < cores:
                self._members[address] = threads
        return len(lost)

    def _free_strips(self) -> None:
        """Wait until the members have freed their strips, since the next task counts on that memory."""
        self._forget(*self._asked)
        for address in self._members:
            self._ask(address, (), on_worker.free_strips)
        while self._asked:
            self._update_members(0)
            self._await()
        self._members.clear()

    def _ask(self, address: str, numbers: Sequence[int], function: Callable[..., object], *arguments: object) -> None:
        # Dask sends arrays as they are, and would copy them twice inside the pickle.
        buffers: list[pickle.PickleBuffer] = []
        payload = pickle.dumps(on_worker.Call(function, self._plugin, *arguments), 5, buffer_callback=buffers.append)
        key, arrays = f"{self._plugin}-{uuid.uuid4().hex}", [np.frombuffer(one.raw(), np.uint8) for one in buffers]
        try:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                future = self._client.submit(pickle.loads, payload, buffers=arrays, key=key, workers=[address])
            self._watch.fetch(future, self._answers, address)
        except Exception as error:
            raise _ClusterError(describe(error)) from error
        self._asked[address] = future, numbers

    def _await(self) -> tuple[Sequence[int], object]:
        """Return the numbers of the strips that have answered, and their answer; or none, after a short wait."""
        if self.task_state.is_cancelled:
            raise _ClusterError("the run has ended")
        with suppress(queue.Empty):
            address, future, answer = self._answers.get(timeout=TICK_SECONDS)
            if address in self._asked and self._asked[address][0] is future:
                _, numbers = self._asked.pop(address)
                if isinstance(answer, KilledWorker | ChildProcessError):
                    self._died[address] = time.monotonic()
                elif isinstance(answer, BaseException):
                    raise _ClusterError(describe(answer))
                else:
                    return numbers, answer
        return (), None

    def _forget(self, *addresses: str) -> None:
        """Wait no longer for these members."""
        for address in self._asked.keys() & addresses:
            self._asked.pop(address)[0].release()
