"""A config, validated into a sweep."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rmtsweep.archive import path_cells
from rmtsweep.archive.configs import source_label, with_sources
from rmtsweep.archive.manifest import StoredMeasure
from rmtsweep.checks.shapes import Probing, probe
from rmtsweep.config.axes import Known, build_grid, spelled
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.grid import Grid, check_size, interleaved
from rmtsweep.core.parameters import Parameter, Value, listed, spelled_values, whole
from rmtsweep.data.population import Source
from rmtsweep.measures.custom import UserMeasure
from rmtsweep.measures.measure import Measure, with_implied
from rmtsweep.models.model import Model
from rmtsweep.models.precomputed import source_for
from rmtsweep.sweep import parts
from rmtsweep.sweep.adaptive import parse_rule
from rmtsweep.sweep.cases import SECTIONS, Case, cases_of, check_distinct, joined, own_values, section_of
from rmtsweep.trial.catalogue import built_in
from rmtsweep.trial.costs import Costs
from rmtsweep.trial.study import Study

USUAL_MEASURES = ("spectrum", "clustering")


def _with_path_values(
    measures: Mapping[str, Measure], path_values: Mapping[str, Sequence[float]]
) -> dict[str, Measure]:
    values = {dim: tuple(own) for dim, own in path_values.items()}
    return {name: replace(measure, path_values=values) for name, measure in measures.items()}


@dataclass(frozen=True, eq=False)
class Sweep:
    """What one config asks for. It has a study for each case, source and model, in the order of its grid.

    `repeats` is the least number if there is a rule `until`. `sources` has the section and the identity of each source,
    by its label, and `functions` the fingerprint of each of the user's that is in use. `config` is the resolved config:
    plain values that decide the numbers, with functions by name only. `path_values` has those that it asks of each
    path; its studies may compute more. `code` has the text of each function.
    """

    studies: list[Study]
    grid: Grid
    repeats: int
    until: dict[str, Any] | None
    parameters: dict[str, Parameter]
    measures: dict[str, StoredMeasure]
    sources: dict[str, dict[str, Any]]
    functions: dict[str, str]
    config: dict[str, Any]
    path_values: dict[str, list[float]]
    code: dict[str, str]

    @cached_property
    def costs(self) -> list[Costs]:
        return [Costs(study) for study in self.studies]

    def beside(self, held: Mapping[str, Sequence[float]]) -> "Sweep":
        """Return this sweep for an archive that holds these values of each path.

        A trial computes them too, as that costs little and finishes the cell for every request.
        """
        asked = {dim: [spelled(one, held.get(dim, ())) for one in own] for dim, own in self.path_values.items()}
        every = {dim: sorted({*own, *held.get(dim, ())}) for dim, own in asked.items()}
        studies = [replace(study, measures=_with_path_values(study.measures, every)) for study in self.studies]
        return replace(self, studies=studies, path_values=asked)


@dataclass(frozen=True)
class Inherited:
    """The keys of `grid` that come from an archive and were not typed. They are dropped if nothing takes them now.

    `source` names the archive's source if it has just one. Its defaults do not bind the sources compared with it.
    """

    keys: Collection[str] = ()
    source: str | None = None


def _labelled_sources(made: Sequence[tuple[Source, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    distinct = list({repr(parts.identity_of(source)): (source, section) for source, section in made}.values())
    sources: dict[str, dict[str, Any]] = {}
    for source, section in distinct:
        label = source_label(section, [other for one, other in distinct if one is not source], [*sources])
        sources[label] = {"config": section, "identity": parts.identity_of(source)}
    return sources


def _default_measures(combinations: Sequence[tuple[Case, Source, Model]], section: Mapping[str, Any]) -> list[str]:
    for case, source, model in combinations:
        deciding = [parameter for parameter in source.parameters if parameter.name in ("k", "classes")]
        grid = build_grid({**section, **case}, deciding)
        if model.embeds and any(source.class_count(grid.point(at)) > 1 for at in range(grid.size)):
            return list(USUAL_MEASURES)
    return ["spectrum"]


def _unused(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """Return each parameter as it stands in a study that does not have it, where it changes nothing."""
    declared = {name: one for name, (one, _) in built_in().items()}
    return {name: replace(one, default=declared.get(name, one).default, user=False) for name, one in parameters.items()}


def _check_keys(keys: Collection[str], parameters: Collection[str], owners: str, where: str) -> None:
    for name in keys:
        if name not in parameters and name in built_in():
            raise InputError(f"{owners} has no grid.{name}; it belongs to {built_in()[name][1]}")
        if name not in parameters:
            raise unknown(f"parameter in {where}:", name, parameters)


def _stored(measures: Mapping[str, Measure], studies: Sequence[Study]) -> dict[str, StoredMeasure]:
    stored = {}
    for name, measure in measures.items():
        variables = {one.name: one for study in studies for one in study.measures[name].variables(study.model)}
        marks = [path_cells.marks(name, one.name) for one in measure.parameters if one.is_path]
        coordinates = measure.calls.coordinates() if isinstance(measure, UserMeasure) else {}
        stored[name] = StoredMeasure((*variables.values(), *marks), measure.per_point, measure.version, coordinates)
    return stored


def _check_populations(study: Study) -> None:
    for measure in study.measures.values():
        if measure.check:
            own = study.grid.restricted(parameter.name for parameter in measure.parameters)
            for population, index in itertools.product(range(study.populations.size), range(own.size)):
                measure.check(study.population(population), **measure.arguments(own.point(index)))


class _Builder:
    """The steps from a config to its sweep. `combinations` has the case, source and model of each study."""

    def __init__(self, config: Mapping[str, Any], sources: parts.Sources, inherited: Inherited | None) -> None:
        self.library, self.inherited = sources.library, inherited
        self.config = config = parts.named_models(config, self.library)
        self.seed = whole(0, most=math.inf)("seed", config["seed"])
        self.section = parts.named_functions(config["grid"], self.library)
        self.cases = [
            parts.named_functions(parts.named_models(case, self.library), self.library) for case in cases_of(config)
        ]
        self.chosen = {
            name: [one for values in (self.section, *self.cases) for one in listed(values.get(name))]
            for name in parts.function_parameters()
        }
        self.combinations: list[tuple[Case, Source, Model]] = []
        self._sources, made = sources, []
        for case in self.cases or [{}]:
            for data, model in itertools.product(*(listed(case.get(key, config[key])) for key in SECTIONS)):
                made.append(sources.get(data, self.seed))
                built = parts.model_of(model, self.chosen, self.library, made[-1][0])
                self.combinations.append((case, source_for(built, made[-1][0]), built))
        if not made:
            raise InputError("data and model each need at least one value")
        self.sources = _labelled_sources(made)

    def label(self, source: Source) -> str:
        return next(label for label, one in self.sources.items() if one["identity"] == parts.identity_of(source))

    def measures(self) -> dict[str, Measure]:
        names = self.config["measures"]
        names = _default_measures(self.combinations, self.section) if names is None else listed(names)
        declared = [one for _, source, model in self.combinations for one in (*source.parameters, *model.parameters)]
        measures = parts.measures_of(with_implied([self.library.name(name) for name in names]), self.library, declared)
        for name, measure in measures.items():
            if measure.given:
                measures[name] = measure.given(parts.functions_for(measure.parameters, self.chosen, self.library))
        if self.inherited is None or self.inherited.source is not None:
            parts.check_suited(measures, [model for _, _, model in self.combinations])
        return measures

    def take_paths(self, parameters: Sequence[Parameter]) -> dict[str, list[Any]]:
        """Remove the parameters that are paths from the section `grid`, and return their values."""
        for name in (one.name for one in parameters for case in self.cases if one.name in case):
            raise InputError(f"a case cannot set {name}, whose values are all computed at once; set grid.{name}")
        values = build_grid(self.section, parameters).values
        self.section = {name: value for name, value in self.section.items() if name not in values}
        return {name: list(own) for name, own in values.items()}

    def drop_inherited(self, parameters: Collection[str]) -> None:
        keys, source = (self.inherited.keys, self.inherited.source) if self.inherited else ((), None)
        stale = {name for name in keys if name not in parameters}
        first = next((one for _, one, _ in self.combinations if one.name == source), None)
        if first is not None and len(self.sources) > 1:
            stale |= {
                one.name for one in first.parameters if one.name in keys and self.section[one.name] == one.default
            }
        self.section = {name: value for name, value in self.section.items() if name not in stale}
        for case in self.cases if self.inherited and "cases" in keys else ():
            for name in own_values(case).keys() - set(parameters):
                del case[name]

    def grids(self, declared: Sequence[dict[str, Parameter]], every: dict[str, Parameter], known: Known) -> list[Grid]:
        """Return the grid of each study, with its source and model as parameters."""
        data = ", ".join(dict.fromkeys(source.name for _, source, _ in self.combinations))
        models = ", ".join(dict.fromkeys(model.name for _, _, model in self.combinations))
        _check_keys(self.section, every, f"data={data} with model={models}", "grid")
        unused, grids = _unused(every), []
        for (case, source, model), own in zip(self.combinations, declared, strict=True):
            # A case may set what only one of the models that it is crossed with has.
            of_case = [one for other, one in zip(self.combinations, declared, strict=True) if other[0] is case]
            allowed = (
                every if self.inherited and "cases" in self.inherited.keys else {key for one in of_case for key in one}
            )
            _check_keys(own_values(case), allowed, f"a case of data={source.name} with model={model.name}", "a case")
            grid = build_grid(section_of(case, self.section, every), list((unused | own).values()), known)
            grids.append(replace(grid, values={"data": (self.label(source),), "model": (model.name,), **grid.values}))
        return grids

    def labels(self, grids: Sequence[Grid]) -> dict[str, list[str]]:
        """Return the values of each labelled axis."""
        labels, step = dict[str, list[str]](), len(grids) // max(len(self.cases), 1)
        for case, grid in zip(self.cases, grids[::step], strict=False):
            values = {name: held[0] for name, held in grid.values.items() if name in case}
            labels.setdefault("case", []).append(str(case.get("name", spelled_values(values))))
        models = len(listed(self.config["model"]))
        if isinstance(self.config["data"], list):
            labels["data"] = [grid.values["data"][0] for grid in grids[:step:models]]
        if isinstance(self.config["model"], list):
            labels["model"] = [grid.values["model"][0] for grid in grids[:models]]
        for axis, own in labels.items():
            check_distinct("cases" if axis == "case" else axis, own)
        return labels

    def resolved(self, grid: Grid, grids: Sequence[Grid]) -> dict[str, Any]:
        """Return the config's data, model, cases and grid, in the one spelling that each value has."""
        typed, step = self.config, len(grids) // max(len(self.cases), 1)
        free = {name: value for name, value in grid.as_config().items() if name not in (*grid.tied, *SECTIONS)}
        if self.cases:
            del free["case"]
        config = {"data": typed["data"], "model": typed["model"]}
        config["grid"] = free | {name: self.section[name] for name in grid.tied if name in self.section}
        for case, own in zip(self.cases, grids[::step], strict=False):
            config.setdefault("cases", []).append(case | {name: own.values[name][0] for name in own_values(case)})
        unused = config.pop("data") if all("data" in case for case in self.cases or [{}]) else None
        config = with_sources(config, lambda section: self._sources.get(section, self.seed)[1])
        if unused is not None:
            # It is the source of later cases that name none. It is not opened, so only its plain settings are kept.
            plain = {key: value for key, value in unused.items() if isinstance(value, Value)}
            config["data"] = {key: value for key, value in plain.items() if key not in parts.FUNCTION_KEYS}
        return config


def build_sweep(
    config: Mapping[str, Any],
    sources: parts.Sources,
    inherited: Inherited | None = None,
    known: Known | None = None,
    probing: Probing | None = None,
) -> Sweep:
    """Build a config's sweep, and validate all but its points. `known` has the values that the archive holds."""
    builder = _Builder(config, sources, inherited)
    measures = builder.measures()
    declared = [parts.parameters_of(source, model, measures) for _, source, model in builder.combinations]
    first = {name: parameter for own in reversed(declared) for name, parameter in own.items()}
    path_values = builder.take_paths([parameter for parameter in first.values() if parameter.is_path])
    declared = [{name: one for name, one in own.items() if not one.is_path} for own in declared]
    measures = _with_path_values(measures, path_values)
    names = sorted(interleaved(declared), key=lambda name: name if first[name].user else "")
    parameters = {name: first[name] for name in names}
    builder.drop_inherited(parameters)

    grids = builder.grids(declared, parameters, known or {})
    labels, of_case = builder.labels(grids), {key for case in builder.cases for key in case}
    grid = joined(labels, grids, [*(["case"] if builder.cases else []), *SECTIONS, *names], of_case)
    # The points are checked one by one below.
    check_size(grid.size, "the grid")
    used = [
        *itertools.chain(*builder.chosen.values()),
        *measures,
        *grid.values["model"],
        *(one["config"].get(key) for one in builder.sources.values() for key in parts.FUNCTION_KEYS),
    ]
    functions = {name: function.fingerprint for name, function in sources.library.functions.items() if name in used}
    titles = itertools.product(*([f"{axis}={label}" for label in own] for axis, own in labels.items()))
    studies = []
    for (_, source, model), own, title in zip(builder.combinations, grids, titles, strict=True):
        suited = {name: parts.for_model(measure, model) for name, measure in measures.items()}
        studies.append(Study(builder.seed, source, model, suited, own.restricted(names), " ".join(title), functions))
    probe(studies, sources.library, probing or Probing(), config.get("cluster") or {})
    for study in studies:
        parts.check_names(study.model, study.measures, parameters, ["case"] if builder.cases else [])
        _check_populations(study)

    stored = _stored(measures, studies)
    until = parse_rule(config["repeats"], stored) if isinstance(config["repeats"], dict) else None
    repeats = until["min"] if until else whole(0)("repeats", config["repeats"])
    if not repeats and not any(measure.per_point for measure in measures.values()):
        raise InputError("repeats=0 computes nothing without the measure theory")
    trials = grid.size * max(until["max"] if until else repeats, 1)
    check_size(trials, "the grid")
    for dim, values in path_values.items():
        check_size(trials * len(values), f"counting one for each value of {dim}, the grid")
    resolved = builder.resolved(grid, grids)
    resolved |= {"repeats": until or repeats, "seed": builder.seed, "measures": list(measures)}
    resolved["grid"] |= path_values
    code = {name: sources.library.functions[name].text for name in functions}
    return Sweep(
        studies, grid, repeats, until, parameters, stored, builder.sources, functions, resolved, path_values, code
    )
