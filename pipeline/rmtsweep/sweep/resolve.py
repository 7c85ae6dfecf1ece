"""From what a user typed to sweeps, and the archive that they go to."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import find
from rmtsweep.archive.union import check_alike
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.errors import InputError
from rmtsweep.sweep.definition import Sweep, build_sweep, listed
from rmtsweep.trial.catalogue import MODELS, SOURCES, built_in
from rmtsweep.user.library import Library

Config = Mapping[str, Any]


def parse(words: Sequence[str] = (), settings: Config | None = None, config_dir: Where | None = None) -> Arguments:
    return Arguments(words, settings or {}, config_dir, {"data": SOURCES, "model": MODELS}, built_in())


def _only_resupplies(arguments: Arguments) -> bool:
    """Whether the overrides say no more than where to run, and where the data and the functions are."""
    rest = arguments.keys - {"data.path", "data.function", "data.samples"}
    return all(key.partition(".")[0] in ("cluster", "functions") for key in rest)


def _function_slots(config: Config) -> list[Any]:
    """Every value of a config that may name a function."""
    slots = (config["grid"].get("activation"), config["measures"], config["data"].get("function"))
    return [value for slot in slots for value in listed(slot)]


def fresh_sweep(arguments: Arguments) -> Sweep:
    config = arguments.compose()
    return build_sweep(config, Library(config.get("functions")))


def _over_archive(location: Location, config: Config, arguments: Arguments) -> dict[str, Any]:
    """An archive's config under overrides. It can name only functions that the user supplies again."""
    data = dict(config["data"])
    if "path" in data:
        data["path"] = location.locate(data["path"])
    if not all(str(name).isidentifier() for name in _function_slots(config)):
        raise InputError(f"{location} names code to load, which no archive written by rmtsweep does")
    base = {key: config[key] for key in ("model", "grid", "repeats", "seed", "measures")}
    return arguments.compose(base | {"data": data})


def _archived_sweep(manifest: Manifest, location: Location, config: Config, arguments: Arguments) -> Sweep:
    merged = _over_archive(location, config, arguments)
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
    return build_sweep(merged, library, [name for name in config["grid"] if f"grid.{name}" not in arguments.keys])


def recreated_sweep(manifest: Manifest, location: Location, config: Config, supplied: Arguments) -> Sweep:
    """The sweep behind stored trials. Raises InputError unless the data and the functions supplied are the archive's.

    Of an experiment file, all but its data and its functions is ignored.
    """
    if not _only_resupplies(supplied):
        raise InputError("only data.path, data.function and functions can be supplied; the rest is the archive's")
    if supplied.file is not None:
        own = supplied.compose()
        library = Library(own["functions"])
        for value in _function_slots(own):
            library.name(value)
        functions = {name: user.function for name, user in library.functions.items()}
        supplied = parse([], {"functions": functions, "data": {k: v for k, v in own["data"].items() if k == "path"}})
    sweep = _archived_sweep(manifest, location, config, supplied)
    check_alike(manifest, sweep.manifest(location), (str(location), "what is supplied"))
    return sweep


def _settings_hash(sweep: Sweep) -> str:
    """Repeats are left out, so that asking for more extends the same archive."""
    settings = sweep.config() | {"repeats": None, "data": [sweep.data["name"], sweep.studies[0].source.identity]}
    return hashlib.sha256(json.dumps([settings, sweep.functions], sort_keys=True).encode()).hexdigest()[:8]


def _base(arguments: Arguments, output: Where | None, reuse: Where | None) -> Any:
    """The archive whose config the overrides apply to: one that exists, if no experiment or file is named."""
    if arguments.file or arguments.experiment or output is None:
        return None
    return find(Location.of(output)) or (find(Location.of(reuse)) if reuse else None)


def composed(arguments: Arguments, output: Where | None, reuse: Where | None) -> dict[str, Any]:
    """The config that a run with these arguments starts from. Nothing is validated, and no function is loaded."""
    base = _base(arguments, output, reuse)
    return _over_archive(base.location, base.manifest.config, arguments) if base else arguments.compose()


def resolve(arguments: Arguments, output: Where | None, reuse: Where | None) -> tuple[list[Sweep], Location]:
    """Given only an archive, the sweeps are all that it was ever asked for. Raises InputError, and writes nothing."""
    base = _base(arguments, output, reuse)
    if base is None:
        sweep = fresh_sweep(arguments)
        stem = arguments.file.stem if arguments.file else arguments.experiment or f"sweep-{_settings_hash(sweep)}"
        return [sweep], Location.of(f"results/{stem}.zarr" if output is None else output)
    assert output is not None
    manifest = base.manifest
    earlier = [manifest.config | one.as_config() for one in manifest.requests] if _only_resupplies(arguments) else []
    configs = [*(config for config in earlier if config != manifest.config), manifest.config]
    return [_archived_sweep(manifest, base.location, config, arguments) for config in configs], Location.of(output)
