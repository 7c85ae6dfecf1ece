"""Choosing the cheapest trials that depend on a user's function: stored ones, or one that is yet to be computed."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from rmtsweep.archive import path_cells
from rmtsweep.archive.compatibility import is_changed
from rmtsweep.archive.copying import matching_points
from rmtsweep.archive.edits import Edits, points_using
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.parameters import Values
from rmtsweep.core.variables import DONE, FAILED
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.costs import Costs
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Unit

# So many stored trials of each function are chosen, or fewer if they took more than so many seconds.
COUNT, SECONDS = 3, 30.0
# Further ones are chosen for this long: one at each value of each axis and, where there is doubt, one at every point.
FURTHER_SECONDS, DOUBT_SECONDS = 1.0, 10.0
# What it takes to read a stored trial and to send it for.
OVERHEAD_SECONDS = 0.02


@dataclass(frozen=True)
class Sample:
    """A stored trial that depends on a `function`. The unit has the `seconds` that it took."""

    function: str
    archive: Archive
    label: str
    unit: Unit
    stored: dict[str, Cells]


def _named(study: Study, values: Values, names: Collection[str]) -> set[str]:
    """Return those of these functions that the study's source, its model or the values refer to."""
    words = [study.model.name, *study.source.identity.values(), *values.values()]
    return {word for word in words if isinstance(word, str) and word in names}


def _has_values(cell: Cells) -> bool:
    return any(np.isfinite(values).any() for values in cell.values.values() if values.dtype.kind == "f")


def _with_built_ins(study: Study, names: Collection[str]) -> Study:
    """Add the stored built-in measures to a study, so that a run which asks only for new ones is checked too."""
    parameters = study.grid.values.keys()
    more = {name: MEASURES[name] for name in MEASURES if name in names and name not in study.measures}
    more = {name: one for name, one in more.items() if all(own.name in parameters for own in one.parameters)}
    return replace(study, measures={**study.measures, **more}) if more else study


class Sampler:
    """A sampler chooses trials for the studies of a run, given each one's costs and flat indices in `union`.

    It chooses no stored result that the `edits` since its archive have outdated.
    """

    def __init__(self, indices: Mapping[Costs, Array], union: Manifest, edits: Callable[[Archive], Edits]) -> None:
        self._costs, self._union, self._edits = list(indices), union, edits
        self._kinds: dict[tuple[str, str], list[int]] = {}
        for number, points in enumerate(indices.values()):
            point = union.grid.point(int(points[0]))
            self._kinds.setdefault((point["data"], point["model"]), []).append(number)
        self.studies = [_with_built_ins(one.study, union.measures) for one in self._costs]

    def _unit(self, function: str, values: Values, held: Manifest) -> Unit | None:
        """Return a unit that computes a function's results at a point, which may lie outside every study's grid."""
        for number in self._kinds.get((values["data"], values["model"]), ()):
            study = self.studies[number]
            named = _named(study, values, self._union.functions)
            if not (named <= set(study.functions) and study.grid.values.keys() <= values.keys()):
                continue
            stored = [one for name, one in study.measures.items() if name in held.measures]
            measures = [one.name for one in stored if not is_changed(held.measures[one.name].version, one.version)]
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
        """Read a stored cell, along the values of each path that the run computes."""
        cells = archive.take(measure, np.array([cell]))
        for dim in archive.manifest.path_dims([measure]):
            cells = path_cells.moved(cells, archive.manifest.path_values[dim], self._union.path_values[dim])
        return cells

    def _spread(self, points: Array, *, every: bool) -> list[int]:
        """Put the first points in front, then the first at each value of each axis, and then perhaps all others."""
        places = np.unravel_index(points, self._union.grid.shape or (1,))
        firsts = np.sort(np.concatenate([np.unique(along, return_index=True)[1] for along in places]))
        return list(dict.fromkeys(np.r_[points[:COUNT], points[firsts], points[: len(points) * every]].tolist()))

    def stored(self, archive: Archive, functions: Collection[str], *, in_doubt: bool = False) -> Iterator[Sample]:
        """Choose stored trials of each function. A built-in measure may stand among them."""
        held = archive.manifest
        statuses = {name: archive.whole(f"{name}_status", []) for name in held.measures}
        # A cell along a path may hold values while it is pending.
        usable = {name: (archive.whole(f"{name}_digest", []) != 0) & (one != FAILED) for name, one in statuses.items()}
        usable = {name: one.reshape(held.grid.size, held.columns(name)) for name, one in usable.items()}
        edits = self._edits(archive)
        usable = {name: one & ~edits.points(name)[:, None] for name, one in usable.items()}
        done = {name: (one.reshape(usable[name].shape) == DONE).any(axis=1) for name, one in statuses.items()}
        times = archive.whole("seconds", []).reshape(held.grid.size, held.repeats)
        seconds = np.nan_to_num(np.fmin.reduce(times, axis=1, initial=np.nan))
        points = matching_points(held, statuses, self._union)

        def sample(function: str, index: int, turn: int) -> Sample | None:
            """Take a trial at a point, from its last repeat in the first turn, and so on."""
            point, unit = int(points[index]), self._unit(function, self._union.grid.point(index), held)
            repeats = np.flatnonzero(np.any([usable[name][point] for name in unit.measures], axis=0)) if unit else ()
            if unit is None or turn >= len(repeats):
                return None
            repeat = int(repeats[-1 - turn])
            cells = {name: point * held.columns(name) + repeat for name in unit.measures if usable[name][point, repeat]}
            stored = {name: self._take(archive, name, cell) for name, cell in cells.items()}
            if not (stored := {name: one for name, one in stored.items() if _has_values(one)}):
                return None
            unit = replace(unit, repeats=[repeat], measures=tuple(stored), seconds=float(seconds[point]))
            return Sample(function, archive, held.label(unit.measures[0], cells[unit.measures[0]]), unit, stored)

        for function in [name for name in functions if name in {*held.functions, *held.measures} - edits.names]:
            names = [function] if function in held.measures else held.measures
            has_results = np.any([usable[name].any(axis=1) for name in names], axis=0)
            is_done = np.any([done[name] for name in names], axis=0)
            depends = points_using(self._union, function) | (function in self._union.measures)
            known = np.flatnonzero((points >= 0) & has_results[points] & depends)
            cheapest = known[np.lexsort((seconds[points[known]], ~is_done[points[known]]))]
            turns = [(index, 0) for index in self._spread(cheapest, every=in_doubt)]
            turns += [(index, turn) for turn in range(1, COUNT) for index in cheapest[:COUNT].tolist()]
            count, spent = 0, 0.0
            for index, turn in turns:
                limit = SECONDS if count < COUNT else 0 if turn else DOUBT_SECONDS if in_doubt else FURTHER_SECONDS
                cost = seconds[points[index]] + OVERHEAD_SECONDS
                if (not count or spent + cost <= limit) and (found := sample(function, index, turn)):
                    count, spent = count + 1, spent + cost
                    yield found

    def fresh(self, function: str) -> Unit | None:
        """Return the first trial of the run's smallest population that depends on a function."""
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
