"""Choosing the cheapest trials that depend on a user's function: stored ones, or one that is yet to be computed."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rmtsweep.archive import inner
from rmtsweep.archive.alike import is_comparable
from rmtsweep.archive.copying import matching_points
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive
from rmtsweep.core.cells import Cells
from rmtsweep.core.parameters import Values
from rmtsweep.core.variables import DONE
from rmtsweep.sweep.costs import repeat_cost
from rmtsweep.sweep.definition import Sweep
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Unit

# So many stored trials of each function are chosen, or fewer if they took more than so many seconds.
COUNT, SECONDS = 3, 30.0


@dataclass(frozen=True)
class Sample:
    """A stored trial that depends on a `function`. The unit has the `seconds` that it took."""

    function: str
    archive: Archive
    label: str
    unit: Unit
    stored: dict[str, Cells]


def _named(study: Study, values: Values, names: Collection[str]) -> set[str]:
    """Those of these functions that the study's source, its model or the values refer to."""
    words = [study.model.name, *study.source.identity.values(), *values.values()]
    return {word for word in words if isinstance(word, str) and word in names}


def _is_unchanged(held: object, version: object) -> bool:
    return held == version or not is_comparable(held, version)


def _with_built_ins(study: Study, names: Collection[str]) -> Study:
    """A run that asks only for new measures is held against the stored ones."""
    parameters = study.grid.values.keys()
    more = {name: MEASURES[name] for name in MEASURES if name in names and name not in study.measures}
    more = {name: one for name, one in more.items() if all(own.name in parameters for own in one.parameters)}
    return replace(study, measures={**study.measures, **more}) if more else study


class Sampler:
    """For the sweeps of a run, with their `requests` in the terms of `union`. Units count among its `studies`."""

    def __init__(self, sweeps: Sequence[Sweep], requests: Sequence[Request], union: Manifest) -> None:
        self._union = union
        self._costs = [costs for sweep in sweeps for costs in sweep.costs]
        self._functions = [sweep.functions for sweep in sweeps for _ in sweep.studies]
        self.studies = [_with_built_ins(costs.study, union.measures) for costs in self._costs]
        self._kinds: dict[tuple[str, str], list[int]] = {}
        stretches = [
            points
            for sweep, request in zip(sweeps, requests, strict=True)
            for points in union.grid.offsets(request.grid).reshape(len(sweep.studies), -1)
        ]
        for number, points in enumerate(stretches):
            point = union.grid.point(int(points[0]))
            self._kinds.setdefault((point["data"], point["model"]), []).append(number)

    def _unit(self, function: str, values: Values, held: Manifest) -> Unit | None:
        """What a study can compute of the function's results at a point, which may lie outside the study's grid."""
        for number in self._kinds.get((values["data"], values["model"]), ()):
            study = self.studies[number]
            named = _named(study, values, self._union.functions)
            if not (named <= self._functions[number].keys() and study.grid.values.keys() <= values.keys()):
                continue
            stored = [one for name, one in study.measures.items() if name in held.measures]
            measures = [one.name for one in stored if _is_unchanged(held.measures[one.name].version, one.version)]
            if function not in named:
                measures = [name for name in measures if name == function]
            # Predictions are slow, and tell no more than the trials do.
            measures = [name for name in measures if not held.measures[name].per_point] or measures
            if measures:
                population = {name: values[name] for name in study.populations.values}
                setting = {name: values[name] for name in study.settings.values}
                return Unit(population, [setting], [0], tuple(measures), study=number)
        return None

    def _take(self, archive: Archive, measure: str, cell: int) -> Cells:
        """A stored cell, along the inner values that the run computes."""
        cells = archive.take(measure, np.array([cell]))
        for dim in archive.manifest.inner_dims([measure]):
            cells = inner.moved(cells, archive.manifest.inner_values[dim], self._union.inner_values[dim])
        return cells

    def stored(self, archive: Archive, functions: Collection[str]) -> Iterator[Sample]:
        held = archive.manifest
        statuses = {name: archive.whole(f"{name}_status", []) for name in held.measures}
        done = {name: (cells == DONE).reshape(held.grid.size, held.columns(name)) for name, cells in statuses.items()}
        times = archive.whole("seconds", []).reshape(held.grid.size, held.repeats)
        seconds = np.nan_to_num(np.fmin.reduce(times, axis=1, initial=np.nan))
        points = matching_points(held, statuses, self._union)
        has_results = np.any([cells.any(axis=1) for cells in done.values()], axis=0)
        known = np.flatnonzero((points >= 0) & has_results[points])
        cheapest = known[np.argsort(seconds[points[known]], kind="stable")]

        def samples(function: str) -> Iterator[Sample]:
            """A trial at each point, and then a second at each, and so on."""
            for rank, index in itertools.product(range(COUNT), cheapest):
                point = int(points[index])
                unit = self._unit(function, self._union.grid.point(int(index)), held)
                if unit is None:
                    continue
                repeats = np.flatnonzero(np.any([done[name][point] for name in unit.measures], axis=0))
                for repeat in repeats[rank : rank + 1].tolist():
                    cells = {name: point * held.columns(name) + repeat for name in unit.measures}
                    stored = {name: self._take(archive, name, cell) for name, cell in cells.items()}
                    stored = {name: one for name, one in stored.items() if one.status[0] == DONE}
                    if stored:
                        label = held.label(unit.measures[0], cells[unit.measures[0]])
                        unit = replace(unit, repeats=[repeat], measures=tuple(stored), seconds=float(seconds[point]))
                        yield Sample(function, archive, label, unit, stored)

        for function in [name for name in functions if name in held.functions]:
            spent = 0.0
            for sample in itertools.islice(samples(function), COUNT):
                if spent and spent + sample.unit.seconds > SECONDS:
                    break
                spent += sample.unit.seconds
                yield sample

    def memory(self, unit: Unit) -> float:
        study = self.studies[unit.study]
        per_point = study.measures[unit.measures[0]].per_point
        cost = repeat_cost(study, study.source.population(unit.values), unit.settings, per_point)
        return cost.memory / cost.batch

    def fresh(self, function: str) -> Unit | None:
        """The first trial of the run's smallest population that depends on a function."""
        units = []
        for number, costs in enumerate(self._costs):
            study, per_point = costs.study, min(costs.by_shape)
            seconds = [cost.unit_seconds() for cost in costs.by_shape[per_point]]
            shape = int(np.argmin(seconds))
            population = study.populations.point(int(np.argmax(costs.shapes == shape)))
            is_measure = function in study.measures
            settings = (one for one in costs.settings if is_measure or _named(study, {**population, **one}, [function]))
            measures = [name for name, one in study.measures.items() if one.per_point == per_point]
            for setting in itertools.islice(settings, 1):
                chosen = (function,) if is_measure else tuple(measures)
                units.append(Unit(population, [setting], [0], chosen, study=number, seconds=seconds[shape]))
        return min(units, key=lambda unit: unit.seconds, default=None)
