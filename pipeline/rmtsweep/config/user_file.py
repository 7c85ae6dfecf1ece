"""A user's experiment file, as layers of config with its paths made absolute."""

import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rmtsweep.config.layers import interpolation_errors
from rmtsweep.config.packaged import GROUPS, plain
from rmtsweep.core.errors import InputError, unknown

SUFFIXES = (".yaml", ".yml")
PATHS = ("data.path", "cluster.scheduler_file", "cluster.tls_ca_file", "cluster.tls_cert", "cluster.tls_key")
FUNCTIONS = ("functions", "measures", "grid.activation", "data.function")


# YAML reads 024 as twenty and 1:30 as ninety.
_MISREAD = re.compile(r"[-+]?(0\d+|\d+(:\d+)+(\.\d*)?)")


def _check_scalars(path: Path) -> None:
    for key, event in pairwise(yaml.parse(path.read_bytes())):
        if isinstance(event, yaml.ScalarEvent) and event.style is None:
            if _MISREAD.fullmatch(event.value):
                raise InputError(
                    f"{path}, line {event.start_mark.line + 1}: YAML would not read {event.value} as written; "
                    "write a plain number or a list, or quote it"
                )
            if not event.value and isinstance(key, yaml.ScalarEvent) and key.start_mark.column:
                raise InputError(f"{path}, line {key.start_mark.line + 1}: {key.value} has no value; null unsets it")


def _read(path: Path) -> DictConfig:
    try:
        _check_scalars(path)
        with path.open("rb") as file:
            config = OmegaConf.load(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, DictConfig) or not config:
        raise InputError(f"{path} must hold keys such as grid and repeats")
    return config


def _mapped(function: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, list):
        return [_mapped(function, item) for item in value]
    if isinstance(value, dict):
        return {key: _mapped(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, str) else value


def _anchored(config: DictConfig, folder: Path) -> dict[str, Any]:
    def path(text: str) -> str:
        return str(folder / Path(text).expanduser())

    def reference(text: str) -> str:
        return path(text) if text.rpartition(":")[0].endswith(".py") else text

    layer = plain(config)
    for key in (*PATHS, *FUNCTIONS):
        parent, _, leaf = key.rpartition(".")
        node = layer.get(parent) if parent else layer
        if isinstance(node, dict) and leaf in node:
            with interpolation_errors():
                value = OmegaConf.select(config, key)
                value = plain(value, resolve=True) if OmegaConf.is_config(value) else value
            node[leaf] = _mapped(path if key in PATHS else reference, value)
    return layer


def layers(path: Path, including: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """The layers of a file, after those of its `defaults` list."""
    path = path.expanduser().absolute()
    if path.resolve() in including:
        raise InputError(f"{path} builds on itself")
    own = _anchored(_read(path), path.parent)
    defaults = own.pop("defaults", [])
    if not isinstance(defaults, list):
        raise InputError(f"defaults in {path} must be a list")
    found: list[dict[str, Any]] = []
    for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
        if entry == "_self_":
            found.append(own)
        elif isinstance(entry, dict):
            found.extend(_choice(group, name) for group, name in entry.items())
        else:
            beside = path.parent / (str(entry) if str(entry).endswith(SUFFIXES) else f"{entry}.yaml")
            if str(entry).endswith(SUFFIXES) or (beside != path and beside.is_file()):
                found.extend(layers(beside, (*including, path.resolve())))
            else:
                group, _, name = str(entry).rpartition("/")
                found.append(_choice(group or "experiment", name))
    return found


def _choice(group: object, name: object) -> dict[str, Any]:
    group = str(group).removeprefix("override ").strip(" /")
    if group not in GROUPS:
        raise unknown("group in defaults", group, GROUPS)
    return {group: name}
