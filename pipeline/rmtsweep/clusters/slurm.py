"""Dask workers in Slurm jobs, around a scheduler in this process that speaks only TLS."""

import logging
import math
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from distributed import Scheduler, Security, SpecCluster

from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.executor import Capacity, Executor
from rmtsweep.clusters.interrupts import uninterrupted
from rmtsweep.clusters.machine import MAX_WORKERS
from rmtsweep.clusters.on_dask import DaskExecutor
from rmtsweep.clusters.private import DASK_SETTINGS, HTTP_ADDRESS, close_soon, configured, connect, new_key
from rmtsweep.clusters.slurm_commands import Queue
from rmtsweep.clusters.slurm_jobs import Jobs
from rmtsweep.clusters.slurm_script import JobScript, site
from rmtsweep.core.errors import InputError, describe
from rmtsweep.core.parameters import real, whole


def _scheduler(security: Security, interface: str | None) -> SpecCluster:
    """Start the scheduler. The site may choose its address and port, but not who may connect."""
    preferred = {key.replace("-", "_"): value for key, value in (site("scheduler-options") or {}).items()}
    options = {
        "interface": None if "host" in preferred else interface,
        "port": 0,
        **preferred,
        "protocol": "tls://",
        "security": security,
        "dashboard": False,
        "dashboard_address": HTTP_ADDRESS,
    }
    with warnings.catch_warnings():
        # Without a route to the internet Dask takes the address of the host's name, as it should.
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address")
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": options}, security=security, silence_logs=logging.CRITICAL
        )


class Cluster(BaseCluster):
    def __init__(self, section: Mapping[str, Any]) -> None:
        super().__init__(section)
        self._job = JobScript(section)
        self.worker_cores = self._job.worker_cores
        self.worker_timeout = real(above=0)("cluster.timeout", section["timeout"])
        self._most = self._fewest = whole(1, most=MAX_WORKERS)("cluster.jobs", section["jobs"])
        if section["min_jobs"] is not None:
            self._fewest = whole(0)("cluster.min_jobs", section["min_jobs"])
        if self._fewest > self._most:
            raise InputError(f"cluster.min_jobs={self._fewest} is more than cluster.jobs={self._most}")

    def capacity(self) -> Capacity:
        return Capacity(self._most * self._job.workers, self._job.worker_memory)

    def start(self, count: int, seconds: float, stack: ExitStack) -> Executor:
        if shutil.which("sbatch") is None:
            raise InputError("cluster=slurm needs sbatch, which is not on the PATH; run on the cluster's login node")
        job, name = self._job, f"rmtsweep-{uuid.uuid4().hex[:12]}"
        most = min(self._most, math.ceil(count / job.workers))
        try:
            # The home directory is the likeliest to be seen from the nodes.
            logs = tempfile.TemporaryDirectory(prefix=f".{name}-", dir=Path.home(), ignore_cleanup_errors=True)
            folder, security = Path(stack.enter_context(logs)), new_key()
            stack.enter_context(configured(DASK_SETTINGS))
            # Dask cannot close what it has only half started.
            with uninterrupted():
                stack.callback(close_soon, cluster := _scheduler(security, job.interface))
                stack.callback(close_soon, client := connect(cluster))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"cannot start the scheduler: {describe(error)}") from error
        address = cluster.scheduler.contact_address or cluster.scheduler_address
        script = job.text(name, address, security, folder)
        jobs = Jobs(client, Queue(name, script), folder, cores=job.workers, fewest=self._fewest, most=most)
        stack.callback(jobs.cancel_all)
        return DaskExecutor(client, self, jobs, seconds)
