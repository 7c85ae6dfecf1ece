"""The `grid` section: from lists, ranges and single values to a validated grid."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rmtsweep.config.values import tidy
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.grid import Grid, ordered
from rmtsweep.core.parameters import Parameter, Value, number, whole

GENERATORS = ("linspace", "geomspace", "range")
MAX_VALUES = 10**6


def _generated(key: str, spec: dict[str, Any]) -> list[float]:
    if len(spec) != 1:
        raise InputError(f"{key} takes one of {', '.join(GENERATORS)}, not {list(spec)}")
    [(kind, raw)] = spec.items()
    if kind not in GENERATORS:
        raise unknown(f"generator in {key}", kind, GENERATORS)
    if not isinstance(raw, list) or len(raw) not in ((1, 2, 3) if kind == "range" else (3,)):
        raise InputError(f"{key}: {kind} takes [start, stop, {'step' if kind == 'range' else 'count'}], not {raw!r}")
    bounds = [number(f"{key}.{kind}", bound) for bound in raw]
    if kind == "range":
        start, stop, step = {1: [0, *bounds, 1], 2: [*bounds, 1], 3: bounds}[len(bounds)]
        count = max(math.ceil(round((stop - start) / step, 9)), 0) if step else 0
        stop = start + (count - 1) * step
    else:
        start, stop, count = bounds[0], bounds[1], whole(1)(f"the count of {key}.{kind}", raw[2])
    if count > MAX_VALUES:
        raise InputError(f"{key} has {count:,} values, and an axis holds at most {MAX_VALUES:,}")
    if kind == "geomspace":
        if start * stop <= 0:
            raise InputError(f"{key}: geomspace needs ends of one sign, neither zero")
        return tidy(np.geomspace(start, stop, count))
    return tidy(np.linspace(start, stop, count))


def _values(parameter: Parameter, raw: Any) -> tuple[Value, ...]:
    key = f"grid.{parameter.name}"
    if isinstance(raw, dict):
        raw = _generated(key, raw)
        if not parameter.user and _takes_whole_numbers(parameter):
            raw = [round(value) for value in raw]
    values = [parameter.parse(key, value) for value in (raw if isinstance(raw, list) else [raw])]
    if not values:
        raise InputError(f"{key} has no values")
    value, times = Counter(values).most_common(1)[0]
    if times > 1:
        raise InputError(f"{key} has a duplicate value: {value}")
    return ordered(parameter.name, values)


def _takes_whole_numbers(parameter: Parameter) -> bool:
    try:
        return isinstance(parameter.parse("", 1), int)
    except InputError:
        return False


def build_grid(section: Mapping[str, Any], parameters: Sequence[Parameter]) -> Grid:
    """The grid of every parameter, defaults included. The section's keys are known to be among them."""
    replaced = {one.instead_of: one.name for one in parameters if one.instead_of and one.name in section}
    values = {}
    for parameter in parameters:
        name = parameter.name
        if name in section and name in replaced:
            raise InputError(f"both grid.{name} and grid.{replaced[name]} are set; keep one, and set the other to null")
        if name in section:
            values[name] = _values(parameter, section[name])
        elif parameter.default is not None and name not in replaced:
            values[name] = (parameter.default,)
        elif parameter.user:
            raise InputError(f"{name}, an {parameter.meaning}, has no default; set grid.{name}")
    return Grid(values, tuple(name for name in values if isinstance(section.get(name), list | dict)))
