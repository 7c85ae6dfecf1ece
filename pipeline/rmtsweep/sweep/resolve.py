"""From what a user typed to sweeps, and the archive that they go to."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.reader import Archive, find
from rmtsweep.checks.process import CheckProcess
from rmtsweep.checks.shapes import Probing
from rmtsweep.config import packaged
from rmtsweep.config.arguments import Arguments
from rmtsweep.config.axes import Known
from rmtsweep.core.parameters import listed, spelled_values
from rmtsweep.sweep.definition import USUAL_MEASURES, Inherited, Sweep, build_sweep
from rmtsweep.sweep.parts import Sources
from rmtsweep.sweep.recreate import Recreator, check_supplied, located, only_resupplies
from rmtsweep.trial.catalogue import MODELS, SOURCES, built_in
from rmtsweep.user.library import Library

Config = Mapping[str, Any]


def parse(words: Sequence[str] = (), settings: Config | None = None, config_dir: Where | None = None) -> Arguments:
    return Arguments(words, settings or {}, config_dir, {"data": SOURCES, "model": MODELS}, built_in())


def fresh_sweep(arguments: Arguments) -> Sweep:
    config = arguments.compose()
    return build_sweep(config, Sources(Library(config.get("functions"))))


def _settings_hash(sweep: Sweep) -> str:
    """Hash a sweep's settings. Repeats are left out, so that asking for more extends the same archive."""
    data: list[Any] = []
    for source in sweep.sources.values():
        data += [source["identity"]["name"], {key: one for key, one in source["identity"].items() if key != "name"}]
    settings = sweep.config | {"repeats": None, "data": data}
    if "cases" in settings:
        settings["cases"] = {name: sweep.grid.values[name] for name in ("case", *sweep.grid.tied)}
    return hashlib.sha256(json.dumps([settings, sweep.functions], sort_keys=True).encode()).hexdigest()[:8]


def _named_location(arguments: Arguments, output: Where | None) -> Location | None:
    stem = arguments.file.stem if arguments.file else arguments.experiment
    if output is not None:
        return Location.of(output)
    return Location.of(f"results/{stem}.zarr") if stem else None


def _archives(location: Location | None, reuse: Where | None) -> list[Archive]:
    found = (location and find(location), reuse is not None and find(Location.of(reuse)))
    return [archive for archive in found if archive]


def _base(arguments: Arguments, output: Where | None, archives: Sequence[Archive]) -> Archive | None:
    """Return the archive whose config the overrides amend: one that exists, unless they state a whole sweep."""
    return archives[0] if archives and output is not None and arguments.amend else None


def composed(arguments: Arguments, output: Where | None, reuse: Where | None) -> dict[str, Any]:
    """Return the config that a run with these arguments starts from, without validating it or loading functions."""
    base = _base(arguments, output, _archives(_named_location(arguments, output), reuse))
    return arguments.compose(located(base.manifest.config, base.location) if base else None)


def _inherited(base: Archive, arguments: Arguments) -> Inherited:
    config, sources = base.manifest.config, list(base.manifest.sources.values())
    keys = [name for name in config["grid"] if f"grid.{name}" not in arguments.keys]
    source = sources[0]["identity"]["name"] if len(sources) == 1 else ""
    return Inherited([*keys, *(() if "cases" in arguments.keys else ["cases"])], source)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_written(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value if len(value) <= 8 else [*value[:6], '…', value[-1]]))}]"
    return spelled_values({"": value})[1:]


def _not_typed(sweep: Sweep, arguments: Arguments) -> list[str]:
    """Write, as overrides, the settings of a sweep that were not typed and are not defaults."""
    config, defaults = sweep.config, parse().compose()
    defaults["measures"] = list(USUAL_MEASURES)
    parameters = {name: one for name, (one, _) in built_in().items()} | sweep.parameters
    found: dict[str, Any] = {}
    for group in ("data", "model"):
        if isinstance(section := config[group], list):
            found[group] = list(dict.fromkeys(sweep.grid.values[group]))
            continue
        found |= {group: section["name"]} if section["name"] not in (defaults[group]["name"], "function") else {}
        usual = packaged.section(group, section["name"])
        found |= {f"{group}.{key}": one for key, one in section.items() if one != usual.get(key)}
    found |= {"cases": list(sweep.grid.values["case"])} if config.get("cases") else {}
    found |= {f"grid.{key}": one for key, one in config["grid"].items() if listed(one) != [parameters[key].default]}
    found |= {key: config[key] for key in ("repeats", "seed", "measures") if config[key] != defaults[key]}
    typed = arguments.keys | {key.partition(".")[0] for key in arguments.keys}
    return [f"{key}={_written(value)}" for key, value in found.items() if key not in typed]


def resolve(
    arguments: Arguments, output: Where | None, reuse: Where | None, process: CheckProcess | None = None
) -> tuple[list[Sweep], Location, dict[str, Any], Library, str]:
    """Return the sweeps, their archive, the cluster's section, the user's functions and a line on what was inherited.

    Nothing is written. Given no more than an archive, the sweeps are all that it was ever asked for.
    """
    location = _named_location(arguments, output)
    archives = _archives(location, reuse)
    base = _base(arguments, output, archives)
    if base and location and only_resupplies(arguments):
        recreator = Recreator(base.manifest, base.location, arguments, process, for_run=True)
        sweeps = [recreator.sweep(request) for request in base.manifest.requests]
        return sweeps, location, recreator.config["cluster"], recreator.sources.library, ""
    config = arguments.compose(located(base.manifest.config, base.location) if base else None)
    library = Library(config.get("functions"))
    if base:
        check_supplied(config, library, base.manifest, base.location)
    known: Known = {name: held for archive in reversed(archives) for name, held in archive.manifest.grid.values.items()}
    held = {name: one for archive in reversed(archives) for name, one in archive.manifest.measures.items()}
    probing = Probing(held, process=process)
    sweep = build_sweep(config, Sources(library), _inherited(base, arguments) if base else None, known, probing)
    location = location or Location.of(f"results/sweep-{_settings_hash(sweep)}.zarr")
    inherited = " ".join(_not_typed(sweep, arguments)) if base else ""
    return (
        [sweep],
        location,
        config["cluster"],
        library,
        inherited and f"Inherited from {archives[0].location}: {inherited}",
    )
