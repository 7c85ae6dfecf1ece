"""A large product FᵀF, whose top eigenpair is found from a product in single precision, which takes half the time."""

from functools import cached_property

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import device
from rmtsweep.linalg.lanczos import Lanczos
from rmtsweep.linalg.matrices import Matrices, Whole, iterates
from rmtsweep.linalg.operators import Streams
from rmtsweep.linalg.single import Single, fits
from rmtsweep.linalg.tiled import squares


class _OfFactor(Lanczos):
    """The top pair of weight·FᵀF, whose trace is `size`. Products with F itself take it to double precision."""

    # Sums of equal terms round the same way each time, which can move an eigenvalue by a tenth of this.
    _moved = 1e-4

    def __init__(self, factor: Array, weight: float, size: float, rng: np.random.Generator) -> None:
        self._factor, self._weight = factor, weight
        [rough] = squares(factor[None].astype(np.float32), weight)
        single = Single(rough, size, np.empty_like(rough))
        super().__init__(rough, rng, single, lambda vector: weight * (factor @ vector) @ factor)

    def _in_full(self) -> Array:
        return squares(self._factor[None], self._weight)

    def largest(self, sign: int) -> float:
        # Rounding may have put an eigenvalue that is nearly as large in its place.
        return float(self.separated(sign, 1, 0.0)[0][0])


class _Squared(Whole):
    """Matrices weight·FᵀF that are formed only when more than their top pair is asked."""

    def __init__(self, factors: Array, weight: float) -> None:
        self._factors, self._weight = factors, weight
        self._tops: list[Lanczos] = []
        Matrices.__init__(self, factors.shape[2], weight * np.array([np.vdot(one, one) for one in factors]))

    @cached_property
    def _stack(self) -> Array:  # type: ignore[override]
        return squares(self._factors, self._weight)

    @property
    def _order(self) -> int:
        return self.size

    def _for_top(self, streams: Streams) -> list[Lanczos]:
        if not self._tops:
            self._tops = [
                _OfFactor(factor, self._weight, size, streams(index)) if fits(size) else self._iterating(streams)[index]
                for index, (factor, size) in enumerate(zip(self._factors, self.scales, strict=True))
            ]
        return self._tops


def squared(factors: Array, weight: float) -> Matrices:
    """Return weight·FᵀF for a stack of factors with more rows than columns. They cannot be centred or scaled."""
    order = factors.shape[2]
    if iterates(order, 1) and not device.takes(order):
        return _Squared(factors, weight)
    return Whole(squares(factors, weight))
