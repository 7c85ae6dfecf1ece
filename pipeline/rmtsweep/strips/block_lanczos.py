"""The largest eigenpairs of a matrix that is dear to apply, by block Lanczos iteration with thick restarts."""

from collections.abc import Callable

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.lanczos import ROUNDING, TOLERANCE, least_gap

NARROWEST = 16
BASIS = 384
# An iteration is given up when so many passes have not gained a digit.
PATIENCE = 100


class CrowdedError(np.linalg.LinAlgError):
    pass


def block_width(count: int) -> int:
    """Choose a block of twice the vectors wanted, so that no repeated eigenvalue among them is missed, and none
    converges slowly.
    """
    return NARROWEST * -(-2 * count // NARROWEST)


def basis_size(width: int) -> int:
    return max(BASIS, 8 * width)


class BlockLanczos:
    """A block Lanczos iteration, with vectors as rows.

    Its residual is that of the least accurate pair wanted, relative to its eigenvalue. The pairs are those of the first
    pass at which they had all converged, whatever was asked for before.
    """

    def __init__(self, n: int, width: int, rng: np.random.Generator) -> None:
        size = basis_size(width)
        self._width, self._used, self._passes = width, 0, 0
        self._basis, self._projection = np.empty((size + width, n)), np.zeros((size, size))
        self._basis[:width] = self._orthonormal(rng.standard_normal((width, n)))
        self._found: list[tuple[Array, Array]] = []
        self._residuals = np.ones(width)
        # The last pass that gained a pair or a digit, and the residual of the next pair then.
        self._gained, self._mark = 0, np.inf

    def top(self, count: int, multiply: Callable[[Array, float], Array]) -> tuple[Array, Array]:
        """Return the largest eigenvalues with an estimate of the next, and their vectors.

        `multiply(block, residual)` applies the matrix, and is told how far the iteration has got. A next eigenvalue
        that is too near for the iteration to tell their vectors apart is given as equal.
        """
        while not self._found or len(self._found[-1][1]) < count:
            if self._passes - self._gained > PATIENCE:
                raise CrowdedError("the eigenvalues crowd too closely for iteration; the measure spectrum finds them")
            newest = self._basis[self._used : self._used + self._width]
            self._extend(multiply(newest, float(self._residuals[:count].max())))
        values, vectors = next(pairs for pairs in self._found if len(pairs[1]) >= count)
        last, following = values[count - 1 : count + 1]
        if last - following < least_gap(last, np.abs(values).max()):
            following = last
        return np.append(values[:count], following), vectors[:count]

    def _orthonormal(self, block: Array) -> Array:
        """Return a basis of a block that is nearly orthogonal to the basis in use, and is so to rounding itself.

        Where the block has lost rank, rounding errors stand in for the missing directions, and must be cleaned too.
        """
        known = self._basis[: self._used]
        squares, directions = np.linalg.eigh(block @ block.T)
        # Householder's method takes five times as long, and is needed only where the squares lose the rank.
        is_clear = squares[0] > 1e-12 * squares[-1] > 1e-280
        block = (directions / np.sqrt(squares)).T @ block if is_clear else np.linalg.qr(block.T)[0].T
        while True:
            block -= (block @ known.T) @ known
            squares, directions = np.linalg.eigh(block @ block.T)
            if squares[0] > 0.25:
                return (directions / np.sqrt(squares)).T @ block
            noise = np.random.default_rng(self._passes).standard_normal(block.shape)
            block = np.linalg.qr((block + np.finfo(float).eps * noise).T)[0].T

    def _extend(self, product: Array) -> None:
        width, start = self._width, self._used
        self._passes, self._used = self._passes + 1, start + width
        known = self._basis[: self._used]
        self._projection[start : self._used, : self._used] = overlaps = product @ known.T
        product -= overlaps @ known
        following = self._basis[self._used : self._used + width] = self._orthonormal(product)

        values, ritz = scipy.linalg.eigh(self._projection[: self._used, : self._used], driver="evd")
        values, ritz = values[::-1], ritz.T[::-1]
        # All that the matrix carries out of the basis comes from the newest block.
        residuals = np.linalg.norm(ritz[:width, start:] @ (product @ following.T), axis=1)
        sizes = np.maximum(np.abs(values[:width]), ROUNDING / TOLERANCE * np.abs(values).max())
        self._residuals = residuals / np.where(sizes > 0, sizes, 1)
        converged = int(np.cumprod(self._residuals[: width // 2] <= TOLERANCE).sum())
        if converged > (len(self._found[-1][1]) if self._found else 0):
            self._found.append((values, ritz[:converged] @ known))
            self._mark = np.inf
        if self._residuals[converged] < self._mark / 10:
            self._gained, self._mark = self._passes, self._residuals[converged]
        if self._used + width > len(self._projection):
            self._restart(values, ritz)

    def _restart(self, values: Array, ritz: Array) -> None:
        """Keep the top quarter, and the quarter that is largest in size of the rest, which would slow it most."""
        quarter = len(values) // 4
        kept = np.r_[:quarter, quarter + np.argsort(-np.abs(values[quarter:]), kind="stable")[:quarter]]
        used, self._used = self._used, len(kept)
        self._basis[: self._used] = ritz[kept] @ self._basis[:used]
        self._basis[self._used : self._used + self._width] = self._basis[used : used + self._width]
        self._projection[: self._used, : self._used] = np.diag(values[kept])
