"""Ridge regression on the kernel, scored on the training samples and on new ones."""

from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.parameters import Parameter, real
from rmtsweep.core.variables import ACCURACY, ERROR, Variable
from rmtsweep.data.memo import Memo
from rmtsweep.learning.learner import Fit, Learner, is_undecided, reasons_of
from rmtsweep.learning.problems import Problem, Problems, has_intercept
from rmtsweep.learning.regression import OnFeatures, OnKernel, Products, Regression
from rmtsweep.learning.targets import accuracy
from rmtsweep.measures.measure import register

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


def _regression(problems: Problems) -> Regression:
    model, setting, features = problems.point.kernel_model, problems.point.setting, problems.features
    n, intercept = problems.point.population.n, has_intercept(setting)
    if features is None:
        rank, numerical = lambda index: Problem(problems, index).rank(), model.is_numerical(setting)
        return OnKernel(*problems.kernels, rank, intercept=intercept, numerical=numerical)
    if not model.is_random(setting):
        return OnFeatures(features, Products(n), intercept=intercept)
    # One layer begins with the same features at every width.
    family = {**setting, "width": None} if setting["depth"] == 1 else setting
    products = problems.samples.shared("products", Memo).get("last", tuple(family.items()), partial(Products, n))
    return OnFeatures(features, products, intercept=intercept)


def _fit(problems: Problems, ridges: tuple[float, ...]) -> Fit:
    train_error, test_error, test_accuracy = np.full((3, len(problems.point.draws), len(ridges)), np.nan)
    unsolved, unsigned = np.zeros((2, *train_error.shape), bool)
    for draws, group, fitted, scores, rounding in _regression(problems).path(problems.y, ridges):
        train_error[draws, group] = np.mean((fitted - problems.y[draws, None]) ** 2, axis=(2, 3))
        test_error[draws, group] = np.mean((scores - problems.y_test[draws, None]) ** 2, axis=(2, 3))
        unsolved[draws, group] = np.isnan(scores).all(axis=(2, 3))
        test_accuracy[draws, group] = accuracy(scores, problems.clean_test[draws, None])
        unsigned[draws, group] = is_undecided(scores, rounding) & problems.has_classes[draws, None]
    if not np.isfinite(train_error + test_error)[~unsolved].all():
        raise FloatingPointError("a score is NaN or infinite")
    test_accuracy[unsolved | unsigned | ~problems.has_classes[:, None]] = np.nan
    reasons = reasons_of({UNSOLVED: unsolved, UNSIGNED: unsigned})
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
