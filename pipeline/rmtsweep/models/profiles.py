"""Profiles: the functions f of a distance kernel f(‖x − y‖²/bandwidth²)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import Chebyshev

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Parameter, Values
from rmtsweep.user.function import UserFunction, checked_array

# A profile of the user's is differentiated through a polynomial, which follows it this far from the typical s.
_REACH = 0.25
_DEGREE = 20
# The polynomial's last terms, as a share of its largest, where the profile is smooth; and the rounding of any term.
_SMOOTH = 1e-6
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Profile:
    """f(s, **parameters). `exact(s)` gives f(0) − f(s), f′(s) and f″(s); a profile that has it is positive definite."""

    function: Callable[..., Array]
    exact: Callable[[float], tuple[float, float, float]] | None = None
    parameters: tuple[Parameter, ...] = ()

    def arguments(self, setting: Values) -> dict[str, object]:
        return {parameter.name: setting[parameter.name] for parameter in self.parameters}

    def bind(self, setting: Values) -> Callable[[Array], Array]:
        return partial(self.function, **self.arguments(setting))

    def derivatives(self, s: float, setting: Values) -> tuple[float, float, float]:
        """f(0) − f(s), f′(s) and f″(s)."""
        if self.exact:
            return self.exact(s)
        if s == 0:
            raise NotApplicableError("no class has any variance, and d0, d1 and d2 need τ > 0")
        function = self.bind(setting)
        series = Chebyshev.interpolate(function, _DEGREE, domain=(s * (1 - _REACH), s * (1 + _REACH)))
        sizes = np.abs(series.coef)
        series.coef[sizes < _ROUNDING * sizes.max()] = 0
        if np.abs(series.coef[-4:]).max() > _SMOOTH * sizes[1:].max():
            raise NotApplicableError(
                "the profile is not smooth near the typical distance, so it has no expansion there"
            )
        height, level = function(np.array([0, s]))
        return float(height - level), float(series.deriv()(s)), float(series.deriv(2)(s))


PROFILES = {
    "gaussian": Profile(
        lambda s: np.exp(-s / 2), lambda s: (-math.expm1(-s / 2), -math.exp(-s / 2) / 2, math.exp(-s / 2) / 4)
    ),
    "cauchy": Profile(lambda s: 1 / (1 + s), lambda s: (s / (1 + s), -1 / (1 + s) ** 2, 2 / (1 + s) ** 3)),
}


def user_profile(user: UserFunction) -> Profile:
    """The profile f(s, **parameters) that a user wrote."""

    def function(s: Array, **arguments: object) -> Array:
        result = user.call(s.copy(), **arguments)
        return checked_array(user, result, s.shape, "a profile maps an array to one of the same shape")

    if user.name in PROFILES:
        raise InputError(f"your profile {user.name!r} has the name of a built-in one; rename it")
    return Profile(function, parameters=user.parameters(positional=1))
