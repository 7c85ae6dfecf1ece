"""The best value of a path at each point, and the results there."""

import json
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import xarray as xr

from rmtsweep.analysis.points import manifest_of, with_largest
from rmtsweep.core.errors import InputError
from rmtsweep.core.variables import Variable
from rmtsweep.summary.paths import best_position, how_chosen, learners


def choices(dataset: xr.Dataset, name: str | None = None) -> list[tuple[Variable, list[Variable]]]:
    """List, for each learner with several values of its path here, the variable that chooses and all its variables.

    The one that chooses is the variable `name`, or else the most important. Without trials, its prediction does.
    """
    found = []
    for group in learners(manifest_of(dataset)):
        wanted = name or group[0].name
        held = [one for one in group if one.name in dataset and dataset[one.name].sizes.get(one.dims[0], 0) > 1]
        deciding = [one for one in held if wanted in (one.name, one.predicts) and dataset[one.name].size]
        if deciding:
            found.append((deciding[0], held))
    return found


def _at_best(dataset: xr.Dataset, deciding: Variable, variables: list[Variable]) -> dict[str, xr.Variable]:
    """Return `best_PATH`, at which the deciding variable has its best mean, and `best_NAME` for each variable."""
    [path], means = deciding.dims, dataset[deciding.name].variable
    means = means.mean("repeat") if "repeat" in means.dims else means
    choose = partial(best_position, deciding=deciding)
    positions = xr.apply_ufunc(choose, means, input_core_dims=[[path]], dask="allowed")
    is_best = (xr.Variable(path, np.arange(dataset.sizes[path])) == positions) & means.notnull()
    found = {}

    def add(values: xr.Variable, source: Variable, shown: Variable) -> None:
        chosen = xr.DataArray(values.where(is_best)).sum(path, min_count=1).variable
        attrs = {"long_name": shown.long_name, "chosen": how_chosen(deciding), "source": source.name}
        found[shown.name] = xr.Variable(chosen.dims, chosen.data, attrs | {"shown": json.dumps(asdict(shown))})

    for one in variables:
        add(dataset[one.name].variable, one, replace(one.at_best(), importance=2 if one == deciding else 0))
    values = dataset[path].variable.to_base_variable()
    label = f"best {path.replace('_', ' ')}"
    add(values, deciding, Variable(f"best_{path}", f"{path} with the best {deciding.name}", label=label, scale="log"))
    return found


def best(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """Return the best value of a variable's path, and the results of its learner there."""
    for deciding, variables in choices(dataset, name):
        found = _at_best(dataset, deciding, variables)
        return dataset.assign(found)[list(found)]
    manifest = manifest_of(dataset)
    path = manifest.path_of(manifest.variables[name]) if name in manifest.variables else None
    raise InputError(f"there is no {path or 'path'} to choose from: {name} needs results at several values of one")


def with_derived(dataset: xr.Dataset) -> xr.Dataset:
    """Add the largest eigenvalue and the results at the best value of each path, unless their names are taken."""
    dataset = with_largest(dataset)
    for deciding, variables in choices(dataset):
        found = _at_best(dataset, deciding, variables)
        dataset = dataset.assign({name: one for name, one in found.items() if name not in dataset})
    return dataset
