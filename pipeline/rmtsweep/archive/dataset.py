"""An archive as a lazy xarray dataset that checks all it reads."""

import uuid
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from rmtsweep.archive import schema
from rmtsweep.archive.manifest import Request
from rmtsweep.archive.reader import CORRUPT, Archive
from rmtsweep.archive.schema import Region
from rmtsweep.arrays import Array
from rmtsweep.errors import SweepError
from rmtsweep.variables import finished


class _Checked(BackendArray):
    """One array. Values are held against their digests, and no read outlives the archive's layout."""

    def __init__(self, archive: Archive, name: str, measure: str | None) -> None:
        self.archive, self.name, self.measure = archive, name, measure
        spec = archive.specs[name]
        self.shape, self.dtype = spec.shape, np.dtype(object if spec.dtype == "string" else spec.dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> Array:
        picks = [np.arange(length)[part] for length, part in zip(self.shape, key, strict=True)]
        if not all(pick.size for pick in picks):
            return np.empty([pick.size for pick in picks if pick.ndim], self.dtype)
        outer = len(self.archive.manifest.dims(self.measure))
        region = tuple(slice(int(pick.min()), int(pick.max()) + 1) for pick in picks[:outer])
        try:
            rows, problem = self._rows(region), None
        except (SweepError, *CORRUPT) as error:
            problem = error
        location = self.archive.location
        if self.archive.is_replaced():
            raise SweepError(f"{location} has grown or been replaced since this dataset was opened; open it again")
        if problem is not None:
            raise SweepError(
                f"{location} is damaged in {self.name}: rmtsweep verify names the trials, and rmtsweep run heals them"
            ) from problem
        steps = [slice(None, None, part.step) if isinstance(part, slice) else 0 for part in key[:outer]]
        block = rows.reshape(schema.extent(region) + rows.shape[1:]).astype(self.dtype, copy=False)
        return np.asarray(block[(*steps, *key[outer:])], self.dtype)

    def _rows(self, region: Region) -> Array:
        if self.measure is None or self.name == f"{self.measure}_digest":
            return self.archive.read(self.name, region)
        block = self.archive.block(self.measure, region)
        # Of cells that are not finished, a writer that has begun since may have left some half written.
        if block.unreadable or (block.bad & finished(block.cells.status)).any() or self._lost(block.bad):
            raise SweepError("cells differ from their digests")
        cells = block.trusted()
        return {f"{self.measure}_status": cells.status, f"{self.measure}_note": cells.notes, **cells.values}[self.name]

    def _lost(self, bad: Array) -> bool:
        return bool(bad.any()) and self.archive.manifest.closed and self.archive.current() == self.archive.manifest


class _Backend(BackendEntrypoint):
    def open_dataset(self, opened: Any, *, drop_variables: Any = None) -> xr.Dataset:
        archive = opened.archive
        manifest = archive.manifest
        owners = {
            name: measure
            for measure, stored in manifest.measures.items()
            for name in [
                *(variable.name for variable in stored.variables),
                *(f"{measure}_{part}" for part in ("status", "note", "digest")),
            ]
        }
        variables, coordinates = {}, {}
        for name, spec in archive.specs.items():
            if spec.data is not None:
                data = spec.data.astype(object) if spec.dtype == "string" else spec.data
                coordinates[name] = xr.Variable(spec.dims, data, spec.attributes)
                continue
            # A cell is checked whole, so its inner dimensions are read whole.
            outer = len(manifest.dims(owners.get(name)))
            chunks = dict(zip(spec.dims, spec.chunks[:outer] + spec.shape[outer:], strict=True))
            lazy = indexing.LazilyIndexedArray(_Checked(archive, name, owners.get(name)))
            variables[name] = xr.Variable(spec.dims, lazy, spec.attributes, {"preferred_chunks": chunks})
        return xr.Dataset(variables, coordinates, manifest.attributes())


class _Opened:
    """An archive as `open_dataset` takes it. Dask names the arrays by this object, so each opening is apart."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self._token = archive, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


def as_dataset(archive: Archive, request: Request | None = None) -> xr.Dataset:
    """The whole archive, or the grid of one request, with the dimensions that it asked for."""
    dataset = xr.open_dataset(_Opened(archive), engine=_Backend, chunks={})  # type: ignore[arg-type]
    for coordinate in dataset.coords.values():
        coordinate.variable.load()
    dataset.encoding["source"] = str(archive.location.path or archive.location)
    if request is None:
        return dataset
    grid, selection = archive.manifest.grid, dict[str, Any](repeat=slice(request.repeats))
    for name in grid.axes:
        positions = grid.positions(name, request.placed.values[name])
        if name not in request.asked.axes:
            selection[name] = int(positions[0])
        elif len(positions) < len(grid.values[name]):
            selection[name] = positions
    return dataset.isel(selection)
