"""The covariances of the synthetic mixture."""

from collections.abc import Sequence

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.parameters import Values
from rmtsweep.data.mixture import Covariance, Dense, Diagonal, Toeplitz, is_diagonal
from rmtsweep.user.function import UserFunction, checked_array, checked_symmetric

# A negative eigenvalue within this share of the largest is rounding.
_ROUNDING = 1e-8


def _from_diagonal(diagonal: Array) -> Covariance:
    if diagonal[0] > 0 and (diagonal == diagonal[0]).all():
        return Toeplitz(len(diagonal), float(diagonal[0]))
    return Diagonal(diagonal)


def decaying(p: int, decay: float) -> Covariance:
    """Return the diagonal covariance with the eigenvalues j^−decay, scaled to trace p."""
    values = np.arange(1.0, p + 1) ** -decay
    return _from_diagonal(values / values.mean())


def from_function(function: UserFunction, p: int, label: int, arguments: Values) -> Covariance:
    """Call a user's function for one class's covariance, and check the result.

    A diagonal gives the same samples, whether it is returned as a vector or as a matrix.
    """
    result = function.call(p=p, label=label, **arguments)
    advice = f"a covariance is a matrix of shape ({p}, {p}), or its diagonal"
    if np.shape(result) == (p, p):
        matrix = checked_symmetric(function, result, advice).copy()
        diagonal = matrix.diagonal().copy()
        dense = bool(np.count_nonzero(matrix) > np.count_nonzero(diagonal))
    else:
        diagonal, dense = checked_array(function, result, (p,), advice).copy(), False
    covariance = Dense(matrix) if dense else _from_diagonal(np.maximum(diagonal, 0))
    spectrum = covariance.spectrum if dense else diagonal
    if spectrum.min() < -_ROUNDING * spectrum.max():
        raise ValueError(f"{function.name} returned a covariance with the negative eigenvalue {spectrum.min():.3g}")
    return covariance


def adjusted(bases: Sequence[Covariance], scales: Array, spike: float) -> list[Covariance]:
    """Return scale·C + spike·uuᵀ for each class, with u the last axis. Equal classes share one object."""
    made: dict[tuple[Covariance, float], Covariance] = {}
    keys = list(zip(bases, scales.tolist(), strict=True))
    for base, scale in dict.fromkeys(keys):
        if isinstance(base, Toeplitz) and not spike:
            made[base, scale] = Toeplitz(base.p, scale * base.scale, base.correlation)
        elif is_diagonal(base):
            diagonal = scale * base.diagonal
            diagonal[-1] += spike
            made[base, scale] = Diagonal(diagonal)
        elif scale == 1 and not spike:
            made[base, scale] = base
        else:
            matrix = scale * base.dense()
            matrix[-1, -1] += spike
            made[base, scale] = Dense(matrix)
    return [made[key] for key in keys]
