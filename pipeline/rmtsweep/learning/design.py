"""A trial's kernel on its smaller side, centred if there is an intercept."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.learning.problems import Problems, has_intercept
from rmtsweep.learning.regression import LEAST, LEAST_NUMERICAL, rounding_errors
from rmtsweep.linalg import tiled, triangle


@dataclass(frozen=True)
class Design:
    """A linear model, whose coefficients in rows times `train` are its scores at the training samples.

    If it `is_narrow`, `train` has fewer features than samples, and `matrix` is their second moment, held as in
    `triangle`. Otherwise both are the kernel. `new` has the factors of the same map to the new samples, and `sizes`
    bounds the entries of each of its columns before centring. Rounding hides eigenvalues below `least`. For a stack
    of draws, every array has one more axis in front.
    """

    train: Array
    new: tuple[Array, ...]
    is_narrow: bool
    least: Array
    sizes: Array

    @cached_property
    def matrix(self) -> Array:
        return _squares(self.train.mT) if self.is_narrow else self.train

    def scores(self, coefficients: Array) -> Array:
        """Return the scores at the new samples."""
        return reduce(np.matmul, self.new, coefficients)

    def errors(self, coefficients: Array) -> Array:
        """Bound the rounding errors of the scores at the new samples."""
        return rounding_errors(coefficients, self.sizes[..., None, :])


def _squares(factors: Array) -> Array:
    return tiled.squares(factors) if factors.ndim == 3 else tiled.squares(factors[None])[0]


def _of_features(features: Array, n: int, intercept: bool) -> Design:
    width = features.shape[-2]
    features = features * width**-0.5
    train, new, squares = features[..., :n], features[..., n:], np.einsum("...ij,...ij->...j", features, features)
    trace = squares[..., :n].sum(axis=-1)
    norms = np.sqrt(squares[..., n:] + intercept * trace[..., None] / n)
    if intercept:
        features -= train.mean(axis=-1, keepdims=True)
    if width < n - intercept:
        return Design(train, (new,), True, LEAST * trace, norms)
    sizes = norms * np.sqrt(squares[..., :n].max(axis=-1, keepdims=True))
    return Design(triangle.full(_squares(train)), (train.mT, new), False, LEAST * trace, sizes)


def _of_kernels(upper: Array, cross: Array, intercept: bool, least: float) -> Design:
    kernel, scale = triangle.full(upper), triangle.traces(upper)
    if not scale.all():
        scale = np.where(scale > 0, scale, np.linalg.norm(kernel, axis=(-2, -1)))
    sizes = np.maximum(cross.max(axis=-2), -cross.min(axis=-2)) + intercept * scale[..., None] / kernel.shape[-1]
    means = kernel.mean(axis=-1, keepdims=True)
    for values in (kernel, cross) if intercept else ():
        values -= means
        values -= values.mean(axis=-2, keepdims=True)
    return Design(kernel, (cross,), False, least * scale, sizes)


def design_of(problems: Problems, draws: int | slice) -> Design:
    """Return the design of one draw of a batch, or of a stack of them."""
    point, intercept = problems.point, has_intercept(problems.point.setting)
    if problems.features is None:
        least = LEAST_NUMERICAL if point.kernel_model.is_numerical(point.setting) else LEAST
        upper, cross = problems.kernels
        design = _of_kernels(upper[draws], cross[draws], intercept, least)
    else:
        design = _of_features(problems.features[draws], point.population.n, intercept)
    if not np.isfinite(design.least.sum() + design.sizes.sum()):
        raise FloatingPointError("the matrix holds NaN or infinity")
    return design
