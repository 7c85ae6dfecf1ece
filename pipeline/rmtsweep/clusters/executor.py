"""What the driver asks of a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rmtsweep.clusters.devices import Devices
from rmtsweep.trial.evaluate import TaskState
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.user.library import Library

# A worker process with its libraries loaded and the results of a task in hand, in bytes.
WORKER_BYTES = 135 * 2**20
# A worker with no sign of life for this long is frozen. Slurm's gang scheduling suspends jobs for 30 seconds at a time.
FROZEN_SECONDS = 60.0
# Strips fill no more than this share of the memory. Dask pauses a worker at 0.8.
FILLED = 0.75
DEATHS_ALONE = 2
KILLED = "the worker died each time it ran this trial alone; it may have run out of memory or of wall time"


def overdue(timeout: float | None) -> str:
    return f"it took longer than cluster.trial_timeout, {timeout:g} s"


@dataclass(frozen=True)
class Capacity:
    """The workers and the memory of a cluster.

    `worker_memory` is the most that one worker may use. Workers on this machine share `memory` and `cores`. `workers`
    counts every thread, and one worker has at most `threads`. If the cluster `spreads`, they can share one kernel.
    Each task may use at least `worker_cores` cores, and one of the `devices` if the run names a kind.
    """

    workers: int
    worker_memory: float
    memory: float = float("inf")
    cores: int = 0
    threads: int = 1
    spreads: bool = True
    worker_cores: int = 1
    devices: Devices | None = None

    def room(self, memory: float, at_once: int) -> float:
        """Return the bytes of strips that each of so many tasks may keep, if it needs `memory` beside them."""
        own = (FILLED * self.worker_memory - WORKER_BYTES) / self.threads
        shared = (FILLED * self.memory - self.workers * WORKER_BYTES) / at_once
        return max(min(own, shared) - memory, 0)


# A task that has ended, and its outcomes. There are none if its worker died.
Result = tuple[Task, list[Outcome] | None]


class Executor(ABC):
    """A started cluster, which runs tasks. `slots` is how many it can run at once, just now."""

    capacity: Capacity
    slots: int
    task_state: TaskState

    @abstractmethod
    def load(self, studies: Sequence[Study], library: Library) -> None:
        """Give the workers what all tasks share, once. `library` holds the user's functions in them."""

    @abstractmethod
    def submit(self, task: Task) -> None: ...

    @abstractmethod
    def poll(self, timeout: float, seconds_left: float) -> list[Result]:
        """Return the tasks that have ended, waiting this long for one. `seconds_left` is the work, on one core."""

    @abstractmethod
    def close(self) -> None:
        """Leave no task, data or process of this run on the workers."""
