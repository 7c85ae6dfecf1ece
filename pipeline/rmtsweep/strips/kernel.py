"""A large kernel that is only ever multiplied, by asking whoever keeps its strips."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.operators import Operators, Streams
from rmtsweep.strips.block_lanczos import BlockLanczos, block_width
from rmtsweep.strips.tiles import FULL_SCALE, Keeper, Strips

# A larger kernel is held in strips, unless its spectrum is wanted.
LARGEST_WHOLE = 8192


class StripKernel(Operators):
    """A stack of one kernel of n rows. `tell` is given a few words before each pass over the strips."""

    def __init__(self, keeper: Keeper, n: int, tell: Callable[[str], None], *, definite: bool) -> None:
        self._keeper, self._tell, self.definite = keeper, tell, definite
        self._factors, self._centred, self._passes = np.ones(n), False, 0
        self._iterations: dict[tuple[int, int], BlockLanczos] = {}
        # No entry of a definite kernel is larger than the diagonal allows.
        self._diagonal = largest = keeper(Strips.diagonal, np.maximum)
        scale = self._diagonal.sum()
        if not definite:
            self._begin_pass()
            largest, squares = keeper(Strips.survey, np.maximum).T
            scale = max(scale, np.sqrt(2 * squares.sum()))
        super().__init__(n, np.array([scale]))
        # |K_ij| is at most the product of the roots of i and j.
        self._roots = np.sqrt(np.where(largest > 0, largest, largest.max() or 1))

    def _begin_pass(self, remark: str = "") -> None:
        self._passes += 1
        self._tell(f"pass {self._passes} over a kernel of {len(self._factors):,} rows{remark}")

    def _multiply(self, block: Array) -> Array:
        """Multiply vectors, given as rows, by the normalised kernel."""
        if self._centred:
            block = block - block.mean(axis=1, keepdims=True)
        block = block * self._factors
        # With the vectors divided by these, the roots bound the product and every part of it.
        weights = np.abs(block) @ self._roots
        weights[weights == 0] = 1
        question = partial(Strips.multiply, block=np.divide(block.T, weights, order="C"), bounds=self._roots)
        product = np.multiply(self._keeper(question, np.add).T, self._roots * self._factors, order="C")
        product *= weights[:, None] / FULL_SCALE
        if self._centred:
            product -= product.mean(axis=1, keepdims=True)
        return product

    def _centre(self) -> None:
        self._centred = True

    def _row_sums(self) -> Array:
        self._begin_pass()
        return self._multiply(np.ones((1, self.size)))

    def _scale(self, factors: Array) -> None:
        self._factors = self._factors * factors[0]
        trace = self._diagonal @ self._factors**2
        self.scales = np.array([trace]) if self.definite else self.scales * (factors**2).max()

    def _pairs(self, sign: int, count: int, streams: Streams, spectrum: bool) -> tuple[Array, Array]:
        def multiply(block: Array, residual: float) -> Array:
            self._begin_pass(f", residual {residual:.0e}")
            return sign * self._multiply(block)

        key = sign, block_width(count)
        if key not in self._iterations:
            self._iterations[key] = BlockLanczos(self.size, key[1], streams(0))
        values, vectors = self._iterations[key].top(count, multiply)
        return sign * values[None], vectors[None]
