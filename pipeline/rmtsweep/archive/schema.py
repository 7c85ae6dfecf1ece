"""The arrays of an archive and their Zarr v3 metadata, from its manifest."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import TEXT
from rmtsweep.core.errors import InputError
from rmtsweep.core.grid import check_size, coordinate
from rmtsweep.core.parameters import proportional
from rmtsweep.core.variables import STATUS_NAMES

CHUNK_BYTES = 2**20
CHUNK_CELLS = 2**15
Region = tuple[slice, ...]

ORACLE = "kmeans_oracle uses the true labels"
_FLAGS = {"flag_values": list(range(len(STATUS_NAMES))), "flag_meanings": " ".join(STATUS_NAMES)}
_OWN_FILE = re.compile(r"(zarr|group)\.json|c(\.\d+)*")
_FILLS = {"float64": "NaN", "int32": -1, "string": "", "bool": False}


@dataclass(frozen=True)
class Spec:
    """One array. A coordinate comes with its `data`."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str
    attributes: dict[str, Any]
    data: Array | None = field(default=None, compare=False)

    def blank(self, shape: tuple[int, ...]) -> Array:
        if self.dtype == "string":
            return np.zeros(shape, TEXT)
        return np.full(shape, np.nan if self.dtype == "float64" else _FILLS.get(self.dtype, 0), self.dtype)

    def metadata(self) -> dict[str, Any]:
        text = self.dtype == "string"
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(self.chunks)}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": _FILLS.get(self.dtype, 0),
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}}
                if text
                else {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "zstd", "configuration": {"level": 1, "checksum": False}},
                {"name": "crc32c"},
            ],
            "attributes": self.attributes,
            "dimension_names": list(self.dims),
        }


def regions(shape: tuple[int, ...], chunks: tuple[int, ...]) -> Iterator[Region]:
    """Every chunk's extent."""
    edges = [
        [slice(start, min(start + chunk, length)) for start in range(0, length, chunk)]
        for length, chunk in zip(shape, chunks, strict=True)
    ]
    return itertools.product(*edges)


def extent(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def flat_cells(region: Region, shape: tuple[int, ...]) -> Array:
    """The flat index of every cell of a region."""
    cells = np.zeros(1, np.intp)
    for part, length in zip(region, shape, strict=True):
        cells = (cells[:, None] * length + np.arange(part.start, part.stop)).ravel()
    return cells


def by_region(spec: Spec, cells: Array) -> Iterator[tuple[Region, Array, Array]]:
    """Each chunk that these flat cells touch, which of them lie in it, and their flat positions there."""
    if not spec.shape:
        yield (), np.arange(len(cells)), cells
        return
    index = np.array(np.unravel_index(cells, spec.shape))
    chunk = index // np.array(spec.chunks)[:, None]
    numbers = np.ravel_multi_index(tuple(chunk), spec.shape)
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        starts = chunk[:, rows[0]] * spec.chunks
        region = tuple(
            slice(int(start), int(min(start + size, length)))
            for start, size, length in zip(starts, spec.chunks, spec.shape, strict=True)
        )
        yield region, rows, np.ravel_multi_index(tuple(index[:, rows] - starts[:, None]), extent(region))


def _spanning(shape: tuple[int, ...], cells: int) -> tuple[int, ...]:
    """Chunks of at most this many cells that span the last dimension, then the ones before it."""
    chunks = []
    for length in reversed(shape):
        chunk = math.ceil(max(length, 1) / math.ceil(max(length, 1) / max(cells, 1)))
        chunks.append(chunk)
        cells = cells // chunk if chunk >= length else 1
    return tuple(reversed(chunks))


def with_chunks(manifest: Manifest) -> Manifest:
    """Choose chunks. All arrays of a measure chunk their cells alike, so that a block of cells is checked alone."""
    # A dimension is cut at its shortest length, so that padding is mostly not stored.
    inner = {
        dim: min(max(greatest, 1), max(least, math.ceil(greatest / 16), 64), CHUNK_BYTES // 8)
        for dim, (least, greatest) in manifest.lengths.items()
    }
    chunks: dict[str, tuple[int, ...]] = {dim: (length,) for dim, length in inner.items()}
    chunks["status"] = _spanning(manifest.shape(), CHUNK_CELLS)
    for name, stored in manifest.measures.items():
        widest = max(math.prod(inner[dim] for dim in variable.dims) for variable in stored.variables)
        chunks[f"{name}_status"] = _spanning(manifest.shape(name), min(CHUNK_BYTES // (8 * widest), CHUNK_CELLS))
    return replace(manifest, chunks=chunks)


def _coordinate(dims: tuple[str, ...], data: Any, long_name: str) -> Spec:
    array = np.asarray(data)
    dtype = {"U": "string", "b": "bool", "i": "int64"}.get(array.dtype.kind, "float64")
    array = array.astype(TEXT if dtype == "string" else dtype)
    chunks = tuple(max(length, 1) for length in array.shape)
    return Spec(dims, array.shape, chunks, dtype, {"long_name": long_name}, array)


def coordinates(manifest: Manifest) -> dict[str, Spec]:
    grid, specs = manifest.grid, {}
    for name, values in grid.values.items():
        declared = manifest.declared[name]
        dims: tuple[str, ...] = (name,) if name in grid.axes else ()
        data = [manifest.automatic[name]] if name in manifest.automatic else coordinate(name, values)
        specs[name] = _coordinate(dims, data if dims else data[0], declared.long_name)
        if declared.instead_of:
            sizes = np.array([[proportional(ratio, n) for ratio in values] for n in grid.values["n"]])  # type: ignore[arg-type]
            dims = tuple(axis for axis in ("n", name) if axis in grid.axes)
            shape = [len(grid.values[axis]) for axis in dims]
            specs[declared.instead_of] = _coordinate(dims, sizes.reshape(shape), f"round({name}·n)")
    specs["repeat"] = _coordinate(("repeat",), np.arange(manifest.repeats), "repeat")
    for dim, (_, length) in manifest.lengths.items():
        specs[dim] = _coordinate((dim,), np.arange(length), dim.replace("_", " "))
    return specs


def results(manifest: Manifest) -> dict[str, Spec]:
    def per_cell(measure: str | None, dtype: str, long_name: str, **attributes: Any) -> Spec:
        chunks = manifest.chunks[f"{measure}_status" if measure else "status"]
        return Spec(
            manifest.dims(measure), manifest.shape(measure), chunks, dtype, {"long_name": long_name} | attributes
        )

    oracle = "kmeans_oracle" in manifest.grid.values.get("clustering", ())
    specs = {
        "status": per_cell(None, "uint8", "status of the trial", **_FLAGS),
        "seconds": per_cell(None, "float64", "time to compute the trial", units="s"),
    }
    for name, stored in manifest.measures.items():
        for variable in stored.variables:
            said = f" ({ORACLE})" if oracle and variable.tippable else ""
            spec = per_cell(name, variable.dtype, variable.long_name + said)
            specs[variable.name] = replace(
                spec,
                dims=spec.dims + variable.dims,
                shape=(*spec.shape, *(manifest.lengths[dim][1] for dim in variable.dims)),
                chunks=(*spec.chunks, *(manifest.chunks[dim][0] for dim in variable.dims)),
            )
        specs[f"{name}_status"] = per_cell(name, "uint8", f"status of {name}", **_FLAGS)
        specs[f"{name}_note"] = per_cell(name, "string", f"why {name} failed or is not applicable")
        specs[f"{name}_digest"] = per_cell(name, "uint64", f"digest of {name}")
    return specs


def arrays(manifest: Manifest) -> dict[str, Spec]:
    """Every array. A manifest may come from anyone, and its names become paths."""
    check_size(manifest.grid.size * max(manifest.repeats, 1), "the archive")
    specs = coordinates(manifest)
    names = [*specs, "status", "seconds"]
    for measure, stored in manifest.measures.items():
        names += manifest.arrays_of(measure)
        if any(variable.dtype not in ("float64", "int32") for variable in stored.variables):
            raise InputError(f"{measure!r} has a type that no archive of rmtsweep has")
    for name, times in Counter(names).items():
        if not name.isidentifier():
            raise InputError(f"an archive of rmtsweep cannot have an array named {name!r}")
        if times > 1:
            raise InputError(f"the archive has an array named {name!r} already; rename your function or its argument")
    return specs | results(manifest)


def is_own_file(name: str) -> bool:
    """Whether a file in an array's folder is the archive's, and not something that the user keeps there."""
    return _OWN_FILE.fullmatch(name) is not None
