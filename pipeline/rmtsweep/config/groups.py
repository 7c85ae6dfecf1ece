"""Hydra's view of the config files: the user's, the packaged ones, and an option for each source and model.

Hydra reads the defaults lists, picks each group's option and puts the files in order. That step is called directly,
since `hydra.compose` would also merge the files (a range into a range), and needs the process's one global Hydra.
"""

import os
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import ConfigDefault, GroupDefault, InputDefault
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from rmtsweep.config import files, packaged
from rmtsweep.config.values import map_text
from rmtsweep.core.errors import InputError, unknown

SECTIONS = ("data", "model", "cluster")
GROUPS = ("experiment", *SECTIONS)
# Before a file's name, this passes over the user's files of that name.
_PACKAGED = "packaged:"
_BASE = f"{_PACKAGED}config"

Layer = dict[str, Any]


def is_function(value: object) -> bool:
    return callable(value) or (isinstance(value, str) and ":" in value)


def _group_of(config_path: str) -> str:
    return config_path.partition("/")[0] if "/" in config_path else ""


class Groups(ConfigRepository):
    """The config groups as a Hydra repository.

    `folders` are searched in order, and then conf/. `options` has the built-in names that have no file.
    """

    def __init__(self, folders: Sequence[Path], options: Mapping[str, Collection[str]]) -> None:
        self.sources, self._folders = [], [*folders, packaged.CONF]
        self._built_in = {group: {*options.get(group, ()), *packaged.options(group)} for group in GROUPS}
        self._loaded: dict[str, tuple[Layer, ConfigResult]] = {}

    def layers(self, file: Path | None, typed: list[Layer]) -> tuple[list[Layer], str | None]:
        """Return the layers of the base, the files and then what was typed, and the name of the experiment."""
        if file and not os.path.isfile(file.expanduser()):
            raise InputError(f"cannot read {file}: there is no such file")
        chosen = {key: value for layer in typed for key, value in layer.items() if not isinstance(value, dict)}
        # The user may have groups of their own making, such as grid/.
        own = [key for key, name in chosen.items() if key not in SECTIONS and self._find(f"{key}/{name}")]
        defaults = [ConfigDefault(path=name) for name in ([_BASE, file.name] if file else [_BASE])]
        found, choices = self._expand([*defaults, *self._overrides(chosen, [*GROUPS, *own])])
        # An option's section is left to `option`, so that it resets the section at the place where it was chosen.
        layers = [{key: layer[key] for key in layer if key != group or key not in SECTIONS} for group, layer in found]
        layers += [{key: one[key] for key in one if key not in own or isinstance(one[key], dict)} for one in typed]
        return layers, choices["experiment"]

    def option(self, group: str, name: Any, *, alone: bool) -> Layer:
        """Return an option's section, over the defaults of its kind. One that stands `alone` can set nothing else."""
        self._check(group, name)
        if name in self._built_in[group] and self._find(f"{group}/{name}") in (None, packaged.options(group).get(name)):
            return packaged.section(group, name)
        section = {"name": name}
        for _, layer in self._expand([ConfigDefault(path=f"{group}/{name}")])[0]:
            if alone and layer.keys() - {group}:
                raise InputError(f"{group}/{name}.yaml sets more than {group}, so choose it only by {group}={name}")
            section |= layer.get(group, {})
        if str(section["name"]) not in self._built_in[group]:
            raise unknown(f"`name` in {group}/{name}.yaml:", section["name"], self._built_in[group])
        return packaged.section(group, section["name"]) | section

    def _expand(self, defaults: list[InputDefault]) -> tuple[list[tuple[str, Layer]], dict[str, str | None]]:
        """Return the files in Hydra's order, each with its group and its keys in their package, and Hydra's choices."""
        root = self._add({}, [ConfigDefault(path="_self_"), *defaults])
        try:
            result = create_defaults_list(self, root, [], prepend_hydra=False, skip_missing=False)
        except (HydraException, ValueError) as error:
            raise InputError(str(error).splitlines()[0]) from error
        except RecursionError:
            raise InputError("a file builds on itself through its defaults list") from None
        found = []
        for one in result.defaults[1:]:
            layer = self._loaded[str(one.config_path)][0]
            for key in reversed(one.package.split(".") if one.package else []):
                layer = {key: layer}
            found.append((_group_of(str(one.config_path)), layer))
        return found, result.overrides.known_choices

    def _add(self, layer: Layer, defaults: list[InputDefault], name: str = "", package: str = "_global_") -> str:
        name = name or f"_layer_{len(self._loaded)}"
        self._loaded[name] = layer, ConfigResult("rmtsweep", name, OmegaConf.create(), {"package": package}, defaults)
        return name

    def _find(self, config_path: str) -> Path | None:
        name = config_path if config_path.lower().endswith(files.SUFFIXES) else f"{config_path}.yaml"
        folders = [packaged.CONF] if _PACKAGED in name else self._folders
        paths = (folder / name.replace(_PACKAGED, "") for folder in folders)
        return next((path for path in paths if os.path.isfile(path)), None)

    def _check(self, group: str, name: object) -> None:
        if not isinstance(name, str) or not self.config_exists(f"{group}/{name}"):
            raise unknown(group, name, self.get_group_options(group))

    def _overrides(self, chosen: Layer, groups: Sequence[str] = GROUPS) -> list[InputDefault]:
        """Return Hydra's `override` for each group that is given an option.

        A list or a function takes the option's place.
        """
        overrides: list[InputDefault] = []
        for group, name in chosen.items():
            if group in groups and not (group in SECTIONS and isinstance(name, dict)):
                is_option = name is not None and not (
                    group in SECTIONS and (isinstance(name, list) or is_function(name))
                )
                if is_option:
                    self._check(group, name)
                overrides.append(GroupDefault(group=f"/{group}", value=str(name) if is_option else None, override=True))
        return overrides

    def _choice(self, config_path: str, entry: Any) -> tuple[str, Any]:
        """Return the group and the option that an entry of a file's defaults list chooses, or no group."""
        if isinstance(entry, GroupDefault):
            return str(entry.group).lstrip("/"), entry.value
        group, _, name = entry.path.lstrip("/").rpartition("/")
        if group or entry.is_self() or name.lower().endswith(files.SUFFIXES):
            return group, name
        folder = config_path.rpartition("/")[0]
        beside = self._find(name if entry.path.startswith("/") else posixpath.join(folder, name))
        if beside and beside != self._find(config_path):
            return "", name
        return folder if folder in GROUPS else "experiment", name

    def _with_overrides(self, config_path: str, entries: list[Any], layer: Layer) -> list[InputDefault]:
        """Return a file's defaults list as Hydra wants it.

        A file may choose an option by a key, or without `override`.
        """
        if "experiment" in layer:
            entries.append(GroupDefault(group="experiment", value=layer.pop("experiment")))
        defaults, chosen = [], {}
        for entry in entries:
            group, name = self._choice(config_path, entry)
            if group not in GROUPS:
                if isinstance(entry, ConfigDefault) and os.path.isabs(str(entry.path)) and self._find(str(entry.path)):
                    # To Hydra, one slash is the top of the search path, and not of the file system.
                    entry.path = f"/{entry.path}"
                defaults.append(entry)
            elif group == _group_of(config_path):
                # An option builds on another of its group, which may be the packaged one of the same name.
                self._check(group, name)
                is_namesake = config_path == f"{group}/{name}"
                defaults.append(ConfigDefault(path=f"/{group}/{_PACKAGED if is_namesake else ''}{name}"))
            elif not entry.optional or self.config_exists(f"{group}/{name}"):
                chosen[group] = name
                if group in SECTIONS:
                    # Hydra puts the option where the base has its group. This layer marks where it was chosen.
                    defaults.append(ConfigDefault(path=f"/{self._add({group: name}, [])}"))
        chosen |= {key: value for key, value in layer.items() if not isinstance(value, dict)}
        if not any(entry.is_self() for entry in defaults):
            defaults.append(ConfigDefault(path="_self_"))
        return sorted([*defaults, *self._overrides(chosen)], key=lambda entry: entry.is_override())

    def load_config(self, config_path: str) -> ConfigResult | None:
        if not self.config_exists(config_path):
            return None
        if config_path not in self._loaded:
            file, group = self._find(config_path), _group_of(config_path)
            # A built-in source or model has no file, and its name is all that there is to it.
            layer, package = files.read(file) if file else ({"name": re.split("[/:]", config_path)[-1]}, None)
            listed = OmegaConf.create({"defaults": map_text(str, layer.pop("defaults", []))})
            defaults: list[Any] = self._create_defaults_list(
                config_path, self._extract_defaults_list(config_path, listed)
            )
            if config_path == _BASE:
                layer |= {entry.group: entry.value for entry in defaults if not entry.is_self()}
            else:
                defaults = self._with_overrides(config_path, defaults, layer)
            self._add(layer, defaults, config_path, package or (group if group in (*SECTIONS, "grid") else "_global_"))
        return self._loaded[config_path][1]

    def config_exists(self, config_path: str) -> bool:
        group, _, name = config_path.replace(_PACKAGED, "").partition("/")
        return config_path in self._loaded or name in self._built_in.get(group, ()) or bool(self._find(config_path))

    def get_group_options(self, group_name: str, results_filter: object = None) -> list[str]:
        own = (file.stem for folder in self._folders for file in (folder / group_name).glob("*.yaml"))
        return sorted({*own, *self._built_in.get(group_name, ())})
