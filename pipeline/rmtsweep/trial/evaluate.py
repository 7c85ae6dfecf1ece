"""Computing one unit: each draw once, each matrix once, and every measure on them."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import NotApplicableError, describe
from rmtsweep.core.parameters import Values
from rmtsweep.core.variables import DONE, FAILED, NOT_APPLICABLE
from rmtsweep.data.draws import Draws
from rmtsweep.linalg import device
from rmtsweep.linalg.threads import limit_to_one, using
from rmtsweep.measures.measure import Measure, PartlyApplicableError, StripStorage, Trials
from rmtsweep.strips.tiles import Keeper
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Unit


@dataclass
class TaskState:
    """The state that the thread which computes a task shares with the driver.

    `activity` says how far a kernel in strips has got. A task that `is_cancelled` starts no further trial. With
    `remote_keeper(unit, trials)`, a team of workers holds the strips.
    """

    activity: str = ""
    is_cancelled: bool = False
    remote_keeper: Callable[[Unit, Trials], Keeper] | None = None

    def report(self, activity: str) -> None:
        self.activity = activity


# It is set only in a thread of the driver's own process.
TASK_STATE: ContextVar[TaskState | None] = ContextVar("task_state", default=None)


def _grouped(indices: Iterable[int], arguments: Callable[[int], Values]) -> list[tuple[Values, list[int]]]:
    """Group the indices of settings that have the same arguments, so that each group is computed once."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for index in indices:
        groups.setdefault(tuple(arguments(index).items()), []).append(index)
    return [(dict(key), members) for key, members in groups.items()]


def _blank_outcome(study: Study, unit: Unit) -> Outcome:
    cells = {name: Cells.blank(study.measures[name].variables(study.model), unit.count) for name in unit.measures}
    return Outcome(cells, np.zeros(unit.count))


def failed_outcome(study: Study, unit: Unit, reason: str) -> Outcome:
    """Return an outcome in which every trial of a unit has failed for this reason."""
    outcome = _blank_outcome(study, unit)
    outcome.seconds[:] = np.nan
    for cells in outcome.cells.values():
        cells.put(np.arange(unit.count), FAILED, reason, {})
    return outcome


def _drawn_ahead(batches: Iterator[Draws]) -> Iterator[Draws]:
    """Yield each batch while a thread draws the next. A draw that fails there fails again in its own trial."""
    with ThreadPoolExecutor(1, initializer=limit_to_one) as thread:
        before = next(batches)
        for draws in batches:
            drawing = thread.submit(getattr, draws, "x")
            yield before
            before = draws
            wait([drawing])
        yield before


def evaluate(study: Study, unit: Unit) -> Outcome:
    """Compute a unit. A trial that raises is marked in the outcome, and the others go on."""
    population = study.source.population(unit.values)
    groups = _grouped(range(len(unit.settings)), lambda index: study.point(population, unit.settings[index]).setting)
    evaluation = _Evaluation(study, unit, _blank_outcome(study, unit), TASK_STATE.get() or TaskState())
    columns = np.arange(len(unit.repeats))

    # Where the draw is fixed and the model has no weights, every repeat is repeat 0, but for a random measure.
    constant = [group for group in groups if population.fixed and not study.model.is_random(group[0])]
    varying = [group for group in groups if not population.fixed or study.model.is_random(group[0])]
    random = [name for name in unit.measures if study.measures[name].is_random]
    # The eigensolvers and the measures raise on what is not finite, which says more than a warning on a worker.
    with np.errstate(all="ignore"), using(unit.threads), device.using(unit.device):
        once = [name for name in unit.measures if name not in random]
        evaluation.batch(Draws(population, study.seed, [0]), constant, columns, once)
        parts = np.array_split(columns, math.ceil(len(columns) / unit.batch))
        batches = (Draws(population, study.seed, unit.repeats[part[0] : part[-1] + 1]) for part in parts)
        is_ahead = device.takes(population.n) and study.model.embeds
        for part, draws in zip(parts, _drawn_ahead(batches) if is_ahead else batches, strict=True):
            evaluation.batch(draws, varying, part, unit.measures)
            evaluation.batch(draws, constant, part, random)
    return evaluation.outcome


@dataclass(frozen=True)
class _Evaluation:
    study: Study
    unit: Unit
    outcome: Outcome
    state: TaskState

    def _rows(self, indices: list[int], columns: Array) -> Array:
        return np.array(indices)[:, None] * len(self.unit.repeats) + columns

    def _trials(self, draws: Draws, setting: Values) -> Trials:
        study, unit, state = self.study, self.unit, self.state
        remote = partial(state.remote_keeper, unit) if state.remote_keeper else None
        storage = StripStorage(unit.room, remote, state.report)
        return Trials(draws.population, study.model, setting, "spectrum" in study.measures, draws, storage=storage)

    def _by_arguments(self, measure: Measure, indices: list[int]) -> list[tuple[Values, list[int]]]:
        return _grouped(indices, lambda index: measure.arguments(self.unit.settings[index]))

    def batch(
        self, draws: Draws, groups: Sequence[tuple[Values, list[int]]], columns: Array, measures: Sequence[str]
    ) -> None:
        for setting, indices in groups if measures else ():
            if self.state.is_cancelled:
                return
            began, rows, trials = time.perf_counter(), self._rows(indices, columns), self._trials(draws, setting)
            for name in measures:
                measure = self.study.measures[name]
                for own, members in self._by_arguments(measure, indices):
                    self._measure(measure, trials, own, self._rows(members, columns))
            self.outcome.seconds[rows] += (time.perf_counter() - began) / rows.size
            self.state.activity = ""

    def _measure(self, measure: Measure, trials: Trials, own: Values, rows: Array) -> None:
        cells, draws = self.outcome.cells[measure.name], trials.draws
        try:
            cells.put(rows, DONE, "", measure.compute(trials, **own))
            return
        except NotApplicableError as error:
            status, note = NOT_APPLICABLE, str(error)
            results = error.results if isinstance(error, PartlyApplicableError) else {}
        except (Exception, SystemExit) as error:
            status, note, results = FAILED, describe(error), {}
        if len(draws) == 1:
            cells.put(rows, status, note, results)
            return
        # The cause may lie in one draw of the batch.
        for index, repeat in enumerate(draws.repeats):
            alone = self._trials(Draws(draws.population, draws.seed, [repeat]), trials.setting)
            self._measure(measure, alone, own, rows[:, [index]])
