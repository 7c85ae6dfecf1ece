"""An archive as one file: tidy CSV, netCDF, or a zip that `rmtsweep.open` reads."""

import csv
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from zarr.core.sync import sync

from rmtsweep.archive import root, schema, status
from rmtsweep.archive.audit import audit
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.reader import Archive, read
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, SweepError, unknown
from rmtsweep.core.variables import STATUS_NAMES


def _as_text(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _column(values: Array) -> list[Any]:
    if values.dtype.kind == "f":
        return [None if value != value else value for value in values.tolist()]
    return [_as_text(value) for value in values.tolist()]


def _tidy_block(archive: Archive, trials: Array, masks: dict[str, Array]) -> dict[str, Array]:
    """One row for each of these flat trials: every parameter, and every number that a trial has a few of."""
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
        for variable in stored.variables:
            values = cells.values[variable.name]
            if not variable.dims:
                measured[variable.name] = values
            elif variable.dims in SHORT:
                measured |= {f"{variable.name}_{index}": column for index, column in enumerate(values.T)}
        measured |= {f"{name}_status": np.array(STATUS_NAMES)[cells.status], f"{name}_note": cells.notes}
    if manifest.repeats:
        asked = {name: mask[trials] for name, mask in masks.items() if not manifest.measures[name].per_point}
        columns["status"] = np.array(STATUS_NAMES)[status.combine(manifest, statuses, asked, np.arange(len(trials)))]
        columns["seconds"] = np.empty(len(trials))
        for region, rows, within in schema.by_region(archive.specs["seconds"], trials):
            columns["seconds"][rows] = archive.read("seconds", region)[within]
    return columns | measured


# Inner dimensions short enough to become columns. Spectra and eigenvectors go to netCDF.
SHORT = (("embedding_index",), ("vector_index",))
ROWS = 4096


def _csv(archive: Archive, path: Path) -> None:
    manifest, masks = archive.manifest, status.asked(archive.manifest)
    count = manifest.grid.size * max(manifest.repeats, 1)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for start in range(0, count, ROWS):
            columns = _tidy_block(archive, np.arange(start, min(start + ROWS, count)), masks)
            if not start:
                writer.writerow(columns)
            writer.writerows(zip(*map(_column, columns.values()), strict=True))


def _netcdf(archive: Archive, path: Path) -> None:
    # The other formats start faster without xarray.
    from rmtsweep.archive.dataset import as_dataset

    dataset = as_dataset(archive).drop_encoding()
    for name, spec in archive.specs.items():
        if spec.dtype == "string" and spec.data is None:
            # Left lazy, xarray would warn that it reads the notes to learn their type.
            dataset[name].load()
    dataset.to_netcdf(path, engine="h5netcdf")


def _zip(archive: Archive, path: Path) -> None:
    async def keys() -> list[str]:
        return [key async for key in archive.store.list()]

    with zipfile.ZipFile(path, "w") as zipped:
        for key in sorted(sync(keys())):
            # What else the user keeps in the folder is not sent along.
            folder, _, file = key.partition("/")
            if key == root.ROOT or (folder in archive.specs and schema.is_own_file(file)):
                zipped.writestr(key, root.get(archive.store, key) or b"")
    copy = read(Location.of(path))
    with copy.store:
        if not audit(copy).sound:
            raise SweepError(f"{archive.location} changed while it was exported; try again once no run is writing it")


WRITERS = {".csv": _csv, ".nc": _netcdf, ".zip": _zip}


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
        raise SweepError(f"{source} is damaged: rmtsweep verify names the trials, and rmtsweep run heals them")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
        draft = Path(folder) / f"draft{target.suffix.lower()}"
        WRITERS[draft.suffix](archive, draft)
        if archive.is_replaced():
            raise SweepError(f"{source} has grown while it was exported; try again")
        draft.rename(target)
    return target
