"""What the driver asks of a cluster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from rmtsweep.config.sweep import Sweep
from rmtsweep.study import Outcome
from rmtsweep.sweep.schedule import Task

# A worker process with its libraries loaded and the results of a task in hand, in bytes.
WORKER_BYTES = 135 * 2**20


@dataclass(frozen=True)
class Capacity:
    """`worker_memory` is the most that one worker may use. Workers on this machine share `memory` and `cores`."""

    workers: int
    worker_memory: float
    memory: float = float("inf")
    cores: int = 0


@dataclass(frozen=True)
class Lost:
    """The worker died while it held the task."""


class Executor(ABC):
    capacity: Capacity

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once, just now."""

    @abstractmethod
    def load(self, sweep: Sweep) -> None:
        """Give the workers what all tasks of a sweep share. Nothing is in flight."""

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def poll(self, timeout: float, seconds_left: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        """The tasks that have ended, waiting this long for one. `seconds_left` is the sweep's work, on one core."""
