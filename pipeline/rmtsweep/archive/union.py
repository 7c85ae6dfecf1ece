"""The smallest archive that holds several others, and where each one's points lie in it."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rmtsweep.archive.compatibility import another_archive, is_changed, unlike
from rmtsweep.archive.configs import source_label
from rmtsweep.archive.manifest import Declared, Manifest, Request, StoredMeasure
from rmtsweep.core.coordinates import longest
from rmtsweep.core.errors import InputError
from rmtsweep.core.grid import LABELLED, Grid, check_size, interleaved, ordered
from rmtsweep.core.parameters import is_close, spelled_values


def numbered(grid: Grid, automatic: dict[str, int]) -> Grid:
    """Return a grid with "auto" as the number that it means."""
    numbers = {name: (number,) for name, number in automatic.items() if grid.values.get(name) == ("auto",)}
    return replace(grid, values=grid.values | numbers)


def numbers_for_auto(part: Manifest, parts: Sequence[Manifest]) -> dict[str, int]:
    """Find where a part's "auto" becomes its number.

    That is where another part names a number, and none needs the word.
    """
    return {
        name: number
        for name, number in part.automatic.items()
        if any("auto" not in other.grid.values.get(name, ("auto",)) for other in parts)
        and all(name in other.automatic or "auto" not in other.grid.values.get(name, ()) for other in parts)
    }


def _declared(parts: Sequence[Manifest]) -> dict[str, Declared]:
    """Return each parameter as its first part declares it. One that a later part brings takes its declared place."""
    first = {name: one for part in reversed(parts) for name, one in part.declared.items()}
    names = interleaved(part.declared for part in parts)
    return {name: first[name] for name in sorted(names, key=lambda name: name if first[name].user else "")}


def _sources(parts: Sequence[Manifest]) -> dict[str, dict[str, Any]]:
    """Return each source once, with its latest settings. A label that is a coordinate already stays."""
    latest = [one for part in reversed(parts) for one in part.sources.values()]
    sources: dict[str, dict[str, Any]] = {}
    for part in sorted(parts, key=lambda part: part.grid.dim("data") is None):
        for label, source in part.sources.items():
            if all(source["identity"] != one["identity"] for one in sources.values()):
                if label in sources:
                    label = source_label(source["config"], [one["config"] for one in sources.values()], [*sources])
                same = [one for one in latest if one["identity"] == source["identity"]]
                scales = {key: factor for one in same for key, factor in one.get("scales", {}).items()}
                sources[label] = same[0] | ({"scales": scales} if scales else {})
    return sources


def _measures(parts: Sequence[Manifest]) -> dict[str, StoredMeasure]:
    """Return each measure under the definition of its first part.

    One model may give it variables that another does not.
    """
    measures: dict[str, StoredMeasure] = {}
    for name, stored in itertools.chain.from_iterable(part.measures.items() for part in parts):
        held = measures.setdefault(name, stored)
        if not is_changed(held.version, stored.version):
            known = {variable.name for variable in held.variables}
            more = tuple(variable for variable in stored.variables if variable.name not in known)
            coordinates = longest([*held.coordinates.items(), *stored.coordinates.items()])
            measures[name] = replace(stored, variables=held.variables + more, coordinates=coordinates)
    return measures


def _inputs(parts: Sequence[Manifest]) -> dict[str, dict[str, str]]:
    inputs: dict[str, dict[str, str]] = {}
    for name, own in itertools.chain.from_iterable(part.inputs.items() for part in parts):
        inputs[name] = inputs.get(name, {}) | own
    return inputs


class Union:
    """The union of compatible manifests, with the config of the last. `names` says where each comes from.

    `manifest` has no layout yet. `grids` has each part's grid in its terms, and `requests` each part's requests.
    """

    def __init__(self, parts: Sequence[Manifest], names: Sequence[str]) -> None:
        self._parts, self._names = parts, names
        self._declared, self._sources = _declared(parts), _sources(parts)
        self._labelled = [name for name in LABELLED if any(part.is_labelled(name) for part in parts)]
        self.grids = [self._translated(part, part.grid) for part in parts]
        if "case" in self._labelled:
            self._give_cases()
        self.requests = [
            [replace(one, grid=self._translated(part, one.grid, placed)) for one in part.requests]
            for part, placed in zip(parts, self.grids, strict=True)
        ]
        grid = self._grid()
        check_size(grid.size, "the union of these grids")
        lengths: dict[str, tuple[int, int]] = {}
        for dim, (least, greatest) in itertools.chain.from_iterable(part.lengths.items() for part in parts):
            held = lengths.get(dim, (least, greatest))
            lengths[dim] = (min(held[0], least), max(held[1], greatest))
        path_values = {dim: self._path_axis(dim) for part in parts for dim in part.path_values}
        functions = {name: digest for part in parts for name, digest in part.functions.items()}
        measures = _measures(parts)
        own = longest(item for stored in measures.values() for item in stored.coordinates.items())
        lengths |= {dim: (len(values), len(values)) for inner in (path_values, own) for dim, values in inner.items()}
        functions |= {name: str(one.version) for name, one in measures.items() if name in functions}
        code = {
            name: text for part in parts for name, text in part.code.items() if part.functions[name] == functions[name]
        }
        runs = [run for part in parts for run in part.runs]
        self.manifest = Manifest(
            identity=parts[0].identity,
            sources=self._sources,
            functions=functions,
            grid=grid,
            declared=self._declared,
            automatic={
                name: number
                for part in parts
                for name, number in part.automatic.items()
                if all(other.automatic.get(name) == number for other in parts if name in other.declared)
            },
            repeats=max(part.repeats for part in parts),
            measures=measures,
            lengths=lengths,
            requests=latest_of_each([one for requests in self.requests for one in requests]),
            config=parts[-1].config,
            runs=tuple(run for index, run in enumerate(runs) if run not in runs[:index]),
            path_values=path_values,
            inputs=_inputs(parts),
            code=code,
            labels={name: one for part in parts for name, one in part.labels.items()},
        )

    def _translated(self, part: Manifest, grid: Grid, placed: Grid | None = None) -> Grid:
        """Give a part's grid the union's labels, and the parameters that it lacks. Points keep their order."""
        grid = numbered(grid, numbers_for_auto(part, self._parts))
        labels = {
            own: next(label for label, one in self._sources.items() if one["identity"] == source["identity"])
            for own, source in part.sources.items()
        }
        grid = replace(grid, values=grid.values | {"data": tuple(labels[own] for own in grid.values["data"])})
        if placed is None:
            return part.filled(grid, self._declared)
        return replace(
            grid, values=grid.values | {name: one for name, one in placed.values.items() if name not in grid.values}
        )

    def _give_cases(self) -> None:
        """Make each part without cases the case that has its values, or else a new one."""
        of_case = [name for name in self._declared if any(grid.tied.get(name) == "case" for grid in self.grids)]
        for grid, name in zip(self.grids, self._names, strict=True):
            for axis in (one for one in of_case if grid.dim(one) not in (None, "case")):
                raise InputError(f"{axis} is an axis in {name}, so a case cannot set it too; {another_archive()}")
        for grid in (grid for grid in self.grids if grid.values["case"] == (None,)):
            own = {name: grid.values[name][0] for name in of_case}
            alike = (other.narrowed({name: [value] for name, value in own.items()}) for other in self.grids)
            known = [label for other in alike if other for label in other.values["case"] if label]
            grid.values["case"] = (known[0] if known else spelled_values(own),)

    def _along(self, name: str, axis: str) -> dict[Any, dict[Any, str]] | None:
        """Collect, for each label of an axis, a parameter's values and who gives each.

        Return None if the parameter is itself an axis.
        """
        found: dict[Any, dict[Any, str]] = {}
        for grid, origin in zip(self.grids, self._names, strict=True):
            if grid.dim(name) not in (None, grid.dim(axis)):
                return None
            for label, value in zip(grid.values[axis], itertools.cycle(grid.values[name])):
                found.setdefault(label, {}).setdefault(value, origin)
        return found

    def _tie(self, name: str, axes: Sequence[str]) -> tuple[str, tuple[Any, ...]] | None:
        """Return the labelled axis that a parameter follows, if any, and its value for each label."""
        ties = {grid.tied.get(name) for grid in self.grids}
        if "case" in ties:
            axis = "case"
        elif "data" in axes and ("data" in ties or self._differs_by_source(name)):
            axis = "data"
        elif "model" in ties:
            axis = "model"
        else:
            return None
        found = self._along(name, axis)
        clash = next((label for label, values in (found or {}).items() if len(values) > 1), None)
        if found and clash is None:
            return axis, tuple(next(iter(values)) for values in found.values())
        if found and axis == "case":
            (held, first), (brought, second), *_ = found[clash].items()
            raise unlike(f"{name} of the case {clash!r}", (held, brought), (first, second), "; give it another name")
        return None

    def _differs_by_source(self, name: str) -> bool:
        """Say whether a parameter differs between the parts, as the dimension does in archives of different sources."""
        return name not in LABELLED and len({grid.values[name] for grid in self.grids}) > 1

    def _axis(self, name: str) -> tuple[Any, ...]:
        origins: dict[Any, str] = {}
        for grid, origin in zip(self.grids, self._names, strict=True):
            origins |= {value: origin for value in grid.values[name] if value not in origins}
        if name in self._labelled or list(origins) == [None]:
            return tuple(origins)
        if None in origins:
            direct = self._declared[name].instead_of
            other = direct or next((key for key, one in self._declared.items() if one.instead_of == name), None)
            has, lacks = next(one for value, one in origins.items() if value is not None), origins[None]
            ways = f"grid.{name}", f"grid.{other}" if other else "unset"
            raise unlike(f"how {direct or name} is set", ways, (has, lacks), f"; {another_archive()}")
        return self._sorted(name, [grid.values[name] for grid in self.grids])

    def _path_axis(self, dim: str) -> list[float]:
        return list(self._sorted(dim, [part.path_values.get(dim, ()) for part in self._parts]))

    def _sorted(self, name: str, of_parts: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        """Return the values of all parts, none of which may be another part's but for rounding."""
        values = ordered(name, itertools.chain(*of_parts))
        for pair in itertools.pairwise(values):
            if is_close(*pair) and not any(set(pair) <= set(own) for own in of_parts):
                first, second = (self._names[[value in own for own in of_parts].index(True)] for value in pair)
                raise unlike(f"the last digits of {name}", pair, (first, second))
        return values

    def _grid(self) -> Grid:
        values: dict[str, tuple[Any, ...]] = {}
        axes, tied = list[str](), dict[str, str]()
        for name in self._declared:
            if tie := self._tie(name, axes):
                tied[name], values[name] = tie
            else:
                values[name] = self._axis(name)
                if len(values[name]) > 1 or any(name in grid.axes for grid in self.grids):
                    axes.append(name)
        return Grid(values, tuple(axes), tied)


def latest_of_each(requests: Sequence[Request]) -> tuple[Request, ...]:
    """Drop the requests that a later one asks again in full. An adaptive one takes over the counts reached so far."""
    kept: list[Request] = []
    for request in requests:
        for earlier in list(kept):
            same = (earlier.grid, earlier.measures, earlier.until) == (request.grid, request.measures, request.until)
            same &= earlier.path_values == request.path_values
            if same and (request.until or earlier.repeats <= request.repeats):
                kept.remove(earlier)
                counts = tuple(map(max, earlier.counts, request.counts))
                request = replace(request, repeats=max(earlier.repeats, request.repeats), counts=counts)
        kept.append(request)
    return tuple(kept)
