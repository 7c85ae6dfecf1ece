"""The axes of a dataset, and the words for its points."""

import json
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.arrays import Array
from rmtsweep.core.conventions import by_convention
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.text import printable
from rmtsweep.core.variables import Variable
from rmtsweep.summary.totals import LARGEST

Labelled = xr.Dataset | xr.DataArray
_WORDS = {("width", np.inf): "inf", ("n", np.inf): "all", ("embedding", 0): "auto", ("n_test", 0): "n"}
# The archive counts along these from 0, and people from 1.
_RANKS = {"eigen_index": "rank", "embedding_index": "eigenvector", "vector_index": "eigenvector"}


@lru_cache(maxsize=8)
def _parsed(manifest: str, config: str) -> Manifest:
    return Manifest.from_attributes({"manifest": manifest, "config": config, "provenance": "[]"})


def manifest_of(dataset: xr.Dataset) -> Manifest:
    """Return the manifest of the whole archive, whatever has been selected since."""
    if not {"manifest", "config"} <= dataset.attrs.keys():
        raise InputError("this dataset lacks the attributes of an rmtsweep archive; open one with rmtsweep.open")
    return _parsed(dataset.attrs["manifest"], dataset.attrs["config"])


def with_largest(dataset: xr.Dataset) -> xr.Dataset:
    """Add the largest eigenvalue of each trial as a variable, if the dataset has spectra."""
    if LARGEST in dataset or "eigenvalues" not in dataset or 0 not in dataset.indexes.get("eigen_index", ()):
        return dataset
    largest = dataset["eigenvalues"].sel(eigen_index=0, drop=True)
    return dataset.assign({LARGEST: largest.assign_attrs(long_name="largest eigenvalue", source="eigenvalues")})


def variable_of(dataset: xr.Dataset, name: str) -> xr.DataArray:
    """Return a measured or predicted variable, or raise InputError with the valid names."""
    numbers = [str(key) for key, variable in dataset.data_vars.variables.items() if variable.dtype.kind == "f"]
    if name not in numbers:
        raise unknown("variable", name, numbers)
    return dataset[name]


def declaration(dataset: xr.Dataset, name: str) -> Variable:
    """Return what says how a variable is shown. One that the user has assigned follows the conventions of measures."""
    # Arithmetic keeps attributes, so the declaration of a derived variable holds only under its own name.
    fields = json.loads(dataset.variables[name].attrs.get("shown", "{}"))
    if fields.get("name") == name:
        return Variable.from_json(fields)
    return manifest_of(dataset).variables.get(name) or by_convention(Variable(name, name))


def measure_of(dataset: xr.Dataset, name: str) -> str:
    """Return the measure that a variable belongs to or is derived from, or empty text if there is none."""
    return manifest_of(dataset).owners.get(dataset.variables[name].attrs.get("source", name), "")


def is_learnt(dataset: xr.Dataset, name: str) -> bool:
    """Say whether a variable lies along a path, or is derived from one that does."""
    return bool(manifest_of(dataset).path_dims([measure_of(dataset, name)]))


def is_predicted(dataset: xr.Dataset, name: str) -> bool:
    """Say whether a variable comes from a measure that runs no trials."""
    stored = manifest_of(dataset).measures.get(measure_of(dataset, name))
    return stored.per_point if stored else "repeat" not in dataset[name].coords


def companions(dataset: xr.Dataset, name: str) -> dict[str, str]:
    """Return the role of each variable that is shown beside this one, with its prediction first."""
    held = [declaration(dataset, str(other)) for other in dataset.data_vars]
    held.sort(key=lambda one: one.role != "predicted")
    return {one.name: one.role for one in held if one.predicts == name}


def axes_of(data: Labelled) -> list[str]:
    """Return the dimensions that are parameters. No parameter's name ends as that of an inner dimension does."""
    return [dim for dim in map(str, data.dims) if dim != "repeat" and not dim.endswith("_index")]


def tied_to(data: Labelled, dim: str) -> list[str]:
    """Return the parameters that lie along a dimension without being it, as n does along `case`."""
    return [str(name) for name, one in data.coords.variables.items() if one.dims == (dim,) and name != dim]


def dimension_of(data: Labelled, name: str) -> str:
    """Return the dimension that an axis is, or that a parameter lies along."""
    owners = {one: dim for dim in map(str, data.dims) if dim != "repeat" for one in [dim, *tied_to(data, dim)]}
    if name not in owners:
        raise unknown("axis", name, owners)
    return owners[name]


def is_set(data: Labelled, name: str) -> Array:
    """Mark where a parameter has a value. A case that lacks it holds NaN or empty text."""
    return np.array([value == value and value != "" for value in np.ravel(data[name].values).tolist()], bool)


def as_axis(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """Put a parameter in place of the dimension that it lies along, and drop the entries that lack it."""
    dim = dimension_of(dataset, name)
    if dim == name:
        return dataset
    dataset = dataset.isel({dim: is_set(dataset, name)})
    if not dataset.sizes[dim]:
        raise InputError(f"no {dim} here has {name}")
    words, labels = spelled(dataset, name), spelled(dataset, dim)
    for position, word in enumerate(words):
        if words.index(word) < position:
            first, second = labels[words.index(word)], labels[position]
            raise InputError(f"{first!r} and {second!r} both have {name}={word}; select one of them along {dim} first")
    return dataset.swap_dims({dim: name})


def in_order(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """Sort an axis of numbers. One of words keeps its order."""
    return dataset.sortby(name) if is_numeric(dataset, name) else dataset


def only_shown(dataset: xr.Dataset, dims: Iterable[Any], shown: Collection[str]) -> xr.Dataset:
    """Drop those of `dims` that are not shown. One that has several values is refused, and never averaged."""
    hidden = [dim for dim in dims if dim != "repeat" and dim not in shown]
    several = [dim for dim in hidden if dataset.sizes[dim] != 1]
    if several:
        example = ", ".join(f"{dim}={value!r}" for dim in several for value in dataset[dim].values[:1].tolist())
        raise InputError(f"select one value of {', '.join(several)} first, as in ds.sel({example})")
    return dataset.isel(dict.fromkeys(hidden, 0))


def is_numeric(data: Labelled, name: str) -> bool:
    return data[name].dtype.kind in "iuf"


def is_quantity(data: Labelled, name: str) -> Array:
    """Mark where a value is a number, and not a word or a number that stands for one, as infinity does for n=all."""
    numbers = [(name, value) not in _WORDS for value in np.ravel(data[name].values).tolist()]
    return np.array(numbers, bool) & is_set(data, name) & is_numeric(data, name)


def title_of(name: str) -> str:
    """Return what an axis is called in a table."""
    return _RANKS.get(name, name)


def label_of(dataset: xr.Dataset, name: str) -> tuple[str, str]:
    """Return the words and the symbol that a figure has for an axis. Where none are declared, its name stands in."""
    declared = manifest_of(dataset).labels.get(name, {})
    return declared.get("label") or title_of(name).replace("_", " ").strip(), declared.get("symbol", "")


def values_of(data: Labelled, name: str) -> Array:
    """Return the values of an axis as they are shown: eigenvalues and eigenvectors count from 1."""
    values = np.ravel(data[name].values)
    return values + 1 if name in _RANKS else values


def spell(name: str, value: Any) -> str:
    """Return a parameter's value as a config has it."""
    if isinstance(value, bool):
        return str(value).lower()
    if (name, value) in _WORDS:
        return _WORDS[name, value]
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else f"{value:g}"
    return printable(str(value))


def spelled(data: Labelled, name: str) -> list[str]:
    """Spell a coordinate's values, with all their digits if six do not tell them apart. An unset one is empty."""
    values = [value if value == value else "" for value in values_of(data, name).tolist()]
    words = [spell(name, value) for value in values]
    if len(set(words)) < len(set(values)):
        return [repr(value) if value != "" else "" for value in values]
    return words


def setting(name: str, word: str) -> str:
    """Write a setting as "name=word". A case's label speaks for itself, and is often made of settings."""
    return word if name == "case" else f"{title_of(name)}={word}"
