"""The axes of a dataset, and the words for its points."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.text import printable

Labelled = xr.Dataset | xr.DataArray
_WORDS = {("width", np.inf): "inf", ("n", np.inf): "all", ("embedding", 0): "auto"}


@lru_cache(maxsize=8)
def _parsed(manifest: str, config: str) -> Manifest:
    return Manifest.from_attributes({"manifest": manifest, "config": config, "provenance": "[]"})


def manifest_of(dataset: xr.Dataset) -> Manifest:
    """That of the whole archive, whatever has been selected since."""
    if not {"manifest", "config"} <= dataset.attrs.keys():
        raise InputError("this dataset lacks the attributes of an rmtsweep archive; open one with rmtsweep.open")
    return _parsed(dataset.attrs["manifest"], dataset.attrs["config"])


def variable_of(dataset: xr.Dataset, name: str) -> xr.DataArray:
    """A measured or predicted variable."""
    numbers = [str(key) for key, variable in dataset.data_vars.variables.items() if variable.dtype.kind == "f"]
    if name not in numbers:
        raise unknown("variable", name, numbers)
    return dataset[name]


def axes_of(data: Labelled) -> list[str]:
    """The dimensions that are parameters. No parameter's name ends as that of an inner dimension does."""
    return [dim for dim in map(str, data.dims) if dim != "repeat" and not dim.endswith("_index")]


def require_axes(data: Labelled, names: Iterable[str]) -> None:
    dims = [dim for dim in map(str, data.dims) if dim != "repeat"]
    for name in names:
        if name not in dims:
            raise unknown("axis", name, dims)


def narrowed(dataset: xr.Dataset, dims: Iterable[Any], shown: Collection[str]) -> xr.Dataset:
    """The dataset without those of `dims` that are not shown. One of several values is refused, never averaged."""
    hidden = [dim for dim in dims if dim != "repeat" and dim not in shown]
    several = [dim for dim in hidden if dataset.sizes[dim] != 1]
    if several:
        example = ", ".join(f"{dim}={value!r}" for dim in several for value in dataset[dim].values[:1].tolist())
        raise InputError(f"select one value of {', '.join(several)} first, as in ds.sel({example})")
    return dataset.isel(dict.fromkeys(hidden, 0))


def is_numeric(data: Labelled, name: str) -> bool:
    return data[name].dtype.kind in "iuf"


def is_stand_in(name: str, value: Any) -> bool:
    """Whether a number stands for a word, as infinity does for n=all."""
    return (name, value) in _WORDS


def spell(name: str, value: Any) -> str:
    """A parameter's value as a config has it."""
    if isinstance(value, bool):
        return str(value).lower()
    if (name, value) in _WORDS:
        return _WORDS[name, value]
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else f"{value:g}"
    return printable(str(value))


def spelled(data: Labelled, name: str) -> list[str]:
    """With all their digits, if six do not tell the values apart."""
    values = np.atleast_1d(data[name].values).tolist()
    words = [spell(name, value) for value in values]
    return words if len(set(words)) == len(set(values)) else [repr(value) for value in values]


def settings(data: Labelled, names: Iterable[str]) -> list[str]:
    """name=value for each of these that has been narrowed to one value."""
    return [f"{name}={spelled(data, name)[0]}" for name in names if name in data.coords and not data[name].ndim]


def selectable(dataset: xr.Dataset) -> list[str]:
    """The dimensions of the archive that a table or a plot names where they are fixed."""
    return [*manifest_of(dataset).grid.axes, "embedding_index", "vector_index", "eigen_index"]
