"""Means over repeats, with their errors."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from rmtsweep.analysis.points import manifest_of, require_axes, selectable, spelled, variable_of
from rmtsweep.archive.schema import ORACLE
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.summary.totals import is_one_draw

CONFIDENCE = 0.95
# Repeats that agree to this share of their mean have no error to show.
ROUNDING = 1e-12
_PARTS = {"mean": float, "standard_error": float, "lower": float, "upper": float, "count": int}


def one_draw(dataset: xr.Dataset) -> xr.DataArray:
    """Where all repeats are the same trial."""
    held = manifest_of(dataset).grid.values
    if "all" not in held["n"]:
        return xr.DataArray(False)
    names = [name for name in ("n", "twin", "width", "width_ratio") if name in held]
    for name in names:
        if name not in dataset.coords:
            raise InputError(f"the coordinate {name} tells whether repeats are one draw; select without drop=True")
    coordinates = (dataset[name].reset_coords(drop=True).compute() for name in names)
    decide = np.vectorize(lambda *values: is_one_draw(dict(zip(names, values, strict=True))), otypes=[bool])
    return xr.apply_ufunc(decide, *coordinates, keep_attrs=False)


def _moments(values: Array, single: Array, confidence: float) -> tuple[Array, ...]:
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        count = present.sum(axis=-1)
        mean = np.sum(values, axis=-1, where=present) / count
        squares = np.sum((values - mean[..., None]) ** 2, axis=-1, where=present)
        count = np.where(single, np.minimum(count, 1), count)
        error = np.where(count > 1, np.sqrt(squares / (count - 1) / count), np.nan)
    reach = error * special.stdtrit(np.maximum(count - 1, 1), (1 + confidence) / 2)
    return mean, error, mean - reach, mean + reach, count


def estimate(values: xr.DataArray, single: xr.DataArray, confidence: float = CONFIDENCE) -> xr.Dataset:
    """The mean of the repeats that have a value, its standard error, Student's interval, and their count."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence!r}")
    if "repeat" not in values.dims:
        values = values.expand_dims("repeat", axis=-1)
    if not values.size:
        # Dask cannot join the chunks of an empty dimension.
        values = values.compute()
    parts = xr.apply_ufunc(
        partial(_moments, confidence=confidence),
        values.variable,
        single.variable,
        input_core_dims=[["repeat"], []],
        output_core_dims=[[]] * len(_PARTS),
        dask="parallelized",
        output_dtypes=list(_PARTS.values()),
        dask_gufunc_kwargs={"allow_rechunk": True},
        keep_attrs=False,
    )
    coordinates = {name: one for name, one in values.coords.variables.items() if "repeat" not in one.dims}
    return xr.Dataset(dict(zip(_PARTS, parts, strict=True)), coordinates, {"confidence": confidence})


def remarks(dataset: xr.Dataset, variable: str) -> list[str]:
    """What must be said wherever this variable's figures are shown."""
    said = []
    methods = np.ravel(dataset["clustering"].values).tolist() if "clustering" in dataset.coords else ["kmeans_oracle"]
    if ORACLE in dataset[variable].attrs.get("long_name", "") and "kmeans_oracle" in methods:
        said.append(f"{ORACLE}.")
    if "repeat" in dataset[variable].coords and "all" in manifest_of(dataset).grid.values["n"]:
        single, sizes = one_draw(dataset), dataset["n"].reset_coords(drop=True)
        whole = sizes.copy(data=np.reshape([word == "all" for word in spelled(dataset, "n")], sizes.shape))
        if whole.any():
            errors = "it has no error" if (single | ~whole).all() else "its error is that of the weights or the twin"
            said.append(f"n=all is one draw, so {errors}.")
    return said


def _described(estimates: xr.Dataset, dataset: xr.Dataset, variable: str, title: str) -> xr.Dataset:
    return estimates.assign_attrs(
        variable=variable, title=title, axes=" ".join(selectable(dataset)), remarks=" ".join(remarks(dataset, variable))
    )


def summary(dataset: xr.Dataset, variable: str, confidence: float = CONFIDENCE) -> xr.Dataset:
    values = variable_of(dataset, variable)
    return _described(estimate(values, one_draw(dataset), confidence), dataset, variable, variable)


def difference(
    dataset: xr.Dataset, variable: str, axis: str, pair: tuple[Any, Any], confidence: float = CONFIDENCE
) -> xr.Dataset:
    """The first of two values of an axis less the second, repeat by repeat, over the repeats that both have."""
    require_axes(variable_of(dataset, variable), [axis])
    held = dataset[axis].values.tolist()
    words = spelled(dataset, axis)
    for value in pair:
        if value not in held and value not in words:
            raise unknown(f"value of {axis}", value, words)
    positions = [(held if value in held else words).index(value) for value in pair]
    first, second = (dataset.isel({axis: position}) for position in positions)
    estimates = estimate(first[variable] - second[variable], one_draw(first) & one_draw(second), confidence)
    title = f"{variable} at {axis}={words[positions[0]]} less that at {axis}={words[positions[1]]}"
    return _described(estimates, dataset.isel({axis: positions}), variable, title)
