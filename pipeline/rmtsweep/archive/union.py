"""The smallest archive that holds several others, and where each one's cells lie in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rmtsweep.archive.manifest import Declared, Manifest, Request
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.grid import Grid, check_size, ordered
from rmtsweep.core.text import printable

DIFFERENCES = {
    "data.checksum": "the contents of the data",
    "numerics": "the version of the numerics",
    "streams": "NumPy's random streams",
}


def check_alike(old: Manifest, new: Manifest, names: tuple[str, str]) -> None:
    """Refuse to mix unlike results, naming the difference. `names` says where each comes from."""

    def refuse(what: str, held: Any, brought: Any) -> InputError:
        # Of two hashes, the beginnings are enough.
        held, brought = (str(value)[: 16 if len(str(value)) >= 64 else None] for value in (held, brought))
        difference = f"{what}: {held} in {names[0]}, {brought} in {names[1]}"
        return InputError(printable(f"unlike results are not mixed, and these differ in {difference}"))

    for key in old.identity | new.identity:
        if old.identity.get(key) != new.identity.get(key):
            raise refuse(DIFFERENCES.get(key, key), old.identity.get(key), new.identity.get(key))
    for name in old.functions.keys() & new.functions.keys():
        if old.functions[name] != new.functions[name]:
            raise refuse(f"the code of your function {name}", old.functions[name], new.functions[name])
    for name in old.measures.keys() & new.measures.keys():
        held, brought = ({(one.name, one.dims) for one in side.measures[name].variables} for side in (old, new))
        if held != brought:
            variable = min(held ^ brought)
            ways = ["present" if variable in side else "absent" for side in (held, brought)]
            raise refuse(f"the variable {variable[0]} of {name}", *ways)
    for name, declared in (old.declared | new.declared).items():
        if declared.instead_of and (name in old.declared) != (name in new.declared):
            ways = [f"grid.{name if name in side.declared else declared.instead_of}" for side in (old, new)]
            raise refuse(f"how {declared.instead_of} is set", *ways)


def _numbered(grid: Grid, automatic: dict[str, int]) -> Grid:
    """A grid with "auto" as the number that it means."""
    numbers = {name: (number,) for name, number in automatic.items() if grid.values.get(name) == ("auto",)}
    return Grid(grid.values | numbers, grid.axes)


def _filled(grid: Grid, declared: dict[str, Declared]) -> Grid:
    """A grid with the parameters that it lacks at their fill. Its points keep their order."""
    lacking: dict[str, Any] = {name: (one.fill,) for name, one in declared.items() if name not in grid.values}
    return Grid(grid.values | lacking, grid.axes)


def place(part: Manifest, union: Manifest) -> Grid:
    """The grid of a manifest that went into a union, in the union's terms."""
    numbers = {name: number for name, number in part.automatic.items() if "auto" not in union.grid.values[name]}
    return _filled(_numbered(part.grid, numbers), union.declared)


def cell_map(part: Manifest, union: Manifest, measure: str | None, cells: Array) -> Array:
    """The flat indices in the union of a part's cells."""
    points, repeats = np.divmod(cells, max(part.columns(measure), 1))
    return union.grid.offsets(place(part, union))[points] * union.columns(measure) + repeats


def _declared(parts: Sequence[Manifest]) -> dict[str, Declared]:
    """Each parameter as its first part declares it. One that a later release brings takes its declared place."""
    names: list[str] = []
    for part in parts:
        position = 0
        for name in part.declared:
            if name not in names:
                names.insert(position, name)
            position = names.index(name) + 1
    first = {name: one for part in reversed(parts) for name, one in part.declared.items()}
    return {name: first[name] for name in sorted(names, key=lambda name: name if first[name].user else "")}


def _numbers(part: Manifest, parts: Sequence[Manifest]) -> dict[str, int]:
    """Where a part's "auto" becomes its number: another part names a number, and none needs the word."""
    return {
        name: number
        for name, number in part.automatic.items()
        if any("auto" not in other.grid.values.get(name, ("auto",)) for other in parts)
        and all(name in other.automatic or "auto" not in other.grid.values.get(name, ()) for other in parts)
    }


def unite(parts: Sequence[Manifest]) -> Manifest:
    """The union of manifests that are alike. The config is the last one's, and chunks are left to be chosen."""
    declared = _declared(parts)
    grids, requests, runs = list[Grid](), list[Request](), list[dict[str, Any]]()
    lengths: dict[str, tuple[int, int]] = {}
    for part in parts:
        numbers = _numbers(part, parts)
        grids.append(_filled(_numbered(part.grid, numbers), declared))
        for request in part.requests:
            # The number is written into what was asked too, so that running it again always reaches the same cells.
            placed = _filled(_numbered(request.placed, numbers), declared)
            request = replace(request, asked=_numbered(request.asked, numbers), placed=placed)
            requests += [] if request in requests else [request]
        runs += [run for run in part.runs if run not in runs]
        for dim, (least, greatest) in part.lengths.items():
            held = lengths.get(dim, (least, greatest))
            lengths[dim] = (min(held[0], least), max(held[1], greatest))

    values = {name: ordered(name, [value for grid in grids for value in grid.values[name]]) for name in declared}
    axes = tuple(name for name in values if len(values[name]) > 1 or any(name in grid.axes for grid in grids))
    grid, repeats = Grid(values, axes), max(part.repeats for part in parts)
    check_size(grid.size * max(repeats, 1), "the union of these grids")
    return Manifest(
        identity=parts[0].identity,
        functions={name: digest for part in parts for name, digest in part.functions.items()},
        grid=grid,
        declared=declared,
        automatic={
            name: number
            for name, number in parts[0].automatic.items()
            if all(part.automatic.get(name) == number for part in parts)
        },
        repeats=repeats,
        measures={
            name: next(first.measures[name] for first in parts if name in first.measures)
            for part in parts
            for name in part.measures
        },
        lengths=lengths,
        requests=tuple(requests),
        config=parts[-1].config,
        runs=tuple(runs),
    )
