"""What all trials of a sweep have in common, and the evaluation of one work unit. No sweep machinery is imported."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtsweep.arrays import Array
from rmtsweep.cells import Cells
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population, Source
from rmtsweep.errors import NotApplicableError, describe
from rmtsweep.measures.measure import Case, Measure, PartlyApplicableError, Trials
from rmtsweep.models.model import Model
from rmtsweep.parameters import Values
from rmtsweep.variables import DONE, FAILED, NOT_APPLICABLE


@dataclass(frozen=True, eq=False)
class Study:
    seed: int
    source: Source
    model: Model
    measures: Mapping[str, Measure]

    def case(self, population: Population, setting: Values) -> Case:
        return Case(population, self.model, self.model.resolve(setting, population), "spectrum" in self.measures)


@dataclass(frozen=True, eq=False)
class Unit:
    """Some measures, at one data point, for every pair of these settings and repeats.

    `batch` repeats are computed at a time, on `threads` cores. Neither changes a number.
    """

    point: Values
    settings: Sequence[Values]
    repeats: Sequence[int]
    measures: tuple[str, ...]
    batch: int = 1
    threads: int = 1


@dataclass(frozen=True)
class Outcome:
    """One row for each trial of a unit: setting by setting, then repeat by repeat."""

    cells: dict[str, Cells]
    seconds: Array


def arguments(measure: Measure, setting: Values) -> dict[str, Any]:
    """The values of a measure's own parameters."""
    return {parameter.name: setting[parameter.name] for parameter in measure.parameters}


def blank_outcome(study: Study, unit: Unit) -> Outcome:
    count = len(unit.settings) * len(unit.repeats)
    cells = {name: Cells.blank(study.measures[name].variables(study.model), count) for name in unit.measures}
    return Outcome(cells, np.zeros(count))


def evaluate(study: Study, unit: Unit) -> Outcome:
    """Compute a unit. A trial that raises is marked in the outcome, and the others go on."""
    population = study.source.population(unit.point)
    alike: dict[tuple[Any, ...], list[int]] = {}
    for index, setting in enumerate(unit.settings):
        alike.setdefault(tuple(study.case(population, setting).setting.items()), []).append(index)
    groups = [(dict(key), indices) for key, indices in alike.items()]
    evaluation = _Evaluation(study, unit, blank_outcome(study, unit))
    columns = np.arange(len(unit.repeats))

    # Where the draw is fixed and the model has no weights, every repeat is repeat 0.
    constant = [group for group in groups if population.fixed and not study.model.is_random(group[0])]
    varying = [group for group in groups if not population.fixed or study.model.is_random(group[0])]
    # The eigensolvers and the measures raise on what is not finite, which says more than a warning on a worker.
    with np.errstate(all="ignore"):
        evaluation.batch(Draws(population, study.seed, [0], unit.threads), constant, columns)
        for start in range(0, len(columns), unit.batch):
            part = slice(start, start + unit.batch)
            evaluation.batch(Draws(population, study.seed, unit.repeats[part], unit.threads), varying, columns[part])
    return evaluation.outcome


@dataclass(frozen=True)
class _Evaluation:
    study: Study
    unit: Unit
    outcome: Outcome

    def _rows(self, indices: list[int], columns: Array) -> Array:
        return np.array(indices)[:, None] * len(self.unit.repeats) + columns

    def _trials(self, draws: Draws, setting: Values) -> Trials:
        return Trials(draws.population, self.study.model, setting, "spectrum" in self.study.measures, draws)

    def batch(self, draws: Draws, groups: Sequence[tuple[Values, list[int]]], columns: Array) -> None:
        for setting, indices in groups:
            began = time.perf_counter()
            trials = self._trials(draws, setting)
            for name in self.unit.measures:
                measure = self.study.measures[name]
                alike: dict[tuple[Any, ...], list[int]] = {}
                for index in indices:
                    alike.setdefault(tuple(arguments(measure, self.unit.settings[index]).items()), []).append(index)
                for own, members in alike.items():
                    self._measure(measure, trials, dict(own), self._rows(members, columns))
            rows = self._rows(indices, columns)
            self.outcome.seconds[rows] = (time.perf_counter() - began) / rows.size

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
            alone = self._trials(Draws(draws.population, draws.seed, [repeat], draws.threads), trials.setting)
            self._measure(measure, alone, own, rows[:, [index]])
