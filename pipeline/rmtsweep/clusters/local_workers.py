"""Starting and ending the processes of cluster=local."""

import logging
import tempfile
from contextlib import ExitStack

import distributed.utils
from distributed import Client, LocalCluster
from distributed.nanny import WorkerProcess

from rmtsweep.clusters import on_nanny
from rmtsweep.clusters.forking import FORKSERVER, masked
from rmtsweep.clusters.interrupts import uninterrupted
from rmtsweep.clusters.private import DASK_SETTINGS, HTTP_ADDRESS, close_soon, configured, connect, new_key
from rmtsweep.clusters.watch import Scaler, WorkerInfo


class _Nannies(Scaler):
    """Dask's nannies, which live in this process and start another worker when theirs dies."""

    def __init__(self, cluster: LocalCluster) -> None:
        self._nannies = list(cluster.workers.values())

    def replace(self, address: str, worker: WorkerInfo) -> None:
        for nanny in self._nannies:
            if nanny.worker_address == address:
                on_nanny.kill(nanny)

    def explain(self) -> str:
        return "they cannot be started again"

    def kill_workers(self) -> None:
        """Kill the workers, which hold nothing that needs saving. Dask would wait for a busy or frozen one."""
        for nanny in self._nannies:
            nanny.close_gracefully()
            on_nanny.kill(nanny)


def start_workers(workers: int, stack: ExitStack) -> tuple[Client, Scaler]:
    # These two attributes are private to Dask, whose version pyproject.toml bounds. They only shorten the start.
    # The fork server runs already. Dask would import pandas here, only to tell it to load that.
    distributed.utils._forkserver_preload_set = True
    # A forked worker is up sooner than Dask would look for it.
    WorkerProcess._init_msg_interval = 0.005
    # Dask cannot close what it has only half started.
    with uninterrupted(), masked():
        # Workers import from their folder, and Dask's own lies in one that any user may have made.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rmtsweep-", ignore_cleanup_errors=True))
        method = "forkserver" if FORKSERVER else "spawn"
        own = {"distributed.worker.multiprocessing-method": method, "temporary-directory": folder}
        stack.enter_context(configured(DASK_SETTINGS | own))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            protocol="tls://",
            security=new_key(),
            dashboard_address=HTTP_ADDRESS,
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            scheduler_sync_interval=3600,
            silence_logs=logging.CRITICAL,
        )
        stack.callback(close_soon, cluster)
        nannies = _Nannies(cluster)
        stack.callback(nannies.kill_workers)
        stack.callback(close_soon, client := connect(cluster, direct_to_workers=True))
    return client, nannies
