"""The kernel f(‖x − y‖²/bandwidth²) of the distances between samples, and its profiles f."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, Cost, Footprint
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Parameter, Values, choice, real
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.linalg.device import namespace
from rmtsweep.models.activations import ClosedForm, Coefficients, Entrywise
from rmtsweep.models.layers import Layer
from rmtsweep.models.model import NORMALIZE, KernelModel, gram_footprint
from rmtsweep.user.function import UserFunction

# A profile of the user's is differentiated through a polynomial, which follows it this far from the typical s.
_REACH = 0.25
_DEGREE = 20
# The polynomial's last terms, as a share of its largest, where the profile is smooth; and the rounding of any term.
_SMOOTH = 1e-6
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Profile(Entrywise):
    """A profile f(s, **parameters).

    `exact(s)` gives f(0) − f(s), f′(s) and f″(s). A profile that has it is positive definite.
    """

    exact: Callable[[float], tuple[float, float, float]] | None = None

    def derivatives(self, s: float, setting: Values) -> tuple[float, float, float]:
        """Return f(0) − f(s), f′(s) and f″(s)."""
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
        lambda s: namespace(s).exp(-s / 2), lambda s: (-math.expm1(-s / 2), -math.exp(-s / 2) / 2, math.exp(-s / 2) / 4)
    ),
    "cauchy": Profile(lambda s: 1 / (1 + s), lambda s: (s / (1 + s), -1 / (1 + s) ** 2, 2 / (1 + s) ** 3)),
}


def recentred(x: Array) -> Array:
    """Move samples of shape (..., n, p) to near the origin. Far from it, ‖x‖² + ‖y‖² − 2xᵀy would cancel."""
    first = x[..., :5, :]
    steps = np.diff(first, axis=-2)
    is_far = np.vecdot(first, first).max(axis=-1) > 2 * np.vecdot(steps, steps).min(axis=-1, initial=np.inf)
    if not is_far.any():
        return x
    # A median, so that one outlier does not carry the origin away from the rest.
    return x - np.median(first, axis=-2, keepdims=True) * is_far[..., None, None]


def _of_distances(function: Callable[[Array], Array], bandwidth: float, g: Array, u: Array, v: Array) -> Array:
    s = g - u / 2 - v / 2
    namespace(s).clip(s, None, 0, out=s)
    s /= -(bandwidth**2) / 2
    return function(s)


def distance_layer(profile: Profile, setting: Values) -> Layer:
    """Return the layer of a distance kernel, for a setting that holds `bandwidth` and the profile's parameters."""
    rate = 1 / setting["bandwidth"] ** 2

    def coefficients(tau: float) -> Coefficients:
        """Return d₀ = f(0) − f(s) + sf′(s), d₁ = −2f′(s)/h² and d₂ = f″(s)/h⁴, at s = 2τ/h² and bandwidth h."""
        s = 2 * tau * rate
        drop, slope, bend = profile.derivatives(s, setting)
        return drop + s * slope, -2 * slope * rate, bend * rate**2

    entries = partial(ClosedForm, partial(_of_distances, profile.bind(setting), setting["bandwidth"]))
    return Layer(entries, coefficients, separable=profile is PROFILES["gaussian"])


class DistanceKernel(KernelModel):
    name = "distance_kernel"
    summary = "f(‖x − y‖²/bandwidth²), for f the profile"

    def __init__(self, functions: Mapping[str, UserFunction]) -> None:
        self.profiles = PROFILES | {name: Profile.from_user(f, "profile", PROFILES) for name, f in functions.items()}
        self.definite = not functions
        self.parameters = (
            Parameter(
                "bandwidth", 1.0, "bandwidth of the distance kernel", real(above=0), label="bandwidth", symbol="h"
            ),
            Parameter(
                "profile",
                "gaussian",
                "function of the squared distance: gaussian, cauchy or your own",
                choice(self.profiles),
                takes_function=True,
            ),
            *(parameter for profile in self.profiles.values() for parameter in profile.parameters),
            NORMALIZE,
        )

    def resolve(self, setting: Values, population: Population) -> dict[str, Any]:
        own = self.profiles[setting["profile"]].arguments(setting)
        return {name: setting[name] for name in ("bandwidth", "profile", "normalize")} | own

    def samples(self, draws: Draws) -> Array:
        return recentred(draws.x)

    def is_definite(self, setting: Values) -> bool:
        return setting["profile"] in PROFILES

    def layers(self, setting: Values) -> tuple[Layer, ...]:
        return (distance_layer(self.profiles[setting["profile"]], setting),)

    def footprint(self, population: Population, setting: Values) -> Footprint:
        footprint = gram_footprint(population, PER_ENTRY)
        return replace(footprint, shared={**footprint.shared, "recentred": Cost(0, population.n * population.p)})
