"""Finding the trial that kills its worker, without blaming the trials that die with it."""

from collections import deque

from rmtsweep.trial.unit import Task

DEATHS_ALONE = 2
KILLED = "the worker died each time it ran this trial alone; it may have run out of memory or of wall time"


def halves(task: Task) -> list[Task]:
    """A task of several trials as two."""
    if len(task) > 1:
        return [task[: len(task) // 2], task[len(task) // 2 :]]
    return [[half] for half in task[0].halves()]


class Suspects:
    """Single trials whose worker has died. Each is tried again with nothing else in flight."""

    def __init__(self) -> None:
        self.waiting: deque[Task] = deque()
        self.on_trial = False
        self._deaths = 0

    def try_next(self) -> Task:
        self.on_trial = True
        return self.waiting.popleft()

    def survived(self) -> None:
        self.on_trial, self._deaths = False, 0

    def died(self, task: Task) -> bool:
        """Note a death, and say whether the trial is now to blame."""
        if not self.on_trial:
            self.waiting.append(task)
            return False
        self.on_trial = False
        self._deaths += 1
        if self._deaths < DEATHS_ALONE:
            self.waiting.appendleft(task)
            return False
        self._deaths = 0
        return True
