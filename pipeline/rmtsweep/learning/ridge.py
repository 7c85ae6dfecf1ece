"""Ridge regression on the kernel, scored on the training samples and on new ones."""

from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.parameters import Parameter, real
from rmtsweep.core.variables import ACCURACY, ERROR, Variable
from rmtsweep.data.memo import Memo
from rmtsweep.learning.learner import Learner, Problem, has_intercept, is_undecided
from rmtsweep.learning.regression import OnFeatures, OnKernel, Products, Regression
from rmtsweep.learning.targets import accuracy
from rmtsweep.measures.measure import Results, register

RIDGE = Parameter(
    "ridge",
    0.01,
    "r in (K + r·I)α = y; 0 is the solution of least norm",
    real(least=0),
    is_path=True,
    label="ridge",
    symbol="r",
)
_MEAN_SQUARE: dict[str, Any] = ERROR | {"dims": ("ridge",), "tolerance": 1e-6, "floor": 1e-6}
TRAIN_ERROR = Variable(
    "train_error", "mean squared error on the training samples", label="training error", **_MEAN_SQUARE
)
TEST_ERROR = Variable(
    "test_error",
    "mean squared error on the test samples",
    label="test error",
    on_test_set=True,
    importance=2,
    **_MEAN_SQUARE,
)
TEST_ACCURACY = Variable(
    "test_accuracy",
    "accuracy on the test samples",
    ("ridge",),
    label="test accuracy",
    on_test_set=True,
    importance=1,
    **ACCURACY,
)
UNSOLVED = "at the smallest ridges, rounding hides eigenvalues of the kernel that would decide the solution"
UNSIGNED = "the test scores are as small as their rounding errors, so test_accuracy is left out"


def _regression(problem: Problem) -> Regression:
    model, setting, samples = problem.point.kernel_model, problem.point.setting, problem.samples
    n, intercept, features = problem.point.population.n, has_intercept(setting), problem.features()
    if features is None:
        rank = partial(model.rank, samples.x[0, :n], setting)
        return OnKernel(*problem.kernels(), rank, intercept=intercept, numerical=model.is_numerical(setting))
    if not model.is_random(setting):
        return OnFeatures(features, Products(n), intercept=intercept)
    # One layer begins with the same features at every width.
    family = {**setting, "width": None} if setting["depth"] == 1 else setting
    products = samples.shared("products", Memo).get("last", tuple(family.items()), partial(Products, n))
    return OnFeatures(features, products, intercept=intercept)


def _fit(problem: Problem, ridges: tuple[float, ...]) -> tuple[Results, list[str]]:
    train_error, test_error, test_accuracy = np.full((3, len(ridges)), np.nan)
    unsolved, unsigned = np.zeros((2, len(ridges)), bool)
    group = slice(0)
    for fitted, scores, rounding in _regression(problem).path(problem.y, ridges):
        group = slice(group.stop, group.stop + len(scores))
        train_error[group] = np.mean((fitted - problem.y) ** 2, axis=(1, 2))
        test_error[group] = np.mean((scores - problem.y_test) ** 2, axis=(1, 2))
        unsolved[group] = np.isnan(scores).all(axis=(1, 2))
        if problem.classes_test is not None:
            test_accuracy[group] = accuracy(scores, problem.classes_test)
            unsigned[group] = is_undecided(scores, rounding)
    if not np.isfinite(train_error + test_error)[~unsolved].all():
        raise FloatingPointError("a score is NaN or infinite")
    test_accuracy[unsolved | unsigned] = np.nan
    reasons = [reason for reason, marks in ((UNSOLVED, unsolved), (UNSIGNED, unsigned)) if marks.any()]
    return {"train_error": train_error, "test_error": test_error, "test_accuracy": test_accuracy}, reasons


LEARNER = Learner(
    name="ridge",
    summary="errors and accuracy of ridge regression on new samples, at each value of grid.ridge",
    path=RIDGE,
    variables=(TRAIN_ERROR, TEST_ERROR, TEST_ACCURACY),
    fit=_fit,
    mended=(0, 3),
)
register(LEARNER.measure())
