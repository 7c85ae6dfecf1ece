"""The executor for any Dask client."""

import concurrent.futures
import itertools
import pickle
import queue
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Client, Future, KilledWorker

from rmtsweep.clusters import on_worker
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.devices import survey
from rmtsweep.clusters.executor import Capacity, Executor, Result
from rmtsweep.clusters.private import CLOSE_SECONDS
from rmtsweep.clusters.team.executor import Team
from rmtsweep.clusters.watch import ANSWER_SECONDS, Scaler, Watch
from rmtsweep.core.errors import InputError, SweepError, describe
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.user.library import Library

CHECK_SECONDS = 1.0
# How often a task is sent again, unblamed, after its worker was ended from outside. One may outlast every worker.
RESENDS = 3
DELIVERIES = 3
# A longer wait for the first worker is announced.
SILENT_SECONDS = 10.0
SIGNATURE_SECONDS = 20.0


@dataclass(eq=False)
class _SentTask:
    """A task, and a future for each time that it was sent. Any of them may give the result; only the last can fail.

    `allowed` are the workers that the last was limited to, if any, and `ready` is when it was seen to have finished.
    """

    task: Task
    resends: int = RESENDS
    futures: list[Future] = field(default_factory=list)
    allowed: Sequence[str] = ()
    ready: float = float("inf")


class DaskExecutor(Executor):
    """An executor on the workers of a Dask client.

    Unless their `capacity` is given, it first waits for a worker, and asks for enough for so many `seconds` of work.
    """

    def __init__(
        self, client: Client, cluster: BaseCluster, scaler: Scaler, seconds: float, capacity: Capacity | None = None
    ) -> None:
        self.client, self._cluster, self._scaler = client, cluster, scaler
        self._expected = dict(on_worker.signature())
        if not cluster.is_elsewhere:
            # Workers load the same installation, so an edit of its files since the start is no reason to refuse them.
            del self._expected["rmtsweep code"]
        self.capacity, self._plugin = capacity or self._await_workers(seconds), ""
        # By the id of the task, oldest first.
        self._sent: dict[int, _SentTask] = {}
        self._unsent: list[_SentTask] = []
        self._arrived: queue.SimpleQueue[tuple[_SentTask, Future, Any]] = queue.SimpleQueue()
        self._numbers = itertools.count()
        self._checked = self._had_workers = time.monotonic()
        self._watch = Watch(client)
        self.slots = sum(worker.threads for worker in self._watch.workers.values())
        # While some workers are frozen, the others; and the addresses of all that have ever frozen.
        self._allowed: list[str] = []
        self._frozen: set[str] = set()
        self._team = Team(client, self._watch, self.capacity, cluster.trial_timeout)
        self.task_state = self._team.task_state

    def _await_workers(self, seconds: float) -> Capacity:
        """Wait for the first worker, for this many seconds of work, and return what the cluster then has."""
        start, timeout, is_announced = time.monotonic(), self._cluster.worker_timeout, False
        # An adaptive cluster starts no worker until it has a task.
        placeholder = self.client.submit(int, pure=False)
        try:
            while not (workers := self.client.scheduler_info(n_workers=-1)["workers"].values()):
                self._scaler.scale(seconds, float("inf"))
                waited = time.monotonic() - start
                if waited > timeout:
                    raise InputError(f"the cluster has no workers after {timeout:g} seconds; {self._scaler.explain()}")
                if waited > SILENT_SECONDS and not is_announced:
                    is_announced = True
                    print(f"Waiting up to {timeout:g} s for a worker; {self._scaler.explain()}", file=sys.stderr)
                time.sleep(0.2)
            if reason := self._refusal():
                raise InputError(reason)
            device = self._cluster.device
            surveys = list(self.client.run(survey, device).values()) if device else []
        except OSError as error:
            raise InputError(f"the cluster failed: {describe(error)}") from error
        finally:
            placeholder.release()
        memory = min(worker["memory_limit"] or float("inf") for worker in workers)
        threads = [worker["nthreads"] for worker in workers]
        devices, cores = min(surveys, key=lambda one: one.memory, default=None), self._cluster.worker_cores
        return Capacity(sum(threads), memory, threads=max(threads), worker_cores=cores, devices=devices)

    def _refusal(self) -> str | None:
        """Say why one of the workers may not be used, if one may not."""
        try:
            signatures = self.client.run(on_worker.signature, on_error="return", callback_timeout=SIGNATURE_SECONDS)
        except TimeoutError:
            # One of them is busy or frozen. Every worker checks itself as well, before its first task.
            return None
        for address, found in signatures.items():
            # A worker that gives an OSError has just gone.
            if not isinstance(found, OSError) and (reason := on_worker.refusal(address, self._expected, found)):
                return reason
        return None

    def close(self) -> None:
        self._team.close()
        with suppress(Exception):
            self._watch.running.cancel()
            if self.client.status == "running":
                self._watch.soon(self._unload()).result(CLOSE_SECONDS)

    async def _unload(self) -> None:
        await self.client.cancel([future for sent in self._sent.values() for future in sent.futures])
        if self._plugin:
            # The scheduler forgets it even if a worker does not answer.
            await self.client.unregister_worker_plugin(self._plugin)

    async def _deliver(self, plugin: Any) -> None:
        # A worker that goes away during a delivery fails it for all.
        for _ in range(DELIVERIES - 1):
            with suppress(OSError):
                await self.client.register_plugin(plugin, name=self._plugin)
                return
        await self.client.register_plugin(plugin, name=self._plugin)

    def load(self, studies: Sequence[Study], library: Library) -> None:
        self._plugin = f"rmtsweep-{uuid.uuid4().hex}"
        self._team.join(studies, self._plugin)
        # Only a user's function starts processes.
        kills_children = bool(library.functions) and not self._cluster.is_elsewhere
        payload, timeout = library.pickle(studies), self._cluster.trial_timeout
        plugin = on_worker.make_plugin(payload, self._expected, timeout, kills_children)
        delivery = self._watch.soon(self._deliver(plugin))
        try:
            # A frozen worker would never answer. A task waits for its own worker's copy.
            while not any(worker.silent for worker in self._watch.workers.values()):
                if concurrent.futures.wait([delivery], CHECK_SECONDS).done:
                    return delivery.result()
                self._check_scheduler()
        except Exception as error:
            raise SweepError(f"cannot send the sweep to the workers: {describe(error)}") from error
        finally:
            delivery.cancel()

    def submit(self, task: Task) -> None:
        if task[0].team:
            self._team.submit(task)
            return
        # The scheduler takes many tasks at once for little more than one. They go at a full window, or at a poll.
        self._sent[id(task)] = sent = _SentTask(task)
        self._unsent.append(sent)
        if len(self._sent) > 2 * self.slots:
            self._send()

    def _send(self) -> None:
        unsent, self._unsent = [sent for sent in dict.fromkeys(self._unsent) if self._is_open(sent)], []
        if not unsent:
            return
        keys = [f"{self._plugin}-{next(self._numbers)}" for _ in unsent]
        try:
            payloads = [pickle.dumps(on_worker.Call(on_worker.run_task, self._plugin, sent.task)) for sent in unsent]
            futures = self.client.map(pickle.loads, payloads, key=keys, workers=self._allowed or None)
        except Exception as error:
            raise SweepError(f"the cluster failed: {describe(error)}") from error
        for future, sent in zip(futures, unsent, strict=True):
            sent.futures.append(future)
            sent.allowed, sent.ready = self._allowed, float("inf")
            self._watch.fetch(future, self._arrived, sent)

    def _is_open(self, sent: _SentTask) -> bool:
        return self._sent.get(id(sent.task)) is sent

    def poll(self, timeout: float, seconds_left: float) -> list[Result]:
        try:
            results = self._check_workers(seconds_left)
            self._send()
            if self._team.tasks:
                return self._team.poll(timeout, seconds_left)
            return results or self._collect(timeout)
        except SweepError:
            raise
        except Exception as error:
            raise SweepError(f"the cluster failed: {describe(error)}") from error

    def _check_scheduler(self) -> None:
        if self._watch.unanswered > (timeout := self._cluster.worker_timeout):
            raise SweepError(f"the cluster failed: its scheduler has not answered for {timeout:g} seconds")

    def _check_workers(self, seconds_left: float) -> list[Result]:
        now = time.monotonic()
        if now - self._checked < CHECK_SECONDS:
            return []
        self._check_scheduler()
        workers = self._watch.workers
        frozen = {address: worker for address, worker in workers.items() if worker.frozen and worker.has_nanny}
        for address in frozen.keys() - self._frozen:
            self._scaler.replace(address, frozen[address])
        self._frozen.update(frozen)
        # The driver sends more tasks than there are slots for as long as it has them.
        tasks_left = len(self._sent) if len(self._sent) <= self.slots else float("inf")
        if team := sum(task[0].team for task in self._team.tasks):
            # A team is wanted for its memory as well, however soon it will be done.
            seconds_left, tasks_left = float("inf"), team
        self._scaler.scale(seconds_left, tasks_left)
        had_slots, self._checked = self.slots, now
        self.slots = sum(worker.threads for address, worker in workers.items() if address not in frozen)
        if had_slots or self.slots:
            self._had_workers = now
        elif now - self._had_workers > self._cluster.worker_timeout:
            cause = "those that it lists are frozen" if frozen else self._scaler.explain()
            raise SweepError(f"the cluster has had no workers for {self._cluster.worker_timeout:g} seconds; {cause}")
        return self._reassign()

    def _reassign(self) -> list[Result]:
        """Give the tasks of frozen workers to the others."""
        workers, now = self._watch.workers, time.monotonic()
        usable = [address for address, worker in workers.items() if not worker.frozen]
        self._allowed = usable if len(usable) < len(workers) else []
        results: list[Result] = []
        for sent in [sent for sent in self._sent.values() if sent.futures and usable]:
            worker = workers.get(self._watch.holders.get(str(sent.futures[-1].key), ""))
            if sent.futures[-1].status == "finished":
                sent.ready = min(sent.ready, now)
            if worker is None:
                # Its result may lie on a frozen worker, or all the workers that it may run on have gone.
                is_stuck = self._allowed and now - sent.ready > ANSWER_SECONDS
                if is_stuck or (sent.allowed and workers.keys().isdisjoint(sent.allowed)):
                    self._unsent.append(sent)
            # Without a nanny, being frozen is a guess, and a long call must not spread to every worker.
            elif worker.frozen and (worker.has_nanny or sent.resends == RESENDS):
                results += self._resend(sent)
        return results

    def _resend(self, sent: _SentTask) -> list[Result]:
        if not sent.resends:
            return [self._end(sent, None)]
        sent.resends -= 1
        self._unsent.append(sent)
        return []

    def _end(self, sent: _SentTask, result: list[Outcome] | None) -> Result:
        del self._sent[id(sent.task)]
        for future in sent.futures:
            future.release()
        return sent.task, result

    def _collect(self, timeout: float) -> list[Result]:
        arrived: list[tuple[_SentTask, Future, Any]] = []
        with suppress(queue.Empty):
            while True:
                arrived.append(self._arrived.get(timeout=0 if arrived else timeout))
        dead = {str(result.last_worker.name) for _, _, result in arrived if isinstance(result, KilledWorker)}
        cancelled = self._scaler.cancelled(dead) if dead else ()
        results: list[Result] = []
        for sent, future, result in arrived:
            if not self._is_open(sent) or (future is not sent.futures[-1] and not isinstance(result, list)):
                continue
            if isinstance(result, list):
                results.append(self._end(sent, result))
            elif isinstance(result, KilledWorker):
                is_blameless = str(result.last_worker.name) in cancelled or result.last_worker.address in self._frozen
                results += self._resend(sent) if is_blameless else [self._end(sent, None)]
            elif results:
                # What has finished is written first.
                self._arrived.put((sent, future, result))
            else:
                # A trial's own errors come back as results, so this one is the cluster's.
                reason = self._refusal() if self.client.status == "running" else None
                raise SweepError(reason or f"the cluster failed: {describe(result)}") from result
        return results
