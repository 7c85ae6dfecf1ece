"""A Dask cluster of processes on this machine. It listens on loopback, and only to holders of the run's key."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rmtsweep.clusters import machine
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.devices import survey
from rmtsweep.clusters.executor import WORKER_BYTES, Capacity, Executor
from rmtsweep.clusters.forking import main_hidden, warm_up
from rmtsweep.clusters.interrupts import uninterrupted
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import whole


class Cluster(BaseCluster):
    is_elsewhere = False
    worker_timeout = 120.0

    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        workers, memory = section["workers"], section["memory"]
        self._workers = None if workers is None else whole(1, most=machine.MAX_WORKERS)("cluster.workers", workers)
        self._memory = None if memory is None else machine.parse_bytes("cluster.memory", memory)

    def capacity(self) -> Capacity:
        # Answering imports Dask, and the workers' server can do the same meanwhile.
        warm_up()
        memory = self._memory or machine.memory()
        # Half of the memory is kept for the trials themselves.
        workers = self._workers or max(min(machine.cores(), int(memory / (2 * WORKER_BYTES))), 1)
        cores, devices = min(workers, machine.cores()), survey(self.device) if self.device else None
        if devices and devices.kind == "cuda":
            workers = min(workers, devices.count)
        alone = min(memory - (workers - 1) * WORKER_BYTES, machine.process_memory())
        if workers > 1 and alone <= 0:
            raise InputError(f"cluster.workers={workers} leaves no memory for trials; set fewer")
        return Capacity(workers, alone, memory, cores=cores, devices=devices)

    def start(self, count: int, seconds: float, stack: ExitStack) -> Executor:
        capacity = self.capacity()
        # A library that is being imported may lose an interrupt, or turn it into an error of its own.
        with uninterrupted():
            from rmtsweep.clusters.local_workers import start_workers
            from rmtsweep.clusters.on_dask import DaskExecutor

        capacity = replace(capacity, workers=min(capacity.workers, count))
        stack.enter_context(main_hidden())
        client, scaler = start_workers(capacity.workers, stack)
        return DaskExecutor(client, self, scaler, seconds, capacity)
