"""What every kind of cluster provides."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

from rmtsweep.clusters.executor import Capacity, Executor


class BaseCluster(ABC):
    """Its constructor validates the settings, and starts nothing."""

    name: str

    def capacity(self) -> Capacity | None:
        """What it will have, where that is known before it starts."""
        return None

    @abstractmethod
    def start(self, count: int, seconds: float) -> AbstractContextManager[Executor]:
        """Start it, for `count` trials of so many nominal seconds.

        Leaving the context ends all that was started, and nothing else.
        """
