"""The arrays of an archive and their Zarr v3 metadata, from its manifest."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import TEXT
from rmtsweep.core.errors import InputError
from rmtsweep.core.grid import Grid, check_size, coordinate
from rmtsweep.core.parameters import PROPORTIONAL_TO, proportional
from rmtsweep.core.variables import STATUS_NAMES

Region = tuple[slice, ...]

_FLAGS = {"flag_values": list(range(len(STATUS_NAMES))), "flag_meanings": " ".join(STATUS_NAMES)}
UNDO = "undo.npz"
_OWN_FILE = re.compile(rf"(zarr|group)\.json|c(\.\d+)*|{re.escape(UNDO)}")
_FILLS = {"float64": "NaN", "int32": -1, "string": "", "bool": False}


@dataclass(frozen=True)
class Spec:
    """One array. A coordinate comes with its `data`, and `stored_names` has those of dimensions in the files."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str
    attributes: dict[str, Any]
    data: Array | None = field(default=None, compare=False)
    stored_names: dict[str, str] = field(default_factory=dict)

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
            "dimension_names": [self.stored_names.get(dim, dim) for dim in self.dims],
        }


def regions(shape: tuple[int, ...], chunks: tuple[int, ...]) -> Iterator[Region]:
    """Yield the region of every chunk."""
    edges = [
        [slice(start, min(start + chunk, length)) for start in range(0, length, chunk)]
        for length, chunk in zip(shape, chunks, strict=True)
    ]
    return itertools.product(*edges)


def extent(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def flat_cells(region: Region, shape: tuple[int, ...]) -> Array:
    """Return the flat index of every cell of a region."""
    cells = np.zeros(1, np.intp)
    for part, length in zip(region, shape, strict=True):
        cells = (cells[:, None] * length + np.arange(part.start, part.stop)).ravel()
    return cells


def by_region(spec: Spec, cells: Array, joined: int = 1) -> Iterator[tuple[Region, Array, Array]]:
    """Yield each chunk that these flat cells touch, which of them lie in it, and their flat positions there.

    Up to `joined` such chunks that are neighbours along the last dimension make one region.
    """
    if not spec.shape:
        yield (), np.arange(len(cells)), cells
        return
    index = np.array(np.unravel_index(cells, spec.shape))
    chunk = index // np.array(spec.chunks)[:, None]
    numbers = np.ravel_multi_index(tuple(chunk), spec.shape)
    order = np.argsort(numbers, kind="stable")
    steps = np.diff(numbers[order])
    is_first = (steps > 1) | ((steps == 1) & (chunk[-1, order[1:]] % joined == 0))
    for rows in np.split(order, np.flatnonzero(is_first) + 1):
        starts, stops = chunk[:, rows[0]] * spec.chunks, np.minimum((chunk[:, rows[-1]] + 1) * spec.chunks, spec.shape)
        region = tuple(map(slice, starts.tolist(), stops.tolist()))
        rows.sort()
        yield region, rows, np.ravel_multi_index(tuple(index[:, rows] - starts[:, None]), extent(region))


def status_array(measure: str | None) -> str:
    return f"{measure}_status" if measure else "status"


def _coordinate(manifest: Manifest, dims: tuple[str, ...], data: Any, long_name: str) -> Spec:
    array = np.asarray(data)
    dtype = {"U": "string", "b": "bool", "i": "int64"}.get(array.dtype.kind, "float64")
    array = array.astype(TEXT if dtype == "string" else dtype)
    chunks = [manifest.coordinate_chunks.get(dim, length) for dim, length in zip(dims, array.shape, strict=True)]
    # An appended case can turn integers to floats, which a reader with old metadata must not take for integers.
    if dims and manifest.is_labelled(dims[0]) and dtype == "float64":
        chunks[0] += 1
    return Spec(dims, array.shape, tuple(chunks), dtype, {"long_name": long_name}, array)


def _from_ratio(manifest: Manifest, ratio: str, name: str) -> Spec:
    """Return the coordinate of a parameter that is set as a ratio, everywhere or in some of the cases."""
    grid, used = manifest.grid, (PROPORTIONAL_TO, ratio, name)
    dims = tuple(axis for axis in grid.axes if axis in map(grid.dim, used))
    part = Grid({key: held for key, held in grid.values.items() if key in (*used, *dims)}, dims, grid.tied)
    sizes = []
    for values in map(part.point, range(part.size)):
        is_set = ratio in values and not isinstance(values[PROPORTIONAL_TO], str)
        sizes.append(proportional(values[ratio], values[PROPORTIONAL_TO]) if is_set else values.get(name))
    return _coordinate(manifest, dims, np.reshape(coordinate(name, sizes), part.shape), f"round({ratio}·n)")


def coordinates(manifest: Manifest) -> dict[str, Spec]:
    grid, specs = manifest.grid, {}
    # Where labels can be appended, "auto" stays a word: a further case may give it another number.
    numbers = {} if any(map(manifest.is_labelled, grid.axes)) else manifest.automatic
    for name, values in grid.values.items():
        declared, dim = manifest.declared[name], grid.dim(name)
        if manifest.is_labelled(name) and dim is None:
            # One source or model is named in the attributes.
            continue
        data = [numbers[name]] if name in numbers else coordinate(name, values)
        if manifest.is_labelled(name):
            data = list(values)
        specs[name] = _coordinate(manifest, (dim,) if dim else (), data if dim else data[0], declared.long_name)
        if declared.instead_of:
            specs[declared.instead_of] = _from_ratio(manifest, name, declared.instead_of)
    specs["repeat"] = _coordinate(manifest, ("repeat",), np.arange(manifest.repeats), "repeat")
    inner = manifest.inner_values
    for dim, (_, length) in manifest.lengths.items():
        specs[dim] = _coordinate(manifest, (dim,), inner.get(dim, np.arange(length)), dim.replace("_", " "))
    return specs


def caveats(manifest: Manifest, grid: Grid) -> list[str]:
    """List what must be said of the values in a grid, wherever a tippable variable is shown."""
    return [
        f"{value} {caveat}"
        for name, declared in manifest.declared.items()
        for value, caveat in declared.caveats.items()
        if value in grid.values[name]
    ]


def results(manifest: Manifest) -> dict[str, Spec]:
    def per_cell(measure: str | None, dtype: str, long_name: str, **attributes: Any) -> Spec:
        chunks = manifest.chunks[status_array(measure)]
        return Spec(
            manifest.dims(measure), manifest.shape(measure), chunks, dtype, {"long_name": long_name} | attributes
        )

    said = "".join(f" ({caveat})" for caveat in caveats(manifest, manifest.grid))
    specs = {
        "status": per_cell(None, "uint8", "status of the trial", **_FLAGS),
        "seconds": per_cell(None, "float64", "time to compute the trial", units="s"),
    }
    for name, stored in manifest.measures.items():
        for variable in stored.variables:
            spec = per_cell(name, variable.dtype, variable.long_name + (said if variable.tippable else ""))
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


def as_stored(manifest: Manifest, specs: dict[str, Spec]) -> dict[str, Spec]:
    """Return these arrays under the names that they have in the files."""
    names = manifest.stored_names
    return {names.get(name, name): replace(spec, stored_names=names) for name, spec in specs.items()}


def arrays(manifest: Manifest) -> dict[str, Spec]:
    """Return every array, after checking its name: a manifest may come from anyone, and its names become paths."""
    check_size(manifest.grid.size * max(manifest.repeats, 1), "the archive")
    specs = coordinates(manifest)
    names = [*specs, "status", "seconds", *(manifest.coordinates.keys() & {*manifest.declared, *manifest.path_values})]
    names += manifest.stored_names.values()
    for measure, stored in manifest.measures.items():
        names += manifest.arrays_of(measure)
        if any(variable.dtype not in ("float64", "int32") for variable in stored.variables):
            raise InputError(f"{measure!r} has a type that no archive of rmtsweep has")
    for name, times in Counter(names).items():
        if not name.isidentifier():
            raise InputError(f"an archive of rmtsweep cannot have an array named {name!r}")
        if times > 1:
            raise InputError(f"the archive has an array named {name!r} already; rename your function or its argument")
    return as_stored(manifest, specs | results(manifest))


def check_case(names: Collection[str], held: Collection[str]) -> None:
    """Refuse a new array whose folder would be that of another on macOS or Windows."""
    folders: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name not in held):
        other = folders.setdefault(unicodedata.normalize("NFD", name).casefold(), name)
        if other != name and name not in held:
            raise InputError(
                f"{name!r} and {other!r} would be one folder on macOS and Windows; rename your function or its argument"
            )


def is_own_file(name: str) -> bool:
    """Say whether a file in an array's folder is the archive's, and not something that the user keeps there."""
    return _OWN_FILE.fullmatch(name) is not None
