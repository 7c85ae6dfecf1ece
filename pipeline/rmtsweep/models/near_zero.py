"""Functions that are taken from a polynomial near zero, where nearly all inner products lie in high dimension.

NumPy's own arcsine and exponential take one entry at a time on most processors, and its products take several.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import device

REACH = 1 / 3
# So many entries stay in the cache.
CHUNK = 2**15


@dataclass(frozen=True)
class NearZero:
    """An even or odd function, which is `exact(t)` and also t^`parity` times the sum of `term(k)`·t^2k.

    Within REACH, a polynomial of this `degree` in t² gives it to rounding. Each entry's value depends on it alone.
    """

    exact: Callable[[Array], Array]
    term: Callable[[int], float]
    parity: int
    degree: int

    @cached_property
    def _coefficients(self) -> list[Array]:
        """The series, shortened by way of Chebyshev's polynomials, from the highest power down."""
        kinds = np.polynomial
        rest = kinds.Polynomial([self.term(k) for k in range(1, 2 * self.degree)])
        short = rest.convert(domain=(0, REACH**2), kind=kinds.Chebyshev).cutdeg(self.degree - 1)
        return [np.array(one) for one in (*short.convert(kind=kinds.Polynomial).coef[::-1], self.term(0))]

    def _polynomial(self, t: Array, squares: Array, out: Array | None = None) -> Array:
        first, *middle, last = self._coefficients
        values = np.multiply(squares, first, out=out)
        for coefficient in middle:
            values += coefficient
            values *= squares
        values += last
        if self.parity:
            values *= t
        return values

    def _fill(self, values: Array, t: Array) -> None:
        squares = t * t
        is_far = squares > REACH**2
        if (far := np.count_nonzero(is_far)) > len(t) // 2:
            values[:], places = self.exact(t), np.flatnonzero(~is_far)
            values[places] = self._polynomial(t[places], squares[places])
            return
        self._polynomial(t, squares, values)
        if far:
            places = np.flatnonzero(is_far)
            values[places] = self.exact(t[places])

    def __call__(self, t: Array) -> Array:
        if device.holds(t):
            return self.exact(t)
        entries, values = t.ravel(), np.empty(t.size)
        for start in range(0, t.size, CHUNK):
            self._fill(values[start : start + CHUNK], entries[start : start + CHUNK])
        return values.reshape(t.shape)
