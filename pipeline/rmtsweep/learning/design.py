"""A trial's kernel on its smaller side, centred if there is an intercept."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.learning.problems import Problem, has_intercept
from rmtsweep.learning.regression import LEAST, LEAST_NUMERICAL, rounding_errors
from rmtsweep.linalg import tiled, triangle


@dataclass(frozen=True)
class Design:
    """A linear model, whose coefficients in rows times `train` are its scores at the training samples.

    If it `is_narrow`, `train` has fewer features than samples, and `matrix` is their second moment, held as in
    `triangle`. Otherwise both are the kernel. `new` has the factors of the same map to the new samples, and `sizes`
    bounds the entries of each of its columns before centring. Rounding hides eigenvalues below `least`.
    """

    train: Array
    new: tuple[Array, ...]
    is_narrow: bool
    least: float
    sizes: Array

    @cached_property
    def matrix(self) -> Array:
        return tiled.squares(self.train.T[None])[0] if self.is_narrow else self.train

    def scores(self, coefficients: Array) -> Array:
        """Return the scores at the new samples."""
        return reduce(np.matmul, self.new, coefficients)

    def errors(self, coefficients: Array) -> Array:
        """Bound the rounding errors of the scores at the new samples."""
        return rounding_errors(coefficients, self.sizes)


def _of_features(features: Array, n: int, intercept: bool) -> Design:
    features = features * len(features) ** -0.5
    train, new, squares = features[:, :n], features[:, n:], np.einsum("ij,ij->j", features, features)
    least, norms = LEAST * float(squares[:n].sum()), np.sqrt(squares[n:] + intercept * squares[:n].mean())
    if intercept:
        features -= train.mean(axis=1, keepdims=True)
    if len(features) < n - intercept:
        return Design(train, (new,), True, least, norms)
    kernel = triangle.full(tiled.squares(train[None])[0])
    return Design(kernel, (train.T, new), False, least, norms * np.sqrt(squares[:n].max()))


def _of_kernels(upper: Array, cross: Array, intercept: bool, least: float) -> Design:
    kernel = triangle.full(upper)
    scale, means = float(np.abs(kernel.diagonal()).sum() or np.linalg.norm(kernel)), kernel.mean(axis=1, keepdims=True)
    sizes = np.maximum(cross.max(axis=0), -cross.min(axis=0)) + intercept * scale / len(kernel)
    for values in (kernel, cross) if intercept else ():
        values -= means
        values -= values.mean(axis=0)
    return Design(kernel, (cross,), False, least * scale, sizes)


def design_of(problem: Problem) -> Design:
    point, intercept = problem.point, has_intercept(problem.point.setting)
    if (features := problem.features()) is None:
        least = LEAST_NUMERICAL if point.kernel_model.is_numerical(point.setting) else LEAST
        design = _of_kernels(*problem.kernels(), intercept, least)
    else:
        design = _of_features(features, point.population.n, intercept)
    if not np.isfinite(design.least + design.sizes.sum()):
        raise FloatingPointError("the matrix holds NaN or infinity")
    return design
