"""Overrides in Hydra's grammar, as one layer of config."""

from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from rmtsweep.core.errors import InputError

# Hydra's grammar rejects an accent, a space or = in a path, so these are taken as typed.
VERBATIM = ("data.path", "data.function", "data.delimiter", "data.decimal", "cluster.scheduler_file")
_PUNCTUATION = set("[]{}'\"(),")


def _value(key: str, text: str) -> Any:
    if key in VERBATIM and text != "null" and text[:1] not in ("'", '"'):
        return text
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if override.is_sweep_override():
            # a,b and range(…) are Hydra's ways to write an axis.
            return list(override.sweep_iterator())
        return override.value()
    except (HydraException, TypeError, ValueError) as error:
        if _PUNCTUATION.isdisjoint(text):
            return text
        raise InputError(f"cannot read {key}={text}; write a list as '{key}=[a,b]', and quote unusual text") from error


def parse(overrides: Sequence[str]) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals and not key.startswith("~"):
            raise InputError(f"{override!r} is neither KEY=VALUE nor a .yaml file")
        path = key.lstrip("+~")
        value = None if key.startswith("~") else _value(path, text)
        *parents, leaf = f"{path}.name".split(".") if _is_choice(path, value) else path.split(".")
        node = layer
        for parent in parents:
            node = node.setdefault(parent, {})
            if not isinstance(node, dict):
                raise InputError(f"{override} goes inside a value that another override sets")
        node[leaf] = node.get(leaf, {}) | value if isinstance(value, dict) and not parents else value
    return layer


def _is_choice(path: str, value: object) -> bool:
    return path in ("data", "model", "cluster") and not isinstance(value, dict)
