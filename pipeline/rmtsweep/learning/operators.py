"""The operator of a point's kernel on its data, from which every learner is predicted.

The solvers are imported on use: they need scipy.optimize, which most sweeps do without.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.memo import Memo
from rmtsweep.learning.problems import has_intercept, width_of
from rmtsweep.learning.targets import Targets, are_signs, class_codes
from rmtsweep.measures.measure import Point, Trials
from rmtsweep.models.layers import differentiate
from rmtsweep.models.model import GivenKernel, KernelModel

if TYPE_CHECKING:
    from rmtsweep.theory.sums import Operator

# The reference sample has twice as many samples as a trial, within these bounds.
LEAST_REFERENCE, MOST_REFERENCE = 2048, 4096
# In the closed form, the standard deviation of ‖x‖² and the squared norm of a class mean may be these shares of τ.
NORM_SPREAD, MEAN_SIZE = 0.2, 0.1
# A term that it lacks, such as the classes' distance in the second degree, may be this share of one that it has.
NEGLECTED = 0.05
# It has two degrees. On so many samples, the kernel's mean square may be at most this multiple of theirs.
PROBE, HIGHER_DEGREES = 200, 1.5
# A target that takes `rng` is drawn so many times, and so is a random kernel that no formula averages over.
DRAWS = 16
# The draws that a prediction given the samples keeps take about this many doubles.
KEPT_FLOATS = 2**25


def is_drawn(point: Point) -> bool:
    """Say whether the kernel is predicted for several draws of itself: it has several finite layers, or takes `rng`."""
    if not (isinstance(point.model, KernelModel) and point.model.is_random(point.setting)):
        return False
    return isinstance(point.model, GivenKernel) or point.setting["depth"] > 1


def averaged_width(point: Point) -> float:
    """Return the N of the formulas, which is infinite for a kernel that is taken as it was drawn."""
    return np.inf if is_drawn(point) else width_of(point)


def _may_be_white(point: Point, target: str) -> bool:
    population, has_layers = point.population, not (isinstance(point.model, GivenKernel) or is_drawn(point))
    # The means lie along a few axes, so the scores of the classes have the law of the noise itself.
    is_gaussian = population.values["twin"] or population.values.get("noise") in ("gaussian", "sphere")
    is_white = population.source.structure(population.values) == "white"
    return has_layers and is_white and (target == "linear" or (target == "classes" and is_gaussian))


def _is_white(point: Point, target: str) -> bool:
    """Say whether the closed form holds: all classes have one white covariance, and no third degree is learnt."""
    if not _may_be_white(point, target):
        return False
    population = point.population
    mixture, p = population.mixture, population.p
    tau = mixture.tau(population.sizes)
    return bool(
        np.ptp(mixture.traces) == 0
        and mixture.phi_variances.max() <= (NORM_SPREAD * tau) ** 2
        and np.sum(mixture.means**2, axis=1).max() <= MEAN_SIZE * tau * p
        and population.n <= p**2 / 4
    )


def _white(trials: Trials, target: str) -> "Operator | None":
    from rmtsweep.theory.sums import White

    population, layers = trials.population, trials.model.layers(trials.setting)
    tau, shares = population.mixture.tau(population.sizes), population.sizes / population.n
    means = population.mixture.means / np.sqrt(population.p)
    try:
        layers[0].coefficients(tau)
    except NotApplicableError:
        return None
    found = differentiate(layers, tau + float(shares @ np.sum(means**2, axis=1)))
    rounding = 1e-7 * (abs(found.d0) + abs(found.d1) * tau)
    if min(found.d0, found.d1 * tau, found.d3 * tau**2) < -rounding:
        return None
    centred, gram = np.eye(len(shares)) - shares, means @ means.T
    second = 2 * abs(found.d3) * gram**2 + abs(found.d2) * np.outer(gram.diagonal(), gram.diagonal())
    first, second = (shares @ (centred @ one @ centred.T).diagonal() for one in (found.d1 * gram, second))
    if target == "classes" and second > NEGLECTED * first + 1e-6 * rounding:
        return None
    # Without an intercept, a mean that is far from the origin mixes the constant with the directions of the classes.
    offset = found.d1 * float(shares @ gram @ shares)
    if not has_intercept(trials.setting) and offset > NEGLECTED * max(found.level, first / 10) + 1e-6 * rounding:
        return None
    d0, d1, d3 = found.d0 * (found.d0 > rounding), max(found.d1, 0), max(found.d3, 0)
    found = replace(found, d0=d0, d1=d1, d3=d3, centred=has_intercept(trials.setting))
    white = White(found, tau, means, shares, class_codes(population.k) if target == "classes" else None)
    return white if _mean_square(trials) <= HIGHER_DEGREES * white.square else None


def _mean_square(trials: Trials) -> float:
    """Estimate the mean square of the centred kernel between two samples, without bias."""
    draws = trials.draws.shared(
        "learning probe", lambda: Draws(trials.population.resized(PROBE), trials.draws.seed, [-1])
    )
    kernel = trials.kernel_model.kernel(draws, trials.model.expected(trials.setting, draws)).dense()[0]
    np.fill_diagonal(kernel, 0)
    count, means = len(kernel), kernel.sum(axis=0) / (len(kernel) - 2)
    kernel += means.sum() / (count - 1) - means - means[:, None]
    np.fill_diagonal(kernel, 0)
    return float(np.sum(kernel**2)) / (count * (count - 3))


def _reference_size(point: Point) -> int:
    """Return the size of the point's reference sample, or of each of several, which have half as many samples."""
    parts = 2 if is_drawn(point) else 1
    return min(max(2 * point.population.n, LEAST_REFERENCE // parts), MOST_REFERENCE // parts)


def _references(trials: Trials, targets: Targets, own: Values, number: int) -> list["Operator"]:
    """Return the operators on one reference sample: one for each teacher, unless each sample has its own."""
    from rmtsweep.theory.sums import Reference, ReferenceKernel

    model, population, seed = trials.kernel_model, trials.population.resized(_reference_size(trials)), trials.draws.seed
    if population.n < 1.25 * trials.population.n:
        raise NotApplicableError(f"the theory's reference sample of {population.n:,} is too small for so large an n")
    # No trial has a negative repeat, so the sample is none of theirs.
    key = "learning reference", number, is_drawn(trials)
    draws = trials.draws.shared(key, lambda: Draws(population, seed, [-1 - number]))
    x, is_linear = draws.x[0], own["target"] == "linear"
    setting = trials.setting if is_drawn(trials) else model.expected(trials.setting, draws)
    has_many = targets.is_random(own["target"]) and not is_drawn(trials)
    teachers = Draws(population, seed, range(-1, -1 - DRAWS, -1) if has_many else draws.repeats)
    values = x.T[None] if is_linear else targets.clean(own, np.broadcast_to(x, (len(teachers), *x.shape)), teachers)

    def decompose() -> ReferenceKernel:
        if isinstance(model, GivenKernel):
            kernel = model.between(Draws(trials.population, seed, draws.repeats), 0, setting, x, x).copy()
        else:
            # Draws that are kept would keep the features of every width.
            passing = Draws(population, seed, draws.repeats) if is_drawn(trials) else draws
            kernel = model.kernel(passing, setting).dense()[0]
        return ReferenceKernel(kernel, intercept=has_intercept(setting))

    slot = "last" if is_drawn(trials) else setting["normalize"]
    kernel = draws.shared("eigenpairs", Memo).get(slot, tuple(setting.items()), decompose)
    if kernel.kurtosis > trials.population.n and not is_linear and are_signs(values[0]):
        raise NotApplicableError(
            "the kernel is so narrow that one neighbour decides a score, which is then not Gaussian"
        )
    return [
        Reference(kernel, y, population.sizes, summed=is_linear, signs=not is_linear and are_signs(y)) for y in values
    ]


def operators(trials: Trials, targets: Targets, own: Values) -> list["Operator"]:
    """Return the operator with the point's target, or one for each of several teachers or draws of the kernel."""
    if not isinstance(trials.model, KernelModel):
        raise NotApplicableError(f"{trials.model.name} has no values at new samples; a kernel is a function of x and z")
    has_intercept(trials.setting)
    if _is_white(trials, own["target"]) and (white := _white(trials, own["target"])):
        return [white]
    count = DRAWS if is_drawn(trials) else 1
    return [one for number in range(count) for one in _references(trials, targets, own, number)]


def has_closed_form(trials: Trials, target: str) -> bool:
    with suppress(NotApplicableError):
        return _is_white(trials, target) and _white(trials, target) is not None
    return False


def theory_cost(point: Point, target: str, count: int) -> Cost:
    """Estimate the cost of predicting a path of `count` values."""
    population, size, kernels = point.population, _reference_size(point), DRAWS if is_drawn(point) else 1
    # Whether the closed form holds is known only with the moments, so there is always room for a reference sample.
    reference = 0 if _may_be_white(point, target) else size**2 * PER_FLOP * (8 * size + population.p + 100 * count)
    kept = KEPT_FLOATS if np.isfinite(averaged_width(point)) else 0
    each = Cost(kernels * (0.01 * (1 + count) + reference), kernels * size * (2 * size + population.p))
    drawing = point.model.footprint(population.resized(size), point.setting).own if kernels > 1 else Cost()
    return each + Cost(kernels * drawing.seconds, 2 * drawing.floats + size * (6 * size + 3 * population.p) + kept)
