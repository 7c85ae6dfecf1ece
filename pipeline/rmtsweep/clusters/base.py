"""What every kind of cluster provides, and the choice of one."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from rmtsweep.clusters.executor import Capacity, Executor
from rmtsweep.config import packaged
from rmtsweep.core.errors import unknown
from rmtsweep.core.parameters import choice, real


class BaseCluster(ABC):
    """A kind of cluster. The constructor validates its settings, and starts nothing."""

    # Whether the workers may be on other machines.
    is_elsewhere = True
    # The run gives up after so many seconds without any worker.
    worker_timeout = 600.0
    # The cores that a worker has to itself, for the one task that it runs.
    worker_cores = 1

    def __init__(self, section: Mapping[str, Any]) -> None:
        self.name, self.trial_timeout = section["name"], trial_timeout(section)
        self.device = device_of(section)

    def capacity(self) -> Capacity | None:
        """Return the workers and the memory that the cluster will have, if they are known before it starts."""
        return None

    @abstractmethod
    def start(self, count: int, seconds: float, stack: ExitStack) -> Executor:
        """Start the cluster, for `count` trials of so many nominal seconds. Closing `stack` ends all that it starts."""


def choose(section: Mapping[str, Any], client: Any = None) -> BaseCluster:
    """Return the cluster that a config's section names, or else the one behind the user's own Dask client.

    Each kind is the class `Cluster` of its module, which is imported only when it is chosen.
    """
    declared = packaged.section("cluster", section["name"])
    for key in section.keys() - declared.keys():
        raise unknown(f"key of cluster={section['name']}:", key, declared.keys() - {"name"})
    if client is not None:
        return importlib.import_module(f"{__package__}.remote").ClientCluster(section, client)
    return importlib.import_module(f"{__package__}.{section['name']}").Cluster(section)


def trial_timeout(section: Mapping[str, Any]) -> float | None:
    timeout = section.get("trial_timeout")
    return None if timeout is None else real(above=0)("cluster.trial_timeout", timeout)


def device_of(section: Mapping[str, Any]) -> str | None:
    device = section.get("device")
    return None if device is None else str(choice(["cuda", "cpu"])("cluster.device", device))
