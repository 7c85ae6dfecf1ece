"""A trial's kernel on its smaller side, centred if there is an intercept."""

from dataclasses import dataclass

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.learning.learner import Problem, has_intercept, width_of
from rmtsweep.learning.regression import LEAST, LEAST_NUMERICAL
from rmtsweep.linalg import tiled, triangle

ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Design:
    """A linear model whose coefficients, in rows, times `train` and `new` are its scores at those samples.

    If it `is_narrow`, the two are fewer features than samples, and `matrix` is their second moment, held as in
    `triangle`. Otherwise they are kernels, and `matrix` is `train`. Rounding hides eigenvalues below `least`, and
    `sizes` has the largest entry of each column of `new` before centring.
    """

    matrix: Array
    train: Array
    new: Array
    is_narrow: bool
    least: float
    sizes: Array

    def errors(self, coefficients: Array) -> Array:
        """Bound the rounding errors of the scores at the new samples. A score that has underflowed has no sign."""
        return ROUNDING * np.abs(coefficients).sum(axis=-1, keepdims=True) * self.sizes + np.finfo(float).tiny


def centre(kernel: Array, cross: Array) -> None:
    """Move the origin of the feature space to the mean of the training samples, in place."""
    means = kernel.mean(axis=1, keepdims=True)
    for values in (kernel, cross):
        values -= means
        values -= values.mean(axis=0)


def design_of(problem: Problem) -> Design:
    point, features = problem.point, problem.features()
    n, intercept = point.population.n, has_intercept(point.setting)
    if features is not None and len(features) < n - intercept:
        features = features / np.sqrt(len(features))
        train, new = features[:, :n], features[:, n:]
        trace, sizes = float(np.einsum("ij,ij", train, train)), np.abs(new).max(axis=0)
        if not np.isfinite(trace + sizes.sum()):
            raise FloatingPointError("the features hold NaN or infinity")
        if intercept:
            features -= train.mean(axis=1, keepdims=True)
        return Design(tiled.squares(train.T[None])[0], train, new, True, LEAST * trace, sizes)
    upper, cross = problem.kernels()
    kernel = triangle.full(upper)
    scale = float(np.abs(kernel.diagonal()).sum() or np.linalg.norm(kernel))
    sizes = np.maximum(cross.max(axis=0), -cross.min(axis=0)) + intercept * scale / n
    if not np.isfinite(scale + sizes.sum()):
        raise FloatingPointError("the matrix holds NaN or infinity")
    if intercept:
        centre(kernel, cross)
    is_numerical = np.isinf(width_of(point)) and point.kernel_model.is_numerical(point.setting)
    return Design(kernel, kernel, cross, False, (LEAST_NUMERICAL if is_numerical else LEAST) * scale, sizes)
