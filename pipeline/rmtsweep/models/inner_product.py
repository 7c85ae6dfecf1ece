"""The inner-product kernel σ(√p·x_iᵀx_j)/√p, with a zero diagonal (Cheng and Singer, 2013)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, Footprint
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.mixture import Mixture
from rmtsweep.data.population import Population
from rmtsweep.linalg import device
from rmtsweep.models.activations import Coefficients, activation_parameters, all_activations
from rmtsweep.models.layers import UNCENTRED, Expansion, Layer
from rmtsweep.models.model import NORMALIZE, KernelModel, gram_footprint
from rmtsweep.user.function import UserFunction

# So many that a jump of σ costs the midpoint rule only 1e-4. They are symmetric, so an odd σ has no even part.
_NODES = 2**16
_REACH = 8
_ROUNDING = 1e-10
# An argument at which no activation is singular.
_ORDINARY = 0.5**0.5


@dataclass(frozen=True)
class _InnerProducts:
    function: Callable[[Array], Array]
    root: float
    squared_norms: Array

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        if rows != columns:
            return self.function(self.root * gram) / self.root
        # √p‖x‖² is far beyond the other entries, and σ may not be finite there.
        xp, own = device.namespace(gram), device.like(np.eye(gram.shape[-1], dtype=bool), gram)
        return xp.where(own, 0.0, self.function(xp.where(own, _ORDINARY, self.root * gram)) / self.root)

    def diagonal(self) -> Array:
        return np.zeros(self.squared_norms.shape)


def _no_coefficients(tau: float) -> Coefficients:
    raise NotApplicableError("the inner-product kernel has no Taylor expansion, and so no d0, d1, d2 or equivalent")


@dataclass(frozen=True, kw_only=True)
class InnerProductLayer(Layer):
    """The layer of an inner-product kernel.

    σ is read over the whole range of √p·x_iᵀx_j, so its Hermite coefficients stand in for its derivatives.
    """

    function: Callable[[Array], Array]
    p: int

    def _moments(self, centre: float, variance: float) -> Array:
        """Return E σ, E σ′, E σ″ and Var σ at a Gaussian of this centre and variance, with zero for mere rounding."""
        scores = (2 * np.arange(_NODES) + 1 - _NODES) * (_REACH / _NODES)
        weights = np.exp(-(scores**2) / 2)
        weights /= weights.sum()
        values = self.function(centre + np.sqrt(variance) * scores)
        power = weights @ values**2
        hermite = np.array([np.ones(_NODES), scores, scores**2 - 1]) @ (weights * values)
        hermite[hermite**2 <= _ROUNDING**2 * power] = 0
        return np.append(hermite / variance ** np.array([0, 0.5, 1]), power - hermite[0] ** 2)

    def expansion(self, mixture: Mixture, sizes: Array, normalize: str) -> Expansion:
        """Expand the kernel by regression on √p·x_iᵀx_j, which is Gaussian for each pair of classes.

        d₀ cancels the diagonal of d₁XᵀX.
        """
        n, p, root, means = int(sizes.sum()), self.p, np.sqrt(self.p), mixture.means
        along = np.array([np.vecdot(covariance.times(means), means) for covariance in mixture.covariances])
        centres, variances = means @ means.T / root, mixture.products + (along + along.T) / p
        if variances.min() <= 0:
            raise NotApplicableError("the inner products of two classes do not vary, and the theory needs them to")
        pairs, places = np.unique([centres.ravel(), variances.ravel()], axis=1, return_inverse=True)
        table = np.array([self._moments(*pair) for pair in pairs.T])[places.reshape(centres.shape)]
        levels, slopes, _, spreads = np.moveaxis(table, 2, 0)
        weights = np.outer(sizes, sizes) / n**2
        variance, spread, tau = np.vdot(weights, variances), np.vdot(weights, spreads), mixture.tau(sizes)
        mean, slope, bend, _ = self._moments(0, float(variance))
        # Means away from zero give an even σ a trace of slope, of either sign.
        d1 = float(np.vdot(weights * variances, slopes) / variance) if slope else 0.0
        d3, rest = root * bend / 4, spread - d1**2 * variance
        found = Expansion(
            d0=-d1 * tau,
            d1=d1,
            d2=0.0,
            d3=d3,
            rest=n * rest / p if rest > _ROUNDING * spread else 0.0,
            blocks=(levels - d1 * centres) / root - 2 * d3 * mixture.products / p,
        )
        if normalize == "center":
            return found
        if normalize == "none" and mean == bend == 0:
            return replace(found, centred=False)
        # The constant must stand well clear of the bulk, whose width is about that of a row's norm.
        level = float(np.vdot(weights, levels) / root)
        if n * level < 5 * np.sqrt(n * spread / p) * (1 + np.sqrt(n / p)):
            raise NotApplicableError(UNCENTRED)
        return replace(found, level=level, tilt=bend * variance / (2 * root * tau), leads=True)


class InnerProduct(KernelModel):
    name = "inner_product"
    summary = "σ(√p·xᵀy)/√p with a zero diagonal, for σ the activation; it is indefinite"
    definite = False

    def __init__(self, functions: Mapping[str, UserFunction]) -> None:
        self.activations = all_activations(functions)
        self.parameters = (*activation_parameters(self.activations), NORMALIZE)

    def resolve(self, setting: Values, population: Population) -> dict[str, Any]:
        own = self.activations[setting["activation"]].arguments(setting)
        return {"activation": setting["activation"], **own, "normalize": setting["normalize"], "p": population.p}

    def layers(self, setting: Values) -> tuple[Layer, ...]:
        function, p = self.activations[setting["activation"]].bind(setting), setting["p"]
        entries = partial(_InnerProducts, function, np.sqrt(p))
        return (InnerProductLayer(entries, _no_coefficients, separable=False, function=function, p=p),)

    def footprint(self, population: Population, setting: Values) -> Footprint:
        return gram_footprint(population, PER_ENTRY)
