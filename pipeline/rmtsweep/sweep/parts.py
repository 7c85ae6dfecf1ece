"""The source, the model and the measures that a config names, and the parameters that they declare."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rmtsweep.archive.configs import with_path
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import InputError, NotApplicableError, unknown
from rmtsweep.core.parameters import Parameter, choice, listed
from rmtsweep.data.population import Source
from rmtsweep.learning.inputs import LearnerInputs
from rmtsweep.measures.clustering import CLUSTERING
from rmtsweep.measures.custom import OFFERED, UserMeasure, user_measure
from rmtsweep.measures.measure import Measure
from rmtsweep.models.function import FunctionModel, function_model
from rmtsweep.models.model import KernelModel, Model
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES, built_in
from rmtsweep.user.function import UserFunction
from rmtsweep.user.library import Library

Section = Mapping[str, Any]
# The keys of a `data` or `model` section that name a function.
FUNCTION_KEYS = ("function", "covariance")
OWN_PREDICTIONS = ("predicted_accuracy", "predicted_alignment", "predicted_top_eigenvalues")


def _with_names(section: Section, library: Library) -> dict[str, Any]:
    """Return a section with each of its functions loaded, and replaced by its name."""
    references = {key: section[key] for key in FUNCTION_KEYS if section.get(key) is not None}
    names = {key: one if str(one) in library.functions else library.add(one) for key, one in references.items()}
    return {**section, **names}


def named_models(config: Section, library: Library) -> dict[str, Any]:
    """Return a config or a case, with each function that is a model as its name."""
    named = dict(config)
    if "model" in config:
        sections = [_with_names(section, library) for section in listed(config["model"])]
        named["model"] = sections if isinstance(config["model"], list) else sections[0]
    return named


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
    return _with_names(with_path(data, lambda path: str(Path(str(path)).expanduser().absolute())), library)


class Sources:
    """The sources of a run, each set up once however many sweeps and cases name it. `library` has its functions."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self._made: dict[str, tuple[Source, dict[str, Any]]] = {}

    def get(self, section: Section, seed: int) -> tuple[Source, dict[str, Any]]:
        """Return a source, and its section as an archive keeps it."""
        data = _data_section(section, self.library)
        kind = SOURCES[data["name"]]
        kept = {key: value for key, value in data.items() if key not in kind.transient}
        key = repr([seed, sorted(kept.items()), [id(data.get(name)) for name in kind.transient]])
        if key not in self._made:
            options = {name: value for name, value in data.items() if name != "name"}
            options |= {name: self.library.functions[options[name]] for name in FUNCTION_KEYS if name in options}
            self._made[key] = kind(options, seed), kept
        return self._made[key]


def function_parameters() -> list[str]:
    return [name for name, (one, _) in built_in().items() if one.takes_function]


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
    """Return the user's functions that are chosen for any of these parameters."""
    names = [name for parameter in parameters for name in chosen.get(parameter.name, ())]
    return {name: function for name, function in sorted(library.functions.items()) if name in names}


def identity_of(source: Source) -> dict[str, Any]:
    return {"name": source.name, **source.identity}


def model_of(section: Section, chosen: Mapping[str, list[Any]], library: Library, source: Source) -> Model:
    """Build the model of a section whose function, if it has one, is named."""
    is_own = section["name"] == "function"
    for key in section.keys() - {"name", *(["function"] if is_own else [])}:
        raise InputError(f"unknown key 'model.{key}'; a model's parameters go under grid, as in grid.{key}")
    if is_own:
        if section.get("function") is None:
            raise InputError("name your function as the model, as in model=FILE.py:NAME")
        return function_model(library.functions[section["function"]], [one.name for one in source.parameters])
    kind = MODELS[choice(MODELS)("model", section["name"])]
    return kind(functions_for(kind({}).parameters, chosen, library))


def _suits(measure: Measure, model: Model) -> bool:
    if measure.needs == "built-in kernel":
        return isinstance(model, KernelModel)
    if measure.needs == "covariance":
        return not isinstance(model, KernelModel)
    return measure.needs != "kernel" or model.embeds


def _needed(measure: Measure) -> str:
    at_new_samples = "a kernel with values at new samples (a built-in one, or your function of x and z)"
    return at_new_samples if measure.needs == "built-in kernel" else f"a {measure.needs} model"


def measures_of(names: Sequence[Any], library: Library, declared: Iterable[Parameter]) -> dict[str, Measure]:
    """Look up or build the measures of these names. `declared` has the parameters of the sources and the models."""
    own = {name: function for name, function in sorted(library.functions.items()) if name in names}
    for name in own.keys() & MEASURES.keys():
        raise InputError(f"your measure {name!r} has the name of a built-in one; rename it")
    further = {name: LearnerInputs(function) for name, function in own.items()}
    of_measures = [one for name in own for one in own[name].parameters(supplied=(*OFFERED, *further[name].names))]
    provided = {one.name for one in (*declared, *CLUSTERING.parameters)}
    provided |= {one.name for one in of_measures if one.default is not None}
    available = MEASURES | {name: user_measure(function, provided, further[name]) for name, function in own.items()}
    asked = {choice(available)("measure", name) for name in names}
    if not asked:
        raise InputError("measures is empty")
    return {name: measure for name, measure in available.items() if name in asked}


def check_suited(measures: Mapping[str, Measure], models: Sequence[Model]) -> None:
    for name, measure in measures.items():
        if not any(_suits(measure, model) for model in models):
            raise InputError(f"the measure {name} needs {_needed(measure)}, and model={models[0].name} is none")


def for_model(measure: Measure, model: Model) -> Measure:
    """Return the measure itself, or one that is never applicable if the model cannot give it."""
    if _suits(measure, model):
        return measure
    reason = f"{measure.name} needs {_needed(measure)}, and {model.name} is none"

    def compute(*_: Any, **__: Any) -> Any:
        raise NotApplicableError(reason)

    nothing: Any = {"variables": lambda _: (), "cost": lambda *_, **__: Cost(), "lengths": lambda *_, **__: {}}
    return replace(measure, compute=compute, needs="draw", **nothing)


def _standing() -> dict[str, Measure]:
    return {name: measure for name, measure in MEASURES.items() if not measure.on_request}


def parameters_of(source: Source, model: Model, measures: Mapping[str, Measure]) -> dict[str, Parameter]:
    """Return a study's parameters in the archive's order: the built-in ones as declared, then the user's by name."""
    # A kernel model always has the clustering parameters, so that adding that measure later moves no cell.
    relevant = [*(_standing().values() if model.embeds else ()), *measures.values()]
    settings = [*model.parameters, *(parameter for measure in relevant for parameter in measure.parameters)]
    usual = source.defaults
    settings = [
        replace(one, default=usual[one.name]) if one.name in usual and not one.user else one for one in settings
    ]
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
    """Refuse a user's name that is that of any array which this archive has, or may come to have."""
    taken = ["status", "seconds", "repeat", "seed", *{"data", "model", *axes}, *(built_in().keys() | set(parameters))]
    for name, measure in {**_standing(), **measures}.items():
        variables = measure.variables(model)
        if isinstance(model, FunctionModel) and name not in measures and measure.per_point:
            # The theory has nothing to say of a user's model, so the user's own may take its names.
            variables = tuple(one for one in variables if one.name not in OWN_PREDICTIONS)
        taken += [variable.name for variable in variables] + [f"{name}_{part}" for part in ("status", "digest", "note")]
    for dim in {dim for one in measures.values() if isinstance(one, UserMeasure) for dim in one.calls.coordinates()}:
        if dim in taken or dim.endswith("_index"):
            raise InputError(f"the archive keeps the name {dim!r} for itself; rename that dimension of your measure")
    for name, times in Counter(taken).items():
        if times > 1 or name.endswith("_index"):
            raise InputError(f"the archive keeps the name {name!r} for itself; rename your function or its argument")
