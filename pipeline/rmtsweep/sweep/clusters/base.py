"""What every kind of cluster provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

from rmtsweep.sweep.executor import Capacity, Executor
from rmtsweep.sweep.schedule import Schedule


class BaseCluster(ABC):
    """Its constructor validates the settings, and starts nothing."""

    name: str

    def capacity(self) -> Capacity | None:
        """What it will have, where that is known before it starts."""
        return None

    @abstractmethod
    def start(self, schedules: Sequence[Schedule]) -> AbstractContextManager[Executor]:
        """Start it, for this much work. Leaving the context ends all that was started, and nothing else."""
