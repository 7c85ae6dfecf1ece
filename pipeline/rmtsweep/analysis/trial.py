"""One trial's data and matrix, built again from its seed."""

import os
from collections.abc import Sequence
from typing import Any

import xarray as xr

from rmtsweep.analysis.points import axes_of, manifest_of, narrowed
from rmtsweep.archive.location import Location
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.grid import coordinate
from rmtsweep.core.parameters import whole
from rmtsweep.data.draws import Draws
from rmtsweep.models.model import KernelModel
from rmtsweep.sweep.resolve import parse, recreated_sweep
from rmtsweep.trial.worker import one_blas_thread


def _point(dataset: xr.Dataset) -> dict[str, Any]:
    """Every parameter of the one point selected, as a config has it."""
    point = {}
    for name, values in manifest_of(dataset).grid.values.items():
        if len(values) == 1:
            point[name] = values[0]
            continue
        held = coordinate(name, values)
        if name not in dataset.coords or dataset[name].item() not in held:
            raise InputError(f"this dataset has lost the archive's coordinate {name}; select without drop=True")
        point[name] = values[held.index(dataset[name].item())]
    return point


def _repeat(dataset: xr.Dataset, repeat: int | None) -> int:
    if repeat is not None:
        return whole(0)("repeat", str(repeat))
    if "repeat" not in dataset.coords or dataset["repeat"].size != 1:
        raise InputError("name the trial's repeat, as in trial(repeat=0)")
    return int(dataset["repeat"].item())


def rebuild(
    dataset: xr.Dataset, supplied: Sequence[str | os.PathLike[str]], functions: Any, repeat: int | None
) -> xr.Dataset:
    dataset = narrowed(dataset, axes_of(dataset), ())
    manifest, repeat = manifest_of(dataset), _repeat(dataset, repeat)
    location = Location.of(dataset.encoding.get("source", "."))
    arguments = parse([os.fspath(one) for one in supplied], {} if functions is None else {"functions": functions})
    # Without the archive's measures, the functions behind them need not be supplied.
    config = manifest.config | {"grid": _point(dataset), "repeats": 1, "measures": ["spectrum"]}
    [study] = recreated_sweep(manifest, location, config, arguments).studies
    with one_blas_thread():
        population = study.population(0)
        draws = Draws(population, study.seed, [repeat])
        x = draws.x[0].copy()
        try:
            matrix = study.model.matrices(draws, study.point(population, study.settings.point(0)).setting).dense()[0]
        except NotApplicableError as error:
            raise InputError(f"this trial has no matrix: {error}") from error
    side = "sample" if isinstance(study.model, KernelModel) else "feature"
    variables = {
        "x": (("sample", "feature"), x, {"long_name": "samples"}),
        "labels": ("sample", population.labels, {"long_name": "class of each sample"}),
        "matrix": ((side, f"other_{side}"), matrix, {"long_name": "the matrix whose spectrum is stored"}),
    }
    scalars = {name: one for name, one in dataset.coords.variables.items() if not one.ndim}
    return xr.Dataset(variables, scalars | {"repeat": repeat})
