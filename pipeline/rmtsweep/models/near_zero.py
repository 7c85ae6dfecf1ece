"""Functions that are taken from a polynomial near zero, where nearly all inner products lie in high dimension.

NumPy's own arcsine and exponential take one entry at a time on most processors, and its products take several.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import device

# The squares up to which a polynomial serves. A nearer one has a lower degree.
LIMITS = (1 / 100, 1 / 50, 1 / 36, 1 / 16, 1 / 9)
ROUNDING = 1e-16
# So many entries stay in the cache.
CHUNK = 2**15


@cache
def _shortened(term: Callable[[int], float], limit: float) -> list[Array]:
    """Return the fewest coefficients, from the highest power down, that give a series to rounding from 0 to `limit`.

    The highest power is replaced by lower ones, which leaves a multiple of a Chebyshev polynomial, while that is tiny.
    """
    series = [term(k) for k in range(20)]
    while 2 * series[k := len(series) - 1] * (limit / 4) ** k < ROUNDING:
        highest = series.pop()
        for j in range(k):
            series[j] -= highest * 2 * k / (k + j) * math.comb(k + j, 2 * j) * (-limit / 4) ** (k - j)
    return [np.array(one) for one in (*series[:0:-1], term(0))]


@dataclass(frozen=True)
class NearZero:
    """An even or odd function, which is `exact(t)` and also t^`parity` times the sum of `term(k)`·t^2k.

    The values of one matrix in a stack do not depend on the others.
    """

    exact: Callable[[Array], Array]
    term: Callable[[int], float]
    parity: int

    def _polynomial(self, t: Array, squares: Array, limit: float, out: Array | None = None) -> Array:
        first, *middle, last = _shortened(self.term, limit)
        values = np.multiply(squares, first, out=out)
        for coefficient in middle:
            values += coefficient
            values *= squares
        values += last
        if self.parity:
            values *= t
        return values

    def _fill(self, values: Array, t: Array, limits: tuple[float, ...]) -> None:
        squares = t * t
        largest = squares.max()
        if limit := next((limit for limit in limits if largest <= limit), None):
            self._polynomial(t, squares, limit, values)
            return
        is_far = squares > limits[-1]
        if np.count_nonzero(is_far) > len(t) // 2:
            values[:], places = self.exact(t), np.flatnonzero(~is_far)
            values[places] = self._polynomial(t[places], squares[places], limits[-1])
        else:
            self._polynomial(t, squares, limits[-1], values)
            places = np.flatnonzero(is_far)
            values[places] = self.exact(t[places])

    def __call__(self, t: Array) -> Array:
        if device.holds(t) or not t.size:
            return self.exact(t)
        size = math.prod(t.shape[-2:])
        # Small matrices share a chunk, and so must all take the same polynomial.
        entries, limits = (t.reshape(-1, size), LIMITS) if size >= CHUNK // 4 else (t.reshape(1, -1), LIMITS[-1:])
        values = np.empty(entries.shape)
        for row, start in itertools.product(range(len(entries)), range(0, entries.shape[1], CHUNK)):
            self._fill(values[row, start : start + CHUNK], entries[row, start : start + CHUNK], limits)
        return values.reshape(t.shape)
