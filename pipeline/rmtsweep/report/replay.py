"""The sweeps of an archive as experiment files, and the commands that compute them again."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rmtsweep.analysis.captions import unused_parameters
from rmtsweep.archive.configs import config_of, with_path, with_sources
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest
from rmtsweep.config.values import uninterpolated
from rmtsweep.core.parameters import listed
from rmtsweep.sweep.recreate import function_slots
from rmtsweep.trial.catalogue import MEASURES, MODELS

Config = dict[str, Any]


@dataclass(frozen=True)
class Replay:
    """An experiment file, with its `name` in the report's folder and the `paths` of the data that it reads."""

    name: str
    text: str
    command: str
    paths: list[str]


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Quote text that could be read as a number."""
        return self.represent_scalar(
            "tag:yaml.org,2002:str", uninterpolated(data), None if data.isidentifier() else '"'
        )

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        """Give each key a line of its own, while each list of values has one line."""
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=False)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(dict, _Dumper.represent_dict)


def _runnable(config: Config, manifest: Manifest) -> Config:
    """Remove the parameters that only other sweeps or cases of the archive have, which a run would refuse."""

    def others(cases: list[Config]) -> set[str]:
        sources, models = (
            [section["name"] for case in cases for section in listed(case.get(key, config[key]))]
            for key in ("data", "model")
        )
        if any(MODELS[name]({}).embeds for name in MODELS.keys() & models):
            return unused_parameters(sources, models)
        # Only a kernel model has the parameters of measures that are not asked for.
        of_measures = {name: {one.name for one in measure.parameters} for name, measure in MEASURES.items()}
        asked = set().union(*(of_measures.get(name, ()) for name in config["measures"]))
        return unused_parameters(sources, models) | (set().union(*of_measures.values()) - asked)

    cases = config.get("cases", [])
    unused = others(cases or [{}])
    if not manifest.functions.keys() & function_slots(config):
        unused |= {name for name, declared in manifest.declared.items() if declared.user}
    parts: Config = {"grid": {name: value for name, value in config["grid"].items() if name not in unused}}
    if cases:
        parts["cases"] = [{name: case[name] for name in case if name not in others([case])} for case in cases]
    return {key: config[key] for key in ("data", "model")} | config | parts


def _replay(name: str, config: Config, manifest: Manifest, archive: Location, folder: Path) -> Replay:
    paths = []

    def from_folder(path: str) -> str:
        """Make a path start from the experiment file's folder, and not from the archive."""
        paths.append(Location.of(folder).portable(archive.locate(path)))
        return paths[-1]

    config = with_sources(_runnable(config, manifest), lambda section: with_path(section, from_folder))
    text = yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
    words = ["rmtsweep", "run", name, "-o", "again.zarr"]
    if functions := [f"FILE.py:{function}" for function in manifest.functions if function in function_slots(config)]:
        words.append(f"functions=[{','.join(functions)}]")
    return Replay(name, text, shlex.join(words), paths)


def replays(manifest: Manifest, archive: Location, folder: Path) -> list[Replay]:
    """Return an experiment file for each sweep that was asked for. Run in this order, they fill one new archive."""
    return [
        _replay(f"sweep-{number}.yaml", config_of(manifest, request), manifest, archive, folder)
        for number, request in enumerate(manifest.requests, 1)
    ]
