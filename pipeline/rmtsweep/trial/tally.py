"""What a summary needs of some cells, in a form that can be added up. A worker makes it, or else a reader."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.variables import FAILED, NOT_APPLICABLE, Variable
from rmtsweep.measures.clustering import BOTTOM

LARGEST = "largest_eigenvalue"
LARGEST_VARIABLE = Variable(LARGEST, "largest eigenvalue", importance=-1)
TOP_ALIGNMENT = Variable("top alignment", "greatest alignment of the top eigenvectors")


class Moments(NamedTuple):
    """The count, mean and sum of squared deviations, with a row for each point and a column for each path value."""

    counts: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, starts: Array, inverse: Array) -> "Moments":
        present = ~np.isnan(values)
        counts = np.add.reduceat(present, starts, dtype=float)
        # An infinite threshold has a mean, and no spread.
        with np.errstate(invalid="ignore", over="ignore"):
            mean = np.add.reduceat(np.where(present, values, 0), starts) / counts
            return cls(counts, mean, np.add.reduceat(np.where(present, values - mean[inverse], 0) ** 2, starts))

    def add(self, points: Array, other: "Moments") -> None:
        """Take in further trials at these points (Chan, Golub and LeVeque)."""
        before = self.counts[points]
        share = other.counts / np.maximum(before + other.counts, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            shift = np.where(other.counts > 0, other.mean - self.mean[points], 0)
            self.squares[points] += other.squares + shift**2 * before * share
        self.mean[points] += shift * share
        self.counts[points] += other.counts


@dataclass(frozen=True)
class Tally:
    """Some cells of one measure. `notes` has, for each status and text, the count and the first point and repeat."""

    points: Array
    moments: dict[Variable, Moments]
    notes: dict[tuple[int, str], tuple[int, tuple[int, int]]]

    @classmethod
    def of(cls, cells: Cells, points: Array, repeats: Array, taken: Array, curves: Collection[str]) -> "Tally":
        """Tally the `taken` ones of cells whose points ascend. Of those with dimensions, only the `curves` count."""
        notes: dict[tuple[int, str], tuple[int, tuple[int, int]]] = {}
        for row in np.flatnonzero(np.isin(cells.status, (FAILED, NOT_APPLICABLE)) & taken):
            key = int(cells.status[row]), cells.notes[row]
            count, first = notes.get(key, (0, (int(points[row]), int(repeats[row]))))
            notes[key] = count + 1, first
        columns = {}
        for variable in cells.variables:
            values = cells.values[variable.name]
            if not variable.dims:
                columns[variable] = values[:, None]
            elif variable.name in curves:
                columns[variable] = values.reshape(len(values), -1)
        if "eigenvalues" in cells.values:
            largest = cells.values["eigenvalues"][:, :1]
            columns[LARGEST_VARIABLE] = largest if largest.size else np.full((len(largest), 1), np.nan)
        if BOTTOM.name in cells.values and "alignment" in cells.values:
            columns[TOP_ALIGNMENT] = np.fmax.reduce(cells.values["alignment"], axis=1, initial=0, keepdims=True)
        points, starts, inverse = np.unique(points[taken], return_index=True, return_inverse=True)
        return cls(points, {one: Moments.of(values[taken], starts, inverse) for one, values in columns.items()}, notes)
