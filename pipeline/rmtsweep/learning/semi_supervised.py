"""Semi-supervised learning on the centred kernel K̂, whose blocks are u (unlabelled) and l (labelled).

The scores are (I − K̂_uu/α)⁻¹K̂_ul·y for centred targets y, with α = λ_max(K̂_uu)/weight.
"""

from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Parameter, real, whole
from rmtsweep.core.variables import ACCURACY, Variable
from rmtsweep.data.population import Population, apportioned
from rmtsweep.learning.learner import UNSIGNED, is_undecided
from rmtsweep.learning.problems import width_of
from rmtsweep.learning.regression import ROUNDING, path_cost
from rmtsweep.learning.targets import accuracy, class_codes, require_classes
from rmtsweep.linalg import tiled
from rmtsweep.linalg.banded import shifted_solver, solved_together
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register


def _count(population: Population, labelled: int | str) -> int:
    return max(round(population.n / 10), population.k) if isinstance(labelled, str) else labelled


LABELLED = Parameter(
    "labelled",
    "auto",
    "how many of the n samples have a label; auto is n/10",
    whole(2, "auto"),
    automatic=lambda point: _count(point.population, "auto"),
    label="labelled samples",
)
WEIGHT = Parameter(
    "unlabelled_weight",
    0.9,
    "weight of the unlabelled samples: 0 is supervised, and 1 would be spectral clustering",
    real(least=0, below=1),
    is_path=True,
    label="weight of the unlabelled samples",
)
VARIABLE = Variable(
    "semi_supervised_accuracy",
    "accuracy on the unlabelled samples",
    (WEIGHT.name,),
    label="accuracy on unlabelled samples",
    on_test_set=True,
    importance=1,
    **ACCURACY,
)


def labelled_sizes(population: Population, labelled: int | str, **others: Any) -> Array:
    """Return how many samples of each class have a label. Each class has one at least, and the rest in proportion."""
    count, k = _count(population, labelled), population.k
    if not k <= count < population.n:
        raise InputError(f"grid.labelled={labelled} must be at least the {k} classes, and below n = {population.n}")
    sizes = apportioned(count, population.sizes)
    return sizes if sizes.min() else 1 + apportioned(count - k, population.sizes - 1)


def require_kernel(point: Point) -> None:
    """Raise NotApplicableError unless there are classes, and a kernel of their samples to centre."""
    require_classes(point.population)
    if point.setting["normalize"] == "laplacian" or point.size != point.population.n:
        raise NotApplicableError(
            "semi-supervised learning centres an n × n kernel; set grid.normalize to center or none"
        )


def known_samples(trials: Trials, sizes: Array) -> Array:
    """Mark the samples of each draw that have a label. More labels add to the same ones."""
    population = trials.population
    orders = np.array(
        [rng.permutation(population.n) for rng in trials.draws.streams("labelled", **population.stream_key)]
    )
    known = np.zeros(orders.shape, bool)
    for label, size in enumerate(sizes):
        members = orders[population.labels[orders] == label].reshape(len(orders), -1)
        np.put_along_axis(known, members[:, :size], True, axis=1)
    return known


def _solutions(stack: Array, right: Array, weights: Array) -> Array:
    """Return (I − matrix/α)⁻¹v for each matrix, each weight and each of its rows v, from one reduction."""
    (count, outputs, order), found = right.shape, []
    for draws in solved_together(count, order):
        reduced = shifted_solver(stack[draws])
        top = np.asarray(reduced.largest)
        if not (top > 0).all():
            raise NotApplicableError("the centred kernel of the unlabelled samples has no positive eigenvalue")
        shifts = -top[..., None] / np.maximum(weights, 1e-30)
        solutions = reduced.solve(shifts, reduced.rotate(right[draws])) * shifts[..., None, None]
        found.append(reduced.rotate(solutions.reshape(*top.shape, -1, order), back=True))
    return np.reshape(found, (count, len(weights), outputs, order))


def _compute(trials: Trials, labelled: int | str, unlabelled_weight: tuple[float, ...]) -> Results:
    require_kernel(trials)
    population, weights = trials.population, np.array(unlabelled_weight)
    sizes, codes = labelled_sizes(population, labelled), class_codes(population.k)[:, population.labels]
    is_narrow = width_of(trials) < population.n - sizes.sum()
    stack = trials.model.features(trials.draws, trials.setting) if is_narrow else trials.matrices.dense()
    known = known_samples(trials, sizes)
    largest = np.maximum(stack.max(axis=(1, 2)), -stack.min(axis=(1, 2)))
    stack = stack - stack.mean(axis=2, keepdims=True)
    if not is_narrow:
        stack -= stack.mean(axis=1, keepdims=True)
    # Samples come class by class, so the labelled ones have the same targets in every draw, and so do the others.
    y, y_unknown = codes[:, known[0]], codes[:, ~known[0]]
    y = y - y.mean(axis=1, keepdims=True)
    rows = stack if is_narrow else stack[~known].reshape(len(stack), -1, population.n)
    given, others = (np.array(list(map(partial(np.compress, axis=1), marks, rows))) for marks in (known, ~known))
    scores = _solutions(tiled.squares(others.mT) if is_narrow else others, y @ given.mT, weights)
    if is_narrow:
        scores = scores @ others[:, None]
        largest *= np.abs(others).sum(axis=1).max(axis=1)
    errors = ROUNDING * y.shape[1] * largest[:, None, None, None] + np.finfo(float).tiny
    found = np.where(is_undecided(scores, errors), np.nan, accuracy(scores, y_unknown))
    if np.isnan(found).any():
        raise PartlyApplicableError(UNSIGNED, {VARIABLE.name: found})
    return {VARIABLE.name: found}


def _cost(point: Point, labelled: int | str, unlabelled_weight: tuple[float, ...]) -> Cost:
    n = point.population.n
    order = int(min(n, width_of(point)))
    return path_cost(order, n * order, point.population.k, len(unlabelled_weight)) + Cost(1e-4, 6 * n * order)


register(
    Measure(
        name="semi_supervised",
        summary="accuracy on the unlabelled samples, given grid.labelled labels, at each grid.unlabelled_weight",
        variables=lambda model: (VARIABLE,),
        compute=_compute,
        cost=_cost,
        lengths=lambda point, labelled, unlabelled_weight: {WEIGHT.name: len(unlabelled_weight)},
        parameters=(LABELLED, WEIGHT),
        needs="kernel",
        is_random=True,
        position=11,
        on_request=True,
        check=labelled_sizes,
    )
)
