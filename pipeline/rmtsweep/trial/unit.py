"""A unit: the trials that one worker computes together, since they share their draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.parameters import Values
from rmtsweep.strips.costs import StripCost


@dataclass(frozen=True, eq=False)
class Unit:
    """Some measures of the population with these `values`, for every pair of these settings and repeats.

    `batch` repeats are computed at a time, on `threads` cores, which changes no bit. A `device` changes the last ones.
    `study` counts among the studies of the run, and `points` has each setting's flat index in the archive's
    grid. `seconds` and `memory` (in bytes) are nominal.

    Large kernels have `strips`, which may take `room` bytes for each core. With a `team` they are spread over that many
    cores of the cluster. The trials of a unit that `is_remainder` are counted by another, with their other measures.

    The units of a slab share a `sealer`, which turns their outcomes into the archive's files.
    """

    values: Values
    settings: Sequence[Values]
    repeats: Sequence[int]
    measures: tuple[str, ...]
    batch: int = 1
    threads: int = 1
    device: str | None = None
    study: int = 0
    points: Sequence[int] = ()
    seconds: float = 0.0
    memory: float = 0.0
    strips: StripCost | None = None
    room: float = 0.0
    team: int = 0
    is_remainder: bool = False
    sealer: "Callable[[Sequence[Unit], list[Outcome]], list[Outcome]] | None" = None

    @property
    def count(self) -> int:
        return len(self.settings) * len(self.repeats)

    def computes_as(self, other: "Unit") -> bool:
        """Say whether two units have the same trials and measures, on the same device."""
        mine, theirs = (
            (one.study, one.values, list(one.settings), list(one.repeats), one.measures, one.device)
            for one in (self, other)
        )
        return mine == theirs

    def indices(self, columns: int) -> Array:
        """Return the flat index of each trial, in an archive with so many cells at each point."""
        return np.add.outer(np.multiply(self.points, columns), self.repeats).ravel()


@dataclass(frozen=True)
class Outcome:
    """The cells of a unit by measure, with one row for each trial: setting by setting, then repeat by repeat."""

    cells: dict[str, Cells]
    seconds: Array


# What is sent to a worker at once. Its units run one after another.
Task = list[Unit]


def task_seconds(task: Task) -> float:
    return sum(unit.seconds for unit in task)


def task_memory(task: Task) -> float:
    return max(unit.memory for unit in task)


def task_count(task: Task) -> int:
    return sum(unit.count for unit in task)


def halves(task: Task) -> list[Task]:
    """Cut a task of several trials in two: between its units, or else its settings, or else its repeats."""
    if len(task) > 1:
        return [task[: len(task) // 2], task[len(task) // 2 :]]
    [unit] = task
    if len(unit.settings) > 1:
        middle = len(unit.settings) // 2
        parts = (slice(middle), slice(middle, None))
        units = [replace(unit, settings=unit.settings[part], points=unit.points[part]) for part in parts]
    else:
        middle = len(unit.repeats) // 2
        units = [replace(unit, repeats=repeats) for repeats in (unit.repeats[:middle], unit.repeats[middle:])]
    return [[replace(half, seconds=unit.seconds * half.count / unit.count)] for half in units]
