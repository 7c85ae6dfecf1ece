"""Every built-in parameter, with what declares it."""

from functools import cache

from rmtsweep.data.generator import Generator
from rmtsweep.data.gmm import Gmm
from rmtsweep.data.population import common_parameters
from rmtsweep.data.stored import CLASSES
from rmtsweep.measures import MEASURES
from rmtsweep.models.registry import MODELS
from rmtsweep.parameters import Parameter


@cache
def built_in() -> dict[str, tuple[Parameter, str]]:
    """Each parameter, and the data, models or measures that have it."""
    owners: dict[str, tuple[Parameter, list[str]]] = {}
    declared = [
        *((f"data={source.name}", source({}, 0).parameters) for source in (Gmm, Generator)),
        ("stored data", (CLASSES,)),
        *((f"model={name}", model({}).parameters) for name, model in MODELS.items()),
        *((f"the measure {name}", measure.parameters) for name, measure in MEASURES.items()),
    ]
    for owner, parameters in declared:
        for parameter in parameters:
            owners.setdefault(parameter.name, (parameter, []))[1].append(owner)
    shared = {parameter.name for parameter in common_parameters()}
    return {
        name: (parameter, "all data" if name in shared else ", ".join(names))
        for name, (parameter, names) in owners.items()
    }
