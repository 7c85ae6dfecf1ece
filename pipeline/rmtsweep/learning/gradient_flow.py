"""Gradient flow from zero on half the summed squared error, whose scores at time t are k(x)ᵀK⁻¹(I − e^(−tK))y."""

from dataclasses import replace

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.parameters import Parameter, real
from rmtsweep.learning import ridge
from rmtsweep.learning.design import design_of
from rmtsweep.learning.learner import UNSIGNED, Fit, Learner, is_undecided, reasons_of
from rmtsweep.learning.problems import Problems, has_intercept
from rmtsweep.learning.targets import accuracy
from rmtsweep.linalg import device
from rmtsweep.linalg.banded import solved_together
from rmtsweep.linalg.tridiagonal import ShiftedSolver
from rmtsweep.measures.measure import register

TIME = Parameter("time", 1.0, "duration of gradient flow", real(least=0), is_path=True, label="time", symbol="t")
VARIABLES = tuple(
    replace(one, name=f"flow_{one.name}", long_name=f"{one.long_name} under gradient flow", dims=("time",))
    for one in ridge.LEARNER.variables
)
UNSOLVED = "at the longest times, rounding hides eigenvalues of the kernel that would decide the solution"
DIVERGED = "the kernel has negative eigenvalues, along which the flow overflows at the longest times"


def _flow(problems: Problems, draws: int | slice, times: Array) -> tuple[Array, Array, Array, Array]:
    """Return the scores of centred targets at the training and at the test samples, and the latter's rounding errors.

    The last array marks the times at which rounding hides the solution.
    """
    design, intercept, y = design_of(problems, draws), has_intercept(problems.point.setting), problems.y[draws]
    right, matrix, least = y - y.mean(axis=-1, keepdims=True) * intercept, design.matrix, design.least[..., None]
    if design.is_narrow:
        right = right @ design.train.mT
    elif intercept:
        # The constant vector, which no centred target meets, gets a typical eigenvalue in place of a rounding error.
        matrix = matrix + np.abs(matrix[..., :1, :]).max(axis=-1, keepdims=True) / matrix.shape[-1]
    solver = device.solvers().ShiftedSolver if device.takes(matrix.shape[-1]) else ShiftedSolver
    values, solutions = solver(matrix).filtered(
        right, lambda at: times[:, None] * scipy.special.exprel(-times[:, None] * at[..., None, :])
    )
    unsolved = (times * least > 1) & (np.abs(values).min(axis=-1, keepdims=True) < least)
    return solutions @ design.train, design.scores(solutions), design.errors(solutions), unsolved


def _fit(problems: Problems, path: tuple[float, ...]) -> Fit:
    parts = solved_together(len(problems.point.draws), problems.point.population.n)
    *arrays, unsolved = map(np.vstack, zip(*(_flow(problems, draws, np.array(path)) for draws in parts), strict=True))
    y, has_classes = problems.y[:, None], problems.has_classes[:, None]
    fitted, scores, errors = (one.reshape(len(y), len(path), y.shape[2], -1) for one in arrays)
    offsets = y.mean(axis=3, keepdims=True) * has_intercept(problems.point.setting)
    scores += offsets
    train_error = np.mean((fitted + offsets - y) ** 2, axis=(2, 3))
    test_error = np.mean((scores - problems.y_test[:, None]) ** 2, axis=(2, 3))
    diverged, unsigned = ~np.isfinite(train_error + test_error) & ~unsolved, is_undecided(scores, errors) & has_classes
    right = np.where(has_classes & ~unsigned, accuracy(scores, problems.clean_test[:, None]), np.nan)
    found = np.where(unsolved | diverged, np.nan, [train_error, test_error, right])
    reasons = reasons_of({UNSOLVED: unsolved, DIVERGED: diverged, UNSIGNED: unsigned})
    return {one.name: rows for one, rows in zip(VARIABLES, found, strict=True)}, reasons


LEARNER = Learner(
    name="gradient_flow",
    summary="errors and accuracy of gradient flow on the squared error, at each value of grid.time",
    path=TIME,
    variables=VARIABLES,
    fit=_fit,
    extra=1.0,
)
register(LEARNER.measure())
