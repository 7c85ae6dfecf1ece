"""Logistic regression, which minimises Σ log(1 + exp(−y·f(x))) + r‖f‖²/2, of each class against the rest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.learning import newton
from rmtsweep.learning.design import Design, design_of
from rmtsweep.learning.learner import UNSIGNED, Learner, is_undecided, one_by_one, reasons_of
from rmtsweep.learning.problems import Problem, has_intercept, width_of
from rmtsweep.learning.regression import LEAST, SAFE
from rmtsweep.learning.ridge import RIDGE, TEST_ACCURACY, TEST_ERROR, TRAIN_ERROR, UNSOLVED
from rmtsweep.learning.targets import accuracy
from rmtsweep.linalg.lapack import call
from rmtsweep.measures.measure import Results, register

VARIABLES = (
    replace(
        TRAIN_ERROR,
        name="logistic_train_loss",
        long_name="mean logistic loss on the training samples",
        label="training loss",
    ),
    replace(
        TEST_ERROR, name="logistic_test_loss", long_name="mean logistic loss on the test samples", label="test loss"
    ),
    replace(
        TEST_ACCURACY, name="logistic_test_accuracy", long_name="accuracy of logistic regression on the test samples"
    ),
)
INDEFINITE = "the kernel has negative eigenvalues, so the penalised logistic loss has no minimum"
UNBOUNDED = "logistic regression does not converge at the smallest ridges; at 0, separable samples have no best fit"


def _features(design: Design) -> tuple[Array, Callable[[Array], Array]]:
    """Return nearly orthogonal rows F with FᵀF = K, and the map from their weights to the design's coefficients."""
    if design.is_narrow:
        values, vectors = np.linalg.eigh(design.matrix, UPLO="U")
        basis = vectors[:, values > design.least].T
        return basis @ design.train, lambda weights: weights @ basis
    n, factor, (rank, info) = len(design.matrix), design.matrix.copy(), np.zeros((2, 1), np.intc)
    pivots = np.empty(n, np.intc)
    call("dpstrf", b"L", n, factor, n, pivots, rank, float(design.least) / n, np.empty(2 * n), info)
    factor, pivots = np.triu(factor[: rank[0]]), pivots - 1
    features, probe = np.take(factor, np.argsort(pivots), axis=1), np.cos(np.arange(n) ** 2)
    if np.abs(design.matrix @ probe - features @ probe @ features).max() > 1e3 * design.least:
        raise NotApplicableError(INDEFINITE)

    def coefficients(weights: Array) -> Array:
        found = np.zeros((len(weights), n))
        found[:, pivots[: len(factor)]] = scipy.linalg.solve_triangular(
            factor[:, : len(factor)], weights.T, check_finite=False
        ).T
        return found

    return features, coefficients


def _minimised(features: Array, problem: Problem, ridges: Array, *, single: bool = False) -> tuple[Array, Array]:
    """Return the weights, which end with any intercept, and the margins at the training samples."""
    y, count = problem.y, len(features)
    features = np.vstack([features, np.ones((int(has_intercept(problem.point.setting)), y.shape[1]))])
    penalties = np.outer(ridges.repeat(len(y)), np.arange(len(features)) < count)
    weights = newton.minimise(features, np.tile(y, (len(ridges), 1)), penalties, single=single)
    return weights, (weights @ features).reshape(len(ridges), *y.shape) * y


def _solved(design: Design, problem: Problem, ridges: Array) -> tuple[Array, Array, Array, float]:
    """Return the design's coefficients, the intercepts, the training margins, and the error in each entry of K."""
    point, trace = problem.point, design.least / LEAST
    # Where the ridges keep the problem well conditioned, making the features orthogonal would take most of the time.
    if design.is_narrow and design.train.size > newton.LARGE and ridges.min() > SAFE * trace and 1e-9 < trace < 1e15:
        weights, margins = _minimised(design.train, problem, ridges, single=True)
        if not np.isnan(weights).any():
            return weights[:, : len(design.train)], weights[:, len(design.train) :], margins, 0.0
    features, coefficients = _features(design)
    n, count, intercept = point.population.n, len(features), has_intercept(point.setting)
    if not count:
        raise NotApplicableError("the kernel is so nearly constant that rounding hides the differences between samples")
    # The eigenvalues that were left out are null in exact arithmetic, or else each entry of K is off by so much.
    is_short = count + intercept < min(n, width_of(point)) and count + intercept < problem.rank()
    weights, margins = _minimised(features, problem, ridges)
    return coefficients(weights[:, :count]), weights[:, count:], margins, float(design.least) / n * is_short


def _fit(problem: Problem, path: tuple[float, ...]) -> tuple[Results, list[str]]:
    point, y, ridges = problem.point, problem.y, np.array(path)
    design, intercept, n = design_of(problem.batch, problem.index), has_intercept(point.setting), point.population.n
    solutions, intercepts, training, hidden = _solved(design, problem, ridges)
    shape = len(ridges), len(y), -1
    scores = (design.scores(solutions) + intercepts.sum(axis=1, keepdims=True)).reshape(shape)

    margins = training, scores * problem.y_test
    unsolved, errors = ridges < n * hidden, design.errors(solutions).reshape(shape) + intercept * newton.ROUNDING
    if hidden:
        errors += hidden * scipy.special.expit(-margins[0]).sum(axis=2, keepdims=True) / ridges[:, None, None]
    unsigned = is_undecided(scores, errors)
    found = np.array([*(newton.losses(one).mean(axis=(1, 2)) for one in margins), accuracy(scores, problem.y_test)])
    unbounded = np.isnan(found[0]) & ~unsolved
    found[2, unsigned] = found[:, unsolved | unbounded] = np.nan
    reasons = reasons_of({UNSOLVED: unsolved, UNBOUNDED: unbounded, UNSIGNED: unsigned})
    return {one.name: row for one, row in zip(VARIABLES, found, strict=True)}, reasons


LEARNER = Learner(
    name="logistic",
    summary="losses and accuracy of logistic regression on the classes, at each value of grid.ridge",
    path=RIDGE,
    variables=VARIABLES,
    fit=one_by_one(_fit),
    of_classes=True,
    extra=2.0,
)
register(LEARNER.measure())
