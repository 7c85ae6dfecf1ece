"""The user's own Dask client, which is left running."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from distributed import Client

from rmtsweep.errors import InputError
from rmtsweep.sweep.clusters.base import BaseCluster
from rmtsweep.sweep.clusters.on_dask import DaskExecutor
from rmtsweep.sweep.clusters.on_worker import signature
from rmtsweep.sweep.clusters.staffing import Staffing, await_workers
from rmtsweep.sweep.executor import Executor
from rmtsweep.sweep.schedule import Schedule

PATIENCE = 600.0


@contextmanager
def borrowing(client: Client, schedules: Sequence[Schedule], patience: float, staffing: Staffing) -> Iterator[Executor]:
    """Use the workers behind a client, once there is one, and leave nothing on them."""
    capacity = await_workers(client, patience, staffing, sum(schedule.seconds for schedule in schedules))
    with DaskExecutor(client, capacity, patience=patience, expected=signature(), staffing=staffing) as executor:
        yield executor


class Cluster(BaseCluster):
    name = "client"

    def __init__(self, client: object) -> None:
        if not isinstance(client, Client) or client.status != "running" or client.asynchronous:
            raise InputError(f"client must be a running, synchronous distributed.Client, not {client!r}")
        self._client = client

    @contextmanager
    def start(self, schedules: Sequence[Schedule]) -> Iterator[Executor]:
        with borrowing(self._client, schedules, PATIENCE, Staffing()) as executor:
            yield executor
