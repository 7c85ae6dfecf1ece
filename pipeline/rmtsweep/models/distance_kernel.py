"""The Gaussian kernel of the distances between samples."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, Cost, Footprint
from rmtsweep.core.parameters import Parameter, Values, real
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.linalg.gram import Gram
from rmtsweep.linalg.matrices import Matrices
from rmtsweep.models.activations import ClosedForm, Coefficients
from rmtsweep.models.layers import Layer
from rmtsweep.models.model import NORMALIZE, KernelModel, gram_footprint


def recentred(x: Array) -> Array:
    """Samples of shape (..., n, p), moved to near the origin. Far from it, ‖x‖² + ‖y‖² − 2xᵀy would cancel."""
    # A median, so that one outlier does not carry the origin away from the rest.
    return x - np.median(x[..., :5, :], axis=-2, keepdims=True)


def gaussian(g: Array, u: Array, v: Array, bandwidth: float) -> Array:
    """exp(−‖x − y‖²/(2·bandwidth²))."""
    return np.exp(np.minimum(g - u / 2 - v / 2, 0) / bandwidth**2)


def gaussian_layer(bandwidth: float) -> Layer:
    def coefficients(tau: float) -> Coefficients:
        """d₀ = f(0) − f(2τ) + 2τf′(2τ), d₁ = −2f′(2τ) and d₂ = f″(2τ)."""
        rate = 1 / bandwidth**2
        level = math.exp(-rate * tau)
        return -math.expm1(-rate * tau) - rate * tau * level, rate * level, rate**2 * level / 4

    return Layer(partial(ClosedForm, partial(gaussian, bandwidth=bandwidth)), coefficients)


class DistanceKernel(KernelModel):
    name = "distance_kernel"
    summary = "exp(−‖x − y‖²/(2·bandwidth²))"
    parameters = (Parameter("bandwidth", 1.0, "bandwidth of the distance kernel", real(above=0)), NORMALIZE)

    def kernel(self, draws: Draws, setting: Values) -> Matrices:
        gram = draws.shared("recentred gram", lambda: Gram(recentred(draws.x), draws.threads))
        return gram.kernel(gaussian_layer(setting["bandwidth"]).entries)

    def layers(self, setting: Values) -> tuple[Layer, ...]:
        return (gaussian_layer(setting["bandwidth"]),)

    def footprint(self, population: Population, setting: Values) -> Footprint:
        footprint = gram_footprint(population, PER_ENTRY)
        return replace(footprint, shared={**footprint.shared, "recentred": Cost(0, population.n * population.p)})
