"""The work that a sweep has left, cut into tasks as they are needed, longest first."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.arrays import Array
from rmtsweep.study import Unit
from rmtsweep.sweep.survey import Survey, Workload
from rmtsweep.variables import finished

# A task outweighs the few milliseconds of its future, and loses little when it is interrupted.
TASK_SECONDS = 0.6
TASKS_PER_SECOND = 25
LONGEST_UNIT_SECONDS = 8.0
TASK_BYTES = 16 * 2**20
PROBES = 24


def task_seconds(slots: int) -> float:
    """Tasks lengthen on a large cluster, so that the driver keeps up."""
    return min(max(TASK_SECONDS, slots / TASKS_PER_SECOND), LONGEST_UNIT_SECONDS)


@dataclass(frozen=True, eq=False)
class Work:
    """A unit, with the flat index in the archive's grid of each of its settings, its nominal time and its memory."""

    unit: Unit
    points: Array
    seconds: float
    memory: float
    per_point: bool

    @property
    def count(self) -> int:
        return len(self.points) * len(self.unit.repeats)

    def halves(self) -> list["Work"]:
        unit = self.unit
        if len(unit.settings) > 1:
            middle = len(unit.settings) // 2
            parts = [
                replace(self, unit=replace(unit, settings=unit.settings[part]), points=self.points[part])
                for part in (slice(middle), slice(middle, None))
            ]
        else:
            middle = len(unit.repeats) // 2
            parts = [
                replace(self, unit=replace(unit, repeats=repeats))
                for repeats in (unit.repeats[:middle], unit.repeats[middle:])
            ]
        return [replace(part, seconds=self.seconds * part.count / self.count) for part in parts]


Task = list[Work]


def task_memory(task: Task) -> float:
    """Its units run one after another."""
    return max(work.memory for work in task)


class Pace:
    """Measured over nominal time. Tasks start short; at one repeat if a user's function may take any time."""

    def __init__(self, *, unknown: bool) -> None:
        self._nominal = self._measured = 1e-6
        self.trust = 0 if unknown else 1 / 8

    @property
    def factor(self) -> float:
        return self._measured / self._nominal

    def observe(self, nominal: float, measured: float) -> None:
        self._nominal = 0.7 * self._nominal + nominal
        self._measured = 0.7 * self._measured + measured
        self.trust = min(max(2 * self.trust, 1 / 8), 1)


class Backlog:
    """The unfinished cells of the measures with repeats, or of those without.

    `needs` has shape (data points, settings, repeats), and a bit for each measure.
    """

    def __init__(
        self, survey: Survey, per_point: bool, request: Request, manifest: Manifest, statuses: Mapping[str, Array]
    ) -> None:
        sweep = survey.sweep
        self.survey, self.per_point = survey, per_point
        self.measures = [name for name, one in sweep.study.measures.items() if one.per_point == per_point]
        of_data = survey.points.values.keys()
        self._point_offsets = manifest.grid.offsets(request.placed.restricted(of_data))
        self._setting_offsets = manifest.grid.offsets(request.placed.restricted(request.placed.values.keys() - of_data))
        rows = self._point_offsets[:, None] + self._setting_offsets
        columns = 1 if per_point else sweep.repeats
        self.needs = np.zeros((*rows.shape, columns), np.min_scalar_type(2 ** len(self.measures) - 1))
        for bit, name in enumerate(self.measures):
            held = statuses[name].reshape(manifest.grid.size, manifest.columns(name))[rows, :columns]
            self.needs |= (~finished(held)).astype(self.needs.dtype) << bit

        self.workloads = survey.workloads[per_point]
        counts, draws = np.count_nonzero(self.needs, axis=2), self.needs.any(axis=1).sum(axis=1)
        self.count = int(counts.sum())
        self.seconds = self.stored = 0.0
        for kind, load in enumerate(self.workloads):
            alike = survey.kinds == kind
            settings = counts[alike].sum(axis=0)
            self.seconds += float(settings @ load.seconds + draws[alike].sum() * load.shared_seconds)
            self.stored += float(settings @ load.stored)
        pending = np.flatnonzero(draws)
        longest = np.array([load.repeat_seconds() for load in self.workloads])
        self.points = pending[np.argsort(-longest[survey.kinds[pending]], kind="stable")]

    def workload(self, point: int) -> Workload:
        return self.workloads[self.survey.kinds[point]]

    def claim(self, point: int, settings: Array, repeats: Array) -> Work:
        """The work of cells that all need the same measures. They are not handed out again."""
        load, cells = self.workload(point), np.ix_(settings, repeats)
        bits = int(self.needs[point, settings[0], repeats[0]])
        self.needs[point][cells] = 0
        unit = Unit(
            self.survey.points.point(int(point)),
            [self.survey.settings[index] for index in settings],
            repeats.tolist(),
            tuple(name for bit, name in enumerate(self.measures) if bits >> bit & 1),
            load.batch,
        )
        seconds = len(repeats) * load.repeat_seconds(settings)
        points = self._point_offsets[point] + self._setting_offsets[settings]
        return Work(unit, points, seconds, load.memory, self.per_point)

    def rectangles(self, point: int) -> Iterator[tuple[Array, Array]]:
        """The settings and repeats of each set of cells that need the same measures."""
        alike: dict[bytes, list[int]] = {}
        for index in np.argsort(self.workload(point).matrix, kind="stable"):
            alike.setdefault(self.needs[point, index].tobytes(), []).append(index)
        for settings in alike.values():
            row = self.needs[point, settings[0]].copy()
            for bits in np.unique(row[row > 0]):
                yield np.array(settings), np.flatnonzero(row == bits)


class Schedule:
    def __init__(self, survey: Survey, request: Request, manifest: Manifest, statuses: Mapping[str, Array]) -> None:
        self.survey = survey
        self.backlogs = [Backlog(survey, kind, request, manifest, statuses) for kind in sorted(survey.workloads)]
        self.count = sum(backlog.count for backlog in self.backlogs)
        self.trials = sum(backlog.count for backlog in self.backlogs if not backlog.per_point)
        self.seconds = sum(backlog.seconds for backlog in self.backlogs)
        self.stored = sum(backlog.stored for backlog in self.backlogs)
        self.pace = Pace(unknown=bool(survey.sweep.functions))
        # The driver keeps these current: the workers' slots, and the nominal time that tasks in flight still need.
        self.slots, self.underway = 1, 0.0
        self._left, self._last = self.seconds, 0.0
        self._current: tuple[Backlog, int] | None = None

    def _target(self) -> float:
        """The nominal time of the next task. Tasks shrink towards the end, so that all workers finish together."""
        longest = task_seconds(self.slots)
        share = self._left * self.pace.factor / (3 * self.slots)
        return min(max(share, longest / 6), longest) * self.pace.trust / self.pace.factor

    @property
    def ending(self) -> bool:
        """Whether so little is left that a task queued behind another could leave some worker idle at the end."""
        return self._left < 2 * self.slots * self._last

    def _split(self, load: Workload, settings: Array) -> list[Array]:
        """Cut settings between matrices, where one repeat of them all would be long or leave workers idle."""
        # Each piece pays again for what the settings share, so a small excess is left whole.
        share = max(1.2 * (self._left + self.underway) / self.slots, TASK_SECONDS / self.pace.factor)
        limit = min(LONGEST_UNIT_SECONDS / self.pace.factor, share)
        weight = np.maximum(load.seconds[settings] / limit, load.stored[settings] / TASK_BYTES)
        pieces = np.ceil(weight.sum() - 1e-9)
        firsts = np.flatnonzero(np.diff(load.matrix[settings], prepend=-1))
        middles = np.cumsum(weight)[firsts] - weight[firsts] / 2
        return np.split(settings, firsts[1:][np.diff((middles * pieces / weight.sum()).astype(int)) > 0])

    def _works(self) -> Iterator[Work]:
        for backlog in self.backlogs:
            for point in backlog.points:
                self._current = backlog, point
                load = backlog.workload(point)
                for settings, repeats in backlog.rectangles(point):
                    while len(repeats):
                        parts = self._split(load, settings)
                        each = load.repeat_seconds(parts[0])
                        take = max(int(min(self._target() / each, TASK_BYTES / load.stored[parts[0]].sum())), 1)
                        take -= take % load.batch if take > load.batch else 0
                        for part in parts:
                            work = backlog.claim(point, part, repeats[:take])
                            self._left -= work.seconds
                            yield work
                        repeats = repeats[take:]

    def tasks(self) -> Iterator[Task]:
        task: Task = []
        seconds = 0.0
        for work in self._works():
            task.append(work)
            seconds += work.seconds
            if seconds >= self._target() / 2 or len(task) >= 500:
                self._last = seconds
                yield task
                task, seconds = [], 0.0
        if task:
            yield task

    def probes(self) -> list[Task]:
        """A few trials from all over what has not been started, to tell a bad corner from a bad sweep."""
        backlog, rng = self.backlogs[0], np.random.default_rng(0)
        points = np.flatnonzero(backlog.needs.any(axis=(1, 2))).tolist()
        points = [point for point in points if (backlog, point) != self._current]
        tasks = []
        for point in rng.permutation(points)[:PROBES]:
            settings, repeats = next(backlog.rectangles(point))
            tasks.append([backlog.claim(point, np.sort(rng.permutation(settings)[:PROBES]), repeats[:1])])
        return tasks
