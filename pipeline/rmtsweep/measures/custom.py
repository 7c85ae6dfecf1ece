"""A measure that the user wrote: one number from each trial."""

from collections.abc import Callable

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.variables import Variable
from rmtsweep.linalg.matrices import reduction_cost
from rmtsweep.measures.measure import Measure, Point, Results, Trials
from rmtsweep.user.function import UserFunction, checked_array

# What a function may ask for by the name of an argument, for a whole batch.
OFFERED: dict[str, Callable[[Trials], Array | list[np.random.Generator]]] = {
    "x": lambda trials: trials.draws.x.copy(),
    "labels": lambda trials: np.tile(trials.population.labels, (len(trials.draws), 1)),
    "matrix": lambda trials: trials.matrices.dense(),
    "eigenvalues": lambda trials: trials.matrices.spectrum(),
    "rng": lambda trials: [
        trials.draws.stream(index, "measure", **trials.population.stream_key) for index in range(len(trials.draws))
    ],
}


def user_measure(user: UserFunction) -> Measure:
    wanted = [name for name in OFFERED if name in user.arguments]

    def compute(trials: Trials, **parameters: object) -> Results:
        inputs = {name: OFFERED[name](trials) for name in wanted}
        results = [
            user.call(**{name: batch[index] for name, batch in inputs.items()}, **parameters)
            for index in trials.draws.each()
        ]
        return {user.name: np.array([checked_array(user, one, (), "a measure returns one number") for one in results])}

    def cost(point: Point, **parameters: object) -> Cost:
        population, size = point.population, point.model.size(point.population)
        # Room for the function to make two more arrays like each that it is given.
        floats = 3 * (population.n * population.p * ("x" in wanted) + size**2 * ("matrix" in wanted))
        return Cost(1e-4 + 2e-9 * floats, floats) + (reduction_cost(point.order) if "eigenvalues" in wanted else Cost())

    return Measure(
        name=user.name,
        summary=user.name,
        variables=lambda model: (Variable(user.name, user.name.replace("_", " "), tolerance=1e-6, floor=1e-6),),
        compute=compute,
        cost=cost,
        parameters=user.parameters(supplied=OFFERED),
        needs="matrix" if {"matrix", "eigenvalues"} & set(wanted) else "draw",
        version=user.fingerprint,
    )
