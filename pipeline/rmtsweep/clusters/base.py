"""What every kind of cluster provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from rmtsweep.clusters.executor import Capacity, Executor
from rmtsweep.core.parameters import real


class BaseCluster(ABC):
    """Its constructor validates the settings, and starts nothing."""

    name: str
    # Whether the workers may be on other machines.
    is_elsewhere = True

    def __init__(self, section: Mapping[str, Any]) -> None:
        timeout = section["trial_timeout"]
        self.trial_timeout = None if timeout is None else real(above=0)("cluster.trial_timeout", timeout)

    def capacity(self) -> Capacity | None:
        """What it will have, where that is known before it starts."""
        return None

    @abstractmethod
    def start(self, count: int, seconds: float) -> AbstractContextManager[Executor]:
        """Start it, for `count` trials of so many nominal seconds.

        Leaving the context ends all that was started, and nothing else.
        """
