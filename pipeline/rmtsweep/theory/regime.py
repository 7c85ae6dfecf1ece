"""Measures of how far a mixture is from the regime of the theory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.data.mixture import Mixture


def off_diagonal_norm(mixture: Mixture, sizes: Array, d1: float, d2: float) -> float:
    """Return the norm of a row of the noise in d₁x_iᵀx_j + 2d₂(x_iᵀx_j)², without its diagonal entry."""
    variances = mixture.products / mixture.p
    return float(sizes @ (d1**2 * variances + 8 * d2**2 * variances**2) @ sizes / sizes.sum()) ** 0.5


def neglected(mixture: Mixture, sizes: Array) -> float:
    """Return the weakest spike, over d₂, that stands out from what the equivalent leaves out.

    That is the noise in 2d₂(x_iᵀx_j)², which vanishes in the limit. At a finite size it is a Wigner matrix, with spikes
    of its own where a covariance has a large direction. A class spike below those would be promised as a noiseless
    eigenvector, and never seen.
    """
    largest = np.array([covariance.spectrum.max() for covariance in mixture.covariances]) / mixture.p
    return float(max(off_diagonal_norm(mixture, sizes, 0, 1), np.max(4 * sizes * largest**2)))


def norm_coupling(mixture: Mixture) -> float:
    """Return the largest share of the variance of a class's ‖z‖² that comes from one direction of its covariance."""
    squares = [covariance.spectrum**2 for covariance in mixture.covariances]
    return float(max(one.max() / (one.sum() or 1.0) for one in squares))


@dataclass(frozen=True)
class Departure:
    """A quantity that tends to 0 in the regime, and the value up to which predictions are trusted."""

    meaning: str
    value: float
    limit: float

    @property
    def excess(self) -> float:
        return self.value / self.limit


def departure(departures: Iterable[Departure]) -> float:
    """Return the largest departure over its limit, which is above 1 outside the regime.

    The limits are rules of thumb; see docs/theory.md.
    """
    return max(one.excess for one in departures)


def of_linear(mixture: Mixture, sizes: Array) -> tuple[Departure, ...]:
    """Return the departures that matter to every matrix.

    A plain product of the samples needs no more, whatever their covariance.
    """
    taus = mixture.traces / mixture.p
    beyond = np.maximum(mixture.phi_variances - mixture.gaussian_phi_variances, 0) / np.where(taus > 0, taus, 1) ** 2
    return (
        Departure("the spread of ‖x‖² beyond a Gaussian's", float(np.average(beyond, weights=sizes) ** 0.5), 0.25),
        Departure("one over the size of the smallest class", 1 / int(sizes.min()), 0.05),
    )


def of_expansion(mixture: Mixture, sizes: Array) -> tuple[Departure, ...]:
    """Return the departures that matter to a non-linear kernel, whose expansion needs all squared distances near 2τ."""
    p, norms = mixture.p, mixture.traces / mixture.p
    offsets = np.sum(mixture.means**2, axis=1) / p
    total = np.average(norms + offsets, weights=sizes) or 1.0
    spread = np.average(mixture.phi_variances + (norms + offsets - total) ** 2, weights=sizes) ** 0.5
    shares = [c.spectrum.max() / c.trace if c.trace else 0.0 for c in mixture.covariances]
    return (
        Departure("the share of a class's variance along one direction", max(shares), 0.05),
        Departure("the standard deviation of ‖x‖² over its mean", float(spread / total), 0.25),
        Departure("the share of ‖x‖² that is the class's mean", float(offsets.max() / total), 0.1),
    )


def of_inner_product(mixture: Mixture, sizes: Array) -> tuple[Departure, ...]:
    """Return the further departures of an inner-product kernel, which needs one Gaussian √p·x_iᵀx_j for all pairs."""
    weights = np.outer(sizes, sizes)
    mean = np.average(mixture.products, weights=weights)
    spread = np.average((mixture.products - mean) ** 2, weights=weights) ** 0.5 / mean
    excess = max(c.spectrum.max() - c.trace / c.p for c in mixture.covariances) / np.sqrt(mean * mixture.p)
    return (
        Departure("the spread of tr(C_a C_b) between pairs of classes, over its mean", float(spread), 0.25),
        Departure("the part of √p·x_iᵀx_j that one direction adds", float(excess), 0.15),
    )
