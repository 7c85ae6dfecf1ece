"""The configs that an archive holds, and the config of any part of its grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.core.parameters import listed

Section = dict[str, Any]
# The keys of a `data` section that name a file.
FILE_KEYS = ("path", "labels")


def with_sources(config: Mapping[str, Any], change: Callable[[Section], Section]) -> dict[str, Any]:
    """Return a config with each `data` section changed, those of its cases included."""
    changed = dict(config)
    if "data" in config:
        data = config["data"]
        changed["data"] = [change(one) for one in data] if isinstance(data, list) else change(data)
    if config.get("cases"):
        changed["cases"] = [with_sources(case, change) for case in config["cases"]]
    return changed


def with_path(section: Section, change: Callable[[str], str]) -> Section:
    return section | {key: change(section[key]) for key in FILE_KEYS if key in section}


def with_paths(manifest: Manifest, change: Callable[[str], str]) -> Manifest:
    """Return a manifest with the path of every source changed."""
    sources = {label: one | {"config": with_path(one["config"], change)} for label, one in manifest.sources.items()}
    return replace(manifest, sources=sources, config=with_sources(manifest.config, lambda one: with_path(one, change)))


def moved(manifest: Manifest, origin: Location, location: Location) -> Manifest:
    """Return a manifest with its file paths as an archive at another location records them."""
    return manifest if origin == location else with_paths(manifest, lambda path: location.portable(origin.locate(path)))


def source_label(section: Section, others: Sequence[Section], taken: Sequence[str]) -> str:
    """Return a source's name, and the settings that tell it from others of that name."""
    rivals = [other for other in others if other["name"] == section["name"]]
    words = [section["name"]]
    for key, value in section.items():
        if any(rival.get(key) != value for rival in rivals):
            words.append(PurePath(value).name if key in FILE_KEYS else f"{key}={value}")
    label, number = " ".join(words), 1
    while label in taken:
        number += 1
        label = " ".join([*words, str(number)])
    return label


def config_of(manifest: Manifest, request: Request) -> dict[str, Any]:
    """Return the config that asks for what a request does."""
    grid = request.grid

    def entry(name: str, value: Any) -> Any:
        if name == "data":
            return manifest.sources[value]["config"]
        if name == "model":
            return {"name": "function", "function": value} if value in manifest.functions else {"name": value}
        return value

    config: dict[str, Any] = {"grid": {}}
    for name, values in grid.values.items():
        entries = [entry(name, value) for value in values]
        if name in grid.tied or (name == "case" and manifest.is_labelled(name)):
            # What is tied to a source or a model is its default. A value under `grid` is the default of later cases.
            if name in manifest.config["grid"] and grid.tied.get(name) == "case":
                config["grid"][name] = listed(manifest.config["grid"][name])[0]
        elif values != (None,):
            (config if manifest.is_labelled(name) else config["grid"])[name] = entries if grid.dim(name) else entries[0]
    if "case" in grid.axes and manifest.is_labelled("case"):
        config["cases"] = [{"name": label} for label in grid.values["case"]]
        for name in (name for name, axis in grid.tied.items() if axis == "case"):
            for case, value in zip(config["cases"], grid.values[name], strict=True):
                case |= {} if value is None else {name: entry(name, value)}
            if manifest.is_labelled(name):
                # As under `grid`, this is the default of later cases.
                config[name] = listed(manifest.config[name])[0]
    for dim in manifest.path_dims(request.measures):
        config["grid"][dim] = request.path_values.get(dim, manifest.path_values[dim])
    repeats = request.until or request.repeats
    return config | {"repeats": repeats, "seed": manifest.identity["seed"], "measures": list(request.measures)}
