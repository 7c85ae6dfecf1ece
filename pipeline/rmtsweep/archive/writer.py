"""The one writer of an archive. It writes a cell's values, then its digest, then its status."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from rmtsweep.archive import chunk_files, files, path_cells, root, schema, status
from rmtsweep.archive.audit import Findings
from rmtsweep.archive.digests import digests
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive, Block
from rmtsweep.archive.schema import Region
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.variables import PENDING, corner, finished

BUFFER_BYTES = 64 * 2**20
# The manifest's record of what is finished is renewed this often, so that it also serves after a kill.
RECORD_SECONDS = 30.0


def _resized(statuses: Array, shape: tuple[int, ...], new: tuple[int, ...]) -> Array:
    resized, common = np.zeros(new, np.uint8), corner(tuple(map(min, shape, new)))
    resized[common] = statuses.reshape(shape)[common]
    return resized.ravel()


class Writer:
    """The writer of an archive, which buffers results until `flush`.

    `statuses` are flat and as stored, and `hold` raises if the lock has been lost.
    """

    def __init__(self, archive: Archive, statuses: dict[str, Array], hold: Callable[[], None]) -> None:
        self.archive, self.statuses, self.hold = archive, statuses, hold
        self._asked = status.asked(archive.manifest)
        self._results: dict[str, list[tuple[Array, Cells]]] = {}
        self._seconds: list[tuple[Array, Array]] = []
        self._buffered, self._recorded = 0, time.monotonic()

    @property
    def manifest(self) -> Manifest:
        return self.archive.manifest

    def save(self, manifest: Manifest) -> None:
        """Record a manifest of the same arrays, with how many cells are finished."""
        counts = {
            name: status.finished_by_block(cells, manifest.shape(name), manifest.chunks[f"{name}_status"])
            for name, cells in self.statuses.items()
        }
        manifest = replace(manifest, finished=counts)
        self.hold()
        root.save(self.archive.store, manifest)
        self.archive.manifest, self._recorded = manifest, time.monotonic()

    def write_structure(self, names: Iterable[str] | None = None) -> None:
        """Write the metadata of these arrays or of all, and the values of the coordinates among them."""
        for name in self.archive.specs if names is None else names:
            spec = self.archive.specs[name]
            self.hold()
            files.put(self.archive.store, f"{name}/zarr.json", root.encode(spec.metadata()))
            if spec.data is not None and spec.data.size:
                contents = chunk_files.changes(self.archive.get, name, spec, corner(spec.shape), spec.data)
                files.put_each(self.archive.store, contents)

    def add(self, measure: str, indices: Array, cells: Cells, seconds: Array | None = None) -> None:
        """Buffer results for flat cells that are not finished. A trial keeps the time of its first finished result."""
        if seconds is not None:
            timed = [name for name, stored in self.manifest.measures.items() if not stored.per_point]
            new = ~np.logical_or.reduce([finished(self.statuses[name][indices]) for name in timed])
            self._seconds.append((indices[new], seconds[new]))
        self._results.setdefault(measure, []).append((indices, cells))
        self._buffered += cells.nbytes + 32 * len(indices)

    @property
    def full(self) -> bool:
        return self._buffered > BUFFER_BYTES

    def _regions(self, measure: str | None, indices: Array) -> Iterator[tuple[Region, Array, Array]]:
        return schema.by_region(self.archive.specs[schema.status_array(measure)], indices, self.archive.joined(measure))

    def _write(self, name: str, region: Region, rows: Array) -> None:
        self.hold()
        shape = schema.extent(region) + rows.shape[1:]
        whole = (*region, *corner(rows.shape[1:]))
        contents = chunk_files.changes(self.archive.get, name, self.archive.specs[name], whole, rows.reshape(shape))
        files.put_each(self.archive.store, contents)

    def _update(self, name: str, region: Region, positions: Array, rows: Array) -> None:
        """Read, change and write those chunks of a block that the rows reach."""
        spec = self.archive.specs[name]
        inner = [
            -(-length // size) * size for length, size in zip(rows.shape[1:], spec.chunks[len(region) :], strict=True)
        ]
        if not all(inner):
            return
        count = math.prod(schema.extent(region))
        if np.bincount(positions, minlength=count).all():
            held = spec.blank((count, *rows.shape[1:]))
        else:
            held = self.archive.read(name, region, inner=tuple(inner))
        held[(positions, *corner(rows.shape[1:]))] = rows
        self._write(name, region, held)

    def _write_status(self, measure: str | None, region: Region) -> None:
        cells = schema.flat_cells(region, self.manifest.shape(measure))
        if measure is None:
            self._write("status", region, status.combine(self.manifest, self.statuses, self._asked, cells))
        else:
            self._write(f"{measure}_status", region, self.statuses[measure][cells])

    def flush(self) -> None:
        results, seconds = self._results, self._seconds
        self._results, self._seconds, self._buffered = {}, [], 0
        touched = []
        if any(len(indices) for indices, _ in seconds):
            indices, times = (np.concatenate(parts) for parts in zip(*seconds, strict=True))
            for region, rows, positions in self._regions(None, indices):
                self._update("seconds", region, positions, times[rows])
        for measure, parts in results.items():
            indices = np.concatenate([part[0] for part in parts])
            starts = np.cumsum([0] + [len(part[0]) for part in parts])
            for region, rows, positions in self._regions(measure, indices):
                # Joined block by block, since one trial's long spectrum would pad all the others.
                owners = np.searchsorted(starts, rows, side="right") - 1
                pieces = [parts[owner][1].take(rows[owners == owner] - starts[owner]) for owner in np.unique(owners)]
                cells = Cells.concatenate(self.manifest.measures[measure].variables, pieces)
                if not self.manifest.path_dims([measure]):
                    self._write_cells(measure, region, positions, indices[rows], cells)
                    continue
                with self._rewriting(self.archive.block(measure, region), measure, positions) as stored:
                    cells = path_cells.completed(stored, cells, path_cells.asked(self.manifest, measure, indices[rows]))
                    self._write_cells(measure, region, positions, indices[rows], cells)
            if not self.manifest.measures[measure].per_point:
                touched.append(indices)
        if touched:
            for region, _, _ in self._regions(None, np.concatenate(touched)):
                self._write_status(None, region)
        if results:
            self._record()

    def _record(self) -> None:
        if time.monotonic() - self._recorded > RECORD_SECONDS:
            self.save(self.manifest)

    def is_blank(self, region: Region) -> bool:
        """Say whether nothing is stored of the trials in a region."""
        manifest = self.manifest
        for name, stored in manifest.measures.items():
            if stored.per_point:
                continue
            if self.statuses[name].reshape(manifest.shape())[region].any():
                return False
            # A pending cell may hold some values of its path.
            if manifest.path_dims([name]) and self.archive.read(f"{name}_digest", region).any():
                return False
        return True

    def put(self, region: Region, stages: Iterable[Mapping[str, bytes]], statuses: Mapping[str, Array]) -> None:
        """File the chunks that a worker has made of a blank region of trials, one stage after another."""
        for contents in stages:
            self.hold()
            files.put_each(self.archive.store, contents)
        for name, cells in statuses.items():
            self.statuses[name].reshape(self.manifest.shape())[region] = cells.reshape(schema.extent(region))
        self._write_status(None, region)
        self._record()

    @contextmanager
    def _rewriting(self, block: Block, measure: str, positions: Array) -> Iterator[Cells]:
        """Give some cells of a block, and keep a copy of them until they have been written again."""
        stored, store = block.trusted().take(positions), self.archive.store
        if has_results := (block.digested & ~block.bad)[positions].any():
            self.hold()
            path_cells.save_copy(
                store, measure, block.indices[positions], stored, self.archive.addresses.of(block.region)[positions]
            )
        yield stored
        if has_results:
            self.hold()
            path_cells.discard_copy(store, measure)

    def _write_cells(self, measure: str, region: Region, positions: Array, indices: Array, cells: Cells) -> None:
        for name, rows in cells.values.items():
            self._update(name, region, positions, rows)
        if (cells.notes != "").any() or (self.statuses[measure][indices] != PENDING).any():
            self._update(f"{measure}_note", region, positions, cells.notes)
        self._update(
            f"{measure}_digest", region, positions, digests(cells, self.archive.addresses.of(region)[positions])
        )
        self.statuses[measure][indices] = cells.status
        self._write_status(measure, region)

    def widened(self, manifest: Manifest) -> dict[str, Array]:
        """Return the statuses in a manifest in which every cell keeps its place."""
        held = self.manifest
        resized = {
            name: _resized(cells, held.shape(name), manifest.shape(name)) for name, cells in self.statuses.items()
        }
        return status.blank(manifest) | resized

    def append(self, manifest: Manifest, findings: Findings | None = None) -> None:
        """Take on a manifest in which every cell keeps its place, and blank what the findings do not trust.

        The root is written last, so a reader meets the new shape only when all of it is there.
        """
        old, before = self.archive, status.combine(self.manifest, self.statuses, self._asked)
        is_torn = old.manifest.appending or bool(findings and findings.files)
        self.save(replace(old.manifest, closed=False, appending=True))
        if findings is not None and (findings.untidy or not findings.sound):
            self._repair(findings)
        elif findings is not None:
            before = findings.summary

        for measure in old.manifest.measures:
            if old.manifest.path_dims([measure]):
                path_cells.discard_copy(old.store, measure)
        self.statuses = self.widened(manifest)
        self.archive, self._asked = Archive(old.location, old.store, manifest), status.asked(manifest)
        changed = _resized(before, old.manifest.shape(), manifest.shape()) != status.combine(
            manifest, self.statuses, self._asked
        )
        for region in self.archive.regions():
            if changed[schema.flat_cells(region, manifest.shape())].any():
                self._write_status(None, region)
        self.write_structure(
            name for name, spec in self.archive.specs.items() if is_torn or spec != old.specs.get(name)
        )
        self.save(manifest)
        for measure in old.manifest.measures:
            if old.manifest.path_dims([measure]):
                self._settle(measure)

    def _settle(self, measure: str) -> None:
        """Give each cell the status that it has now that other values of its inner dimension are asked of it."""
        for region in self.archive.regions(measure):
            block = self.archive.block(measure, region)
            cells, wanted = block.trusted(), path_cells.asked(self.manifest, measure, block.indices)
            cells = path_cells.completed(cells, cells, wanted)
            changed = np.flatnonzero(cells.status != self.statuses[measure][block.indices])
            if len(changed):
                # Whenever a kill comes, no cell may be called finished that does not match its digest.
                indices = block.indices[changed]
                self.statuses[measure][indices] = PENDING
                self.save(self.manifest)
                self._write_trials(measure, indices)
                with self._rewriting(block, measure, changed):
                    self._write_status(measure, block.region)
                    self._write_cells(measure, block.region, changed, indices, cells.take(changed))
                self._write_trials(measure, indices)

    def _write_trials(self, measure: str, indices: Array) -> None:
        if not self.manifest.measures[measure].per_point:
            for region, _, _ in self._regions(None, indices):
                self._write_status(None, region)

    def _repair(self, findings: Findings) -> None:
        """Blank all that cannot be trusted, statuses first."""
        archive = self.archive
        for region in archive.regions():
            self._write_status(None, region)
            unreadable: list[str] = []
            seconds = archive.read("seconds", region, unreadable)
            if unreadable:
                self._write("seconds", region, seconds)
        for measure, region in findings.untidy:
            block = archive.block(measure, region)
            cells = replace(block, bad=~findings.has_result(measure, block.indices)).trusted()
            self._write_status(measure, region)
            for name, rows in (*cells.values.items(), (f"{measure}_note", cells.notes)):
                self._write(name, region, rows)
            self._write(f"{measure}_digest", region, digests(cells, archive.addresses.of(region)))

    def close(self) -> None:
        self.flush()
        self.save(replace(self.manifest, closed=True))
