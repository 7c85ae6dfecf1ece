"""The gaps by which synthetic classes differ: in their means, and in the scale of their covariances."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Parameter, Values, real

GAPS = (
    Parameter("mean_gap", 0.0, "distance between class means", real(least=0), label="mean gap", symbol="‖μ₁ − μ₂‖"),
    Parameter(
        "trace_gap",
        0.0,
        "step in covariance trace between classes, over √p",
        real(),
        label="trace gap",
        symbol="tr(C₂ − C₁)/√p",
    ),
)


def check_gaps(values: Values, k: int) -> None:
    """Refuse gaps that k means and k covariances cannot have."""
    p, trace_gap = values["p"], values["trace_gap"]
    if values["mean_gap"] and p < k:
        raise InputError(f"{k} means that are mean_gap apart need p of at least {k}, not {p}")
    if class_scales(values, k).min() <= 0:
        raise InputError(
            f"grid.trace_gap={trace_gap:g} gives a covariance that is not positive at p = {p}; "
            f"it must be above {-np.sqrt(p) / (k - 1):.4g}"
        )


def class_means(values: Values, k: int) -> Array:
    """Return μ_a = (mean_gap/√2)·e_a, less the plain average of those vectors."""
    means = np.eye(k, values["p"]) * (values["mean_gap"] / np.sqrt(2))
    return means - means.mean(axis=0)


def class_scales(values: Values, k: int) -> Array:
    """Return the factor 1 + a·trace_gap/√p on the covariance of each class a."""
    return 1 + np.arange(k) * values["trace_gap"] / np.sqrt(values["p"])
