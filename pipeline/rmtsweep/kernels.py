"""The kernels and their coefficients as plain functions. Samples are rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rmtsweep.arrays import Array
from rmtsweep.linalg.gram import Entries, Gram
from rmtsweep.models.activations import ClosedForm, Coefficients, lookup
from rmtsweep.models.distance_kernel import gaussian
from rmtsweep.models.random_features import Layers

ActivationLike = str | Callable[..., Array]


def _matrix(x: Array, entries: Callable[[Array], Entries]) -> Array:
    return Gram(np.ascontiguousarray(x, dtype=float)[None]).kernel(entries).dense()[0]


def expected_kernel(
    x: Array, activation: ActivationLike, *, depth: int = 1, weight_scale: float = 1.0, **parameters: float
) -> Array:
    """K_ij = E σ(wᵀx_i)σ(wᵀx_j) with w ~ N(0, I), for x of shape (n, p). It is not centred."""
    setting = {**parameters, "depth": depth, "weight_scale": weight_scale}
    return _matrix(x, partial(Layers, lookup(activation, parameters), setting))


def distance_kernel(x: Array, *, bandwidth: float = 1.0) -> Array:
    """K_ij = exp(−‖x_i − x_j‖²/(2·bandwidth²)), for x of shape (n, p)."""
    return _matrix(x, partial(ClosedForm, partial(gaussian, bandwidth=bandwidth)))


def coefficients(activation: ActivationLike, tau: float = 1.0, **parameters: float) -> Coefficients:
    """(d₀, d₁, d₂) of the asymptotic equivalent, for data of mean squared norm τ."""
    return lookup(activation, parameters).coefficients(tau, parameters)


def sees(activation: ActivationLike, tau: float = 1.0, **parameters: float) -> str:
    """What the activation tells classes apart by: "means", "covariances", "both" or "neither"."""
    return lookup(activation, parameters).sees(tau, parameters)
