"""What the driver asks of a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.user.library import Library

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
    def load(self, studies: Sequence[Study], library: Library) -> None:
        """Give the workers what all tasks share, once. `library` holds the user's functions in them."""

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def poll(self, timeout: float, seconds_left: float) -> list[tuple[Task, list[Outcome] | Lost]]:
        """The tasks that have ended, waiting this long for one. `seconds_left` is the sweep's work, on one core."""
