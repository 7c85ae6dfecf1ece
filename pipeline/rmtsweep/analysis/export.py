"""An archive as one file: tidy CSV, netCDF, MATLAB, or a zip that `rmtsweep.open` reads."""

import csv
import io
import itertools
import math
import os
import re
import tempfile
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat

from rmtsweep.archive import files, path_cells, root, schema, status
from rmtsweep.archive.audit import audit
from rmtsweep.archive.checked import damaged
from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive, read
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, SweepError, unknown
from rmtsweep.core.interface import either
from rmtsweep.core.text import for_spreadsheet
from rmtsweep.core.variables import PENDING, STATUS_NAMES
from rmtsweep.summary.totals import LARGEST


@lru_cache(maxsize=2**12, typed=True)
def _cell(value: Any) -> str:
    """Return a value as the csv module writes it among others."""
    csv.writer(line := io.StringIO()).writerow([for_spreadsheet(value), None])
    return line.getvalue().removesuffix(",\r\n")


def _column(values: Array) -> list[str]:
    """Return a column's cells. Most columns have few distinct values, and each is formatted once."""
    if values.dtype.kind not in "biuf":
        return list(map(_cell, values.tolist()))
    # Their bits tell −0.0 from 0.0.
    bits, places = np.unique(values.view(f"u{values.itemsize}"), return_inverse=True)
    texts = ["" if value != value else str(value) for value in bits.view(values.dtype).tolist()]
    return np.array(texts, object)[places].tolist()


def _derived(archive: Archive, usual: str, spare: str) -> str:
    """Name a column that is no array of the archive. The spare name is no identifier, so no array has it."""
    return spare if usual in archive.specs else usual


def _tidy_block(archive: Archive, trials: Array, masks: dict[str, Array]) -> dict[str, Array]:
    """Return columns with a row for each of these flat trials: every parameter, and every short variable.

    A variable whose inner dimension has values stays a matrix.
    """
    manifest, repeats = archive.manifest, max(archive.manifest.repeats, 1)
    positions = dict(zip(manifest.dims(), np.unravel_index(trials, (*manifest.grid.shape, repeats)), strict=True))
    columns = {
        name: np.broadcast_to(spec.data[tuple(positions[dim] for dim in spec.dims)], trials.shape)
        for name, spec in archive.specs.items()
        if spec.data is not None and spec.data.size and set(spec.dims) <= positions.keys()
    }
    statuses, measured = {}, {}
    for name, stored in manifest.measures.items():
        if not manifest.columns(name):
            continue
        cells = archive.take(name, trials // repeats if stored.per_point else trials)
        statuses[name] = cells.status
        for variable in itertools.filterfalse(path_cells.is_marks, stored.variables):
            values = cells.values[variable.name]
            if not variable.dims or (len(variable.dims) == 1 and manifest.is_curve(variable)):
                measured[variable.name] = values
            elif variable.name == "eigenvalues":
                measured[_derived(archive, LARGEST, "eigenvalues[0]")] = values[:, 0]
            elif values.ndim > 2:
                continue
            elif variable.dims in SHORT or (name in manifest.functions and values.shape[1] <= MAX_OWN_COLUMNS):
                for index, column in enumerate(values.T):
                    measured[_derived(archive, f"{variable.name}_{index}", f"{variable.name}[{index}]")] = column
        measured |= {f"{name}_status": np.array(STATUS_NAMES)[cells.status], f"{name}_note": cells.notes}
    if manifest.repeats:
        asked = {name: mask[trials] for name, mask in masks.items() if not manifest.measures[name].per_point}
        columns["status"] = np.array(STATUS_NAMES)[status.combine(manifest, statuses, asked, np.arange(len(trials)))]
        columns["seconds"] = np.empty(len(trials))
        for region, rows, within in schema.by_region(archive.specs["seconds"], trials):
            columns["seconds"][rows] = archive.read("seconds", region)[within]
    return columns | measured


def _paths(manifest: Manifest) -> dict[str, list[Any]]:
    """Return the values of each inner dimension that makes rows: a path, or that of a user's curve."""
    dims = {one.dims for one in manifest.variables.values()}
    return {dim: values for dim, values in manifest.inner_values.items() if (dim,) in dims}


def _along_paths(columns: dict[str, Array], manifest: Manifest) -> dict[str, Array]:
    """Give each trial a row for each value of each path, in which the other paths and their variables are empty."""
    paths, count = _paths(manifest), len(next(iter(columns.values())))
    owner = np.repeat(list(paths), [len(values) for values in paths.values()])

    def spread(values: Any, path: str) -> Array:
        rows = np.full((count, len(owner)), np.nan if np.asarray(values).dtype.kind == "f" else None)
        rows[:, owner == path] = values
        return rows.ravel()

    longer = {path: spread(values, path) for path, values in paths.items()}
    for name, values in columns.items():
        longer[name] = spread(values, *manifest.variables[name].dims) if values.ndim > 1 else values.repeat(len(owner))
    return longer


# Inner dimensions short enough to become columns. Spectra and eigenvectors go to netCDF.
SHORT = (("embedding_index",), ("vector_index",))
MAX_OWN_COLUMNS = 16
ROWS = 4096


def _rows(archive: Archive, masks: dict[str, Array]) -> Array:
    """Return the flat trials that were asked for or have a result. A point that has only predictions gets one row."""
    manifest = archive.manifest
    rows, predicted = np.zeros((manifest.grid.size, max(manifest.repeats, 1)), bool), np.zeros(manifest.grid.size, bool)
    for name, mask in masks.items():
        if manifest.measures[name].per_point:
            predicted |= mask
        elif manifest.repeats:
            rows |= (mask | (archive.whole(f"{name}_status", []) != PENDING)).reshape(rows.shape)
    rows[:, 0] |= predicted & ~rows.any(axis=1)
    return np.flatnonzero(rows)


def _csv(archive: Archive, path: Path) -> None:
    masks = status.asked(archive.manifest)
    trials, length = _rows(archive, masks), sum(map(len, _paths(archive.manifest).values()))
    # Rows of short results are read many at a time, since a few would each take a part of many chunks.
    width = sum(
        math.prod(archive.manifest.lengths[dim][1] for dim in one.dims) for one in archive.manifest.variables.values()
    )
    block = max(ROWS * min(max(512 // width, 1), 8) // (length // 16 + 1), 1)
    with path.open("w", newline="", encoding="utf-8") as file:
        for start in range(0, len(trials), block):
            columns = _tidy_block(archive, trials[start : start + block], masks)
            if length:
                columns = _along_paths(columns, archive.manifest)
            if not start:
                names = {stored: name for name, stored in archive.manifest.stored_names.items()}
                csv.writer(file).writerow(names.get(name, name) for name in columns)
            file.writelines(f"{','.join(row)}\r\n" for row in zip(*map(_column, columns.values()), strict=True))


class _DeferredErrorFile(io.FileIO):
    """A file that saves the error of a failed write for later, since HDF5 crashes on a file that it cannot close."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


def _netcdf(archive: Archive, path: Path) -> None:
    dataset = as_dataset(archive).drop_encoding()
    for name, spec in archive.specs.items():
        if spec.dtype == "string" and spec.data is None:
            # Left lazy, xarray would warn that it reads the notes to learn their type.
            dataset[name].load()
    with _DeferredErrorFile(path, "w+") as file:
        try:
            dataset.to_netcdf(file, engine="h5netcdf")
        finally:
            if file.error:
                raise file.error


def _matlab(archive: Archive, path: Path) -> None:
    """Write each variable and coordinate as an array, with the names of its dimensions in the struct `dims_`."""
    dataset = as_dataset(archive)
    contents: dict[str, Any] = {"dims_": {}, "attributes_": dataset.attrs}
    for name, variable in dataset.variables.items():
        if not re.fullmatch(r"[A-Za-z]\w{0,62}", str(name), re.ASCII):
            raise InputError(f"MATLAB cannot have a variable named {name!r}; export to .nc, which it also reads")
        if variable.nbytes >= 2**31:
            select = either("rmtsweep select", "rmtsweep.select")
            raise InputError(f"{name} is too large for a .mat file; export to .nc, or copy a part with {select}")
        if not str(name).endswith("_digest"):
            values = variable.values
            contents[str(name)] = values.item() if values.dtype == object and not values.ndim else values
            contents["dims_"][name] = np.array(variable.dims, object)
    savemat(path, contents, long_field_names=True, do_compression=True, oned_as="column")


def _zip(archive: Archive, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as zipped:
        for key in files.keys(archive.store):
            # What else the user keeps in the folder is not sent along.
            folder, _, file = key.partition("/")
            if key == root.ROOT or (folder in archive.specs and schema.is_own_file(file)):
                zipped.writestr(key, files.get(archive.store, key) or b"")
    copy = read(Location.of(path))
    with copy.store:
        if not audit(copy).sound:
            raise SweepError(f"{archive.location} changed while it was exported; try again once no run is writing it")


WRITERS = {".csv": _csv, ".nc": _netcdf, ".mat": _matlab, ".zip": _zip}


def export_archive(source: Where, output: Where) -> Path:
    """Write the file whole or not at all."""
    target = Path(output).expanduser()
    if target.suffix.lower() not in WRITERS:
        raise unknown("export format", target.suffix, WRITERS)
    archive = read(Location.of(source))
    if os.path.lexists(target):
        raise InputError(f"{output} exists already; remove it or choose another name")
    if not target.parent.is_dir():
        raise InputError(f"there is no folder {target.parent}")
    if not audit(archive).sound:
        raise damaged(source)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            draft = Path(folder) / f"draft{target.suffix.lower()}"
            WRITERS[draft.suffix](archive, draft)
            if archive.is_replaced():
                raise SweepError(f"{source} was rebuilt while it was exported; try again")
            draft.rename(target)
    except OSError as error:
        raise SweepError(f"cannot export to {output}: {error.strerror or error}") from error
    return target
