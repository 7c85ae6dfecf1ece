"""Histograms of spectra."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from rmtsweep.analysis.points import variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError


def _counts(values: Array, edges: Array) -> Array:
    """For each spectrum, the count in each bin and then the count of all its eigenvalues."""
    rows = values.reshape(-1, values.shape[-1])
    # The places before the first bin and after the last take what lies outside, and NaN.
    places = np.searchsorted(edges, rows, side="right") - (rows == edges[-1])
    places += (len(edges) + 1) * np.arange(len(rows))[:, None]
    counts = np.bincount(places.ravel(), minlength=len(rows) * (len(edges) + 1)).reshape(len(rows), len(edges) + 1)
    counts[:, -1] = (~np.isnan(rows)).sum(axis=1)
    return counts[:, 1:].reshape(*values.shape[:-1], len(edges))


def _edges(values: xr.DataArray, bins: int | Sequence[float] | Array) -> Array:
    if isinstance(bins, int | np.integer):
        if bins < 1:
            raise InputError(f"bins must be at least 1, not {bins}")
        ends = xr.Dataset({"low": values.fillna(np.inf).min(), "high": values.fillna(-np.inf).max()}).compute()
        if not np.isfinite(ends.low):
            raise InputError(f"no trial here has {values.name}")
        return np.histogram_bin_edges([ends.low.item(), ends.high.item()], bins)
    edges = np.asarray(bins, float)
    if edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all() or not (np.diff(edges) > 0).all():
        raise InputError("bins must be a count, or at least two finite edges in ascending order")
    return edges


def histogram(dataset: xr.Dataset, variable: str, bins: int | Sequence[float] | Array) -> xr.DataArray:
    """The density at each point, with its repeats pooled. It integrates to the share of eigenvalues within the bins."""
    values = variable_of(dataset, variable)
    if "eigen_index" not in values.dims:
        raise InputError(f"{variable} is no spectrum: it does not lie along eigen_index")
    if not values.size:
        raise InputError(f"no trial here has {variable}")
    edges = _edges(values, bins)
    counts = xr.apply_ufunc(
        partial(_counts, edges=edges),
        values,
        input_core_dims=[["eigen_index"]],
        output_core_dims=[["eigenvalue"]],
        dask="parallelized",
        output_dtypes=[int],
        dask_gufunc_kwargs={"allow_rechunk": True, "output_sizes": {"eigenvalue": len(edges)}},
        keep_attrs=False,
    )
    pooled = counts.sum("repeat") if "repeat" in counts.dims else counts
    total = pooled.isel(eigenvalue=-1)
    shares = pooled.isel(eigenvalue=slice(-1)) / total.where(total > 0)
    density = shares / xr.DataArray(np.diff(edges), dims="eigenvalue")
    return density.rename("density").assign_coords(
        eigenvalue=(edges[1:] + edges[:-1]) / 2, left=("eigenvalue", edges[:-1]), right=("eigenvalue", edges[1:])
    )
