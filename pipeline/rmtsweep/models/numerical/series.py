"""Mehler's series K_ij = Σ_k a_k(s_i)a_k(s_j)ρ^k in the cosine ρ, and the bound on what its truncation leaves out."""

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.models.numerical.function import CheckedFunction
from rmtsweep.models.numerical.hermite import RESOLUTION, expansion

# As a share of √(K_ii K_jj).
_TOLERANCE = 1e-8


def _normalise(shares: Array, tails: Array) -> None:
    """Make the squared shares sum to 1, in place, for each sample whose series serves cosines up to 1.

    Any gap would be added to the distances between nearly parallel samples, which are all that centring leaves of a
    deep kernel. The last even and odd terms take up the tail, so small cosines do not feel it; all take up rounding.
    """
    closing = (tails <= 2 * _TOLERANCE) & shares.any(axis=0)
    shares[-2:] *= np.sqrt(1 + closing * np.maximum(tails, 0) / ((shares[-2:] ** 2).sum(axis=0) + RESOLUTION))
    shares /= np.where(closing, np.sqrt((shares * shares).sum(axis=0)), 1)


@lru_cache(maxsize=1024)
def _descending(present: bytes) -> tuple[int, ...]:
    return tuple(k for k in reversed(range(len(present))) if present[k])


class Series:
    """The first `terms` terms of Mehler's series for a stack of draws, whose samples are numbered in one sequence.

    By Cauchy–Schwarz the terms from m on add at most |ρ|^m √(T_i T_j), where T = E σ² − Σ_{k<m} a_k².
    """

    def __init__(self, function: CheckedFunction, norms: Array, terms: int) -> None:
        self.terms = terms
        self.energy, shares = expansion(function, norms.ravel(), terms)
        tails = (self.energy > 0) - np.array(list(accumulate(shares * shares)))
        worst = tails.reshape(terms, *norms.shape).max(axis=2, initial=_TOLERANCE).T
        self._reaches = (_TOLERANCE / worst) ** (1 / np.arange(1, terms + 1))
        self._radii = (_TOLERANCE / np.maximum(tails[-1], _TOLERANCE)) ** (0.5 / terms)
        self._present = list(map(bytes, np.any(shares.reshape(terms, *norms.shape), axis=2).T))
        _normalise(shares, tails[-1])
        shares *= np.sqrt(self.energy)
        self._coefficients = shares

    def covers(self, magnitudes: Array) -> Array:
        """Mark the draws in which the series is accurate for every pair whose |cosine| is at most their magnitude."""
        return magnitudes <= self._reaches[:, -1]

    def misses(self, left: Any, right: Any, magnitudes: Array) -> Array:
        """Mark the pairs for which the whole series falls short. `left` and `right` index samples and broadcast."""
        return magnitudes > self._radii[left] * self._radii[right]

    def orders(self, draw: int, magnitude: float) -> tuple[int, ...]:
        """List the terms, from the last to the first, that a draw's cosines up to `magnitude` need."""
        # Between nearly parallel samples the signal is a small difference of entries, so no term is spared there.
        count = self.terms if magnitude > 0.9 else min(self.terms, 1 + int(self._reaches[draw].searchsorted(magnitude)))
        return _descending(self._present[draw][:count])

    def total(self, left: Any, right: Any, cosines: Array, orders: tuple[int, ...]) -> Array:
        """Sum these terms by Horner's rule."""
        steps = orders if 0 in orders else (*orders, 0)
        last = self._coefficients[steps[0]]
        result = np.einsum("...,...->...", last[left], last[right])
        squares, term = cosines * cosines, np.empty_like(result)
        for higher, order in pairwise(steps):
            for _ in range((higher - order) // 2):
                result *= squares
            if (higher - order) % 2:
                result *= cosines
            if order in orders:
                row = self._coefficients[order]
                # einsum forms an outer product in half the time that broadcasting takes.
                result += np.einsum("...,...->...", row[left], row[right], out=term)
        return result
