"""Activations, each with its expected kernel and its coefficients (d₀, d₁, d₂)."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from math import pi
from typing import Self

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.parameters import Parameter, Values, choice, real
from rmtsweep.linalg import device
from rmtsweep.linalg.gram import Entries
from rmtsweep.models import closed_forms, numerical
from rmtsweep.user.function import UserFunction, checked_array

Coefficients = tuple[float, float, float]


@dataclass(frozen=True)
class ClosedForm:
    """The entries of a kernel that is a formula in (g, u, v), on samples of these squared norms."""

    formula: Callable[[Array, Array, Array], Array]
    squared_norms: Array

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        return self.formula(gram, self.squared_norms[..., rows, None], self.squared_norms[..., None, columns])

    def diagonal(self) -> Array:
        norms = self.squared_norms[..., None, :]
        return self.formula(norms, norms, norms)[..., 0, :]


@dataclass(frozen=True, eq=False)
class Entrywise:
    """A function f(t, **parameters) that is applied to each entry of an array."""

    function: Callable[..., Array]
    parameters: tuple[Parameter, ...] = field(default=(), kw_only=True)

    @classmethod
    def from_user(cls, user: UserFunction, kind: str, built_in: Collection[str]) -> Self:
        """Wrap a user's function so that its results are checked. `kind` is "activation" or "profile"."""
        if user.name in built_in:
            raise InputError(f"your {kind} {user.name!r} has the name of a built-in one; rename it")
        advice = f"{'an' if kind == 'activation' else 'a'} {kind} maps an array to one of the same shape"

        def function(t: Array, **arguments: object) -> Array:
            # A copy, since other functions share t and this one may write to it.
            return device.like(checked_array(user, user.call(device.host(t).copy(), **arguments), t.shape, advice), t)

        return cls(function, parameters=user.parameters(positional=1))

    def arguments(self, setting: Values) -> dict[str, object]:
        return {parameter.name: setting.get(parameter.name, parameter.default) for parameter in self.parameters}

    def bind(self, setting: Values) -> Callable[[Array], Array]:
        """Return the function of t alone, with its parameters taken from the setting."""
        return _bound(self.function, tuple(self.arguments(setting).items()))


@dataclass(frozen=True, eq=False)
class Activation(Entrywise):
    """An activation σ. Without a closed-form `kernel` and a `table` of coefficients, both are found numerically."""

    kernel: Callable[..., Array] | None = None
    table: Callable[..., Coefficients] | None = None

    def entries(self, squared_norms: Array, setting: Values) -> Entries:
        if self.kernel is None:
            return numerical.NumericalKernel(self.bind(setting), squared_norms)
        return ClosedForm(partial(self.kernel, **self.arguments(setting)), squared_norms)

    def coefficients(self, tau: float, setting: Values) -> Coefficients:
        """Return d₀ = Var σ(ξ) − τd₁, d₁ = (E σ′(ξ))² and d₂ = (E σ″(ξ))²/4, with ξ ~ N(0, τ)."""
        if self.table is None:
            return numerical.coefficients(self.bind(setting), tau)
        return self.table(tau, **self.arguments(setting))

    def sees(self, tau: float, setting: Values) -> str:
        """Return what the kernel tells classes apart by: means, covariances, both or neither."""
        d0, d1, d2 = self.coefficients(tau, setting)
        floor = 1e-12 * (d0 + tau * d1)
        means, covariances = tau * d1 > floor, tau**2 * d2 > floor
        if means:
            return "both" if covariances else "means"
        return "covariances" if covariances else "neither"


@lru_cache(maxsize=256)
def _bound(function: Callable[..., Array], arguments: tuple[tuple[str, object], ...]) -> Callable[[Array], Array]:
    """Bind the arguments, and return the same object each time, since the numerical route caches by it."""
    return partial(function, **dict(arguments))


def _rectifier_table(tau: float, slope_pos: float, slope_neg: float) -> Coefficients:
    bend = (slope_pos - slope_neg) ** 2
    return (pi - 2) * tau * bend / (4 * pi), (slope_pos + slope_neg) ** 2 / 4, bend / (8 * pi * tau)


def _rectifier(function: Callable[..., Array], slope_neg: float) -> Activation:
    slopes: Values = {"slope_pos": 1.0, "slope_neg": slope_neg}
    return Activation(function, partial(closed_forms.rectifier, **slopes), partial(_rectifier_table, **slopes))


def _by_name(name: str) -> Callable[[Array], Array]:
    """Return the function of the array API that has this name."""
    return lambda t: getattr(device.namespace(t), name)(t)


_sign, _tanh, _exp = map(_by_name, ("sign", "tanh", "exp"))


def _erf_table(tau: float) -> Coefficients:
    r = 2 * tau / (2 * tau + 1)
    return 2 / pi * (math.asin(r) - r), 4 / (pi * (2 * tau + 1)), 0.0


def _gauss_table(tau: float) -> Coefficients:
    root = math.sqrt(2 * tau + 1)
    # 1/√(2τ + 1) − 1/(τ + 1), in a form that does not cancel at small τ.
    return tau**2 / (root * (tau + 1) * (tau + 1 + root)), 0.0, 1 / (4 * (tau + 1) ** 3)


ACTIVATIONS = {
    "linear": Activation(lambda t: t, closed_forms.linear, lambda tau: (0.0, 1.0, 0.0)),
    "step": Activation(
        lambda t: _sign(t).clip(min=0), closed_forms.step, lambda tau: (1 / 4 - 1 / (2 * pi), 1 / (2 * pi * tau), 0.0)
    ),
    "sign": Activation(_sign, closed_forms.sign, lambda tau: (1 - 2 / pi, 2 / (pi * tau), 0.0)),
    "sin": Activation(
        _by_name("sin"),
        closed_forms.sin,
        lambda tau: (-math.expm1(-2 * tau) / 2 - tau * math.exp(-tau), math.exp(-tau), 0.0),
    ),
    "erf": Activation(device.erf, closed_forms.erf, _erf_table),
    "abs": _rectifier(abs, -1.0),
    "cos": Activation(
        _by_name("cos"), closed_forms.cos, lambda tau: (math.expm1(-tau) ** 2 / 2, 0.0, math.exp(-tau) / 4)
    ),
    "gauss": Activation(lambda t: _exp(-t * t / 2), closed_forms.gauss, _gauss_table),
    "relu": _rectifier(lambda t: t.clip(min=0), 0.0),
    "leaky_relu": Activation(
        lambda t, slope_pos, slope_neg: device.namespace(t).where(t > 0, slope_pos * t, slope_neg * t),
        closed_forms.rectifier,
        _rectifier_table,
        parameters=(
            Parameter("slope_pos", 1.0, "slope of leaky_relu right of zero", real()),
            Parameter("slope_neg", 0.1, "slope of leaky_relu left of zero", real()),
        ),
    ),
    "quadratic": Activation(
        lambda t, c2, c1, c0: (c2 * t + c1) * t + c0,
        closed_forms.quadratic,
        lambda tau, c2, c1, c0: (2 * tau**2 * c2**2, c1**2, c2**2),
        parameters=tuple(Parameter(f"c{i}", 1.0, f"coefficient of t^{i} in quadratic", real()) for i in (2, 1, 0)),
    ),
    "tanh": Activation(_tanh),
    "sigmoid": Activation(lambda t: (1 + _tanh(t / 2)) / 2),
    "arctan": Activation(_by_name("atan")),
    "gelu": Activation(lambda t: t * (1 + device.erf(t / math.sqrt(2))) / 2),
}


def all_activations(functions: Mapping[str, UserFunction]) -> dict[str, Activation]:
    """Return the built-in activations together with the user's."""
    return ACTIVATIONS | {name: Activation.from_user(one, "activation", ACTIVATIONS) for name, one in functions.items()}


def activation_parameters(activations: Mapping[str, Activation]) -> tuple[Parameter, ...]:
    """Return the parameter that chooses among these activations, and their own parameters."""
    chosen = Parameter(
        "activation",
        "relu",
        "activation function",
        choice(activations),
        takes_function=True,
        label="activation",
        symbol="σ",
    )
    return chosen, *(parameter for activation in activations.values() for parameter in activation.parameters)


def lookup(activation: str | Callable[..., Array], parameters: Values) -> Activation:
    """Return the activation of this name, or one for this function."""
    if callable(activation):
        return Activation(partial(activation, **parameters))
    if activation not in ACTIVATIONS:
        raise unknown("activation", activation, ACTIVATIONS)
    known = [parameter.name for parameter in ACTIVATIONS[activation].parameters]
    for name in parameters.keys() - known:
        raise unknown(f"parameter of {activation}", name, known)
    return ACTIVATIONS[activation]
