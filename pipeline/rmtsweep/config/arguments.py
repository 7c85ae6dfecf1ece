"""The arguments that a user gave a command: an experiment file, overrides and keyword settings."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep
from hydra.errors import HydraException

from rmtsweep.config.files import SUFFIXES
from rmtsweep.config.groups import SECTIONS, Groups, is_function
from rmtsweep.config.layers import check_keys, merge
from rmtsweep.config.values import Opaque, check_count, from_python, map_text, resolved
from rmtsweep.core.errors import InputError

# Hydra's grammar rejects an accent, a space or = in a path, so these are taken as typed.
VERBATIM = (
    "data.path",
    "data.labels",
    "data.sheet",
    "data.function",
    "data.delimiter",
    "data.decimal",
    "cluster.scheduler_file",
)
_PUNCTUATION = set("[]{}'\"(),")


def _value(key: str, text: str) -> Any:
    if key in VERBATIM and text != "null" and text[:1] not in ("'", '"'):
        return text
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if isinstance(span := override.value(), RangeSweep):
            check_count(key, ((span.stop or 0) - (span.start or 0)) / span.step)
        if override.is_sweep_override():
            # a,b and range(…) are Hydra's ways to write an axis.
            return list(override.sweep_iterator(Override._convert_value))
        return override.value()
    except InputError:
        raise
    except (HydraException, ArithmeticError, TypeError, ValueError) as error:
        if _PUNCTUATION.isdisjoint(text):
            return text
        raise InputError(f"cannot read {key}={text}; write a list as '{key}=[a,b]', and quote unusual text") from error


def _layers(overrides: Sequence[str]) -> list[dict[str, Any]]:
    """Parse overrides into two layers, the chosen options and then the settings, so that their order is immaterial."""
    choices: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals and not key.startswith("~"):
            raise InputError(f"{override!r} is neither KEY=VALUE nor a .yaml file")
        path = key.lstrip("+~")
        value = None if key.startswith("~") else _value(path, text)
        *parents, leaf = path.split(".")
        if path in (*SECTIONS, "grid") and not isinstance(value, dict):
            choices[path] = value
            settings.get(path, {}).pop("name", None)
            continue
        node = settings
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                node[parent] = {}
            node = node[parent]
        both_map = not parents and isinstance(value, dict) and isinstance(node.get(leaf), dict)
        node[leaf] = node[leaf] | value if both_map else value
    return [choices, settings]


def _is_file(word: str) -> bool:
    return word.lower().endswith(SUFFIXES) and ("=" not in word or Path(word).is_file())


def _dotted(key: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}.{inner}" for inner in value]
    return [f"{key}.function" if key in SECTIONS and is_function(value) else key]


class Arguments:
    """A command's arguments, parsed into layers of config.

    `options` has the built-in names in the groups `data` and `model`; `parameters` has those under `grid`. `file` is
    the experiment file and `experiment` the option of that group, if one is named. `keys` has the dotted keys that the
    overrides and the settings set, such as "grid.n", "data.path" and "repeats". They `amend` the config of an archive,
    unless they state a whole sweep: by a file, an experiment, or the keywords `grid` or `cases`.
    """

    def __init__(
        self,
        words: Sequence[str],
        settings: Mapping[str, Any],
        config_dir: str | os.PathLike[str] | None,
        options: Mapping[str, Collection[str]],
        parameters: Collection[str],
    ) -> None:
        files = [word for word in words if _is_file(word)]
        if len(files) > 1:
            raise InputError(f"give one experiment file, not {len(files)}; one can name the other in its defaults list")
        if config_dir is not None and not Path(config_dir).expanduser().is_dir():
            raise InputError(f"the config folder {config_dir} does not exist")
        self.words, self.file = list(words), Path(files[0]) if files else None
        folders = [Path(one).expanduser().absolute() for one in (self.file and self.file.parent, config_dir) if one]
        self._groups = Groups(folders, options)
        typed = [*_layers([word for word in words if word not in files]), from_python(settings)]
        if "data" in settings and not any(word.lstrip("+").startswith("data=") for word in words):
            # Chosen last, the source would reset what overrides such as data.preprocess=none have set.
            typed.insert(0, {"data": typed[-1]["data"]})
        self.keys = {dotted for layer in typed for item in layer.items() for dotted in _dotted(*item)}
        (self._base, *self._layers), self.experiment = self._groups.layers(self.file, typed)
        check_keys(self._layers, parameters)
        self.amend = not (self.file or self.experiment or settings.keys() & {"grid", "cases"})

    def compose(self, archived: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Compose the config over the packaged base, or over an archive's config.

        An archive's ${…} is left as it is, since resolving it could read secrets.
        """
        base = merge({}, [self._base], self._groups)
        base |= map_text(lambda text: Opaque(text) if "${" in text else text, dict(archived or {}))
        return resolved(merge(base, self._layers, self._groups))
