"""Reading an archive, block by block, with every cell held against its digest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zipfile import BadZipFile

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.core.sync import sync
from zarr.storage import StorePath

from rmtsweep.archive import root, schema
from rmtsweep.archive.digests import digests
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.schema import Region, Spec
from rmtsweep.arrays import Array
from rmtsweep.cells import Cells
from rmtsweep.errors import InputError, describe
from rmtsweep.variables import PENDING, corner

# What a chunk raises when its checksum or its framing is wrong. An OSError is no damage, and is never caught as such.
CORRUPT = (ValueError, RuntimeError, BadZipFile)


@dataclass(frozen=True)
class Block:
    """The cells of one measure in a region. `bad` marks those unlike their digest; `unreadable` names arrays."""

    region: Region
    indices: Array
    cells: Cells
    bad: Array
    unreadable: list[str]

    def trusted(self) -> Cells:
        """The cells, with the bad ones blank."""
        good = np.flatnonzero(~self.bad & (self.cells.status != PENDING))
        if len(good) == len(self.bad):
            return self.cells
        cells, kept = Cells.blank(self.cells.variables, len(self.bad)), self.cells.take(good)
        cells.put(good, kept.status, kept.notes, kept.values)
        return cells


class Archive:
    """Arrays are opened from the manifest, so no codec that a file names is ever loaded."""

    def __init__(self, location: Location, store: Store, manifest: Manifest) -> None:
        self.location, self.store, self.manifest = location, store, manifest
        self._arrays: dict[str, zarr.Array[Any]] = {}

    @cached_property
    def specs(self) -> dict[str, Spec]:
        specs = schema.coordinates(self.manifest) | schema.results(self.manifest)
        for name in specs:
            if not name.isidentifier():
                raise InputError(f"{self.location} has an array named {name!r}, which no archive of rmtsweep has")
        return specs

    def array(self, name: str) -> "zarr.Array[Any]":
        if name not in self._arrays:
            array = zarr.Array.from_dict(StorePath(self.store, name), self.specs[name].metadata())
            # A coordinate that equals its fill value is stored too, so that its loss can be seen.
            self._arrays[name] = array.with_config({"write_empty_chunks": self.specs[name].data is not None})
        return self._arrays[name]

    def regions(self, measure: str | None = None) -> Iterator[Region]:
        spec = self.specs[f"{measure}_status" if measure else "status"]
        return schema.regions(spec.shape, spec.chunks)

    def read(
        self, name: str, region: Region, unreadable: list[str] | None = None, inner: tuple[int, ...] = ()
    ) -> Array:
        """An array's rows in a region of cells, as far as `inner` if that is given.

        Given a list, a corrupt chunk is named there and reads as blank.
        """
        spec = self.specs[name]
        lengths = spec.shape[len(region) :]
        shape = (math.prod(schema.extent(region)), *map(min, lengths, inner or lengths))
        try:
            rows = self.array(name)[(*region, *corner(shape[1:]))]
            return np.asarray(rows, spec.blank(()).dtype).reshape(shape)
        except CORRUPT:
            if unreadable is None:
                raise
            unreadable.append(name)
            return spec.blank(shape)

    def block(self, measure: str, region: Region) -> Block:
        """Read in the reverse of the order of writing, so that a writer at work never makes a finished cell bad."""
        unreadable: list[str] = []
        variables = self.manifest.measures[measure].variables
        status, digest, notes = (
            self.read(f"{measure}_{part}", region, unreadable) for part in ("status", "digest", "note")
        )
        values = {variable.name: self.read(variable.name, region, unreadable) for variable in variables}
        cells = Cells(variables, status, notes, values)
        indices = schema.flat_cells(region, self.manifest.shape(measure))
        return Block(region, indices, cells, digest != digests(cells), unreadable)

    def blocks(self, measure: str) -> Iterator[Block]:
        return (self.block(measure, region) for region in self.regions(measure))

    def take(self, measure: str, indices: Array) -> Cells:
        """The cells at these flat indices, blank where they cannot be trusted."""
        cells = Cells.blank(self.manifest.measures[measure].variables, len(indices))
        for region, rows, positions in schema.by_region(self.specs[f"{measure}_status"], indices):
            found = self.block(measure, region).trusted().take(positions)
            cells.put(rows, found.status, found.notes, found.values)
        return cells

    def whole(self, name: str, unreadable: list[str]) -> Array:
        """All of `status` or `seconds`, flat."""
        spec = self.specs[name]
        array = spec.blank(spec.shape)
        for region in self.regions():
            array[region] = self.read(name, region, unreadable).reshape(schema.extent(region))
        return array.ravel()

    def current(self) -> Manifest | None:
        """The manifest as it is stored now."""
        return root.load(self.store, str(self.location))

    def is_replaced(self) -> bool:
        """Whether growth has put an archive of another layout here."""
        now = self.current()
        held = self.manifest
        return (
            now is None
            or (now.layout(), now.chunks, now.identity) != (held.layout(), held.chunks, held.identity)
            or not held.functions.items() <= now.functions.items()
        )


def find(location: Location) -> Archive | None:
    """The archive at a location, or None if one may be created there. Anything else is an InputError."""
    path = location.path
    if path is not None and not path.exists():
        # Between the two renames of a swap, the old archive is the archive.
        old = location.sibling("old")
        found = find(old) if old.path is not None and old.path.exists() else None
        return found and Archive(location, found.store, found.manifest)
    if path is not None and not path.is_dir() and not location.zipped:
        raise InputError(f"{location} is a file, not an archive")
    store = location.store()
    try:
        sync(store._ensure_open())
        manifest = root.load(store, str(location))
        empty = manifest is None and not location.zipped and sync(store.is_empty(""))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {location}: {describe(error)}") from error
    if manifest is None and not empty:
        raise InputError(f"{location} holds something else than an rmtsweep archive; it is left as it is")
    return None if manifest is None else Archive(location, store, manifest)


def read(location: Location) -> Archive:
    archive = find(location)
    if archive is None:
        raise InputError(f"there is no archive at {location}")
    return archive
