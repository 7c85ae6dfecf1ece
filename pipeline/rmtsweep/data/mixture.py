"""Class means and covariances, on the scale x = μ_a/√p + z with Cov z = C_a/p."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.data.memo import Memo


@lru_cache(maxsize=32)
def toeplitz_spectrum(p: int, correlation: float) -> Array:
    """Return the eigenvalues of ρ^|i−j|, by rising frequency θ.

    They are (1 − ρ²)/|1 − ρe^(iθ)|², where (p + 1)θ + 2·arg(1 − ρe^(−iθ)) is π, 2π, … pπ.
    """
    target = np.pi * np.arange(1, p + 1)
    angle = np.full(p, np.pi / 2)
    for halving in range(2, 54):
        phase = (p + 1) * angle + 2 * np.arctan2(correlation * np.sin(angle), 1 - correlation * np.cos(angle))
        angle -= np.sign(phase - target) * np.pi / 2**halving
    return (1 - correlation**2) / np.abs(1 - correlation * np.exp(1j * angle)) ** 2


@dataclass(frozen=True)
class Toeplitz:
    """The covariance scale·ρ^|i−j|. Its square root is the lower Cholesky factor.

    Parameters
    ----------
    p : int
        The dimension.
    scale : float, default 1.0
        The variance of each coordinate.
    correlation : float, default 0.0
        The correlation ρ of neighbouring coordinates, between −1 and 1.

    Attributes
    ----------
    trace : float
        The trace.
    diagonal, spectrum : ndarray of shape (p,)
        The diagonal, and the eigenvalues by rising frequency.

    Examples
    --------
    >>> Toeplitz(2, scale=2.0, correlation=0.5).dense()
    array([[2., 1.],
           [1., 2.]])
    """

    p: int
    scale: float = 1.0
    correlation: float = 0.0

    @property
    def multiple(self) -> float | None:
        """The number c for which the covariance is c·I, if there is one."""
        return self.scale if self.correlation == 0 else None

    @property
    def trace(self) -> float:
        return self.scale * self.p

    @property
    def diagonal(self) -> Array:
        return np.full(self.p, self.scale)

    def dense(self) -> Array:
        return scipy.linalg.toeplitz(self.scale * self.correlation ** np.arange(self.p))

    def times(self, rows: Array) -> Array:
        """Return the product of the rows with C, whose inverse is tridiagonal."""
        if self.correlation == 0 or self.p == 1:
            return self.scale * rows
        innovation = 1 - self.correlation**2
        pivots = np.append(np.ones(self.p - 1), innovation) / (self.scale * innovation)
        return scipy.linalg.lapack.dpttrs(pivots, np.full(self.p - 1, -self.correlation), rows.T)[0].T

    @property
    def spectrum(self) -> Array:
        return self.scale * (toeplitz_spectrum(self.p, self.correlation) if self.correlation else np.ones(self.p))

    def colour(self, white: Array) -> None:
        """Give rows of unit covariance this covariance, in place."""
        if self.correlation:
            white[..., 1:] *= np.sqrt(1 - self.correlation**2)
            # The recursion z_i = ρ·z_(i−1) + w_i is a bidiagonal system.
            band, columns = np.full((2, self.p), -self.correlation), white.reshape(-1, self.p).T
            solved = scipy.linalg.lapack.dtbtrs(band, columns, uplo="L", diag="U", overwrite_b=True)[0]
            white[:] = solved.T.reshape(white.shape)
        if self.scale != 1:
            white *= np.sqrt(self.scale)

    def whiten(self, z: Array, floor: Array) -> tuple[Array, float]:
        """Undo `colour` on a copy of the rows, and give log det C. This covariance is never singular."""
        innovation = 1 - self.correlation**2
        white = z / np.sqrt(self.scale)
        if self.correlation:
            white[..., 1:] = (white[..., 1:] - self.correlation * white[..., :-1]) * innovation**-0.5
        return white, float(self.p * np.log(self.scale) + (self.p - 1) * np.log(innovation))

    def root_column_norms(self) -> Array:
        """Return the diagonal of RᵀR for the square root R."""
        norms = 1 - self.correlation ** (2 * np.arange(self.p, 0, -1))
        norms[0] /= 1 - self.correlation**2
        return self.scale * norms


class _Explicit:
    """A covariance that is given entry by entry, and whose square root is the symmetric one."""

    diagonal: Array
    multiple = None

    @property
    def p(self) -> int:
        return len(self.diagonal)

    @property
    def trace(self) -> float:
        return float(self.diagonal.sum())

    def root_column_norms(self) -> Array:
        return self.diagonal


class Diagonal(_Explicit):
    """A covariance of independent coordinates."""

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = self.spectrum = diagonal

    def dense(self) -> Array:
        return np.diag(self.diagonal)

    def times(self, rows: Array) -> Array:
        return rows * self.diagonal

    def colour(self, white: Array) -> None:
        white *= np.sqrt(self.diagonal)

    def whiten(self, z: Array, floor: Array) -> tuple[Array, float]:
        variances = np.maximum(self.diagonal, floor)
        return z / np.sqrt(variances), float(np.log(variances).sum())


class Dense(_Explicit):
    """Any positive semi-definite covariance."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self._memo = matrix, Memo()
        self.diagonal = matrix.diagonal()

    def dense(self) -> Array:
        return self.matrix

    def times(self, rows: Array) -> Array:
        return rows @ self.matrix

    @cached_property
    def spectrum(self) -> Array:
        return np.linalg.eigvalsh(self.matrix)

    @cached_property
    def root(self) -> Array:
        values, vectors = np.linalg.eigh(self.matrix)
        # The root of a rounding error is 1e-8, and would differ from one BLAS to the next.
        values[values < self.p * np.finfo(float).eps * values[-1]] = 0
        return (vectors * np.sqrt(values)) @ vectors.T

    def whiten(self, z: Array, floor: Array) -> tuple[Array, float]:
        """Return the rows in coordinates of unit variance, and log det C, once C is raised to at least diag(floor)."""

        def decompose() -> tuple[Array, float]:
            units = np.sqrt(floor)[:, None]
            values, vectors = np.linalg.eigh(self.matrix / units / units.T)
            values = np.maximum(values, 1)
            return vectors / units / np.sqrt(values), float(np.log(values).sum() + np.log(floor).sum())

        whitening, log_determinant = self._memo.get("whitening", floor.tobytes(), decompose)
        return z @ whitening, log_determinant

    def colour(self, white: Array) -> None:
        white[:] = white @ self.root


Covariance = Toeplitz | Diagonal | Dense


def is_diagonal(covariance: Covariance) -> bool:
    return isinstance(covariance, Diagonal) or covariance.multiple is not None


def trace_product(first: Covariance, second: Covariance) -> float:
    """Return tr(C_a C_b)."""
    if isinstance(first, Toeplitz) and isinstance(second, Toeplitz):
        lags = np.arange(1, first.p)
        off_diagonal = np.sum((first.p - lags) * (first.correlation * second.correlation) ** lags)
        return float(first.scale * second.scale * (first.p + 2 * off_diagonal))
    if isinstance(first, Diagonal) or isinstance(second, Diagonal):
        return float(first.diagonal @ second.diagonal)
    return float(np.vdot(first.dense(), second.dense()))


@dataclass(frozen=True, eq=False)
class Mixture:
    """The first two moments of k classes, on the scale x = μ_a/√p + z with Cov z = C_a/p.

    Parameters
    ----------
    means : ndarray of shape (k, p)
        The means μ_a.
    covariances : tuple of Toeplitz, Diagonal or Dense
        The covariances C_a.
    norm_variances : ndarray of shape (k,), optional
        Var ‖z‖² for each class, which depends on fourth moments. By default it is the Gaussian 2·tr(C_a²)/p².
    estimated_products : ndarray of shape (k, k), optional
        A stand-in for `products`, where that is known better than the covariances are.

    Attributes
    ----------
    k, p : int
        The number of classes, and the dimension.
    traces : ndarray of shape (k,)
        tr C_a.
    products : ndarray of shape (k, k)
        S, with S_ab = tr(C_a C_b)/p.

    Examples
    --------
    >>> mixture = Mixture(np.zeros((2, 100)), (Toeplitz(100), Toeplitz(100, scale=2.0)))
    >>> mixture.tau([50, 50])
    1.5
    """

    means: Array
    covariances: tuple[Covariance, ...]
    norm_variances: Array | None = None
    estimated_products: Array | None = None

    @property
    def k(self) -> int:
        return self.means.shape[0]

    @property
    def p(self) -> int:
        return self.means.shape[1]

    @cached_property
    def traces(self) -> Array:
        """The trace tr C_a of each class's covariance."""
        return np.array([covariance.trace for covariance in self.covariances])

    @cached_property
    def products(self) -> Array:
        """The matrix S, with S_ab = tr(C_a C_b)/p."""
        if self.estimated_products is not None:
            return self.estimated_products
        return np.array([[trace_product(a, b) for b in self.covariances] for a in self.covariances]) / self.p

    @property
    def gaussian_phi_variances(self) -> Array:
        return 2 * np.diag(self.products) / self.p

    @property
    def phi_variances(self) -> Array:
        """The variance of φ = ‖z‖² − tr C_a/p in each class."""
        return self.gaussian_phi_variances if self.norm_variances is None else self.norm_variances

    def tau(self, sizes: Array) -> float:
        """Return τ = tr C°/p, for classes of these sizes."""
        return float(np.average(self.traces, weights=sizes)) / self.p

    def trace_gaps(self, sizes: Array) -> Array:
        """Return the vector t, with t_a = tr(C_a − C°)/√p."""
        return (self.traces - self.p * self.tau(sizes)) / np.sqrt(self.p)

    def covariance_information(self, sizes: Array) -> Array:
        """Return ttᵀ + 2S."""
        gaps = self.trace_gaps(sizes)
        return np.outer(gaps, gaps) + 2 * self.products
