"""The sweeps of an archive as experiment files, and the commands that compute them again."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rmtsweep.archive.configs import config_of
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest


@dataclass(frozen=True)
class Replay:
    """`name` is the file's, within the report's folder. `paths` are those of the data that it reads."""

    name: str
    text: str
    command: str
    paths: list[str]


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Text stays text: it is not read as a number, and Hydra finds nothing in it to interpolate."""
        literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", data)
        return self.represent_scalar("tag:yaml.org,2002:str", literal, None if data.isidentifier() else '"')

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=False)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(dict, _Dumper.represent_dict)


def _moved(value: Any, archive: Location, folder: Path, paths: list[str]) -> Any:
    """A config whose paths start from the folder, as an experiment file's do, and not from the archive."""
    if isinstance(value, list):
        return [_moved(one, archive, folder, paths) for one in value]
    if not isinstance(value, dict):
        return value
    moved = {key: _moved(one, archive, folder, paths) for key, one in value.items()}
    if "name" in value and "path" in value:
        moved["path"] = Location.of(folder).portable(archive.locate(value["path"]))
        paths.append(moved["path"])
    return moved


def replays(manifest: Manifest, archive: Location, folder: Path) -> list[Replay]:
    """One for each sweep that the archive was asked for. Run in this order, they fill one new archive."""
    found = []
    for number, request in enumerate(manifest.requests, 1):
        name, paths = f"sweep-{number}.yaml", list[str]()
        config = _moved(config_of(manifest, request), archive, folder, paths)
        text = yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None)
        words = ["rmtsweep", "run", name, "-o", "again.zarr"]
        if manifest.functions:
            words.append(f"functions=[{','.join(f'FILE.py:{function}' for function in manifest.functions)}]")
        found.append(Replay(name, text, shlex.join(words), paths))
    return found
