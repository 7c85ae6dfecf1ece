"""The Marčenko–Pastur law: the limiting spectrum of the sample covariance of white noise, for c = p/n."""

import numpy as np
from numpy.typing import ArrayLike

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError


def _checked(c: float) -> float:
    if not 0 < c < np.inf:
        raise InputError(f"the ratio c = p/n must be positive and finite, got {c!r}")
    return float(c)


def edges(c: float) -> tuple[float, float]:
    """The ends of the bulk, (1 − √c)² and (1 + √c)²."""
    root = _checked(c) ** 0.5
    return (1 - root) ** 2, (1 + root) ** 2


def atom(c: float) -> float:
    """The mass at zero, max(0, 1 − 1/c)."""
    return max(0.0, 1 - 1 / _checked(c))


def density(x: ArrayLike, c: float) -> Array:
    """√((x − a)(b − x))/(2πcx) strictly between the edges a and b, and 0 elsewhere. The atom is left out."""
    lower, upper = edges(c)
    x = np.asarray(x, dtype=float)
    inside = np.clip(x, lower, upper)
    return np.sqrt((inside - lower) * (upper - inside)) / (2 * np.pi * c * np.where(inside == 0, 1, inside))


def cdf(x: ArrayLike, c: float) -> Array:
    """The mass at or below x, the atom included.

    With x = 1 + c − 2√c·cos θ and r = min(√c, 1/√c), the share of the bulk below x is
    (r·sin θ + r²θ − (1 − r²)·arg(1 − r·e^(−iθ)))/(πr²).
    """
    lower, upper = edges(c)
    x = np.asarray(x, dtype=float)
    inside = np.clip(x, lower, upper)
    angle = 2 * np.arctan2(np.sqrt(inside - lower), np.sqrt(upper - inside))
    r = min(c, 1 / c) ** 0.5
    height = r * np.sin(angle)
    share = (height + r * r * angle - (1 - r * r) * np.arctan2(height, 1 - r * np.cos(angle))) / (np.pi * r * r)
    return np.where(x >= upper, 1.0, atom(c) * (x >= 0) + (1 - atom(c)) * np.clip(share, 0, 1))
