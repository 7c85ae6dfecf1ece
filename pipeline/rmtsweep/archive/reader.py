"""Reading an archive, block by block, with every cell held against its digest."""

import math
import operator
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.storage import StorePath

from rmtsweep.archive import chunk_files, files, path_cells, root, schema, status
from rmtsweep.archive.addresses import Addresses
from rmtsweep.archive.digests import digests
from rmtsweep.archive.files import CORRUPT
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.schema import Region, Spec
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import InputError, describe
from rmtsweep.core.text import printable
from rmtsweep.core.variables import PENDING, corner

JOINED_BYTES = 8 * 2**20
# What a cell takes in memory beside its values.
CELL_BYTES = 64
THREADED_TRIALS, MOST_THREADS = 20_000, 8


@dataclass(frozen=True)
class Block:
    """The cells of one measure in a region. `bad` marks those unlike their digest; `unreadable` names arrays.

    A cell that is not `digested` is blank. A pending one that is holds some values along an inner dimension.
    It is `short` if it has fewer finished cells than the manifest records, as when all its files are gone. It is
    `restored` if some cells were half rewritten, and come from their copy.
    """

    region: Region
    indices: Array
    cells: Cells
    bad: Array
    digested: Array
    unreadable: list[str]
    short: bool
    restored: bool

    def trusted(self) -> Cells:
        """Return the cells, with the bad ones blank."""
        good = np.flatnonzero(~self.bad & ((self.cells.status != PENDING) | self.digested))
        if len(good) == len(self.bad):
            return self.cells
        cells, kept = Cells.blank(self.cells.variables, len(self.bad)), self.cells.take(good)
        cells.put(good, kept.status, kept.notes, kept.values)
        return cells


class Archive:
    """An archive that is open.

    Its arrays are opened from the manifest, so no codec that a file names is ever loaded.
    """

    def __init__(self, location: Location, store: Store, manifest: Manifest) -> None:
        self.location, self.store, self.manifest = location, store, manifest
        self.specs: dict[str, Spec] = schema.arrays(manifest)
        self.addresses, self.get = Addresses(manifest), partial(files.get_each, store)

    def array(self, name: str) -> "zarr.Array[Any]":
        return zarr.Array.from_dict(StorePath(self.store, name), self.specs[name].metadata())

    def regions(self, measure: str | None = None) -> Iterator[Region]:
        spec = self.specs[schema.status_array(measure)]
        return schema.regions(spec.shape, spec.chunks)

    def joined(self, measure: str | None = None) -> int:
        """Return how many blocks to read or write at once, so that their requests overlap."""
        variables = self.manifest.measures[measure].variables if measure else ()
        chunks = self.specs[schema.status_array(measure)].chunks
        values = sum(math.prod(self.specs[variable.name].shape[len(chunks) :]) for variable in variables)
        return max(JOINED_BYTES // (math.prod(chunks) * (CELL_BYTES + 8 * values)), 1)

    def read(
        self, name: str, region: Region, unreadable: list[str] | None = None, inner: tuple[int, ...] = ()
    ) -> Array:
        """Return an array's rows in a region of cells, as far as `inner` if that is given.

        Given a list, a corrupt chunk is named there and reads as blank.
        """
        spec = self.specs[name]
        lengths = spec.shape[len(region) :]
        shape = (math.prod(schema.extent(region)), *map(min, lengths, inner or lengths))
        try:
            return chunk_files.read(self.get, name, spec, (*region, *corner(shape[1:]))).reshape(shape)
        except CORRUPT:
            if unreadable is None:
                raise
            unreadable.append(name)
            return spec.blank(shape)

    def block(self, measure: str, region: Region) -> Block:
        """Read in the reverse of the order of writing, so that a writer at work never makes a finished cell bad."""
        unreadable: list[str] = []
        variables = self.manifest.measures[measure].variables
        statuses, digest, notes = (
            self.read(f"{measure}_{part}", region, unreadable) for part in ("status", "digest", "note")
        )
        values = {variable.name: self.read(variable.name, region, unreadable) for variable in variables}
        cells = Cells(variables, statuses, notes, values)
        indices = schema.flat_cells(region, self.manifest.shape(measure))
        addresses = self.addresses.of(region)
        bad, digested, restored = digest != digests(cells, addresses), digest != 0, False
        if bad.any() and self.manifest.path_dims([measure]):
            rows = path_cells.restore_copy(self.store, measure, indices, cells, addresses, bad)
            bad[rows], digested[rows], restored = False, True, bool(len(rows))
        short = self.is_short(measure, region, cells.status)
        return Block(region, indices, cells, bad, digested, unreadable, short, restored)

    def is_short(self, measure: str, region: Region, statuses: Array) -> bool:
        """Say whether the statuses of any chunk in a row of them call fewer cells finished than the manifest does."""
        if measure not in self.manifest.finished:
            return False
        spec, number = self.specs[f"{measure}_status"], 0
        for part, length, size in zip(region, spec.shape, spec.chunks, strict=True):
            number = number * -(-length // size) + part.start // size
        counts = status.finished_by_block(statuses, schema.extent(region), spec.chunks)
        return any(map(operator.lt, counts, self.manifest.finished[measure][number : number + len(counts)]))

    def blocks(self, measure: str) -> Iterator[Block]:
        return self._in_order(measure, self.regions(measure))

    def _in_order(self, measure: str, regions: Iterable[Region]) -> Iterator[Block]:
        """Yield the block of each region. Threads read ahead in a large archive on a disk."""
        if self.location.path is None or math.prod(self.manifest.shape()) < THREADED_TRIALS:
            yield from (self.block(measure, region) for region in regions)
            return
        threads = min(os.cpu_count() or 1, MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            ahead: deque[Future[Block]] = deque()
            for region in regions:
                ahead.append(pool.submit(self.block, measure, region))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def joined_blocks(self, measure: str, wanted: Array) -> Iterator[Block]:
        """Yield blocks that hold all cells of a flat mask. They span several chunks, unless one of those is damaged."""
        spec = self.specs[f"{measure}_status"]
        rows = (*spec.chunks[:-1], spec.chunks[-1] * self.joined(measure)) if spec.chunks else ()
        regions = [one for one in schema.regions(spec.shape, rows) if wanted.reshape(spec.shape)[one].any()]
        for block in self._in_order(measure, regions):
            if block.unreadable or block.short:
                yield from (self.block(measure, chunk) for chunk, _, _ in schema.by_region(spec, block.indices))
            else:
                yield block

    def take(self, measure: str, indices: Array) -> Cells:
        """Return the cells at these flat indices, blank where they cannot be trusted."""
        cells = Cells.blank(self.manifest.measures[measure].variables, len(indices))
        for region, rows, positions in schema.by_region(self.specs[f"{measure}_status"], indices):
            found = self.block(measure, region).trusted().take(positions)
            cells.put(rows, found.status, found.notes, found.values)
        return cells

    def whole(self, name: str, unreadable: list[str]) -> Array:
        """Return all of an array that has a few numbers for each trial, flat and unchecked."""
        spec, outer = self.specs[name], len(self.manifest.dims())
        array = spec.blank(spec.shape)
        for region in schema.regions(spec.shape[:outer], spec.chunks[:outer]):
            array[region] = self.read(name, region, unreadable).reshape(schema.extent(region) + spec.shape[outer:])
        return array.ravel()

    def current(self) -> Manifest | None:
        """Return the manifest as it is stored now."""
        return root.load(self.store, str(self.location))

    def is_replaced(self) -> bool:
        """Say whether growth has put an archive of another layout here."""
        now = self.current()
        return now is None or now.layout != self.manifest.layout


def find(location: Location) -> Archive | None:
    """Return the archive at a location, read-only, or None if one may be created there.

    Anything else is an InputError.
    """
    site = location
    if location.path is not None:
        # Between the two renames of a swap, the old archive is the archive. The swap may end while we look.
        sites = (location, location.sibling("old"), location)
        found = next((one for one in sites if one.path and one.path.exists()), None)
        if found is None:
            return None
        site = found
        if location.path.is_file() and not location.zipped:
            raise InputError(f"{location} is a file, not an archive")
    try:
        store = site.store(read_only=True)
        manifest = root.load(store, str(location))
        if manifest is not None:
            return Archive(location, store, manifest)
        if not location.zipped and files.is_empty(store):
            return None
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {location}: {printable(describe(error))}") from error
    raise InputError(f"{location} holds something else than an rmtsweep archive; it is left as it is")


def read(location: Location) -> Archive:
    archive = find(location)
    if archive is None:
        raise InputError(f"there is no archive at {location}")
    return archive
