"""What a command was asked to do: its sweeps, and the archive that they go to."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import find
from rmtsweep.config import overrides, packaged, user_file
from rmtsweep.config.catalogue import built_in
from rmtsweep.config.layers import experiment_of, from_python, interpolated, merge
from rmtsweep.config.sweep import Sweep, build_sweep, listed
from rmtsweep.errors import InputError
from rmtsweep.user.library import Library

Layer = Mapping[str, Any]


@dataclass(frozen=True)
class Invocation:
    """The last sweep is the one summarised. Earlier ones are there when all of an archive's grids are finished."""

    sweeps: list[Sweep]
    location: Location
    experiment: str | None = None


def _split(arguments: Sequence[str]) -> tuple[Path | None, list[str]]:
    def is_file(argument: str) -> bool:
        return argument.lower().endswith(user_file.SUFFIXES) and ("=" not in argument or Path(argument).is_file())

    files = [argument for argument in arguments if is_file(argument)]
    if len(files) > 1:
        raise InputError(f"give one experiment file, not {len(files)}; one can name the other in its defaults list")
    return Path(files[0]) if files else None, [argument for argument in arguments if argument not in files]


def _only_resupplies(layer: Layer) -> bool:
    """Whether a layer says no more than where to run, and where the data and the functions are."""
    data = layer.get("data", {})
    resupplied = isinstance(data, dict) and data.keys() <= {"path", "function"}
    return resupplied and layer.keys() <= {"cluster", "functions", "data"}


def _function_slots(config: Layer) -> list[Any]:
    """Every value of a config that may name a function."""
    slots = (config["grid"].get("activation"), config["measures"], config["data"].get("function"))
    return [value for slot in slots for value in listed(slot)]


def archived_sweep(manifest: Manifest, location: Location, config: Layer, layers: Sequence[Layer]) -> Sweep:
    """The sweep of a config that an archive holds, under overrides.

    That config is never interpolated, and can name only functions that the user supplies again.
    """
    data = dict(config["data"])
    if "path" in data:
        data["path"] = location.locate(data["path"])
    if not all(str(name).isidentifier() for name in _function_slots(config)):
        raise InputError(f"{location} names code to load, which no archive written by rmtsweep does")
    base = {key: config[key] for key in ("model", "grid", "repeats", "seed", "measures")}
    merged = merge(base | {"data": data, "cluster": packaged.section("cluster", "local")}, layers, list(built_in()))
    for group in ("data", "model"):
        if merged[group]["name"] != config[group]["name"]:
            raise InputError(
                f"{location} holds {group}={config[group]['name']}, and this run has {group}={merged[group]['name']}; "
                "unlike results are not mixed, so name another archive with -o"
            )
    library = Library(merged.get("functions"))
    names = [library.name(value) for value in _function_slots(merged)]
    for name in manifest.functions.keys() - library.functions.keys():
        if name in names:
            raise InputError(f"{location} uses your function {name}; supply it again with functions=FILE.py:{name}")
    inherited = config["grid"].keys() - {name for layer in layers for name in layer.get("grid") or ()}
    return build_sweep(merged, library, inherited)


def layers_of(arguments: Sequence[str], settings: Layer) -> tuple[Path | None, list[Layer]]:
    """The experiment file, if one is among the arguments, and every layer in order."""
    file, typed = _split(arguments)
    return file, [*(user_file.layers(file) if file else ()), overrides.parse(typed), from_python(settings)]


def resupplied(arguments: Sequence[str]) -> list[Layer]:
    """Where the data and the functions are, from overrides or an experiment file, of which the rest is ignored."""
    file, layers = layers_of(arguments, {})
    if not _only_resupplies(layers[-2]):
        raise InputError("only data.path, data.function and functions can be supplied; the rest is the archive's")
    if file is None:
        return layers
    config = interpolated(merge(packaged.composed(experiment_of(layers)), layers, list(built_in())))
    library = Library(config["functions"])
    for value in _function_slots(config):
        library.name(value)
    functions = {name: user.function for name, user in library.functions.items()}
    return [{"functions": functions, "data": {"path": config["data"]["path"]} if "path" in config["data"] else {}}]


def _fresh_sweep(layers: Sequence[Layer]) -> Sweep:
    config = interpolated(merge(packaged.composed(experiment_of(layers)), layers, list(built_in())))
    return build_sweep(config, Library(config.get("functions")))


def _settings_hash(sweep: Sweep) -> str:
    """Repeats are left out, so that asking for more extends the same archive."""
    settings = sweep.config() | {"repeats": None, "data": [sweep.data["name"], sweep.study.source.identity]}
    return hashlib.sha256(json.dumps([settings, sweep.functions], sort_keys=True).encode()).hexdigest()[:8]


def resolve(
    arguments: Sequence[str] = (), settings: Layer | None = None, output: str | None = None, reuse: str | None = None
) -> Invocation:
    """From an optional file, overrides and keyword settings. Raises InputError, and writes nothing."""
    file, layers = layers_of(arguments, settings or {})
    experiment = experiment_of(layers)
    location = None if output is None else Location.of(output)
    if file is None and experiment is None and location is not None:
        archive = find(location) or (find(Location.of(reuse)) if reuse else None)
        if archive is not None:
            manifest = archive.manifest
            configs = [manifest.config]
            if all(_only_resupplies(layer) for layer in layers):
                earlier = [manifest.config | request.as_config() for request in manifest.requests]
                configs = [*(config for config in earlier if config != manifest.config), manifest.config]
            return Invocation([archived_sweep(manifest, archive.location, one, layers) for one in configs], location)
    sweep = _fresh_sweep(layers)
    stem = file.stem if file else experiment or f"sweep-{_settings_hash(sweep)}"
    return Invocation([sweep], location or Location.of(f"results/{stem}.zarr"), experiment)
