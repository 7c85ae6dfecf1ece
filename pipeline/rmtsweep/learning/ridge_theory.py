"""The predicted errors of ridge regression at each point of the grid.

The solvers are imported on use: they need scipy.optimize, which most sweeps do without.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.memo import Memo
from rmtsweep.data.population import Population
from rmtsweep.learning.learner import has_intercept, width_of
from rmtsweep.learning.ridge import RIDGE, TEST_ACCURACY, TEST_ERROR, TRAIN_ERROR
from rmtsweep.learning.targets import BUILT_IN, Targets, are_signs, class_codes
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register
from rmtsweep.models.layers import differentiate
from rmtsweep.user.function import UserFunction

if TYPE_CHECKING:
    from rmtsweep.theory.ridge import Operator

# The reference sample has twice as many samples as a trial, within these bounds.
LEAST_REFERENCE, MOST_REFERENCE = 2048, 4096
# In the closed form, the standard deviation of ‖x‖² and the squared norm of a class mean may be these shares of τ.
NORM_SPREAD, MEAN_SIZE = 0.2, 0.1
VARIABLES = (
    TRAIN_ERROR.prediction(long_name="predicted training error"),
    TEST_ERROR.prediction(long_name="predicted test error"),
    TEST_ACCURACY.prediction(long_name="predicted test accuracy", tolerance=1e-6),
)


def _is_white(population: Population, target: str) -> bool:
    """Say whether the closed form holds: all classes have one white covariance, and no third degree is learnt."""
    if target not in BUILT_IN or population.source.structure(population.values) != "white":
        return False
    mixture, p = population.mixture, population.p
    tau = mixture.tau(population.sizes)
    return bool(
        np.ptp(mixture.traces) == 0
        and mixture.phi_variances.max() <= (NORM_SPREAD * tau) ** 2
        and np.sum(mixture.means**2, axis=1).max() <= MEAN_SIZE * tau * p
        and population.n <= p**2 / 4
    )


def _white(trials: Trials, target: str) -> "Operator | None":
    from rmtsweep.theory.ridge import White

    population, layers = trials.population, trials.model.layers(trials.setting)
    tau, shares = population.mixture.tau(population.sizes), population.sizes / population.n
    means = population.mixture.means / np.sqrt(population.p)
    # This raises for a kernel that has no expansion.
    layers[0].coefficients(tau)
    found = differentiate(layers, tau + float(shares @ np.sum(means**2, axis=1)))
    rounding = 1e-7 * (abs(found.d0) + abs(found.d1) * tau)
    if min(found.d0, found.d1 * tau, found.d3 * tau**2) < -rounding:
        return None
    d0, d1, d3 = found.d0 * (found.d0 > rounding), max(found.d1, 0), max(found.d3, 0)
    found = replace(found, d0=d0, d1=d1, d3=d3, centred=has_intercept(trials.setting))
    return White(found, tau, means, shares, class_codes(population.k) if target == "classes" else None)


def _reference_size(n: int) -> int:
    return min(max(2 * n, LEAST_REFERENCE), MOST_REFERENCE)


def _reference(trials: Trials, targets: Targets, own: Values) -> "Operator":
    from rmtsweep.theory.ridge import Reference, ReferenceKernel

    population = trials.population.resized(_reference_size(trials.population.n))
    if population.n < 1.25 * trials.population.n:
        raise NotApplicableError(f"the theory's reference sample of {population.n:,} is too small for so large an n")
    # No trial has this repeat, so the sample is none of theirs.
    draws = trials.draws.shared("ridge reference", lambda: Draws(population, trials.draws.seed, [-1]))
    setting = trials.model.expected(trials.setting, draws)
    values = draws.x[0].T if own["target"] == "linear" else targets.clean(own, draws.x[0], population.labels, draws, 0)

    def decompose() -> ReferenceKernel:
        return ReferenceKernel(trials.kernel_model.kernel(draws, setting).dense()[0], intercept=has_intercept(setting))

    kernel = draws.shared("eigenpairs", Memo).get(setting["normalize"], tuple(setting.items()), decompose)
    is_linear = own["target"] == "linear"
    return Reference(kernel, values, population.sizes, summed=is_linear, signs=not is_linear and are_signs(values))


def _compute(targets: Targets, trials: Trials, ridge: tuple[float, ...], **own: Any) -> Results:
    from rmtsweep.theory.ridge import predict

    setting, population = trials.setting, trials.population
    has_intercept(setting)
    width = width_of(trials)
    if np.isfinite(width) and setting["depth"] > 1:
        raise NotApplicableError("the theory of ridge regression covers a finite width at depth 1 only")
    operator = _white(trials, own["target"]) if _is_white(population, own["target"]) else None
    operator = operator or _reference(trials, targets, own)
    values, reasons = np.full((len(VARIABLES), 1, len(ridge)), np.nan), []
    for position, value in enumerate(ridge):
        try:
            values[:, 0, position] = predict(operator, population.n, width, value, own["target_noise"])
        except NotApplicableError as error:
            reasons.append(str(error))
    results = {variable.name: rows for variable, rows in zip(VARIABLES, values, strict=True)}
    if reasons:
        raise PartlyApplicableError("; ".join(dict.fromkeys(reasons)), results)
    return results


def _cost(point: Point, ridge: tuple[float, ...], target: str, **own: Any) -> Cost:
    population, size = point.population, _reference_size(point.population.n)
    # Whether the closed form holds is known only with the moments, so there is always room for a reference sample.
    is_likely = population.source.structure(population.values) == "white" and target in BUILT_IN
    reference = 0 if is_likely else size**2 * PER_FLOP * (8 * size + population.p + 100 * len(ridge))
    return Cost(0.002 * (1 + len(ridge)) + reference, 8 * size**2 + 4 * size * population.p)


def ridge_theory(functions: Mapping[str, UserFunction]) -> Measure:
    targets = Targets(functions)
    return Measure(
        name="ridge_theory",
        summary="predicted errors and accuracy of ridge regression, once a point; ridge and theory imply it",
        variables=lambda model: VARIABLES,
        compute=partial(_compute, targets),
        cost=_cost,
        lengths=lambda point, ridge, **own: {"ridge": len(ridge)},
        parameters=(*targets.parameters, RIDGE),
        needs="built-in kernel",
        per_point=True,
        position=12,
        on_request=True,
        implied_by=("ridge", "theory"),
        given=ridge_theory,
    )


register(ridge_theory({}))
