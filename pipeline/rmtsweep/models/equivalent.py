"""The asymptotic equivalent of a kernel matrix (Liao and Couillet, 2018)."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.data.mixture import Mixture
from rmtsweep.models.activations import Coefficients


def equivalent_kernel(x: Array, labels: Array, mixture: Mixture, coefficients: Coefficients) -> Array:
    """K̃ = d₁XᵀX + d₂UBUᵀ + d₀I, with U = [J/√p, φ] and B = [[ttᵀ + 2S, t], [tᵀ, 1]], for x of shape (n, p).

    It is close to K only once both are centred.
    """
    d0, d1, d2 = coefficients
    p, sizes = mixture.p, np.bincount(labels, minlength=mixture.k)
    z = x - mixture.means[labels] / np.sqrt(p)
    phi = np.einsum("ij,ij->i", z, z) - mixture.traces[labels] / p
    u = np.column_stack([np.eye(mixture.k)[labels] / np.sqrt(p), phi])
    gaps = mixture.trace_gaps(sizes)[:, None]
    b = np.block([[mixture.covariance_information(sizes), gaps], [gaps.T, np.ones((1, 1))]])
    kernel = x @ x.T
    kernel *= d1
    kernel += u @ (d2 * b) @ u.T
    kernel[np.diag_indices(len(x))] += d0
    return kernel
