"""Gradient flow from zero on half the summed squared error, whose scores at time t are k(x)ᵀK⁻¹(I − e^(−tK))y."""

from dataclasses import replace

import numpy as np
import scipy

from rmtsweep.core.parameters import Parameter, real
from rmtsweep.learning import ridge
from rmtsweep.learning.design import design_of
from rmtsweep.learning.learner import UNSIGNED, Learner, is_undecided, one_by_one, reasons_of
from rmtsweep.learning.problems import Problem, has_intercept
from rmtsweep.learning.targets import accuracy
from rmtsweep.linalg import device
from rmtsweep.linalg.tridiagonal import ShiftedSolver
from rmtsweep.measures.measure import Results, register

TIME = Parameter("time", 1.0, "duration of gradient flow", real(least=0), is_path=True, label="time", symbol="t")
VARIABLES = tuple(
    replace(one, name=f"flow_{one.name}", long_name=f"{one.long_name} under gradient flow", dims=("time",))
    for one in ridge.LEARNER.variables
)
UNSOLVED = "at the longest times, rounding hides eigenvalues of the kernel that would decide the solution"
DIVERGED = "the kernel has negative eigenvalues, along which the flow overflows at the longest times"


def _fit(problem: Problem, path: tuple[float, ...]) -> tuple[Results, list[str]]:
    design, intercept, times = design_of(problem), has_intercept(problem.point.setting), np.array(path)
    offsets = problem.y.mean(axis=1, keepdims=True) * intercept
    right, matrix = problem.y - offsets, design.matrix
    if design.is_narrow:
        right = right @ design.train.T
    elif intercept:
        # The constant vector, which no centred target meets, gets a typical eigenvalue in place of a rounding error.
        matrix = matrix + np.abs(matrix[0]).max() / len(matrix)
    solver = device.solvers().ShiftedSolver if device.takes(len(matrix)) else ShiftedSolver
    values, solutions = solver(matrix).filtered(
        right, lambda at: times[:, None] * scipy.special.exprel(-np.outer(times, at))
    )
    shape = len(times), len(right), -1
    fitted, scores = (one.reshape(shape) + offsets for one in (solutions @ design.train, design.scores(solutions)))

    found = np.full((3, len(times)), np.nan)
    found[0], found[1] = (
        np.mean((fitted - problem.y) ** 2, axis=(1, 2)),
        np.mean((scores - problem.y_test) ** 2, axis=(1, 2)),
    )
    unsolved = (times * design.least > 1) & (np.abs(values).min() < design.least)
    diverged, unsigned = ~np.isfinite(found[0] + found[1]) & ~unsolved, np.zeros(len(times), bool)
    if problem.classes_test is not None:
        unsigned = is_undecided(scores, design.errors(solutions).reshape(shape))
        found[2] = np.where(unsigned, np.nan, accuracy(scores, problem.classes_test))
    found[:, unsolved | diverged] = np.nan
    reasons = reasons_of({UNSOLVED: unsolved, DIVERGED: diverged, UNSIGNED: unsigned})
    return {one.name: row for one, row in zip(VARIABLES, found, strict=True)}, reasons


LEARNER = Learner(
    name="gradient_flow",
    summary="errors and accuracy of gradient flow on the squared error, at each value of grid.time",
    path=TIME,
    variables=VARIABLES,
    fit=one_by_one(_fit),
    extra=1.0,
)
register(LEARNER.measure())
