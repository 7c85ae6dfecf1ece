"""A kernel as layers, each a function k(u, v, g) of two squared norms and an inner product, and its expansion.

This is all that a model tells the theory. A layer takes the kernel before it as its Gram matrix.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.linalg.gram import Entries
from rmtsweep.models.activations import Coefficients

NORMALIZATIONS = ("center", "none", "laplacian")

# Differences take steps of this share of u − g. Two step sizes together leave an error of its fourth power.
_STEP = 0.01
# A difference below this share of the kernel's values is rounding.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Layer:
    """`entries(squared_norms)` is the kernel, and `coefficients(τ)` its exact (d₀, d₁, d₂) as a first layer.

    At a finite `width` the matrix is the mean over that many features `feature(t)`, with t a Gaussian projection.
    """

    entries: Callable[[Array], Entries]
    coefficients: Callable[[float], Coefficients]
    width: float = math.inf
    feature: Callable[[Array], Array] = np.positive


class Composition:
    """The expected kernel of all the layers, on samples of these squared norms."""

    def __init__(self, layers: Sequence[Layer], squared_norms: Array) -> None:
        self._entries = [layers[0].entries(squared_norms)]
        for layer in layers[1:]:
            self._entries.append(layer.entries(self.diagonal()))

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        for entries in self._entries:
            gram = entries.block(gram, rows, columns)
        return gram

    def diagonal(self) -> Array:
        return self._entries[-1].diagonal()


def tabulate(layers: Sequence[Layer], squared_norms: Array, grams: Array) -> tuple[Array, Array]:
    """k(u_i, u_j, g_ij) for each of a stack of matrices g, whose diagonals pair distinct samples; and k(u, u, u)."""
    count = len(squared_norms)
    kernel = Composition(layers, np.tile(squared_norms, 2))
    values = [kernel.block(gram, slice(0, count), slice(count, 2 * count)) for gram in grams]
    if not np.abs(values).max() < 1e150:
        raise NotApplicableError("the kernel is too large for the theory, which squares it")
    return np.array(values), kernel.diagonal()[:count]


@dataclass(frozen=True)
class Expansion:
    """K ≈ k₀11ᵀ + k_u(ψ1ᵀ + 1ψᵀ) + d₁XᵀX + d₂ψψᵀ + 2d₃JSJᵀ/p + d₀I, with k₀ the `level` and k_u the `tilt`.

    Where the constant `leads`, it makes the top eigenvector. The other terms then describe the rest of the matrix,
    which is `centred` as if by P.
    """

    d0: float
    d1: float
    d2: float
    d3: float
    level: float = 0.0
    tilt: float = 0.0
    centred: bool = True
    leads: bool = False


def differentiate(layers: Sequence[Layer], norm: float, product: float = 0.0) -> Expansion:
    """The expansion about u = v = `norm` and g = `product`, by central differences."""
    step = _STEP * (norm - product)
    offsets = step * np.arange(-2, 3)
    values, diagonal = tabulate(layers, norm + offsets, (product + offsets)[:, None, None] * np.ones((5, 5)))
    level, height = float(values[2, 2, 2]), float(diagonal[2])
    if abs(height - level) < 1e-7 * abs(level):
        raise NotApplicableError("the kernel is so nearly constant that rounding hides its expansion")
    first, second = np.array([1, -8, 0, 8, -1]) / 12, np.array([-1, 16, -30, 16, -1]) / 12

    def derivative(difference: float, order: int) -> float:
        return float(difference / step**order) if abs(difference) > _ROUNDING * np.abs(values).max() else 0.0

    d1 = derivative(first @ values[:, 2, 2], 1)
    return Expansion(
        d0=height - level - d1 * (norm - product),
        d1=d1,
        d2=derivative(first @ values[2] @ first, 2),
        d3=derivative(second @ values[:, 2, 2], 2) / 4,
        level=level if abs(level) > _ROUNDING * abs(height) else 0.0,
        tilt=derivative(first @ values[2, 2], 1),
    )


def expand(layers: Sequence[Layer], tau: float, n: int, normalize: str) -> Expansion:
    """The expansion of the expected kernel of n samples of mean squared norm τ."""
    # This also refuses a τ at which the first layer has no coefficients.
    d0, d1, d2 = layers[0].coefficients(tau)
    if len(layers) == 1 and normalize == "center":
        return Expansion(d0, d1, d2, d2)
    if tau == 0:
        raise NotApplicableError("no class has any variance, and the kernel's expansion needs τ > 0")
    found = differentiate(layers, tau)
    if len(layers) == 1:
        found = replace(found, d0=d0, d1=d1, d2=d2, d3=d2)
    if normalize == "center":
        return found
    if normalize == "laplacian" and found.level <= 0:
        raise NotApplicableError("the Laplacian needs positive degrees, and the kernel's mean is not positive")
    if normalize == "none" and n * found.level <= found.d0 + tau * found.d1:
        return replace(found, centred=False)
    # The leading vector carries a part of ψ away, and at depth 1 all of it.
    left = found.d2 - found.tilt**2 / found.level
    return replace(found, d2=left if len(layers) > 1 and abs(left) > 1e-5 * found.d2 else 0.0, leads=True)
