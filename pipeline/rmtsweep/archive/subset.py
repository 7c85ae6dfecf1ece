"""A new archive that holds a part of another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rmtsweep.archive import chunks, provenance, schema
from rmtsweep.archive.audit import audit
from rmtsweep.archive.building import building, writing
from rmtsweep.archive.configs import config_of, moved
from rmtsweep.archive.copying import Origin
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, find
from rmtsweep.archive.union import latest_of_each
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.grid import Grid
from rmtsweep.core.interface import step


def _within(manifest: Manifest, request: Request, part: Request) -> Request | None:
    """Return what a request asks of a part of the archive, if anything."""
    allowed = {axis: set(part.grid.values[axis]) for axis in manifest.grid.axes}
    grid = request.grid.narrowed(allowed, set(manifest.grid.axes) - set(part.grid.axes))
    repeats = min(request.repeats, part.repeats)
    measures = [name for name in request.measures if name in part.measures]
    measures = [name for name in measures if repeats or manifest.measures[name].per_point]
    common = {
        dim: sorted({*values} & {*part.path_values.get(dim, values)}) for dim, values in request.path_values.items()
    }
    measures = [name for name in measures if all(common[dim] for dim in manifest.path_dims([name]))]
    if grid is None or not measures:
        return None
    path_values = {dim: common[dim] for dim in manifest.path_dims(measures)}
    within = Request(grid, repeats, tuple(measures), path_values=path_values)
    if request.until is None:
        return within
    counts = np.minimum(np.array(request.counts)[request.grid.offsets(grid)], repeats)
    variables = {variable.name for name in measures for variable in manifest.measures[name].variables}
    if request.until["until"] not in variables or repeats <= request.until["min"]:
        return replace(within, repeats=int(counts.min()))
    until = request.until | {"max": min(request.until["max"], repeats if repeats < request.repeats else np.inf)}
    return replace(within, repeats=int(counts.max()), until=until, counts=tuple(counts.tolist()))


def _without_unset(grid: Grid, unset: Sequence[str]) -> Grid:
    values = {name: values for name, values in grid.values.items() if name not in unset}
    return Grid(values, grid.axes, {name: axis for name, axis in grid.tied.items() if name not in unset})


def _manifest(held: Manifest, part: Request) -> Manifest:
    requests = [one for request in held.requests if (one := _within(held, request, part))]
    if not requests:
        raise InputError("no trial of that part was ever asked for")
    # Of `p` and `ratio`, the cases that are left may all use the same one.
    unset = [name for name, values in part.grid.values.items() if set(values) == {None}]
    measures = {name: one for name, one in held.measures.items() if name in part.measures}
    dims = {dim for stored in measures.values() for variable in stored.variables for dim in variable.dims}
    path_values = {dim: part.path_values.get(dim, held.path_values[dim]) for dim in held.path_dims(measures)}
    inner = replace(held, measures=measures, path_values=path_values).inner_values
    lengths = held.lengths | {dim: (len(values), len(values)) for dim, values in inner.items()}
    functions = {name: one for name, one in held.functions.items() if name in measures or name not in held.measures}
    manifest = replace(
        held,
        sources={label: one for label, one in held.sources.items() if label in part.grid.values["data"]},
        functions=functions,
        inputs={name: one for name, one in held.inputs.items() if name in functions},
        code={name: text for name, text in held.code.items() if name in functions},
        grid=_without_unset(part.grid, unset),
        declared={name: one for name, one in held.declared.items() if name not in unset},
        repeats=part.repeats,
        measures=measures,
        lengths={dim: bounds for dim, bounds in lengths.items() if dim in dims},
        path_values=path_values,
        requests=latest_of_each([replace(one, grid=_without_unset(one.grid, unset)) for one in requests]),
        closed=False,
        appending=False,
    )
    return replace(manifest, config=config_of(manifest, manifest.requests[-1]))


def _trimmed(manifest: Manifest, origin: Origin) -> Manifest:
    """Shorten a manifest's inner dimensions to what the results that are kept need."""
    needed = {dim: least for dim, (least, _) in manifest.lengths.items()}
    for name, stored in manifest.measures.items():
        if any(len(set(manifest.lengths[dim])) > 1 for variable in stored.variables for dim in variable.dims):
            for here, _ in origin.pairs(manifest, name):
                for region, _, positions in schema.by_region(origin.archive.specs[f"{name}_status"], here):
                    for dim, length in origin.archive.block(name, region).trusted().take(positions).lengths():
                        needed[dim] = max(needed[dim], length)
    return replace(manifest, lengths={dim: (least, needed[dim]) for dim, (least, _) in manifest.lengths.items()})


def copy_part(archive: Archive, part: Request, location: Location, command: Sequence[str]) -> Archive:
    """Write the part of an archive that a request names, where there is nothing yet."""
    held, findings = archive.manifest, audit(archive)
    origin = Origin(archive, findings, held.grid.offsets(part.grid))
    manifest = _manifest(moved(held, archive.location, location), part)
    for name in manifest.measures:
        point, repeat = np.divmod(findings.damaged[name], max(held.columns(name), 1))
        if (np.isin(point, origin.points) & (repeat < manifest.columns(name))).any():
            cure = f"heal it with {step('run', output=str(archive.location))}, or leave that out"
            raise SweepError(f"{archive.location} is damaged in {name}: {cure}")
    manifest = replace(_trimmed(manifest, origin), runs=(*held.runs, provenance.record(command, location)))
    with writing(location) as hold:
        if find(location) is not None:
            raise InputError(f"{location} exists already; remove it or choose another name")
        with building(location, chunks.laid_out(manifest, None), hold) as writer:
            origin.copy(writer)
        writer.close()
    return writer.archive
