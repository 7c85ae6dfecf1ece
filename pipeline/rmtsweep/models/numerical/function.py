"""A user's function, made safe to evaluate and to use as a cache key."""

from collections.abc import Callable

import numpy as np

from rmtsweep.core.arrays import Array

_PROBES = np.outer([-1.0, 1.0], np.geomspace(1e-3, 1e2, 24)).ravel()


class CheckedFunction:
    """A vectorised function whose values are real, finite and of the right shape, or else a ValueError.

    Two are equal if they wrap the same object and it gave the same values at a few probes. Identity admits callables
    that cannot be hashed; the probes keep a function whose parameters have changed from meeting its old tables.
    """

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self._function = function
        self._key = (id(function), self._evaluate(_PROBES).tobytes())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CheckedFunction) and self._key == other._key

    def __call__(self, points: Array) -> Array:
        values = self._evaluate(points)
        finite = np.isfinite(values)
        if not finite.all():
            raise ValueError(f"the activation is not finite: it gives {values[~finite][0]} at {points[~finite][0]:.6g}")
        return values

    def _evaluate(self, points: Array) -> Array:
        # Overflow on the way to a finite value is harmless, as in 1/(1 + exp(−t)). The copy is for functions that
        # work in place.
        with np.errstate(all="ignore"):
            values = np.asarray(self._function(points.flatten()))
        if values.shape != (points.size,) or values.dtype.kind not in "biuf":
            raise ValueError(
                "the activation must return one real number for each entry of its argument: "
                f"for shape {(points.size,)} it returned {values.dtype} of shape {values.shape}"
            )
        return values.astype(float, copy=False).reshape(points.shape)
