"""Laws of white noise: mean zero and unit covariance, drawn sample by sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.data.mixture import Covariance, trace_product

Shape = tuple[int, int]


@dataclass(frozen=True)
class Noise:
    """`draw(rng, shape, dof)` gives rows of noise; `norm_variance(C, dof)` gives Var ‖z‖² once they are coloured."""

    draw: Callable[[np.random.Generator, Shape, float], Array]
    norm_variance: Callable[[Covariance, float], float]


def _independent(excess_kurtosis: Callable[[float], float]) -> Callable[[Covariance, float], float]:
    def norm_variance(covariance: Covariance, dof: float) -> float:
        fourth = excess_kurtosis(dof) * float(np.sum(covariance.root_column_norms() ** 2))
        return max(2 * trace_product(covariance, covariance) + fourth, 0) / covariance.p**2

    return norm_variance


def _sphere(rng: np.random.Generator, shape: Shape, dof: float) -> Array:
    white = rng.standard_normal(shape)
    return white / np.sqrt(np.mean(white * white, axis=1, keepdims=True))


def _sphere_norm_variance(covariance: Covariance, dof: float) -> float:
    p = covariance.p
    return 2 * max(trace_product(covariance, covariance) - covariance.trace**2 / p, 0) / (p * (p + 2))


NOISES = {
    "gaussian": Noise(lambda rng, shape, dof: rng.standard_normal(shape), _independent(lambda dof: 0)),
    "rademacher": Noise(
        lambda rng, shape, dof: np.where(rng.random(shape) < 0.5, -1.0, 1.0), _independent(lambda dof: -2)
    ),
    "uniform": Noise(lambda rng, shape, dof: (rng.random(shape) - 0.5) * np.sqrt(12), _independent(lambda dof: -1.2)),
    "student": Noise(
        lambda rng, shape, dof: rng.standard_t(dof, shape) * np.sqrt(1 - 2 / dof),
        _independent(lambda dof: 6 / (dof - 4) if dof > 4 else math.inf),
    ),
    "sphere": Noise(_sphere, _sphere_norm_variance),
}
