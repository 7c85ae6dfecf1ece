"""An archive as a lazy xarray dataset that checks all it reads."""

import uuid
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing
from xarray.indexes import PandasIndex

from rmtsweep.archive import schema
from rmtsweep.archive.checked import CheckedReader
from rmtsweep.archive.manifest import Request
from rmtsweep.archive.reader import Archive
from rmtsweep.core.arrays import Array
from rmtsweep.core.parameters import CLOSE


class FloatIndex(pd.Index):
    """An index that finds floats to within rounding.

    It is one of pandas, since xarray aligns its own indexes only if they have one type.
    """

    @classmethod
    def of(cls, values: Array, name: str) -> "FloatIndex":
        # The constructor of pd.Index gives a plain one, whatever the class. Hence the bound on pandas.
        return cls._simple_new(values, name=name)

    def _held(self, numbers: Array) -> Array:
        """Return each number as the index holds it."""
        held = np.sort(self.to_numpy())
        above = np.searchsorted(held, numbers).clip(max=len(held) - 1)
        with np.errstate(invalid="ignore"):
            is_below = np.abs(held[above - 1] - numbers) < np.abs(held[above] - numbers)
        nearest = held[above - is_below]
        return np.where(np.isclose(nearest, numbers, rtol=CLOSE, atol=0), nearest, numbers)

    def get_loc(self, key: Any) -> Any:
        return super().get_loc(self._held(np.array([key]))[0] if isinstance(key, float) and len(self) else key)

    def get_indexer(self, target: Any, method: Any = None, limit: Any = None, tolerance: Any = None) -> Any:
        if np.asarray(target).dtype == float and len(self):
            target = self._held(np.asarray(target))
        return super().get_indexer(target, method, limit, tolerance)


class _Checked(BackendArray):
    def __init__(self, reader: CheckedReader, name: str) -> None:
        self.reader, self.name = reader, name
        spec = reader.archive.specs[name]
        self.shape, self.dtype = spec.shape, np.dtype(object if spec.dtype == "string" else spec.dtype)
        self.outer = len(reader.archive.manifest.dims(reader.owners.get(name)))

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Array:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> Array:
        picks = [np.arange(length)[part] for length, part in zip(self.shape, key, strict=True)]
        if not all(pick.size for pick in picks):
            return np.empty([pick.size for pick in picks if pick.ndim], self.dtype)
        outer = self.outer
        region = tuple(slice(int(pick.min()), int(pick.max()) + 1) for pick in picks[:outer])
        rows = self.reader.rows(self.name, region)
        steps = [slice(None, None, part.step) if isinstance(part, slice) else 0 for part in key[:outer]]
        block = rows.reshape(schema.extent(region) + rows.shape[1:]).astype(self.dtype, copy=False)
        return np.asarray(block[(*steps, *key[outer:])], self.dtype)


class _Backend(BackendEntrypoint):
    def open_dataset(self, opened: Any, *, drop_variables: Any = None) -> xr.Dataset:
        archive, reader = opened.archive, CheckedReader(opened.archive)
        variables, coordinates = {}, {}
        own_names = {stored: name for name, stored in archive.manifest.stored_names.items()}
        for name, spec in archive.specs.items():
            if spec.data is not None:
                data = spec.data.astype(object) if spec.dtype == "string" else spec.data
                coordinates[own_names.get(name, name)] = xr.Variable(spec.dims, data, spec.attributes)
                continue
            # A cell is checked whole, so its inner dimensions are read whole.
            array = _Checked(reader, name)
            chunks = dict(zip(spec.dims, spec.chunks[: array.outer] + spec.shape[array.outer :], strict=True))
            if "repeat" in chunks:
                chunks["repeat"] *= archive.joined(reader.owners.get(name))
            lazy = indexing.LazilyIndexedArray(array)
            variables[name] = xr.Variable(spec.dims, lazy, spec.attributes, {"preferred_chunks": chunks})
        return xr.Dataset(variables, coordinates, archive.manifest.attributes())


class _Opened:
    """An archive as `open_dataset` takes it. Dask names the arrays by this object, so each opening is apart."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self._token = archive, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


def as_dataset(archive: Archive, request: Request | None = None) -> xr.Dataset:
    """Return the whole archive, or the grid of one request, with the dimensions that it asked for."""
    dataset = xr.open_dataset(_Opened(archive), engine=_Backend, chunks={})  # type: ignore[arg-type]
    for coordinate in dataset.coords.values():
        coordinate.variable.load()
    for name in (*archive.manifest.grid.axes, *archive.manifest.inner_values):
        if dataset[name].dtype == float:
            index = PandasIndex(FloatIndex.of(dataset[name].values, name), name)
            variables = index.create_variables({name: dataset[name].variable})
            dataset = dataset.assign_coords(xr.Coordinates(variables, {name: index}))
    dataset.encoding["source"] = str(archive.location.path or archive.location)
    if request is None:
        return dataset
    grid, selection = archive.manifest.grid, dict[str, Any](repeat=slice(request.repeats))
    for name in grid.axes:
        positions, dim = grid.positions(name, request.grid.values[name]), request.grid.dim(name)
        if dim is None:
            selection[name] = int(positions[0])
        elif dim != name or name in request.grid.tied.values():
            selection[name] = xr.Variable(dim, positions)
        elif positions.tolist() != list(range(len(grid.values[name]))):
            selection[name] = positions
    selection |= {dim: archive.manifest.path_positions(request, dim) for dim in request.path_values}
    return dataset.isel(selection)
