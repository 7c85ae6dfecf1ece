"""A merged config, validated into a sweep."""

import inspect
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Declared, Manifest, Request, Stored
from rmtsweep.config.axes import build_grid
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.grid import Grid, check_size
from rmtsweep.core.parameters import Parameter, choice, whole
from rmtsweep.core.streams import NUMERICS_VERSION, probe
from rmtsweep.data.population import Source
from rmtsweep.measures.custom import OFFERED, user_measure
from rmtsweep.measures.measure import Measure
from rmtsweep.models.model import KernelModel, Model
from rmtsweep.sweep.costs import Costs
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES, built_in
from rmtsweep.trial.study import Study
from rmtsweep.user.library import Library


@dataclass(frozen=True, eq=False)
class Sweep:
    """One grid asked for. `data` is its config's section, and `functions` the fingerprints of the user's in use."""

    studies: list[Study]
    grid: Grid
    repeats: int
    parameters: dict[str, Parameter]
    data: dict[str, Any]
    cluster: dict[str, Any]
    library: Library
    functions: dict[str, str]

    @cached_property
    def costs(self) -> list[Costs]:
        return [Costs(study) for study in self.studies]

    def config(self) -> dict[str, Any]:
        """The resolved config: plain values that decide the numbers, with functions by name only."""
        return {
            "data": self.data,
            "model": {"name": self.studies[0].model.name},
            "grid": self.grid.as_config(),
            "repeats": self.repeats,
            "seed": self.studies[0].seed,
            "measures": list(self.studies[0].measures),
        }

    def manifest(self, location: Location) -> Manifest:
        """That of an archive at this location which holds this sweep alone."""
        [study], [costs], grid, config = self.studies, self.costs, self.grid, self.config()
        if "path" in self.data:
            config["data"] = self.data | {"path": location.portable(self.data["path"])}
        declared, automatic = {}, {}
        for name, values in grid.values.items():
            parameter = self.parameters[name]
            # Trials without the user's function do not depend on its parameter, so they add no value to its axis.
            fill = values[0] if parameter.user and parameter.default not in values else parameter.default
            declared[name] = Declared(parameter.meaning, fill, parameter.user, parameter.instead_of)
            if parameter.automatic and values == ("auto",):
                points = (study.point(one, setting) for one in costs.examples for setting in costs.settings)
                if len(numbers := set(map(parameter.automatic, points))) == 1:
                    [automatic[name]] = numbers
        lengths: dict[str, set[int]] = {}
        for cost in (cost for each in costs.by_shape.values() for cost in each):
            for dim, met in cost.lengths.items():
                lengths.setdefault(dim, set()).update(met)
        return Manifest(
            identity={
                "seed": study.seed,
                "data": study.source.name,
                **{f"data.{key}": value for key, value in study.source.identity.items()},
                "model": study.model.name,
                "numerics": NUMERICS_VERSION,
                "streams": probe(),
            },
            functions=self.functions,
            grid=grid,
            declared=declared,
            automatic=automatic,
            repeats=self.repeats,
            measures={name: Stored(one.variables(study.model), one.per_point) for name, one in study.measures.items()},
            lengths={dim: (min(met), max(met)) for dim, met in lengths.items()},
            requests=(Request(grid, grid, self.repeats, tuple(study.measures)),),
            config=config,
        )


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _data(section: Mapping[str, Any], library: Library) -> dict[str, Any]:
    kind = SOURCES[choice(SOURCES)("data", section["name"])]
    data = {key: value for key, value in section.items() if value is not None}
    for key in data.keys() - {"name", *kind.options}:
        others = [f"data={name}" for name, source in SOURCES.items() if key in source.options]
        if others:
            raise InputError(f"data={kind.name} has no data.{key}; it belongs to {', '.join(others)}")
        if key in built_in():
            raise InputError(f"unknown key 'data.{key}'. Did you mean 'grid.{key}'?")
        raise unknown("key", f"data.{key}", [f"data.{name}" for name in kind.options])
    if "path" in data:
        data["path"] = str(Path(str(data["path"])).expanduser().absolute())
    if "function" in data:
        reference = data["function"]
        data["function"] = reference if str(reference) in library.functions else library.add(reference)
    return data


def _source(data: Mapping[str, Any], library: Library, seed: int) -> Source:
    options = dict(data)
    if "function" in options:
        options["function"] = library.functions[options["function"]]
    return SOURCES[options.pop("name")](options, seed)


def _model(section: Mapping[str, Any], activations: list[Any], library: Library) -> Model:
    for key in section.keys() - {"name"}:
        raise InputError(f"unknown key 'model.{key}'; a model's parameters go under grid, as in grid.{key}")
    own = {name: function for name, function in sorted(library.functions.items()) if name in activations}
    return MODELS[choice(MODELS)("model", section["name"])](own)


def _measures(names: list[Any], library: Library, model: Model) -> dict[str, Measure]:
    own = {name: function for name, function in sorted(library.functions.items()) if name in names}
    for name in own.keys() & MEASURES.keys():
        raise InputError(f"your measure {name!r} has the name of a built-in one; rename it")
    for name, function in own.items():
        if not function.arguments.keys() & OFFERED.keys() and inspect.Parameter.empty in function.arguments.values():
            raise InputError(f"a measure's arguments are matched by name; {name} takes none of {', '.join(OFFERED)}")
    available = MEASURES | {name: user_measure(function) for name, function in own.items()}
    asked = {choice(available)("measure", name) for name in names}
    if not asked:
        raise InputError("measures is empty")
    for name in asked:
        if available[name].needs == "kernel" and not isinstance(model, KernelModel):
            raise InputError(f"the measure {name} needs a kernel model, and model={model.name} is none")
    return {name: measure for name, measure in available.items() if name in asked}


def _parameters(source: Source, model: Model, measures: Mapping[str, Measure]) -> dict[str, Parameter]:
    """In the archive's order: the built-in ones as declared, then the user's by name."""
    # A kernel model always has the clustering parameters, so that adding that measure later moves no cell.
    relevant = [*(MEASURES.values() if isinstance(model, KernelModel) else ()), *measures.values()]
    settings = [*model.parameters, *(parameter for measure in relevant for parameter in measure.parameters)]
    of_data = {parameter.name for parameter in source.parameters}
    parameters: dict[str, Parameter] = {}
    for parameter in [*source.parameters, *settings]:
        name, first = parameter.name, parameters.setdefault(parameter.name, parameter)
        # Two activations or measures may share a parameter on which they agree.
        clash = first is not parameter and (name in of_data or first.default != parameter.default or not first.user)
        if clash and (parameter.user or first.user):
            raise InputError(f"{name}, an {(parameter if parameter.user else first).meaning}, is taken; rename it")
    return dict(sorted(parameters.items(), key=lambda item: item[0] if item[1].user else ""))


def _check_keys(section: Mapping[str, Any], parameters: Collection[str], source: Source, model: Model) -> None:
    for name in section:
        if name in parameters:
            continue
        if name in built_in():
            raise InputError(
                f"data={source.name} with model={model.name} has no grid.{name}; it belongs to {built_in()[name][1]}"
            )
        raise unknown("parameter in grid:", name, parameters)


def _check_names(study: Study, parameters: Collection[str]) -> None:
    """A user's name may not be that of any array that this archive has, or may come to have."""
    taken = ["status", "seconds", "repeat", "data", "model", "seed", *(built_in().keys() | set(parameters))]
    for name, measure in {**MEASURES, **study.measures}.items():
        variables = measure.variables(study.model)
        taken += [variable.name for variable in variables] + [f"{name}_{part}" for part in ("status", "digest", "note")]
    for name, times in Counter(taken).items():
        if times > 1 or name.endswith("_index"):
            raise InputError(f"the archive keeps the name {name!r} for itself; rename your function or its argument")


def _default_measures(source: Source, model: Model, section: Mapping[str, Any]) -> list[str]:
    deciding = [parameter for parameter in source.parameters if parameter.name in ("k", "classes")]
    [(name, values)] = build_grid(section, deciding).values.items()
    classes = any(source.class_count({name: value}) > 1 for value in values)
    return ["spectrum", "clustering"] if classes and isinstance(model, KernelModel) else ["spectrum"]


def build_sweep(config: Mapping[str, Any], library: Library, inherited: Collection[str] = ()) -> Sweep:
    """Validate all but the points themselves. `inherited` grid keys are dropped if nothing takes them now."""
    seed, repeats = whole(0)("seed", config["seed"]), whole(0)("repeats", config["repeats"])
    section = dict(config["grid"])
    if "activation" in section:
        raw = section["activation"]
        section["activation"] = [library.name(one) for one in raw] if isinstance(raw, list) else library.name(raw)
    activations = listed(section.get("activation"))
    model = _model(config["model"], activations, library)
    data = _data(config["data"], library)
    source = _source(data, library, seed)
    names = _default_measures(source, model, section) if config["measures"] is None else listed(config["measures"])
    measures = _measures([library.name(name) for name in names], library, model)
    if not repeats and not any(measure.per_point for measure in measures.values()):
        raise InputError("repeats=0 computes nothing without the measure theory")

    parameters = _parameters(source, model, measures)
    section = {name: value for name, value in section.items() if name in parameters or name not in inherited}
    _check_keys(section, parameters, source, model)
    grid = build_grid(section, list(parameters.values()))
    study = Study(seed, source, model, measures, grid)
    _check_names(study, parameters)
    check_size(grid.size * max(repeats, 1), "the grid")
    used = [*activations, *measures, data.get("function")]
    functions = {name: function.fingerprint for name, function in library.functions.items() if name in used}
    data = {key: value for key, value in data.items() if key not in source.transient}
    return Sweep([study], grid, repeats, parameters, data, config["cluster"], library, functions)
