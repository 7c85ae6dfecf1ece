"""The smallest archive that holds two others, and where each one's cells lie in it."""

from dataclasses import replace
from typing import Any

import numpy as np

from rmtsweep.archive.manifest import Declared, Manifest
from rmtsweep.arrays import Array
from rmtsweep.errors import InputError
from rmtsweep.grid import Grid, check_size, ordered

DIFFERENCES = {
    "data.checksum": "the contents of the data",
    "numerics": "the version of the numerics",
    "streams": "NumPy's random streams",
}


def check_alike(old: Manifest, new: Manifest, names: tuple[str, str]) -> None:
    """Refuse to mix unlike results, naming the difference. `names` says where each comes from."""

    def refuse(what: str, held: Any, brought: Any) -> InputError:
        held, brought = (str(value)[:16] for value in (held, brought))
        return InputError(
            f"unlike results are not mixed, and these differ in {what}: {held} in {names[0]}, {brought} in {names[1]}"
        )

    for key in old.identity | new.identity:
        if old.identity.get(key) != new.identity.get(key):
            raise refuse(DIFFERENCES.get(key, key), old.identity.get(key), new.identity.get(key))
    for name in old.functions.keys() & new.functions.keys():
        if old.functions[name] != new.functions[name]:
            raise refuse(f"the code of your function {name}", old.functions[name], new.functions[name])
    for name, declared in (old.declared | new.declared).items():
        if declared.instead_of and (name in old.declared) != (name in new.declared):
            ways = [f"grid.{name if name in side.declared else declared.instead_of}" for side in (old, new)]
            raise refuse(f"how {declared.instead_of} is set", *ways)


def _placed(grid: Grid, automatic: dict[str, int], declared: dict[str, Declared], union: Grid | None = None) -> Grid:
    """A grid in the parameters of a union: those that it lacks at their fill, and "auto" as the number it means."""
    values = {name: grid.values.get(name) or (one.fill,) for name, one in declared.items()}
    for name, number in automatic.items():
        if values[name] == ("auto",) and (union is None or "auto" not in union.values[name]):
            values[name] = (number,)
    return Grid(values, grid.axes)  # type: ignore[arg-type]


def place(part: Manifest, union: Manifest) -> Grid:
    """The grid of a manifest that went into a union, in the union's terms."""
    return _placed(part.grid, part.automatic, union.declared, union.grid)


def cell_map(part: Manifest, union: Manifest, measure: str | None, cells: Array) -> Array:
    """The flat indices in the union of a part's cells."""
    points, repeats = np.divmod(cells, max(part.columns(measure), 1))
    return union.grid.offsets(place(part, union))[points] * union.columns(measure) + repeats


def unite(old: Manifest, new: Manifest) -> Manifest:
    """The union of two manifests that are alike. The config is the new one's, and chunks are left to be chosen."""
    declared = old.declared | {name: one for name, one in new.declared.items() if name not in old.declared}
    declared = dict(sorted(declared.items(), key=lambda item: item[0] if item[1].user else ""))

    def numbers(side: Manifest, other: Manifest) -> dict[str, int]:
        return {name: number for name, number in side.automatic.items() if "auto" not in other.grid.values[name]}

    sides = [(old, numbers(old, new)), (new, numbers(new, old))]
    grids = [_placed(side.grid, automatic, declared) for side, automatic in sides]
    values = {name: ordered(name, grids[0].values[name] + grids[1].values[name]) for name in declared}
    axes = tuple(name for name in values if name in old.grid.axes + new.grid.axes or len(values[name]) > 1)
    grid, repeats = Grid(values, axes), max(old.repeats, new.repeats)
    check_size(grid.size * max(repeats, 1), "the union of these grids")

    requests = [
        replace(request, placed=_placed(request.placed, automatic, declared))
        for side, automatic in sides
        for request in side.requests
    ]
    lengths = dict(old.lengths)
    for dim, (least, greatest) in new.lengths.items():
        held = lengths.get(dim, (least, greatest))
        lengths[dim] = (min(held[0], least), max(held[1], greatest))
    return Manifest(
        identity=old.identity,
        functions=old.functions | new.functions,
        grid=grid,
        declared=declared,
        automatic={name: number for name, number in old.automatic.items() if new.automatic.get(name) == number},
        repeats=repeats,
        measures=new.measures | old.measures,
        lengths=lengths,
        requests=tuple(request for index, request in enumerate(requests) if request not in requests[:index]),
        config=new.config,
        runs=(*old.runs, *(run for run in new.runs if run not in old.runs)),
    )
