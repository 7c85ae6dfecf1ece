"""The executor for any Dask client."""

import pickle
import queue
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from distributed import Client, Future, KilledWorker

from rmtsweep.config.sweep import Sweep
from rmtsweep.errors import InputError, SweepError, describe
from rmtsweep.study import Outcome
from rmtsweep.sweep.clusters import on_worker
from rmtsweep.sweep.executor import WORKER_BYTES, Capacity, Executor, Lost
from rmtsweep.sweep.schedule import Task

CENSUS_SECONDS = 1.0

# For clusters that we start. The driver finds the trial that kills a worker, and keeps within memory by itself.
DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
}


class DaskExecutor(Executor):
    """`tend(seconds_left)` is called about once a second, for a cluster that must replace or add workers.

    The run ends if there is no worker for `patience` seconds. `expected` is the signature that workers must have.
    """

    def __init__(
        self,
        client: Client,
        capacity: Capacity,
        *,
        patience: float,
        expected: Mapping[str, str],
        tend: Callable[[float], None] = lambda seconds_left: None,
    ) -> None:
        self.client, self.capacity = client, capacity
        self._patience, self._expected, self._tend = patience, expected, tend
        self._plugin: str | None = None
        self._tasks: dict[Future, Task] = {}
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._sent = 0
        self._counted = self._staffed = time.monotonic()
        self._slots = sum(client.nthreads().values())

    def __enter__(self) -> "DaskExecutor":
        return self

    def __exit__(self, *exception: object) -> None:
        """Leave nothing of ours on the cluster."""
        with suppress(Exception):
            self.client.cancel(list(self._tasks))
            self._unload()

    @property
    def slots(self) -> int:
        return self._slots

    def _unload(self) -> None:
        if self._plugin is not None:
            self.client.unregister_worker_plugin(self._plugin)

    def load(self, sweep: Sweep) -> None:
        self._unload()
        self._plugin = f"rmtsweep-{uuid.uuid4().hex}"
        plugin = on_worker.StudyPlugin(sweep.library.pickle(sweep.study), self._expected)
        try:
            self.client.register_plugin(plugin, name=self._plugin)
        except Exception as error:
            raise SweepError(f"cannot send the sweep to the workers: {describe(error)}") from error

    def submit(self, task: Task) -> None:
        self._sent += 1
        units, memory = pickle.dumps([work.unit for work in task]), max(work.memory for work in task)
        key = (self._plugin, self._sent)
        future = self.client.submit(on_worker.run_task, self._plugin, units, memory, WORKER_BYTES, key=key)
        self._tasks[future] = task
        future.add_done_callback(self._ended.put)

    def poll(self, timeout: float, seconds_left: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        try:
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
        self._counted, self._slots = now, sum(self.client.nthreads().values())
        self._tend(seconds_left)
        if self._slots:
            self._staffed = now
        elif now - self._staffed > self._patience:
            raise SweepError(f"the cluster has had no workers for {self._patience:g} seconds")

    def _collect(self, timeout: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        futures: list[Future] = []
        with suppress(queue.Empty):
            while True:
                futures.append(self._ended.get(timeout=0 if futures else timeout))
        done = [future for future in futures if future.status == "finished"]
        results: dict[Future, Any] = self.client.gather(dict(enumerate(done)), errors="skip") if done else {}
        results = {done[index]: result for index, result in results.items() if result is not None}  # type: ignore[call-overload]
        ended = []
        for future in futures:
            if future not in results and future.status in ("error", "cancelled"):
                with suppress(KilledWorker):
                    future.result()
            ended.append((self._tasks.pop(future), results.get(future, Lost())))
            future.release()
        return ended


def inspect_workers(client: Client, patience: float) -> Capacity:
    """Wait for a worker of a cluster that runs elsewhere, and refuse those with other code."""
    try:
        client.wait_for_workers(1, timeout=patience)
    except TimeoutError as error:
        raise InputError(f"the cluster has no workers after {patience:g} seconds") from error

    # Nested, so that it is pickled by value and reaches workers that lack the package.
    def report() -> dict[str, str]:
        import importlib

        return importlib.import_module("rmtsweep.sweep.clusters.on_worker").signature()

    for address, found in client.run(report, on_error="return").items():
        if isinstance(found, OSError):
            continue
        reason = describe(found) if isinstance(found, Exception) else on_worker.difference(on_worker.signature(), found)
        if reason:
            raise InputError(f"worker {address} is refused: {reason}")
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limits = [worker["memory_limit"] or float("inf") for worker in workers]
    return Capacity(sum(worker["nthreads"] for worker in workers), min(limits, default=float("inf")))
