"""Every built-in source, model, measure and parameter. Each part registers itself when its module is imported."""

import importlib
import pkgutil
from typing import Any

from rmtsweep import data, learning, measures, models
from rmtsweep.core.parameters import Parameter
from rmtsweep.data.population import SOURCES
from rmtsweep.measures.measure import MEASURES
from rmtsweep.models.model import MODELS

__all__ = ["MEASURES", "MODELS", "SOURCES", "built_in"]

for package in (data, models, measures, learning):
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")

registries: tuple[dict[str, Any], ...] = SOURCES, MODELS
for registry in registries:
    # The first to declare a parameter gives its default, so their order must not be that of the imports.
    ordered = sorted(registry.items(), key=lambda item: item[1].__module__)
    registry.clear()
    registry.update(ordered)


def built_in() -> dict[str, tuple[Parameter, str]]:
    """Return each built-in parameter, and the names of the data, models or measures that have it."""
    declared = {
        **{f"data={name}": source.declared() for name, source in SOURCES.items()},
        **{f"model={name}": model({}).parameters for name, model in MODELS.items()},
        **{f"the measure {name}": measure.parameters for name, measure in MEASURES.items()},
    }
    owners: dict[str, tuple[Parameter, list[str]]] = {}
    for owner, parameters in declared.items():
        for parameter in parameters:
            owners.setdefault(parameter.name, (parameter, []))[1].append(owner)
    all_data = [f"data={name}" for name in SOURCES]
    return {name: (one, "all data" if names == all_data else ", ".join(names)) for name, (one, names) in owners.items()}
