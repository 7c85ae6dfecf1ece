"""A sweep as the manifest of an archive that holds it alone."""

from typing import Any

from rmtsweep.archive.configs import with_paths
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Declared, Manifest, Request
from rmtsweep.core.parameters import Values, spelled_values
from rmtsweep.core.streams import NUMERICS_VERSION, probe
from rmtsweep.sweep.definition import Sweep
from rmtsweep.sweep.parts import identity_of
from rmtsweep.trial.catalogue import built_in


def _declared(sweep: Sweep, name: str, defaults: Values) -> Declared:
    if name not in sweep.parameters:
        return Declared(name, None)
    parameter, values = sweep.parameters[name], sweep.grid.values[name]
    measures = sweep.studies[0].measures.values()
    if parameter.user or any(one.on_request and parameter in one.parameters for one in measures):
        # Trials without that function or measure do not depend on its parameter, so they add no value to its axis.
        fill = parameter.default if parameter.default in values else values[0]
    else:
        fill = defaults.get(name, parameter.default)
    # N and n would be one folder on macOS and Windows.
    is_clash = name != name.lower() and name.lower() in {*sweep.parameters, *defaults}
    stored_as = f"{name}_" if is_clash else None
    return Declared(parameter.meaning, fill, parameter.user, parameter.instead_of, parameter.caveats, stored_as)


def _automatic(sweep: Sweep) -> dict[str, int]:
    """Return the number that "auto" stands for, where that is the same throughout."""
    automatic = {}
    for name, parameter in sweep.parameters.items():
        if parameter.automatic and sweep.grid.values.get(name) == ("auto",) and name not in sweep.grid.tied:
            numbers = {
                parameter.automatic(costs.study.point(population, setting))
                for costs in sweep.costs
                for population in costs.examples
                for setting in costs.settings
            }
            if len(numbers) == 1:
                [automatic[name]] = numbers
    return automatic


def _lengths(sweep: Sweep) -> dict[str, tuple[int, int]]:
    lengths: dict[str, set[int]] = {}
    for cost in (cost for costs in sweep.costs for each in costs.by_shape.values() for cost in each):
        for dim, met in cost.lengths.items():
            lengths.setdefault(dim, set()).update(met)
    return {dim: (min(met), max(met)) for dim, met in lengths.items()}


def _scales(sweep: Sweep, identity: dict[str, Any]) -> dict[str, Any]:
    """Return the factor on a source's data, if it is scaled, for each choice of classes and of p."""
    scales: dict[str, float | None] = {}
    for study in (one for one in sweep.studies if identity_of(one.source) == identity):
        for index in range(study.populations.size if "classes" in study.populations.values else 0):
            values = study.population(index).values
            key = spelled_values({name: values[name] for name in ("classes", "p")})
            if key not in scales:
                scales[key] = study.source.scale(values)
    # Rounded, so that another BLAS changes no manifest.
    rounded = {key: float(f"{factor:.6g}") for key, factor in scales.items() if factor}
    return {"scales": rounded} if rounded else {}


def manifest_of(sweep: Sweep, location: Location) -> Manifest:
    counts = (sweep.repeats,) * sweep.grid.size if sweep.until else ()
    measures = sweep.studies[0].measures.values()
    computed = {dim: list(values) for measure in measures for dim, values in measure.path_values.items()}
    defaults = {name: one.default for name, (one, _) in built_in().items()}
    manifest = Manifest(
        identity={"seed": sweep.config["seed"], "numerics": NUMERICS_VERSION, "streams": probe()},
        sources={label: one | _scales(sweep, one["identity"]) for label, one in sweep.sources.items()},
        functions=sweep.functions,
        code=sweep.code,
        grid=sweep.grid,
        declared={name: _declared(sweep, name, defaults) for name in sweep.grid.values},
        automatic=_automatic(sweep),
        repeats=sweep.repeats,
        measures=sweep.measures,
        lengths=_lengths(sweep) | {dim: (len(values), len(values)) for dim, values in computed.items()},
        requests=(Request(sweep.grid, sweep.repeats, tuple(sweep.measures), sweep.until, counts, sweep.path_values),),
        config=sweep.config,
        path_values=computed,
        labels={
            one.name: {"label": one.label, "symbol": one.symbol}
            for one in (*sweep.parameters.values(), *(one for measure in measures for one in measure.parameters))
            if one.label or one.symbol
        },
    )
    return with_paths(manifest, location.portable)
