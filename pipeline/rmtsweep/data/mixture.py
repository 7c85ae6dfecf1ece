"""Class means and covariances, on the scale x = μ_a/√p + z with Cov z = C_a/p."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg

from rmtsweep.core.arrays import Array
from rmtsweep.data.memo import Memo


@dataclass(frozen=True)
class Toeplitz:
    """The covariance scale·ρ^|i−j|. Its square root is the lower Cholesky factor."""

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
        return linalg.toeplitz(self.scale * self.correlation ** np.arange(self.p))

    def colour(self, white: Array) -> None:
        """Give rows of unit covariance this covariance, in place."""
        if self.correlation:
            white[:, 1:] *= np.sqrt(1 - self.correlation**2)
            # The recursion z_i = ρ·z_(i−1) + w_i is a bidiagonal system.
            band = np.full((2, self.p), -self.correlation)
            white[:] = linalg.lapack.dtbtrs(band, white.T, uplo="L", diag="U", overwrite_b=True)[0].T
        if self.scale != 1:
            white *= np.sqrt(self.scale)

    def whiten(self, z: Array, floor: Array) -> tuple[Array, float]:
        """Undo `colour` on a copy of the rows, and give log det C. This covariance is never singular."""
        innovation = 1 - self.correlation**2
        white = z / np.sqrt(self.scale)
        white[:, 1:] = (white[:, 1:] - self.correlation * white[:, :-1]) / np.sqrt(innovation)
        return white, float(self.p * np.log(self.scale) + (self.p - 1) * np.log(innovation))

    def root_column_norms(self) -> Array:
        """The diagonal of RᵀR for the square root R."""
        norms = 1 - self.correlation ** (2 * np.arange(self.p, 0, -1))
        norms[0] /= 1 - self.correlation**2
        return self.scale * norms


@dataclass(frozen=True, eq=False)
class Dense:
    """Any positive semi-definite covariance. Its square root is the symmetric one."""

    matrix: Array
    _memo: Memo = field(default_factory=Memo, init=False, repr=False)
    multiple = None

    @property
    def p(self) -> int:
        return len(self.matrix)

    @property
    def trace(self) -> float:
        return float(np.trace(self.matrix))

    @property
    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def dense(self) -> Array:
        return self.matrix

    @cached_property
    def root(self) -> Array:
        values, vectors = np.linalg.eigh(self.matrix)
        # The root of a rounding error is 1e-8, and would differ from one BLAS to the next.
        values[values < self.p * np.finfo(float).eps * values[-1]] = 0
        return (vectors * np.sqrt(values)) @ vectors.T

    def whiten(self, z: Array, floor: Array) -> tuple[Array, float]:
        """The rows in coordinates of unit variance, and log det C, once C is raised to at least diag(floor)."""

        def decompose() -> tuple[Array, float]:
            units = np.sqrt(floor)[:, None]
            values, vectors = np.linalg.eigh(self.matrix / units / units.T)
            values = np.maximum(values, 1)
            return vectors / units / np.sqrt(values), float(np.log(values).sum() + np.log(floor).sum())

        whitening, log_determinant = self._memo.get("whitening", floor.tobytes(), decompose)
        return z @ whitening, log_determinant

    def colour(self, white: Array) -> None:
        """Give rows of unit covariance this covariance, in place."""
        white[:] = white @ self.root


Covariance = Toeplitz | Dense


def trace_product(first: Covariance, second: Covariance) -> float:
    """tr(C_a C_b)."""
    if isinstance(first, Toeplitz) and isinstance(second, Toeplitz):
        lags = np.arange(1, first.p)
        off_diagonal = np.sum((first.p - lags) * (first.correlation * second.correlation) ** lags)
        return float(first.scale * second.scale * (first.p + 2 * off_diagonal))
    return float(np.vdot(first.dense(), second.dense()))


@dataclass(frozen=True, eq=False)
class Mixture:
    """The first two moments of k classes.

    `means` has shape (k, p) and holds μ_a. `norm_variances` holds Var ‖z‖² for each class, which depends on fourth
    moments; None stands for the Gaussian value 2·tr(C_a²)/p².
    """

    means: Array
    covariances: tuple[Covariance, ...]
    norm_variances: Array | None = None

    @property
    def k(self) -> int:
        return self.means.shape[0]

    @property
    def p(self) -> int:
        return self.means.shape[1]

    @cached_property
    def traces(self) -> Array:
        """tr C_a."""
        return np.array([covariance.trace for covariance in self.covariances])

    @cached_property
    def products(self) -> Array:
        """S, with S_ab = tr(C_a C_b)/p."""
        return np.array([[trace_product(a, b) for b in self.covariances] for a in self.covariances]) / self.p

    @property
    def phi_variances(self) -> Array:
        """Var φ in each class, where φ = ‖z‖² − tr C_a/p."""
        return 2 * np.diag(self.products) / self.p if self.norm_variances is None else self.norm_variances

    def tau(self, sizes: Array) -> float:
        """τ = tr C°/p, for classes of these sizes."""
        return float(np.average(self.traces, weights=sizes)) / self.p

    def trace_gaps(self, sizes: Array) -> Array:
        """t, with t_a = tr(C_a − C°)/√p."""
        return (self.traces - self.p * self.tau(sizes)) / np.sqrt(self.p)

    def covariance_information(self, sizes: Array) -> Array:
        """ttᵀ + 2S."""
        gaps = self.trace_gaps(sizes)
        return np.outer(gaps, gaps) + 2 * self.products
