"""The coordinates that a user's measure gives its results, by returning a pandas Series or an xarray DataArray."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Value, is_close
from rmtsweep.core.variables import PREDICTED_PREFIX


class Axis(NamedTuple):
    """One dimension of a result. That of a plain vector has no name and no values."""

    length: int
    name: str = ""
    values: tuple[Value, ...] = ()


def _axis(variable: str, name: object, labels: Any) -> Axis:
    values = tuple(np.asarray(labels).tolist())
    is_real = np.asarray(labels).dtype.kind in "iuf" and np.isfinite(values).all()
    if not (is_real or all(isinstance(value, str) for value in values)) or len(set(values)) < len(values):
        raise ValueError(f"the coordinates of {variable} must be distinct, and be finite real numbers or text")
    if not (isinstance(name, str) and name.isidentifier()):
        raise ValueError(f"{variable} has the dimension {name!r}; it must be a name, as z is")
    return Axis(len(values), name, values)


def own_axes(variable: str, result: Any) -> tuple[Axis, ...]:
    """Return the dimensions of a Series, a DataFrame or a DataArray, and none for any other result.

    They are told by their attributes, since a worker imports neither pandas nor xarray.
    """
    if hasattr(result, "dims"):
        found = [(None if dim == f"dim_{at}" else dim, result[dim]) for at, dim in enumerate(result.dims)]
    else:
        found = [(index.name, index) for index in getattr(result, "axes", ())]
    if len(found) == 1 and found[0][0] is None:
        if np.array_equal(found[0][1], np.arange(len(result))):
            return ()
        found = [(f"{variable.removeprefix(PREDICTED_PREFIX)}_axis", found[0][1])]
    names = {name for name, _ in found} - {None}
    if len(found) > 2 or len(names) < len(found):
        raise ValueError(f"{variable} must have one or two dimensions, each with a name of its own")
    return tuple(_axis(variable, *pair) for pair in found)


def begin_alike(first: Sequence[Value], second: Sequence[Value]) -> bool:
    """Say whether the shorter of two coordinates is the beginning of the other, to rounding."""
    return first == second or all(map(is_close, first, second))


def longest(coordinates: Iterable[tuple[str, Sequence[Value]]]) -> dict[str, list[Value]]:
    """Join the values that each dimension is given. A shorter result is padded, so the others must begin as it does."""
    joined: dict[str, list[Value]] = {}
    for dim, values in coordinates:
        held = joined.setdefault(dim, [])
        if not begin_alike(held, values):
            first, second = next(pair for pair in zip(held, values, strict=False) if not is_close(*pair))
            raise InputError(
                f"the dimension {dim} has {first!r} in one result where another has {second!r}. Give it the same "
                "values at every point and in every measure, or return them as a plain vector of their own"
            )
        held += values[len(held) :]
    return joined
