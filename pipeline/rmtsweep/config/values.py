"""Convert the values of a config: from Python, through interpolation, and back to YAML."""

import re
from collections.abc import Callable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

PATHS = (
    "data.path",
    "data.labels",
    "cluster.scheduler_file",
    "cluster.tls_ca_file",
    "cluster.tls_cert",
    "cluster.tls_key",
)
# While layers are merged, a section holds the option that it came from: cluster=mysite may have the name slurm.
OPTION = "_option_"
MAX_VALUES = 10**6


class Opaque:
    """A value that OmegaConf may neither copy nor interpolate: in-memory data, or text from an archive."""

    def __init__(self, value: object) -> None:
        self.value = value


class _FileText(str):
    """Text that knows its file's folder. Whether it is a relative path shows only after interpolation."""

    folder: Path


def check_count(key: str, count: float) -> None:
    """Refuse a generated axis before its values are made."""
    if count > MAX_VALUES:
        raise InputError(f"{key} has {count:,.15g} values, and an axis holds at most {MAX_VALUES:,}")


def plain(config: Any, *, resolve: bool = False) -> Any:
    return OmegaConf.to_container(config, resolve=resolve)


def map_text(function: Callable[[str], Any], value: Any) -> Any:
    if isinstance(value, list):
        return [map_text(function, item) for item in value]
    if isinstance(value, dict):
        return {key: map_text(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, str) else value


def written_in(folder: Path, config: Any) -> Any:
    def mark(text: str) -> str:
        written = _FileText(text)
        written.folder = folder
        return written

    return map_text(mark, config)


def _is_samples(value: Any) -> bool:
    """Return whether a value of `data` is an array, a table or (X, y), and not a list of sources."""
    if not isinstance(value, list | tuple):
        return not isinstance(value, str) and (hasattr(value, "__array__") or hasattr(value, "shape"))
    if not value or any(isinstance(item, str | Mapping) or callable(item) for item in value):
        return False
    holds_pairs = isinstance(value, list) and isinstance(value[0], tuple) and _is_samples(next(iter(value[0]), None))
    return not holds_pairs


def from_python(value: Any, key: str = "") -> Any:
    """Convert keyword arguments to what YAML would give: lists, dicts and plain scalars. Functions and data stay."""
    if OmegaConf.is_config(value):
        return plain(value, resolve=True)
    if key == "data.samples" and _is_samples(value):
        return Opaque(value)
    if key == "data" and _is_samples(value):
        return {"samples": Opaque(value)}
    if isinstance(value, Mapping):
        return {name: from_python(item, _child_key(key, name)) for name, item in value.items()}
    if hasattr(value, "__array__") and not callable(value):
        array = np.asarray(value)
        return rounded(array) if array.dtype.kind == "f" and array.ndim == 1 else from_python(array.tolist())
    if isinstance(value, range):
        check_count(key, (value.stop - value.start) / value.step)
    if isinstance(value, list | tuple | range):
        return [from_python(item, key) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value


def _child_key(key: str, name: object) -> str:
    """Return the dotted key of an item of a mapping. A case's keys are read like those at the top."""
    return str(name) if key in ("", "cases") else f"{key}.{name}"


def rounded(numbers: Array) -> list[float]:
    """Strip generated floats of their rounding errors, so that sel(ratio=0.3) finds its value and zero is zero."""
    values = numbers.tolist()
    # In a progression that crosses zero, the value nearest to it holds only the error of its neighbours.
    smallest, second = [*sorted(map(abs, values)), 0, 0][:2]
    is_even = np.isfinite(numbers).all() and np.allclose(np.diff(numbers, 2), 0, atol=1e-9 * second)
    zero = smallest if smallest < 1e-12 * second and len(values) > 2 and is_even else 0
    digits = min(np.finfo(numbers.dtype).precision, 12)
    return [0.0 if abs(value) == zero else float(f"{value:.{digits}g}") for value in values]


def _absolute(value: Any, raw: Any, key: str = "") -> Any:
    """Return a resolved value, with the paths and functions that a file wrote as `raw` made absolute."""
    if isinstance(value, dict):
        raws = raw if isinstance(raw, dict) else dict.fromkeys(value, raw)
        return {
            name: _absolute(item, raws[name], _child_key(key, name)) for name, item in value.items() if name != OPTION
        }
    if isinstance(value, list):
        return [_absolute(item, raw[at] if isinstance(raw, list) else raw, key) for at, item in enumerate(value)]
    if not isinstance(value, str):
        return value.value if isinstance(value, Opaque) else value
    is_path = key in PATHS or value.rpartition(":")[0].endswith(".py")
    return str(raw.folder / Path(value).expanduser() if is_path and isinstance(raw, _FileText) else value)


def resolved(config: dict[str, Any]) -> Any:
    """Return a merged config as plain values, with ${…} resolved and each file's paths made absolute."""
    if "${" not in repr(config):
        return _absolute(config, config)
    try:
        return _absolute(plain(OmegaConf.create(config, flags={"allow_objects": True}), resolve=True), config)
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from error


def uninterpolated(text: str) -> str:
    """Escape text so that Hydra finds nothing to fill in."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def as_yaml(config: dict[str, Any]) -> str:
    """Return a composed config as an experiment file that means the same wherever it is saved."""
    absolute = _absolute(config, written_in(Path.cwd(), config))
    return OmegaConf.to_yaml(map_text(uninterpolated, absolute))
