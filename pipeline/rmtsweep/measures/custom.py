"""A measure that the user wrote: a number, a vector, an array with coordinates or a dict of them from each trial."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.conventions import by_convention
from rmtsweep.core.coordinates import Axis, begin_alike, longest, own_axes
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Value, Values
from rmtsweep.core.variables import PREDICTED_PREFIX, Variable
from rmtsweep.linalg.matrices import reduction_cost
from rmtsweep.measures.measure import MEASURES, Measure, Point, Results, Trials
from rmtsweep.models.model import Model
from rmtsweep.user.function import UserFunction, checked_array

ADVICE = "a measure returns a real number, vector, Series or DataArray, or a dict of them"

Shapes = dict[str, tuple[Axis, ...]]


def _features(trials: Trials) -> list[Array]:
    model, draws = trials.model, trials.draws
    if not model.is_random(trials.setting):
        raise NotApplicableError("only random_features at a finite width has features")
    return list(model.features(draws, trials.setting).mT.copy())


# What a function may ask for by the name of an argument, for a whole batch.
OFFERED: dict[str, Callable[[Trials], Any]] = {
    "x": lambda trials: trials.draws.x.copy(),
    "labels": lambda trials: np.tile(trials.population.labels, (len(trials.draws), 1)),
    "matrix": lambda trials: trials.matrices.dense(),
    "eigenvalues": lambda trials: trials.matrices.spectrum(),
    "eigenvectors": lambda trials: trials.matrices.eigenvectors(trials.streams),
    "features": _features,
    "rng": lambda trials: trials.draws.streams("measure", **trials.population.stream_key),
}
OF_THE_MODEL = {"matrix", "eigenvalues", "eigenvectors", "features"}


def _checked(user: UserFunction, result: Any, layout: Shapes) -> tuple[Results, Shapes]:
    named = result if isinstance(result, Mapping) else {user.name: result}
    if not named or not all(isinstance(name, str) and name.isidentifier() for name in named):
        raise ValueError(f"{user.name} returned a dict with the keys {list(named)}; each must be a name, as top_gap is")
    checked, shapes = {}, {}
    for name, value in named.items():
        # An archive of format 3 or earlier holds a Series as a plain vector.
        is_plain = any(not axis.name for axis in layout.get(name, ()))
        shapes[name] = (() if is_plain else own_axes(name, value)) or tuple(map(Axis, np.shape(value)[:1]))
        checked[name] = checked_array(user, value, tuple(max(axis.length, 1) for axis in shapes[name]), ADVICE).copy()
    return checked, shapes


def _dims(shapes: Shapes) -> dict[str, list[str]]:
    return {name: [axis.name for axis in shape] for name, shape in shapes.items()}


def _described(shapes: Shapes) -> str:
    def words(axis: Axis) -> str:
        return f"at {axis.length} values of {axis.name}" if axis.name else f"of length {axis.length}"

    return ", ".join(
        f"{name} {' and '.join(map(words, shape))}" if shape else f"the number {name}" for name, shape in shapes.items()
    )


def _dimension(name: str, model: Model) -> str:
    """Name a vector's dimension. A prediction shares that of what it predicts, so that one is drawn over the other."""
    subject = name.removeprefix(PREDICTED_PREFIX)
    variables = (variable for measure in MEASURES.values() for variable in measure.variables(model))
    dims = next((one.dims for one in variables if one.name == subject), ())
    return dims[0] if len(dims) == 1 and dims[0].endswith("_index") else f"{subject}_index"


class Calls:
    """The calls of a function in one sweep, and what `checks.shapes` has found of their results.

    `layout` has the variables and their dimensions. `probed` has their shapes by `key`, or none where calls failed.
    `further` is the function's `LearnerInputs`, which belong to a higher layer.
    """

    def __init__(self, user: UserFunction, asked: tuple[str, ...], further: Any) -> None:
        self._user, self.asked, self.further = user, asked, further
        self.wanted = [name for name in OFFERED if name in user.arguments]
        self.of_model = not OF_THE_MODEL.isdisjoint(self.wanted) or further.of_model
        self.layout: Shapes = {user.name: ()}
        self.probed: dict[tuple[Any, ...], Shapes] = {}

    def _arguments(self, point: Point, own: Values) -> dict[str, Any]:
        held = {**own, **point.setting, **point.population.numbers}
        if {"width", "width_ratio"}.intersection(self.asked) and "width" in held:
            held["width"] = math.inf if held["width"] == "inf" else held["width"]
            held.setdefault("width_ratio", held["width"] / held["n"])
        for name in self.asked:
            if name not in held:
                raise NotApplicableError(f"{self._user.name} asks for {name}, which has no value here")
        return {**own, **{name: held[name] for name in self.asked}}

    def _call(self, trials: Trials, own: Values) -> list[tuple[Results, Shapes]]:
        arguments = self._arguments(trials, own)
        inputs = {name: OFFERED[name](trials) for name in self.wanted}
        each = (
            {name: batch[index] for name, batch in inputs.items()} | further
            for index, further in enumerate(self.further.values(trials, own))
        )
        return [_checked(self._user, self._user.call(**given, **arguments), self.layout) for given in each]

    def shapes(self, trials: Trials, own: Values) -> Shapes:
        return self._call(trials, own)[0][1]

    def coordinates(self) -> dict[str, list[Value]]:
        """Return the values along each of the function's own dimensions, over all points."""
        found = [self.layout, *(shapes for shapes in self.probed.values() if _dims(shapes) == _dims(self.layout))]
        return longest(axis[1:] for shapes in found for shape in shapes.values() for axis in shape if axis.name)

    def key(self, point: Point, own: Values) -> tuple[Any, ...]:
        """Return all that the shapes may depend on: the function's arguments, and the shapes of its inputs."""
        population = point.population
        sizes = (point.model.name, point.size, point.setting.get("width")) if self.of_model else ()
        return population.shape, sizes, *own.items(), *map(population.numbers.get, self.asked)

    def _room(self, point: Point, own: Values) -> Shapes:
        """Return the shapes at a point. Where they are not known, each vector has room for a side of the data."""
        found = self.probed.get(self.key(point, own), {})
        if _dims(found) == _dims(self.layout):
            return found
        side = max(point.population.n, point.population.p)
        return {
            name: tuple(axis if axis.name else Axis(max(axis.length, side)) for axis in shape)
            for name, shape in self.layout.items()
        }

    def compute(self, trials: Trials, /, **own: Any) -> Results:
        calls, room = self._call(trials, own), self._room(trials, own)
        found = self.probed.get(self.key(trials, own))
        for shapes in (shapes for _, shapes in calls if shapes != room):
            fits = _dims(shapes) == _dims(room)
            pairs = [pair for name in room for pair in zip(shapes[name], room[name], strict=True)] if fits else []
            if found is not None:
                fits &= all(a.length == b.length if found == room else a.length <= b.length for a, b in pairs)
            if not fits:
                raise ValueError(
                    f"{self._user.name} returned {_described(shapes)}, and not {_described(room)}; "
                    "its shape must not change between repeats"
                )
            for dim in (a.name for a, b in pairs if not begin_alike(a.values, b.values)):
                raise ValueError(f"{self._user.name} returned other values of {dim}; they must not depend on the draw")
        return {name: np.array([results[name] for results, _ in calls]) for name in room}

    def variables(self, model: Model) -> tuple[Variable, ...]:
        dims = {name: tuple(dim or _dimension(name, model) for dim in own) for name, own in _dims(self.layout).items()}
        plain = (Variable(name, name.replace("_", " "), own, tolerance=1e-6, floor=1e-6) for name, own in dims.items())
        return tuple(map(by_convention, plain))

    def lengths(self, point: Point, /, **own: Any) -> dict[str, int]:
        lengths: dict[str, int] = {}
        for name, shape in self._room(point, own).items():
            for axis in shape:
                dim = axis.name or _dimension(name, point.model)
                lengths[dim] = max(lengths.get(dim, 0), axis.length)
        return lengths

    def cost(self, point: Point, /, **own: Any) -> Cost:
        n, p, cost = point.population.n, point.population.p, Cost()
        floats = n * p * ("x" in self.wanted)
        if "matrix" in self.wanted:
            floats += point.size**2
        if "eigenvalues" in self.wanted:
            cost += reduction_cost(point.order)
        if "eigenvectors" in self.wanted:
            floats += 2 * point.size**2
            cost += Cost(3 * reduction_cost(point.size).seconds)
        if "features" in self.wanted and isinstance(width := point.setting.get("width"), int):
            floats += n * width
        # Room for the function to make two more arrays like each that it is given.
        return cost + Cost(1e-4 + 6e-9 * floats, 3 * floats) + self.further.cost(point, own)


@dataclass(frozen=True, eq=False, kw_only=True)
class UserMeasure(Measure):
    """A user's measure. `calls.asked` are the parameters of the data, the model or other measures that it takes."""

    calls: Calls

    def arguments(self, setting: Values) -> dict[str, Any]:
        return super().arguments(setting) | {name: setting[name] for name in self.calls.asked if name in setting}


def _given(user: UserFunction, provided: Collection[str], further: Any, functions: Any) -> UserMeasure:
    return user_measure(user, provided, further.given(functions))


def user_measure(user: UserFunction, provided: Collection[str], further: Any) -> UserMeasure:
    """Make a measure of a user's function, which is taken to give one number until it is probed.

    `provided` are the parameters that other parts declare.
    """
    offered = {*OFFERED, *further.names}
    asked = user.asked({*provided, *(one.name for one in further.parameters)} - offered)
    if not (asked or user.arguments.keys() & offered) and inspect.Parameter.empty in user.arguments.values():
        raise InputError(
            f"a measure's arguments are matched by name; {user.name} takes none of {', '.join(OFFERED)}, "
            "no input of a learner, and no parameter of the grid"
        )
    calls = Calls(user, asked, further)
    return UserMeasure(
        name=user.name,
        summary=user.name,
        variables=calls.variables,
        compute=calls.compute,
        cost=calls.cost,
        lengths=calls.lengths,
        parameters=(*further.parameters, *user.parameters(supplied=(*offered, *asked))),
        needs="matrix" if calls.of_model else "draw",
        is_random="rng" in calls.wanted or further.is_random,
        on_request=bool(further.parameters),
        check=further.check if further.names else None,
        given=partial(_given, user, provided, further),
        version=user.fingerprint,
        calls=calls,
    )
