"""The executor for any Dask client."""

import asyncio
import itertools
import pickle
import queue
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from distributed import Client, Future, KilledWorker

from rmtsweep.clusters import on_worker
from rmtsweep.clusters.executor import WORKER_BYTES, Capacity, Executor, Lost
from rmtsweep.clusters.staffing import Staffing, refusal
from rmtsweep.core.errors import SweepError, describe
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task, task_memory
from rmtsweep.user.library import Library

CENSUS_SECONDS = 1.0
# How often a task is sent again, unblamed, after its worker was ended from outside. One may outlast every worker.
PARDONS = 3
DELIVERIES = 3

# For clusters that we start. The driver finds the trial that kills a worker, and keeps within memory by itself.
DASK_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
    # Timers that serve a dashboard or shared results, and take a few percent of each core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "5s",
    "distributed.scheduler.active-memory-manager.start": False,
    # Dask always opens an HTTP port, which asks for no credentials. It serves nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's value has each of NumPy's temporaries mapped and zeroed afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class DaskExecutor(Executor):
    """The run ends if there is no worker for `patience` seconds. `expected` is the signature that workers must have."""

    def __init__(
        self,
        client: Client,
        capacity: Capacity,
        *,
        patience: float,
        expected: Mapping[str, str],
        staffing: Staffing | None = None,
    ) -> None:
        self.client, self.capacity = client, capacity
        self._patience, self._expected, self._staffing = patience, expected, staffing or Staffing()
        self._plugin = ""
        self._tasks: dict[Future, tuple[Task, int]] = {}
        self._ended: queue.SimpleQueue[tuple[Future, list[Outcome] | BaseException]] = queue.SimpleQueue()
        self._unsent: list[tuple[Task, int]] = []
        self._numbers = itertools.count()
        self._counted = self._staffed = time.monotonic()
        self._slots = sum(client.nthreads().values())

    def __enter__(self) -> "DaskExecutor":
        return self

    def __exit__(self, *exception: object) -> None:
        """Leave nothing of ours on the cluster."""
        if self.client.status == "running":
            with suppress(Exception):
                self.client.cancel(list(self._tasks))
                self._unload()

    @property
    def slots(self) -> int:
        return self._slots

    def _unload(self) -> None:
        if self._plugin:
            # The scheduler forgets it even if a worker goes away while it is told.
            with suppress(OSError):
                self.client.unregister_worker_plugin(self._plugin)

    def load(self, studies: Sequence[Study], library: Library) -> None:
        plugin = on_worker.parcel(library.pickle(studies), self._expected)
        try:
            self._plugin = f"rmtsweep-{uuid.uuid4().hex}"
            # A worker that goes away during a delivery fails it for all.
            for _ in range(DELIVERIES - 1):
                with suppress(OSError):
                    self.client.register_plugin(plugin, name=self._plugin)
                    return
            self.client.register_plugin(plugin, name=self._plugin)
        except Exception as error:
            raise SweepError(f"cannot send the sweep to the workers: {describe(error)}") from error

    def submit(self, task: Task) -> None:
        # The scheduler takes many tasks at once for little more than one. They go at a full window, or at a poll.
        self._unsent.append((task, PARDONS))
        if len(self._tasks) + len(self._unsent) > 2 * self._slots:
            self._send()

    def _send(self) -> None:
        unsent, self._unsent = self._unsent, []
        if not unsent:
            return
        calls = [on_worker.Call(self._plugin, task, task_memory(task), WORKER_BYTES) for task, _ in unsent]
        keys = [f"{self._plugin}-{next(self._numbers)}" for _ in calls]
        try:
            futures = self.client.map(pickle.loads, [pickle.dumps(call) for call in calls], key=keys)
        except Exception as error:
            raise SweepError(f"the cluster failed: {describe(error)}") from error
        assert self.client.loop is not None
        for future, entry in zip(futures, unsent, strict=True):
            self._tasks[future] = entry
            self.client.loop.add_callback(self._fetch, future)

    async def _fetch(self, future: Future) -> None:
        """On the client's thread. A result that dies with its worker is awaited until another has computed it, and
        the driver must be free meanwhile to ask for that other worker."""
        try:
            self._ended.put((future, await future))
        except (Exception, asyncio.CancelledError) as error:
            self._ended.put((future, error))

    def poll(self, timeout: float, seconds_left: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        try:
            self._send()
            self._take_census(seconds_left)
            return self._collect(timeout)
        except SweepError:
            raise
        except Exception as error:
            raise SweepError(f"the cluster failed: {describe(error)}") from error

    def _take_census(self, seconds_left: float) -> None:
        now = time.monotonic()
        if now - self._counted < CENSUS_SECONDS:
            return
        # The driver sends more tasks than there are slots for as long as it has them.
        tasks_left = len(self._tasks) if len(self._tasks) <= self._slots else float("inf")
        self._staffing.tend(seconds_left, tasks_left)
        staffed, self._slots, self._counted = self._slots, sum(self.client.nthreads().values()), now
        if staffed or self._slots:
            self._staffed = now
        elif now - self._staffed > self._patience:
            raise SweepError(
                f"the cluster has had no workers for {self._patience:g} seconds; {self._staffing.explain()}"
            )

    def _collect(self, timeout: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        arrived: list[tuple[Future, list[Outcome] | BaseException]] = []
        with suppress(queue.Empty):
            while True:
                arrived.append(self._ended.get(timeout=0 if arrived else timeout))
        dead = {str(result.last_worker.name) for _, result in arrived if isinstance(result, KilledWorker)}
        dismissed = self._staffing.dismissed(dead) if dead else ()
        ended: list[tuple[Task, list[Outcome] | Lost]] = []
        for future, result in arrived:
            if isinstance(result, BaseException) and not isinstance(result, KilledWorker):
                if not ended:
                    raise self._failure(result) from result
                # What has finished is written first.
                self._ended.put((future, result))
                continue
            task, pardons = self._tasks.pop(future)
            future.release()
            if not isinstance(result, KilledWorker):
                ended.append((task, result))
            elif pardons and str(result.last_worker.name) in dismissed:
                self._unsent.append((task, pardons - 1))
            else:
                ended.append((task, Lost()))
        return ended

    def _failure(self, error: BaseException) -> SweepError:
        """A trial's own errors come back as results, so this one is the cluster's."""
        reason = refusal(self.client, self._expected) if self.client.status == "running" else None
        return SweepError(reason or f"the cluster failed: {describe(error)}")
