"""One trial's data and matrix, built again from its seed."""

import os
from collections.abc import Sequence
from typing import Any

import xarray as xr

from rmtsweep.analysis.points import axes_of, manifest_of, only_shown
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import Archive, read
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.grid import Grid, coordinate
from rmtsweep.core.parameters import whole
from rmtsweep.core.variables import finished
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.models.model import Model
from rmtsweep.operations.recompute import DIFFER, judge
from rmtsweep.sweep.recreate import Recreator
from rmtsweep.sweep.resolve import parse
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.worker import one_blas_thread


def _point(dataset: xr.Dataset) -> Grid:
    """Return the grid of the one point selected."""
    grid, allowed = manifest_of(dataset).grid, {}
    for name in (axis for axis in grid.axes if len(grid.values[axis]) > 1):
        held = coordinate(name, grid.values[name])
        if name not in dataset.coords or dataset[name].item() not in held:
            raise InputError(f"this dataset has lost the archive's coordinate {name}; select without drop=True")
        allowed[name] = [grid.values[name][held.index(dataset[name].item())]]
    return grid.narrowed(allowed) or grid


def _repeat(dataset: xr.Dataset, repeat: int | None) -> int:
    if repeat is not None:
        return whole(0)("repeat", str(repeat))
    if "repeat" not in dataset.coords or dataset["repeat"].size != 1:
        raise InputError("name the trial's repeat, as in trial(repeat=0)")
    return int(dataset["repeat"].item())


def _side(size: int, population: Population, model: Model) -> str:
    """Name what the rows of a matrix stand for."""
    if model.embeds and size == population.n:
        return "sample"
    return "feature" if size == population.p else "row"


def _check(archive: Archive, recreator: Recreator, point: Grid, repeat: int) -> None:
    """Refuse functions that no longer give what is stored of a trial, as when a file that they read has changed."""
    manifest = archive.manifest
    cell = manifest.grid.offsets(point) * manifest.repeats + repeat
    for name, one in MEASURES.items():
        is_stored = name in manifest.measures and manifest.measures[name].version == one.version
        if is_stored and not (one.per_point or one.on_request) and repeat < manifest.repeats:
            stored = archive.take(name, cell)
            if finished(stored.status)[0]:
                if judge(recreator.at(point.point(0), (name,)).studies[0], name, repeat, stored) == DIFFER:
                    raise InputError(f"the functions that are supplied no longer give this trial's stored {name}")
                return


def rebuild(
    dataset: xr.Dataset,
    supplied: Sequence[str | os.PathLike[str]],
    functions: Any,
    repeat: int | None,
    data: Any = None,
) -> xr.Dataset:
    # The matrix is the same all along a path, or a measure's own dimension.
    dataset = dataset.drop_dims(manifest_of(dataset).inner_values, errors="ignore")
    dataset = only_shown(dataset, axes_of(dataset), ())
    manifest, repeat = manifest_of(dataset), _repeat(dataset, repeat)
    location = Location.of(dataset.encoding.get("source", "."))
    settings = {"functions": functions, "data": data}
    arguments = parse(
        [os.fspath(one) for one in supplied], {key: one for key, one in settings.items() if one is not None}
    )
    # Without the archive's measures, the functions behind them need not be supplied.
    recreator, point = Recreator(manifest, location, arguments), _point(dataset)
    sweep = recreator.at(point.point(0), ("spectrum",))
    if sweep.functions and "source" in dataset.encoding:
        _check(read(location), recreator, point, repeat)
    [study] = sweep.studies
    with one_blas_thread():
        population = study.population(0)
        draws = Draws(population, study.seed, [repeat])
        x = draws.x[0].copy()
        try:
            matrix = study.model.matrices(draws, study.point(population, study.settings.point(0)).setting).dense()[0]
        except NotApplicableError as error:
            raise InputError(f"this trial has no matrix: {error}") from error
    side = _side(len(matrix), population, study.model)
    variables = {
        "x": (("sample", "feature"), x, {"long_name": "samples"}),
        "labels": ("sample", population.labels, {"long_name": "class of each sample"}),
        "matrix": ((side, f"other_{side}"), matrix, {"long_name": "the matrix whose spectrum is stored"}),
    }
    scalars = {name: one for name, one in dataset.coords.variables.items() if not one.ndim}
    return xr.Dataset(variables, scalars | {"repeat": repeat})
