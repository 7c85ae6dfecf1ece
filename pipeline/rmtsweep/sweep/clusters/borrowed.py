"""The user's own Dask client, which is left running."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from distributed import Client

from rmtsweep.errors import InputError
from rmtsweep.sweep.clusters.base import BaseCluster
from rmtsweep.sweep.clusters.on_dask import DaskExecutor, inspect_workers
from rmtsweep.sweep.clusters.on_worker import signature
from rmtsweep.sweep.executor import Executor
from rmtsweep.sweep.schedule import Schedule

PATIENCE = 600.0


class Cluster(BaseCluster):
    name = "client"

    def __init__(self, client: object) -> None:
        if not isinstance(client, Client) or client.status != "running":
            raise InputError(f"client must be a running distributed.Client, not {client!r}")
        self._client = client

    @contextmanager
    def start(self, schedules: Sequence[Schedule]) -> Iterator[Executor]:
        capacity = inspect_workers(self._client, PATIENCE)
        with DaskExecutor(self._client, capacity, patience=PATIENCE, expected=signature()) as executor:
            yield executor
