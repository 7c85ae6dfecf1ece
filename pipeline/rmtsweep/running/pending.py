"""The cells of one study that a run has yet to send to workers."""

from collections.abc import Iterator, Mapping

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.strips.costs import StripCost
from rmtsweep.trial.costs import Costs, RepeatCost
from rmtsweep.trial.unit import Unit


class Pending:
    """The pending cells of one study, either of its measures with repeats or of those that are `per_point`.

    `points` has the archive's flat index for each population and setting. `wanted` has, for each measure, a mask of the
    archive's points by repeats; what this study takes from it is cleared, so that no other takes it too.
    """

    def __init__(self, number: int, costs: Costs, per_point: bool, points: Array, wanted: Mapping[str, Array]) -> None:
        self.costs, self.per_point, self.number, self._points = costs, per_point, number, points
        self.measures = [name for name, one in costs.study.measures.items() if one.per_point == per_point]
        # For each population, setting and repeat, one bit for each measure that it lacks.
        bits = np.min_scalar_type(2 ** len(self.measures) - 1)
        self.needs = np.zeros((*points.shape, wanted[self.measures[0]].shape[1]), bits)
        for bit, name in enumerate(self.measures):
            self.needs |= wanted[name][points].astype(bits) << bit
            wanted[name][points] = False

        trials, draws = np.count_nonzero(self.needs, axis=2), self.needs.any(axis=1).sum(axis=1)
        self.count, self.populations = int(trials.sum()), np.flatnonzero(draws)
        self.seconds = self.stored = 0.0
        # Each cost of kernels in strips, with that of its repeat, and the number of trials that have it.
        self.in_strips: list[tuple[StripCost, RepeatCost, int]] = []
        for shape, cost in enumerate(costs.by_shape[per_point]):
            of_shape = costs.shapes == shape
            of_setting = trials[of_shape].sum(axis=0)
            self.seconds += float(of_setting @ cost.seconds + draws[of_shape].sum() * cost.shared_seconds)
            self.stored += float(of_setting @ cost.stored)
            by_matrix = {cost.matrix[at]: (one, cost, int(of_setting[at])) for at, one in cost.strips.items()}
            self.in_strips += [entry for entry in by_matrix.values() if entry[2]]

    def cost(self, population: int) -> RepeatCost:
        return self.costs.by_shape[self.per_point][self.costs.shapes[population]]

    def repeat_seconds(self) -> Array:
        """Return the time of one repeat of each population that has work."""
        of_shape = np.array([cost.unit_seconds() for cost in self.costs.by_shape[self.per_point]])
        return of_shape[self.costs.shapes[self.populations]]

    def first_points(self) -> Array:
        """Return the archive's index of the first point of each population that has work."""
        return self._points[self.populations, 0]

    def rectangles(self, population: int, stripe: slice = slice(0, None)) -> Iterator[tuple[Array, Array]]:
        """Yield the settings and repeats of each set of trials that lack the same measures, ordered by matrix."""
        groups: dict[tuple[bytes, object], list[int]] = {}
        cost = self.cost(population)
        for setting in np.argsort(cost.matrix, kind="stable").tolist():
            # Kernels in strips share nothing but their draw, so each is a unit of its own.
            apart = (cost.matrix[setting], cost.strips[setting].measures) if setting in cost.strips else None
            groups.setdefault((self.needs[population, setting, stripe].tobytes(), apart), []).append(setting)
        for settings in groups.values():
            needs = self.needs[population, settings[0], stripe].copy()
            for bits in np.unique(needs[needs > 0]):
                yield np.array(settings), stripe.start + np.flatnonzero(needs == bits)

    def claim(self, population: int, settings: Array, repeats: Array) -> Unit:
        """Return the unit of a rectangle, or of a part of one, and mark its trials as no longer pending."""
        cost, bits = self.cost(population), int(self.needs[population, settings[0], repeats[0]])
        self.needs[population][np.ix_(settings, repeats)] = 0
        measures = tuple(name for bit, name in enumerate(self.measures) if bits >> bit & 1)
        strips, first, last = cost.strips.get(int(settings[-1])), int(repeats[0]), int(repeats[-1])
        return Unit(
            self.costs.study.populations.point(int(population)),
            [self.costs.settings[index] for index in settings],
            range(first, last + 1) if last - first < len(repeats) else repeats.tolist(),
            measures,
            batch=cost.batch,
            study=self.number,
            points=self._points[population, settings].tolist(),
            seconds=len(repeats) * cost.unit_seconds(settings),
            memory=cost.memory,
            strips=strips if strips and set(measures).intersection(strips.measures) else None,
        )
