"""A user's function, with the parameters that its signature declares."""

import ctypes
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Parameter, Parser, Value, flag, number
from rmtsweep.linalg.triangle import asymmetries
from rmtsweep.user.imports import LocalModules

# The Mersenne twister's 624 words, and its position among them.
_TWISTER_BYTES = 4 * 625


def _parser(default: object) -> Parser:
    def parse(key: str, raw: object) -> Value:
        if isinstance(default, bool) or (default is None and isinstance(raw, bool)):
            return flag(key, raw)
        if isinstance(raw, str) and not isinstance(default, int | float):
            return raw
        if isinstance(default, str):
            raise InputError(f"{key} must be text, like its default {default!r}, not {raw!r}")
        value = number(key, raw)
        return int(value) if value % 1 == 0 and not isinstance(default, float) else value

    return parse


def _global_stream() -> object:
    """Return the state of NumPy's global generator. `get_state` would take longer than many a function."""
    generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if isinstance(generator, np.random.MT19937):
        return ctypes.string_at(generator.ctypes.state_address, _TWISTER_BYTES)
    return repr(generator.state)


@dataclass(frozen=True, eq=False)
class UserFunction:
    """A function of the user's.

    `name` labels it in the archive, `fingerprint` tells when its code has changed, and `state` covers what that leaves
    out. `text` is its code and that of its helpers.
    """

    name: str
    function: Callable[..., Any]
    fingerprint: str
    neighbours: LocalModules
    state: str = ""
    text: str = ""

    @cached_property
    def arguments(self) -> dict[str, object]:
        """The default of each named argument, or `inspect.Parameter.empty`."""
        if isinstance(self.function, np.ufunc):
            return {}
        return {
            name: argument.default
            for name, argument in inspect.signature(self.function).parameters.items()
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        }

    def parameters(self, *, positional: int = 0, supplied: Collection[str] = ()) -> tuple[Parameter, ...]:
        """Return the arguments that the grid sets: those that we do not supply, with no default or a plain one."""
        found = []
        for name, default in list(self.arguments.items())[positional:]:
            required = default is inspect.Parameter.empty
            if name not in supplied and (required or isinstance(default, Value)):
                parse = _parser(None if required else default)
                value = None if required else parse(f"the default of {name} in {self.name}", default)
                found.append(Parameter(name, value, f"argument of {self.name}", parse, user=True))
        return tuple(found)

    def asked(self, offered: Collection[str]) -> tuple[str, ...]:
        """Return the offered parameters that it names. One with a plain default would be a parameter of its own."""
        return tuple(name for name, one in self.arguments.items() if name in offered and not isinstance(one, Value))

    def call(self, *positional: Any, **offered: Any) -> Any:
        """Call it with those of the offered arguments that it names."""
        before = _global_stream()
        named = {key: value for key, value in offered.items() if key in self.arguments}
        with self.neighbours:
            result = self.function(*positional, **named)
        if _global_stream() != before:
            raise ValueError(
                f"{self.name} draws from NumPy's global random state, so its trials could not be repeated; "
                "a data source or a measure takes the argument rng, and a scikit-learn estimator takes random_state=0"
            )
        return result


def checked_array(function: UserFunction, result: object, shape: tuple[int, ...], advice: str) -> Array:
    """Return a function's result as doubles, if it is real, finite and of the right shape."""
    array = np.asarray(result)
    if array.dtype.kind not in "biuf" or array.shape != shape:
        raise ValueError(f"{function.name} returned {array.dtype} of shape {array.shape}; {advice}")
    if not np.isfinite(array).all():
        raise ValueError(f"{function.name} returned NaN or infinity")
    return array.astype(float, order="C", copy=False)


def checked_samples(function: UserFunction, result: object, shape: tuple[int, int]) -> Array:
    advice = f"{shape[0]} samples of dimension grid.p={shape[1]} were asked for, one a row"
    return checked_array(function, result, shape, advice)


def checked_symmetric(function: UserFunction, result: Any, advice: str) -> Array:
    """Return a result as doubles, if it is square, real, finite, and symmetric to half of its digits."""
    given = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    size = len(given) if given.ndim else 0
    is_plain = size and given.shape == (size, size) and given.dtype == float
    # A NaN or an infinity leaves a difference too.
    with np.errstate(all="ignore"):
        if is_plain and not any(map(np.ndarray.any, asymmetries(given))):
            return np.ascontiguousarray(given)
    matrix = checked_array(function, given, (max(size, 1),) * 2, advice)
    rounding = np.sqrt(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
    excess = (matrix - matrix.T) / 2
    if excess.max() > rounding * max(matrix.max(), -matrix.min()):
        raise ValueError(
            f"{function.name} returned a matrix that is not symmetric. If the data is a graph or a kernel, make it "
            "symmetric before you store it, and use model=precomputed"
        )
    return np.subtract(matrix, excess, out=excess)
