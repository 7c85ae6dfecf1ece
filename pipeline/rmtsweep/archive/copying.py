"""Copying the results of one archive into another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rmtsweep.archive import path_cells, schema
from rmtsweep.archive.addresses import point_keys
from rmtsweep.archive.audit import Findings
from rmtsweep.archive.comparison import compare
from rmtsweep.archive.compatibility import changed_measures
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive
from rmtsweep.archive.union import numbered, numbers_for_auto
from rmtsweep.archive.writer import Writer
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import InputError
from rmtsweep.core.interface import step
from rmtsweep.core.variables import FAILED, finished

STEP = 2**20
# A near-tie is rare. Overlapping trials may be tipped once, or in this share of them.
TIPPED = 0.01


def matching_points(held: Manifest, statuses: Mapping[str, Array], wanted: Manifest) -> Array:
    """Find for each point of `wanted` the point of `held` that has its values, or -1.

    Of several, take the one with most results.
    """
    parts, declared = [held, wanted], held.declared | wanted.declared
    grids = [one.filled(numbered(one.grid, numbers_for_auto(one, parts)), declared) for one in parts]
    have, need = (point_keys(one, grid, declared) for one, grid in zip(parts, grids, strict=True))
    progress = np.zeros(held.grid.size, int)
    for name, cells in statuses.items():
        progress += finished(cells).reshape(held.grid.size, held.columns(name)).sum(axis=1)
    order = np.lexsort((-progress, have))
    found = order[np.searchsorted(have[order], need).clip(max=len(have) - 1)]
    return np.where(have[found] == need, found, -1)


@dataclass(frozen=True)
class Origin:
    """An archive that results come from. `points` has its point for each point of the target, or -1."""

    archive: Archive
    findings: Findings
    points: Array

    def pairs(self, target: Manifest, measure: str, wanted: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """Return the flat cells that it has a result for, here and in the target.

        `wanted` is a mask of the target's.
        """
        held = self.archive.manifest
        if measure not in held.measures or measure in changed_measures(held, target):
            return
        own_columns, columns = held.columns(measure), target.columns(measure)
        repeats, points = np.arange(min(own_columns, columns)), np.flatnonzero(self.points >= 0)
        step = max(STEP // max(len(repeats), 1), 1)
        for start in range(0, len(points), step):
            some = points[start : start + step, None]
            here, there = (self.points[some] * own_columns + repeats).ravel(), (some * columns + repeats).ravel()
            keep = self.findings.has_result(measure, here)
            if measure in self.findings.held:
                keep &= self.held(target, measure, here).any(axis=1) | (self.findings.statuses[measure][here] == FAILED)
            if wanted is not None:
                keep &= wanted[there]
            if keep.any():
                yield here[keep], there[keep]

    def held(self, target: Manifest, measure: str, cells: Array) -> Array:
        """Mark the values of the target's path that each of these flat cells holds."""
        [dim] = target.path_dims([measure])
        own = self.archive.manifest.path_values[dim]
        return path_cells.aligned(self.findings.held[measure][cells], own, target.path_values[dim], False)

    def copy(self, writer: Writer, wanted: Mapping[str, Array] | None = None) -> int:
        """Write what the target lacks, and hold the rest against it. Return the number of tipped cells."""
        archive, seconds, overlapping, tipped = self.archive, self.archive.whole("seconds", []), 0, 0
        for name, stored in writer.manifest.measures.items():
            for here, there in self.pairs(writer.manifest, name, None if wanted is None else wanted[name]):
                for region, rows, positions in schema.by_region(archive.specs[f"{name}_status"], here):
                    block = archive.block(name, region)
                    cells, target = block.trusted().take(positions), there[rows]
                    held = finished(writer.statuses[name][target])
                    overlap, new = held & finished(cells.status), ~held
                    for dim in writer.manifest.path_dims([name]):
                        cells = path_cells.moved(
                            cells, archive.manifest.path_values[dim], writer.manifest.path_values[dim]
                        )
                        # A cell that is not finished may hold values too, and one that is may lack some.
                        length = len(writer.manifest.path_values[dim])
                        brought, own = (
                            path_cells.held(one, length) for one in (cells, writer.archive.take(name, target))
                        )
                        overlap, new = np.asarray((brought & own).any(axis=1)), new | (brought & ~own).any(axis=1)
                    if overlap.any():
                        overlapping += int(overlap.sum())
                        tipped += self._agree(writer.archive, name, target[overlap], cells.take(overlap))
                    if (new := new & block.digested[positions] & ~block.bad[positions]).any():
                        times = None if stored.per_point else seconds[here[rows][new]]
                        writer.add(name, target[new], cells.take(new).within(writer.manifest.lengths), times)
                    if writer.full:
                        writer.flush()
        writer.flush()
        if archive.is_replaced():
            raise InputError(f"{archive.location} was replaced while it was read; try again")
        if tipped > max(TIPPED * overlapping, 1):
            raise InputError(
                f"{archive.location} disagrees with an archive before it on {tipped:,} of {overlapping:,} overlapping "
                f"results, too many for near-ties; test each, as with {step('verify', archive.location, recompute=10)}"
            )
        return tipped

    def _agree(self, merged: Archive, name: str, indices: Array, cells: Cells) -> int:
        differ, tipped = compare(merged.take(name, indices), cells)
        if differ.any():
            raise InputError(
                f"{self.archive.location} disagrees with an archive before it on {name} at "
                f"{merged.manifest.label(name, int(indices[differ][0]))}; overlapping trials must agree"
            )
        return int(tipped.sum())
