"""The work that a run has left, cut into tasks as they are needed, longest first.

Times are nominal, as the cost model gives them. `pace` turns them into seconds on the workers at hand.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from rmtsweep.clusters.team.placement import largest_team
from rmtsweep.core.arrays import Array
from rmtsweep.running.pending import Pending
from rmtsweep.running.slabs import Slabs
from rmtsweep.trial.costs import RepeatCost
from rmtsweep.trial.unit import Task, Unit, task_seconds

# A task outweighs the milliseconds of its future, and loses little when it is interrupted.
TASK_SECONDS = 6.0
# The first and the last tasks are this short, and a unit is not split between its settings below the second figure.
LEAST_TASK_SECONDS, WHOLE_UNIT_SECONDS = 0.1, 0.6
TASKS_PER_SECOND = 25
LONGEST_UNIT_SECONDS = 8.0
TASK_BYTES, SLAB_BYTES = 16 * 2**20, 24 * 2**20
TASK_UNITS = 500
PROBES = 24


def split_settings(cost: RepeatCost, settings: Array, seconds: float) -> list[Array]:
    """Cut settings into even pieces whose repeats each take about `seconds` at most. No matrix is in two pieces."""
    # A weight of one fills a piece, by its time or by the size of its results.
    weights = np.maximum(cost.seconds / seconds, cost.stored / TASK_BYTES)
    total = weights[settings].sum()
    if total <= 1:
        return [settings]
    each = total / math.ceil(total - 1e-9)
    pieces: list[list[int]] = [[]]
    placed = 0.0
    for _, group in itertools.groupby(settings, key=cost.matrix.__getitem__):
        members = list(group)
        weight = weights[members].sum()
        # A matrix goes to the piece in which its middle falls.
        if pieces[-1] and placed + weight / 2 >= each * len(pieces):
            pieces.append([])
        pieces[-1] += members
        placed += weight
    return [np.array(piece) for piece in pieces]


class Schedule:
    """The tasks that a run has left, which start short and double as their times come in.

    `count` is the number of trials and of points of per-point measures, and `trials` that of trials alone.
    `seconds_left` is the time of the units that are in no task yet. With `unknown_cost`, as of a user's function, tasks
    start at one repeat. Once it knows the archive's `slabs`, it cuts quick trials along them.
    """

    def __init__(self, pending: Sequence[Pending], *, unknown_cost: bool) -> None:
        self.pending = [part for part in pending if part.count]
        self.count = sum(part.count for part in self.pending)
        self.trials = sum(part.count for part in self.pending if not part.per_point)
        self.seconds = sum(part.seconds for part in self.pending)
        self.stored = sum(part.stored for part in self.pending)
        self._nominal = self._measured = 1e-6
        # The longest that tasks may be so far.
        self._ramp = 0 if unknown_cost else LEAST_TASK_SECONDS
        self._slots, self._running_seconds = 1, 0.0
        self.seconds_left, self._last_task = self.seconds, 0.0
        self.slabs: Slabs | None = None
        self._current: tuple[Pending, int] | None = None
        self._units = self._cut()

    @property
    def pace(self) -> float:
        """Return measured over nominal time, with recent tasks counting most."""
        return self._measured / self._nominal

    @property
    def width(self) -> int:
        """Return the most cores that the work could keep busy."""
        in_strips = (entry for part in self.pending for entry in part.in_strips)
        return self.count + sum(largest_team(strips) - 1 for strips, _, _ in in_strips)

    def observe(self, nominal: float, measured: float) -> None:
        self._nominal = 0.7 * self._nominal + nominal
        self._measured = 0.7 * self._measured + measured
        self._ramp = min(max(2 * self._ramp, LEAST_TASK_SECONDS), LONGEST_UNIT_SECONDS)

    def needs(self, measure: str) -> bool:
        """Say whether any cell of a measure is left."""
        parts = (part for part in self.pending if measure in part.measures)
        return any((part.needs >> part.measures.index(measure) & 1).any() for part in parts)

    def is_ending(self, slots: int) -> bool:
        """Say whether so little is left that a task queued behind another could leave a worker idle at the end."""
        return self.seconds_left < 2 * slots * self._last_task

    def next_task(self, slots: int, running_seconds: float = 0.0) -> Task:
        """Return the next task, or an empty one at the end. The tasks in flight still need `running_seconds`."""
        self._slots, self._running_seconds = slots, running_seconds
        task: Task = []
        self._last_task = 0.0
        for units in self._units:
            task += units
            self._last_task += task_seconds(units)
            if task and (self._last_task >= self._task_time() / 2 or len(task) >= TASK_UNITS):
                break
        return task

    def probes(self) -> list[Task]:
        """Take a few trials from all over what has not been started, to tell a bad corner from a bad sweep."""
        rng, tasks = np.random.default_rng(0), []
        for part in self.pending:
            untouched = np.flatnonzero(part.needs.any(axis=(1, 2))).tolist()
            untouched = [population for population in untouched if (part, population) != self._current]
            for population in rng.permutation(untouched)[:PROBES]:
                settings, repeats = next(part.rectangles(population))
                tasks.append([part.claim(population, np.sort(rng.permutation(settings)[:PROBES]), repeats[:1])])
        return tasks

    def _task_time(self) -> float:
        """Return the nominal time of the next task.

        Tasks lengthen on a large cluster, so that the driver keeps up, and shrink at the end, so that all workers
        finish together.
        """
        longest = min(max(TASK_SECONDS, self._slots / TASKS_PER_SECOND), self._ramp)
        third_of_a_share = self.seconds_left * self.pace / (3 * self._slots)
        return min(max(third_of_a_share, LEAST_TASK_SECONDS, self._slots / TASKS_PER_SECOND / 6), longest) / self.pace

    def _repeat_time(self) -> float:
        """Return the most that one repeat of a unit should take. More would be long, or leave workers idle."""
        # Each piece of a split unit pays again for what the settings share, so a small excess is left whole.
        share = 1.2 * (self.seconds_left + self._running_seconds) / self._slots
        return min(max(share, WHOLE_UNIT_SECONDS / self.pace), LONGEST_UNIT_SECONDS / self.pace)

    def _longest_first(self, stripe: int) -> Iterator[list[tuple[Pending, int]]]:
        """Yield every population that has work, longest first. Predictions come after trials.

        The populations of one chunk come together, if so many repeats of them all could be one task.
        """
        owners = np.repeat(np.arange(len(self.pending)), [len(part.populations) for part in self.pending])
        populations = np.concatenate([part.populations for part in self.pending])
        seconds = np.concatenate([part.repeat_seconds() for part in self.pending])
        per_point = np.array([part.per_point for part in self.pending])[owners]
        groups = np.arange(len(seconds))
        if self.slabs:
            chunks = self.slabs.chunks(np.concatenate([part.first_points() for part in self.pending]))
            _, first, chunks = np.unique(2 * chunks + per_point, return_index=True, return_inverse=True)
            is_quick = np.bincount(chunks, seconds) * stripe <= LONGEST_UNIT_SECONDS
            groups = np.where(is_quick[chunks] & ~per_point, first[chunks], groups)
        longest = np.zeros(len(seconds))
        np.maximum.at(longest, groups, seconds)
        for _, members in itertools.groupby(np.lexsort((-seconds, groups, -longest[groups], per_point)), groups.item):
            yield [(self.pending[owners[index]], int(populations[index])) for index in members]

    def _cut(self) -> Iterator[Task]:
        """Yield the units, one at a time or a slab at a time."""
        repeats = max((part.needs.shape[2] for part in self.pending), default=0)
        stripe = min(self.slabs.stripe, repeats) if self.slabs else repeats
        for group in self._longest_first(stripe) if self.pending else ():
            start = 0
            while start < group[0][0].needs.shape[2]:
                count = self._stripes_in_a_slab(group, stripe)
                part_of_repeats = slice(start, start := start + max(count, 1) * stripe)
                if self.slabs and count:
                    yield self.slabs.sealing(
                        [
                            self._claim(part, population, *rectangle)
                            for part, population in group
                            for rectangle in part.rectangles(population, part_of_repeats)
                        ]
                    )
                else:
                    yield from ([unit] for member in group for unit in self._loose(*member, part_of_repeats))

    def _claim(self, part: Pending, population: int, settings: Array, repeats: Array) -> Unit:
        unit = part.claim(population, settings, repeats)
        self.seconds_left -= unit.seconds
        return unit

    def _stripes_in_a_slab(self, group: Sequence[tuple[Pending, int]], stripe: int) -> int:
        """Return how many stripes of repeats of these populations fill a task, or 0 if one would be too much."""
        costs = [part.cost(population) for part, population in group]
        seconds = stripe * sum(cost.unit_seconds() for cost in costs)
        stored = stripe * sum(cost.stored.sum() for cost in costs)
        # A slab may be longer than other tasks, while it leaves no worker idle.
        longest = min(self._ramp / self.pace, self.seconds_left / self._slots)
        if group[0][0].per_point or seconds > max(longest, self._task_time()):
            return 0
        return int(min(max(self._task_time() / seconds, 1), SLAB_BYTES / stored))

    def _loose(self, part: Pending, population: int, stripe: slice) -> Iterator[Unit]:
        self._current, cost = (part, population), part.cost(population)
        for settings, repeats in part.rectangles(population, stripe):
            while len(repeats):
                pieces = split_settings(cost, settings, self._repeat_time())
                count = self._repeats_in_a_unit(cost, pieces[0])
                yield from (self._claim(part, population, piece, repeats[:count]) for piece in pieces)
                repeats = repeats[count:]

    def _repeats_in_a_unit(self, cost: RepeatCost, settings: Array) -> int:
        """Return the number of repeats that fill a task, in whole batches."""
        count = int(min(self._task_time() / cost.unit_seconds(settings), TASK_BYTES / cost.stored[settings].sum()))
        return count - count % cost.batch if count > cost.batch else max(count, 1)
