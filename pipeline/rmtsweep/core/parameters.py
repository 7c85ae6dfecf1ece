"""Declared parameters, and the one spelling that each of their values has."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from rmtsweep.core.errors import InputError, unknown

Value = bool | int | float | str
Values = Mapping[str, Any]
Parser = Callable[[str, object], Value]

# Two floats this close, relatively, are one value of a parameter. Generated ones are rounded to twelve digits.
CLOSE = 1e-11
# Beyond any size that can be computed, and far within what NumPy's integers and the costs' floats hold.
MAX_WHOLE = 10**10


@dataclass(frozen=True)
class Parameter:
    """One key of `grid`.

    `parse(key, raw)` gives the canonical value or raises InputError. A parameter with `instead_of` is another way to
    set that one. Without a default, it has a value only where the user gives one. `automatic(point)` gives the
    number that the value "auto" stands for. `caveats` has what must be said of some values beside a result. One that
    `takes_function` may name a user's function, which the model or the measure that declares it is given.

    One that `is_path` is no axis of the grid. Its measure is given all of its values at once, as a tuple, and every
    variable of that measure has it as its one inner dimension. The results at one value do not depend on the others.

    A figure titles its axis with `label` and `symbol`, as in "width N", and writes a value as "N = 256". Both are
    plain text, and are stored with the archive.
    """

    name: str
    default: Value | None
    meaning: str
    # Left out of equality, since a parameter that was pickled for a worker has a copy of it.
    parse: Parser = field(compare=False)
    instead_of: str | None = None
    user: bool = False
    takes_function: bool = False
    is_path: bool = False
    automatic: Callable[[Any], int] | None = field(default=None, compare=False)
    caveats: dict[str, str] = field(default_factory=dict, compare=False)
    label: str = ""
    symbol: str = ""


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def is_close(first: object, second: object) -> bool:
    """Say whether two values differ by rounding at most."""
    if not (isinstance(first, float) or isinstance(second, float)) or str in (type(first), type(second)):
        return first == second
    return first is not None and second is not None and math.isclose(first, second, rel_tol=CLOSE)  # type: ignore[arg-type]


def spelled_values(values: Values) -> str:
    """Write values as in "n=128 mean_gap=3", which labels a case that has no name."""
    words = []
    for name, value in values.items():
        if value is not None:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            words.append(f"{name}={text.removesuffix('.0') if isinstance(value, float) else text}")
    return " ".join(words) or "default"


def number(key: str, raw: object) -> float:
    """Parse a finite number, from a number or from text such as -.5 and 1/2."""
    try:
        if isinstance(raw, int | float | str) and not isinstance(raw, bool):
            # Fraction would write out every digit of 1e999999999. Adding zero drops the sign of -0.
            value = float(Fraction(raw) if isinstance(raw, str) and "/" in raw else raw) + 0.0
            if math.isfinite(value):
                return value
    except (ValueError, ZeroDivisionError, OverflowError):
        pass
    raise InputError(f"{key} must be a finite number, not {raw!r}")


def real(*, above: float = -math.inf, least: float = -math.inf, below: float = math.inf) -> Callable[..., float]:
    """Return the parser of a number within bounds."""

    def parse(key: str, raw: object) -> float:
        value = number(key, raw)
        for holds, bound in (
            (value > above, f"above {above:g}"),
            (value >= least, f"at least {least:g}"),
            (value < below, f"below {below:g}"),
        ):
            if not holds:
                raise InputError(f"{key} must be {bound}, not {raw!r}")
        return value

    return parse


def whole(least: int, word: str | None = None, *, most: float = MAX_WHOLE) -> Callable[..., Any]:
    """Return the parser of a whole number, or of the one word that may stand for it."""

    def parse(key: str, raw: object) -> int | str:
        if str(raw) == word:
            return str(raw)
        try:
            # Through float, large seeds would collide.
            value = raw if type(raw) is int else number(key, raw)
        except InputError:
            value = math.nan
        if not (value >= least and value % 1 == 0):
            either = f", or {word}" if word else ""
            raise InputError(f"{key} must be a whole number of at least {least}{either}, not {raw!r}")
        if value > most:
            raise InputError(f"{key} must be at most {most:,}, not {raw!r}")
        return int(value)

    return parse


def choice(names: Iterable[str]) -> Callable[..., str]:
    """Return the parser of one name among these."""
    valid = tuple(names)

    def parse(key: str, raw: object) -> str:
        if raw not in valid:
            raise unknown(key, raw, valid)
        return str(raw)

    return parse


def flag(key: str, raw: object) -> bool:
    if not isinstance(raw, bool):
        raise InputError(f"{key} must be true or false, not {raw!r}")
    return raw


def defaults(parameters: Iterable[Parameter]) -> dict[str, Any]:
    return {parameter.name: parameter.default for parameter in parameters if parameter.default is not None}


def changed(values: Values, parameters: Iterable[Parameter]) -> dict[str, Any]:
    """Return the values that differ from their defaults.

    Streams are keyed by these, so a new parameter moves no number.
    """
    return {
        parameter.name: values[parameter.name]
        for parameter in parameters
        if parameter.instead_of is None and values.get(parameter.name, parameter.default) != parameter.default
    }


# What a parameter with `instead_of` is a ratio to.
PROPORTIONAL_TO = "n"


def proportional(ratio: float, n: int) -> int:
    """Return round(ratio·n), which is p for `ratio` and the width for `width_ratio`."""
    return round(ratio * n)


def resolve_proportion(values: Values, name: str, ratio: str) -> Any:
    """Return the value of `name`, given directly or through its ratio to n."""
    if ratio not in values:
        return values[name]
    if values["n"] == "all":
        raise InputError(f"grid.{ratio} needs a number for grid.n, not all; or set grid.{name}")
    if values[ratio] * values["n"] > MAX_WHOLE:
        raise InputError(f"grid.{ratio}={values[ratio]:g} gives {name} above {MAX_WHOLE:,} at n = {values['n']}")
    size = proportional(values[ratio], values["n"])
    if size < 1:
        raise InputError(f"grid.{ratio}={values[ratio]:g} gives {name} = 0 at n = {values['n']}")
    return size
