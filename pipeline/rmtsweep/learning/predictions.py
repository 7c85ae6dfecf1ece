"""The predictions of each learner, as a measure that is computed once a point."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Values

# Importing a learner registers it, and its predictions are made from that entry.
from rmtsweep.learning import gradient_flow, logistic, ridge, semi_supervised  # noqa: F401
from rmtsweep.learning.given_samples import MOST_SAMPLES, over_draws, spare_samples
from rmtsweep.learning.operators import averaged_width, has_closed_form, operators, theory_cost
from rmtsweep.learning.problems import N_TEST, width_of
from rmtsweep.learning.targets import CLASSES, Targets, class_codes, require_classes
from rmtsweep.measures.measure import MEASURES, Measure, PartlyApplicableError, Results, Trials, register
from rmtsweep.user.function import UserFunction

# It gives a learner's variables at one value of its path, or raises NotApplicableError. It may add a note to a list.
Predictor = Callable[[float, list[str]], Any]
# A mean over teachers or kernels is given if its standard error is within this share of it, or these points.
MOST_ERROR, MOST_POINTS = 0.04, 0.0125
VARIES = "the results differ too much between the teachers or the kernels that are drawn"


def _mean(found: list[Any], notes: list[str]) -> Array:
    """Average over the operators. Each has given an accuracy, after any training and test error."""
    values = np.array(found).reshape(len(found), -1)
    means, errors = values.mean(axis=0), values.std(axis=0) / np.sqrt(max(len(values) - 1, 1))
    if len(means) > 1 and errors[1] > MOST_ERROR * means[1]:
        means[:2] = np.nan
        notes.append(VARIES)
    if errors[-1] > MOST_POINTS:
        means[-1] = np.nan
        notes.append(VARIES)
    return means


def _can_probe(trials: Trials) -> bool:
    """Say whether a few trials take less time and memory than the point's reference sample does."""
    from rmtsweep.theory import probe

    return trials.population.n <= probe.MOST_SAMPLES and not 4 * probe.MOST_SAMPLES < width_of(trials) < np.inf


def _ridge(trials: Trials, targets: Targets, own: Values) -> Predictor:
    from rmtsweep.theory.ridge import predict

    n, width = trials.population.n, averaged_width(trials)
    given = over_draws(trials, targets, own) if np.isfinite(width) and n <= MOST_SAMPLES else None
    try:
        found = operators(trials, targets, own)
    except NotApplicableError:
        if not given:
            raise
        return given

    def at(value: float, notes: list[str]) -> Array:
        try:
            said: list[str] = []
            means = _mean([predict(one, n, width, value, own["target_noise"]) for one in found], said)
            if not (given and said):
                notes += said
                return means
        except NotApplicableError:
            if not given:
                raise
        return given(value, notes)

    return at


def _flow(trials: Trials, targets: Targets, own: Values) -> Predictor:
    from rmtsweep.theory.learners import flow

    n, width, found = trials.population.n, averaged_width(trials), operators(trials, targets, own)
    codes = class_codes(trials.population.k) if own["target"] == "classes" else None

    def at(time: float, notes: list[str]) -> Array:
        if codes is None and any(one.has_signs for one in found):
            notes.append("the accuracy of gradient flow is predicted for target=classes only")
        return _mean([flow(one, n, width, time, own["target_noise"], codes, notes) for one in found], notes)

    return at


def _logistic(trials: Trials, targets: Targets, own: Values) -> Predictor:
    from rmtsweep.theory.learners import Logistic
    from rmtsweep.theory.learners import logistic as predict

    require_classes(trials.population)
    found, codes = operators(trials, targets, own), class_codes(trials.population.k)
    if any(one.least for one in found):
        raise NotApplicableError(logistic.INDEFINITE)
    fits = {one: [Logistic(one, trials.population.n, averaged_width(trials), row) for row in codes] for one in found}
    return lambda value, notes: _mean([predict(one, fits[one], codes, value, notes) for one in found], notes)


def _semi_supervised(trials: Trials, targets: Targets, own: Values) -> Predictor:
    from rmtsweep.theory.learners import semi_supervised as predict

    semi_supervised.require_kernel(trials)
    population, sizes = trials.population, semi_supervised.labelled_sizes(trials.population, own["labelled"])
    found = operators(replace(trials, setting={**trials.setting, "normalize": "center"}), targets, own)
    others, codes, is_probed = population.n - sizes.sum(), class_codes(population.k), _can_probe(trials)
    width = averaged_width(trials)
    return lambda weight, notes: _mean(
        [predict(one, sizes, others, width, weight, codes, notes, is_probed) for one in found], notes
    )


_PREDICTORS = {"ridge": _ridge, "logistic": _logistic, "gradient_flow": _flow, "semi_supervised": _semi_supervised}


def _contradicted(learner: Measure, trials: Trials, own: Values, predicted: Array) -> Array:
    """Mark the predictions, by variable and value of the path, that the learner's own results on a probe contradict."""
    from rmtsweep.theory.probe import ACCURACY_RANGE, contradicts, probe_draws

    variables, seen = learner.variables(trials.model), []
    arguments = {one.name: own.get(one.name, one.default) for one in learner.parameters}
    if N_TEST.name in arguments:
        arguments[N_TEST.name] = spare_samples(trials.population)
    for draws in probe_draws(trials.draws):
        try:
            found = learner.compute(replace(trials, draws=draws), **arguments)
        except PartlyApplicableError as error:
            found = error.results
        seen.append([found[one.name] for one in variables])
    # Errors have heavy tails, and a relative miss has no meaning in one that is all but zero.
    is_accuracy = np.array([one.unit == "%" for one in variables])[:, None, None]
    unit = np.where(is_accuracy, ACCURACY_RANGE, 2 * np.maximum(np.mean(seen, 0), 0.01))
    wrong = contradicts(np.array(seen), predicted, unit)
    if len(variables) > 1:
        # The training error comes from the test error's equation, so it falls with it.
        wrong[0] |= wrong[1]
    return wrong


def _compute(learner: Measure, names: list[str], path: str, targets: Targets, trials: Trials, /, **own: Any) -> Results:
    from rmtsweep.theory.bounds import TOLERANCE, checked
    from rmtsweep.theory.probe import CONTRADICTED

    own = CLASSES | own
    predictor = _PREDICTORS[learner.name](trials, targets, own)
    values, notes = np.full((len(names), 1, len(own[path])), np.nan), list[str]()
    for position, value in enumerate(own[path]):
        try:
            values[:, 0, position] = predictor(value, notes)
        except NotApplicableError as error:
            notes.append(str(error))
    is_testable = np.isfinite(values).any() and _can_probe(trials)
    if is_testable and (learner.name == "semi_supervised" or not has_closed_form(trials, own["target"])):
        # Stored data may have too few samples left for a test.
        with suppress(InputError, NotApplicableError):
            values[wrong := _contradicted(learner, trials, own, values)] = np.nan
            notes += [CONTRADICTED.format(f"predictions at some values of {path}")] * bool(wrong.any())
    # Only the classes' targets have a known mean square, and a mean over draws of their noise has it roughly.
    is_definite = trials.kernel_model.is_definite(trials.setting)
    is_bounded = is_definite and own["target"] == "classes"
    square = (1 + own["target_noise"] ** 2) * (1 + TOLERANCE) if is_bounded else np.inf
    results = dict(zip(names, values, strict=True))
    results, breaches = checked(results, trials.population, largest=square, target=own["target"], definite=is_definite)
    notes += breaches
    if notes:
        raise PartlyApplicableError("; ".join(dict.fromkeys(notes)), results)
    return results


def _theory(name: str, functions: Mapping[str, UserFunction]) -> Measure:
    """Return the measure that predicts a learner. `functions` are the user's targets."""
    learner = given(functions) if (given := MEASURES[name].given) else MEASURES[name]
    [path] = (one.name for one in learner.parameters if one.is_path)
    variables = tuple(one.prediction(tolerance=1e-6) for one in learner.variables(None))  # type: ignore[arg-type]
    return Measure(
        name=f"{name}_theory",
        summary=f"the predictions of {name}, once a point; {name} and theory imply it",
        variables=lambda model: variables,
        compute=partial(_compute, learner, [one.name for one in variables], path, Targets(functions)),
        cost=lambda point, target="classes", **own: theory_cost(point, target, len(own[path])),
        lengths=lambda point, **own: {path: len(own[path])},
        parameters=tuple(one for one in learner.parameters if one != N_TEST),
        needs=learner.needs,
        per_point=True,
        position=12,
        version=2 if name == "ridge" else 1,
        on_request=True,
        implied_by=(name, "theory"),
        given=partial(_theory, name),
        check=semi_supervised.labelled_sizes if name == "semi_supervised" else None,
    )


for _name in _PREDICTORS:
    register(_theory(_name, {}))
