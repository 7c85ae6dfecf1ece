"""Merging layers of config: the packaged base or an archive's, the user's file, then overrides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from typing import Any

import numpy as np
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rmtsweep.config import packaged
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown

KEYS = ("experiment", "data", "model", "cluster", "grid", "repeats", "seed", "measures", "functions")
SECTIONS = ("data", "model", "cluster")


def from_python(value: Any) -> Any:
    """Keyword arguments as YAML would give them: lists, dicts and plain scalars. Functions stay."""
    if OmegaConf.is_config(value):
        return packaged.plain(value, resolve=True)
    if isinstance(value, Mapping):
        return {key: from_python(item) for key, item in value.items()}
    if hasattr(value, "__array__") and not callable(value):
        array = np.asarray(value)
        return tidy(array) if array.dtype.kind == "f" and array.ndim == 1 else from_python(array.tolist())
    if isinstance(value, list | tuple | range):
        return [from_python(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value


def tidy(numbers: Array) -> list[float]:
    """Generated floats without their rounding errors, so that sel(ratio=0.3) finds its value and zero is zero."""
    values = numbers.tolist()
    # In a progression that crosses zero, the value nearest to it holds only the error of its neighbours.
    smallest, second = [*sorted(map(abs, values)), 0, 0][:2]
    is_even = np.isfinite(numbers).all() and np.allclose(np.diff(numbers, 2), 0, atol=1e-9 * second)
    zero = smallest if smallest < 1e-12 * second and len(values) > 2 and is_even else 0
    digits = min(np.finfo(numbers.dtype).precision, 12)
    return [0.0 if abs(value) == zero else float(f"{value:.{digits}g}") for value in values]


def experiment_of(layers: Sequence[Mapping[str, Any]]) -> Any:
    return next((layer["experiment"] for layer in reversed(layers) if "experiment" in layer), None)


def merge(base: Mapping[str, Any], layers: Sequence[Mapping[str, Any]], parameters: Sequence[str]) -> dict[str, Any]:
    """A later value replaces an earlier one whole, and null removes it. Choosing another option resets its section."""
    config = dict(base)
    for layer in layers:
        for key, value in layer.items():
            if key in parameters:
                raise InputError(f"unknown key {key!r}. Did you mean 'grid.{key}'?")
            if key not in KEYS:
                raise unknown("key", key, KEYS)
            if key in SECTIONS:
                config[key] = _section(key, config[key], value)
            elif key == "grid":
                if not isinstance(value, dict | None):
                    raise InputError(f"grid must map parameters to values, not be {value!r}")
                grid = {} if value is None else config["grid"] | value
                config["grid"] = {name: values for name, values in grid.items() if values is not None}
            elif key != "experiment":
                config[key] = value
    return config


def _section(group: str, current: dict[str, Any], value: Any) -> dict[str, Any]:
    if value is None:
        raise InputError(f"{group} has no value; name one, or leave the key out")
    if not isinstance(value, dict):
        value = {"name": "function", "function": value} if callable(value) and group == "data" else {"name": value}
    if value.get("name", current["name"]) != current["name"]:
        current = packaged.section(group, value["name"])
    return current | value


def interpolated(config: dict[str, Any]) -> dict[str, Any]:
    """Resolve ${…}. Only for what the user wrote: in an archive's config it could read secrets."""
    if "${" not in repr(config):
        return config
    with interpolation_errors():
        return packaged.plain(OmegaConf.create(config, flags={"allow_objects": True}), resolve=True)


@contextmanager
def interpolation_errors() -> Iterator[None]:
    try:
        yield
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from error
