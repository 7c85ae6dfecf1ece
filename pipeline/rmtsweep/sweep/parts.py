"""The source, the model and the measures that a config names, and the parameters that they declare."""

import inspect
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import InputError, NotApplicableError, unknown
from rmtsweep.core.parameters import Parameter, choice
from rmtsweep.data.population import Source
from rmtsweep.measures.custom import OFFERED, user_measure
from rmtsweep.measures.measure import Measure
from rmtsweep.models.model import KernelModel, Model
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES, built_in
from rmtsweep.user.function import UserFunction
from rmtsweep.user.library import Library

Section = Mapping[str, Any]


def _data_section(section: Section, library: Library) -> dict[str, Any]:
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


class Sources:
    """The sources of a run, each set up once however many sweeps and cases name it. `library` has its functions."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._made: dict[str, tuple[Source, dict[str, Any]]] = {}

    def get(self, section: Section, seed: int) -> tuple[Source, dict[str, Any]]:
        """A source, and its section as an archive keeps it."""
        data = _data_section(section, self.library)
        kind = SOURCES[data["name"]]
        kept = {key: value for key, value in data.items() if key not in kind.transient}
        key = repr([seed, sorted(kept.items()), [id(data.get(name)) for name in kind.transient]])
        if key not in self._made:
            options = {name: value for name, value in data.items() if name != "name"}
            if "function" in options:
                options["function"] = self.library.functions[options["function"]]
            self._made[key] = kind(options, seed), kept
        return self._made[key]


def function_parameters() -> list[str]:
    return [name for name, (one, _) in built_in().items() if one.takes_function or name == "activation"]


def named_functions(values: Section, library: Library) -> dict[str, Any]:
    """Values of parameters, with each that is a function, or a reference to one, as its name."""
    named = dict(values)
    for name in named.keys() & function_parameters():
        raw = named[name]
        named[name] = [library.name(one) for one in raw] if isinstance(raw, list) else library.name(raw)
    return named


def functions_for(
    parameters: Iterable[Parameter], chosen: Mapping[str, list[Any]], library: Library
) -> dict[str, UserFunction]:
    """The user's functions that are chosen for any of these parameters."""
    names = [name for parameter in parameters for name in chosen.get(parameter.name, ())]
    return {name: function for name, function in sorted(library.functions.items()) if name in names}


def identity_of(source: Source) -> dict[str, Any]:
    return {"name": source.name, **source.identity}


def model_of(section: Section, chosen: Mapping[str, list[Any]], library: Library) -> Model:
    for key in section.keys() - {"name"}:
        raise InputError(f"unknown key 'model.{key}'; a model's parameters go under grid, as in grid.{key}")
    kind = MODELS[choice(MODELS)("model", section["name"])]
    return kind(functions_for(kind({}).parameters, chosen, library))


def _suits(measure: Measure, model: Model) -> bool:
    return measure.needs != "kernel" or isinstance(model, KernelModel)


def measures_of(names: Sequence[Any], library: Library) -> dict[str, Measure]:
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
    return {name: measure for name, measure in available.items() if name in asked}


def check_suited(measures: Mapping[str, Measure], models: Sequence[Model]) -> None:
    for name, measure in measures.items():
        if not any(_suits(measure, model) for model in models):
            raise InputError(f"the measure {name} needs a kernel model, and model={models[0].name} is none")


def for_model(measure: Measure, model: Model) -> Measure:
    """The measure itself, or one that is never applicable if the model cannot give it."""
    if _suits(measure, model):
        return measure
    reason = f"{measure.name} needs a kernel model, and {model.name} is none"

    def compute(*_: Any, **__: Any) -> Any:
        raise NotApplicableError(reason)

    nothing: Any = {"variables": lambda _: (), "cost": lambda *_, **__: Cost(), "lengths": lambda *_, **__: {}}
    return replace(measure, compute=compute, needs="draw", **nothing)


def _standing() -> dict[str, Measure]:
    return {name: measure for name, measure in MEASURES.items() if not measure.on_request}


def parameters_of(source: Source, model: Model, measures: Mapping[str, Measure]) -> dict[str, Parameter]:
    """In the archive's order: the built-in ones as declared, then the user's by name."""
    # A kernel model always has the clustering parameters, so that adding that measure later moves no cell.
    relevant = [*(_standing().values() if isinstance(model, KernelModel) else ()), *measures.values()]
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


def check_names(
    model: Model, measures: Mapping[str, Measure], parameters: Collection[str], axes: Sequence[str]
) -> None:
    """A user's name may not be that of any array that this archive has, or may come to have."""
    taken = ["status", "seconds", "repeat", "seed", *{"data", "model", *axes}, *(built_in().keys() | set(parameters))]
    for name, measure in {**_standing(), **measures}.items():
        variables = measure.variables(model)
        taken += [variable.name for variable in variables] + [f"{name}_{part}" for part in ("status", "digest", "note")]
    for name, times in Counter(taken).items():
        if times > 1 or name.endswith("_index"):
            raise InputError(f"the archive keeps the name {name!r} for itself; rename your function or its argument")
