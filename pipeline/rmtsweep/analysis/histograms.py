"""Histograms of spectra, of users' vectors, and of any number that each trial has."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from rmtsweep.analysis.points import manifest_of, measure_of, variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

Bins = int | Sequence[float] | Array


def _counts(values: Array, edges: Array) -> Array:
    """Count the values in each bin along the last axis, and append the count of all values."""
    rows = values.reshape(-1, values.shape[-1])
    # The places before the first bin and after the last take what lies outside, and NaN.
    places = np.searchsorted(edges, rows, side="right") - (rows == edges[-1])
    places += (len(edges) + 1) * np.arange(len(rows))[:, None]
    counts = np.bincount(places.ravel(), minlength=len(rows) * (len(edges) + 1)).reshape(len(rows), len(edges) + 1)
    counts[:, -1] = (~np.isnan(rows)).sum(axis=1)
    return counts[:, 1:].reshape(*values.shape[:-1], len(edges))


def edges_of(bins: Bins, low: float, high: float, *, log: bool = False) -> Array:
    """Return the edges given, or those of a count of bins from `low` to `high`."""
    if isinstance(bins, int | np.integer):
        if bins < 1:
            raise InputError(f"bins must be at least 1, not {bins}")
        if not log:
            return np.histogram_bin_edges([low, high], bins)
        return np.geomspace(low, high, bins + 1) if low < high else np.geomspace(low / 2, 2 * high, bins + 1)
    edges = np.asarray(bins, float)
    if edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all() or not (np.diff(edges) > 0).all():
        raise InputError("bins must be a count, or at least two finite edges in ascending order")
    if log and edges[0] <= 0:
        raise InputError("on a logarithmic axis the edges of bins must be positive")
    return edges


def _extent(values: xr.DataArray, *, log: bool) -> tuple[float, float]:
    usable = np.isfinite(values) & (values > 0 if log else True)
    ends = xr.Dataset({"low": values.where(usable, np.inf).min(), "high": values.where(usable, -np.inf).max()})
    low, high = (one.item() for one in ends.compute().values())
    if low > high:
        raise InputError(f"no trial here has {'a positive value of ' * log}{values.name}")
    return low, high


def histogram(dataset: xr.Dataset, variable: str, bins: Bins, *, log: bool = False) -> xr.DataArray:
    """Return the density at each point, with its repeats pooled, and the entries of a spectrum or a user's vector.

    It integrates to the share of values within the bins.
    """
    values = variable_of(dataset, variable)
    if "repeat" not in values.coords and "eigen_index" not in values.dims:
        raise InputError(f"{variable} has no repeats to make a histogram of")
    if not values.size:
        raise InputError(f"no trial here has {variable}")
    if "repeat" not in values.dims:
        values = values.expand_dims("repeat")
    inner, along = ("eigen_index", "eigenvalue") if "eigen_index" in values.dims else ("repeat", variable)
    if measure_of(dataset, variable) in manifest_of(dataset).functions:
        inner = next((dim for dim in map(str, values.dims) if dim.endswith("_index")), inner)
    extent = _extent(values, log=log) if isinstance(bins, int | np.integer) else (np.nan, np.nan)
    edges = edges_of(bins, *extent, log=log)
    counts = xr.apply_ufunc(
        partial(_counts, edges=edges),
        values.rename("counts"),
        input_core_dims=[[inner]],
        output_core_dims=[[along]],
        dask="parallelized",
        output_dtypes=[int],
        dask_gufunc_kwargs={"allow_rechunk": True, "output_sizes": {along: len(edges)}},
        keep_attrs=False,
    )
    pooled = counts.sum("repeat") if "repeat" in counts.dims else counts
    total = pooled.isel({along: -1})
    shares = pooled.isel({along: slice(-1)}) / total.where(total > 0)
    density = shares / xr.DataArray(np.diff(edges), dims=along)
    centres = np.sqrt(edges[1:] * edges[:-1]) if log else (edges[1:] + edges[:-1]) / 2
    return density.rename("density").assign_coords(
        {along: centres, "left": (along, edges[:-1]), "right": (along, edges[1:])}
    )
