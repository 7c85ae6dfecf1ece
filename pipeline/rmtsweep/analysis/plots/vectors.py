"""One trial's eigenvectors, by class. Rank 1 is the top eigenvector."""

from collections.abc import Sequence
from typing import Any

import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes

from rmtsweep.analysis.plots.labels import literal
from rmtsweep.analysis.plots.style import MARKERS, distinct_colours
from rmtsweep.analysis.points import axes_of, only_shown, spelled, variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

VARIABLES = ("eigenvectors", "eigenvector_alignment", "labels")


def _trial(dataset: xr.Dataset, ranks: Sequence[int]) -> tuple[xr.Dataset, Array]:
    """Return the one trial selected, and its vectors of these ranks."""
    trial = only_shown(dataset, axes_of(variable_of(dataset, "eigenvectors")), ())[list(VARIABLES)]
    if "repeat" in trial.dims:
        if trial.sizes["repeat"] != 1:
            raise InputError("eigenvectors are those of one trial; select it first, as in ds.sel(repeat=0)")
        trial = trial.isel(repeat=0)
    trial = trial.compute()
    held = (trial["vector_index"].values[trial["eigenvector_alignment"].notnull().values] + 1).tolist()
    for rank in ranks:
        if rank not in held:
            raise InputError(f"this trial has no eigenvector of rank {rank}; it has {held or 'none'}")
    vectors = trial["eigenvectors"].sel(vector_index=[rank - 1 for rank in ranks])
    return trial, vectors.transpose("vector_index", ...).values


def class_names(trial: xr.Dataset) -> list[str]:
    count = trial["labels"].values.max() + 1
    names = spelled(trial, "classes")[0].split("+") if "classes" in trial.coords else []
    if len(names) == count and names not in (["all"], [""]):
        return [f"class {name}" for name in names]
    return [f"class index {label}" for label in range(count)]


def _by_class(ax: Axes, trial: xr.Dataset, x: Array, y: Array) -> None:
    labels, names = trial["labels"].values, class_names(trial)
    for label, colour in enumerate(distinct_colours(len(names))):
        members = labels == label
        style: dict[str, Any] = {"marker": MARKERS[label % len(MARKERS)], "ms": 2.5, "mew": 0, "alpha": 0.8}
        ax.plot(x[members], y[members], linestyle="", color=colour, label=literal(names[label], 32), **style)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(3))


def draw_eigenvector(ax: Axes, dataset: xr.Dataset, rank: int) -> list[str]:
    trial, [vector] = _trial(dataset, [rank])
    _by_class(ax, trial, trial["sample_index"].values, vector)
    alignment = trial["eigenvector_alignment"].sel(vector_index=rank - 1).item()
    ax.set(xlabel="sample", ylabel=f"eigenvector {rank}\nalignment {alignment:.2f}")
    return []


def draw_scatter(ax: Axes, dataset: xr.Dataset, ranks: tuple[int, int]) -> list[str]:
    trial, (first, second) = _trial(dataset, ranks)
    _by_class(ax, trial, first, second)
    ax.set(xlabel=f"eigenvector {ranks[0]}", ylabel=f"eigenvector {ranks[1]}")
    return []
