"""Creating, resuming, growing and merging archives: one routine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rmtsweep.archive import schema, status, swap
from rmtsweep.archive.audit import Findings, audit
from rmtsweep.archive.comparison import compare
from rmtsweep.archive.location import Location
from rmtsweep.archive.lock import locked
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive, find
from rmtsweep.archive.union import cell_map, check_alike, unite
from rmtsweep.archive.writer import Writer
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import InputError
from rmtsweep.core.variables import PENDING, finished


def _seen_from(location: Location, archive: Archive) -> Manifest:
    """An archive's manifest, with the path of its data as an archive at this location records it."""
    manifest = archive.manifest
    data = manifest.config["data"]
    if "path" not in data or archive.location == location:
        return manifest
    path = location.portable(archive.location.locate(data["path"]))
    return replace(manifest, config=manifest.config | {"data": data | {"path": path}})


class Update:
    """What a location will hold once it takes in other archives and new requests. Making one writes nothing."""

    def __init__(self, location: Location, sources: Sequence[Archive], requests: Sequence[Manifest]) -> None:
        self.location, self.existing = location, find(location)
        self.sources = [
            source for source in sources if (source.location.path or source.location) != (location.path or location)
        ]
        self.archives = [*([self.existing] if self.existing else []), *self.sources]
        self.tipped = 0
        named = [(_seen_from(location, one), str(one.location)) for one in self.archives]
        named += [(one, "this run") for one in requests]
        for index, (manifest, name) in enumerate(named):
            for earlier, earlier_name in named[:index]:
                check_alike(earlier, manifest, (earlier_name, name))
        union = unite([manifest for manifest, _ in named])
        self.in_place = self.existing is not None and union.layout() == self.existing.manifest.layout()
        if self.existing and self.in_place:
            self.manifest = replace(union, chunks=self.existing.manifest.chunks, closed=False)
        elif self.existing and location.path is None:
            raise InputError(
                f"{location} cannot grow in place, since it is no local folder; "
                f"name a new archive with -o, and add --from {location} to reuse its trials"
            )
        else:
            self.manifest = schema.with_chunks(replace(union, closed=False))
            names = schema.arrays(self.manifest).keys()
            if self.existing:
                swap.check_room(location, names - self.existing.specs.keys())

    @cached_property
    def findings(self) -> list[Findings]:
        """One for each of `archives`."""
        return [audit(archive) for archive in self.archives]

    def statuses(self) -> dict[str, Array]:
        """Which cells will be finished before anything is computed."""
        statuses = status.blank(self.manifest)
        for archive, findings in zip(self.archives, self.findings, strict=True):
            for name, held in findings.statuses.items():
                cells = np.flatnonzero(finished(held))
                statuses[name][cell_map(archive.manifest, self.manifest, name, cells)] = held[cells]
        return statuses

    @property
    def needed(self) -> bool:
        """Whether there is something to write even if there is nothing to compute."""
        return not (
            self.existing
            and self.in_place
            and not self.sources
            and self.existing.manifest.closed
            and self.findings[0].sound
        )

    def begin(self, run: dict[str, Any], hold: Callable[[], None]) -> Writer:
        """Bring the archive to its new shape, with all that is finished in it, and record the run."""
        manifest = replace(self.manifest, runs=(*self.manifest.runs, run))
        inputs = list(zip(self.archives, self.findings, strict=True))
        # On local disk, cells are moved and merged in a sibling; elsewhere there is no rename to swap one in.
        if self.existing and self.in_place and not (self.sources and self.location.path):
            writer = Writer(self._writable(self.location, self.existing.manifest), self.findings[0].statuses, hold)
            writer.repair(self.findings[0], manifest)
            self._absorb(writer, inputs[1:])
            return writer
        with swap.replacing(self.location) if self.location.path else nullcontext(self.location) as site:
            writer = Writer(self._writable(site, manifest), status.blank(manifest), hold)
            writer.save(manifest)
            writer.write_structure()
            self._absorb(writer, inputs)
        writer.archive = self._writable(self.location, manifest)
        return writer

    def _writable(self, site: Location, manifest: Manifest) -> Archive:
        return Archive(self.location, site.store(), manifest)

    def _absorb(self, writer: Writer, inputs: Sequence[tuple[Archive, Findings]]) -> None:
        for archive, findings in inputs:
            seconds = archive.whole("seconds", [])
            for name, trusted in findings.statuses.items():
                for region in archive.regions(name):
                    if not trusted[schema.flat_cells(region, archive.manifest.shape(name))].any():
                        continue
                    block = archive.block(name, region)
                    rows = np.flatnonzero((trusted[block.indices] != PENDING) & ~block.bad)
                    cells, source = block.cells.take(rows), block.indices[rows]
                    target = cell_map(archive.manifest, writer.manifest, name, source)
                    held = finished(writer.statuses[name][target])
                    overlap = held & finished(cells.status)
                    if overlap.any():
                        self._agree(writer.archive, name, target[overlap], cells.take(overlap), archive)
                    if not held.all():
                        times = None if archive.manifest.measures[name].per_point else seconds[source[~held]]
                        writer.add(name, target[~held], cells.take(~held), times)
                    if writer.full:
                        writer.flush()
            writer.flush()
            if archive.is_replaced():
                raise InputError(f"{archive.location} was replaced while it was read; try again")

    def _agree(self, merged: Archive, name: str, indices: Array, cells: Cells, source: Archive) -> None:
        differ, tipped = compare(merged.take(name, indices), cells)
        if differ.any():
            raise InputError(
                f"{source.location} disagrees with an archive before it on {name} at "
                f"{merged.manifest.label(name, int(indices[differ][0]))}; overlapping trials must agree"
            )
        self.tipped += int(tipped.sum())


@contextmanager
def updating(
    location: Location, sources: Sequence[Archive], requests: Sequence[Manifest]
) -> Iterator[tuple[Update, Callable[[], None]]]:
    """An update under the location's lock. What can be refused is refused before the lock is taken."""
    Update(location, sources, requests)
    with locked(location) as hold:
        if location.path:
            swap.recover(location)
        yield Update(location, sources, requests), hold
