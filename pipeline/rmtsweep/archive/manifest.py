"""All that an archive says about itself. Its arrays are laid out from this alone."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from rmtsweep.archive import version_1
from rmtsweep.core.arrays import Array
from rmtsweep.core.conventions import by_convention
from rmtsweep.core.coordinates import longest
from rmtsweep.core.grid import LABELLED, Grid
from rmtsweep.core.parameters import Value
from rmtsweep.core.variables import Variable

FORMAT = 4


@dataclass(frozen=True)
class Declared:
    """A parameter. `fill` is its value in trials that were asked for without it.

    `caveats` has what must be said of some of its values wherever a tippable variable is shown. `stored_as`
    names its array and its dimension in the files, where its own name would share a folder with another's.
    """

    long_name: str
    fill: Value | None
    user: bool = False
    instead_of: str | None = None
    caveats: dict[str, str] = field(default_factory=dict)
    stored_as: str | None = None


@dataclass(frozen=True)
class StoredMeasure:
    """A measure, with the version of the definition that its cells follow, and the values of its own dimensions."""

    variables: tuple[Variable, ...]
    per_point: bool = False
    version: int | str = 1
    coordinates: dict[str, list[Value]] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """A sweep that was asked for, with its grid in the archive's parameters.

    With a rule `until`, `counts` has the number of repeats reached at each of its points, and `repeats` the greatest.
    `path_values` has those that it asks for along an inner dimension; where it names none, it asks for all.
    """

    grid: Grid
    repeats: int
    measures: tuple[str, ...]
    until: dict[str, Any] | None = None
    counts: tuple[int, ...] = ()
    path_values: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    """An archive's description, as docs/format.md defines it. The fields from `layout` on describe its files."""

    identity: dict[str, Any]
    sources: dict[str, dict[str, Any]]
    functions: dict[str, str]
    grid: Grid
    declared: dict[str, Declared]
    automatic: dict[str, int]
    repeats: int
    measures: dict[str, StoredMeasure]
    lengths: dict[str, tuple[int, int]]
    requests: tuple[Request, ...]
    config: dict[str, Any]
    runs: tuple[dict[str, Any], ...] = ()
    path_values: dict[str, list[float]] = field(default_factory=dict)
    inputs: dict[str, dict[str, str]] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    labels: dict[str, dict[str, str]] = field(default_factory=dict)
    layout: str = ""
    chunks: dict[str, tuple[int, ...]] = field(default_factory=dict)
    coordinate_chunks: dict[str, int] = field(default_factory=dict)
    retired: tuple[int, ...] = ()
    version_1_address: dict[str, Any] | None = None
    finished: dict[str, list[int]] = field(default_factory=dict)
    closed: bool = False
    appending: bool = False

    @property
    def variables(self) -> dict[str, Variable]:
        return {one.name: one for stored in self.measures.values() for one in stored.variables}

    @property
    def owners(self) -> dict[str, str]:
        """The name of each variable's measure."""
        return {one.name: name for name, stored in self.measures.items() for one in stored.variables}

    @property
    def stored_names(self) -> dict[str, str]:
        """The name in the files of each parameter that has another there."""
        return {name: one.stored_as for name, one in self.declared.items() if one.stored_as}

    @property
    def coordinates(self) -> dict[str, list[Value]]:
        """The values along each dimension that a user's measure has brought."""
        return longest(item for stored in self.measures.values() for item in stored.coordinates.items())

    @property
    def inner_values(self) -> dict[str, list[Any]]:
        """The values along each inner dimension that has some: a path, or a measure's own."""
        return {**self.path_values, **self.coordinates}

    def is_curve(self, variable: Variable) -> bool:
        """Say whether a variable lies along a path, or along dimensions that its measure has brought."""
        return bool(variable.dims) and variable.dims[0] in self.inner_values

    def path_of(self, variable: Variable) -> str | None:
        return next((dim for dim in variable.dims if dim in self.path_values), None)

    def is_labelled(self, name: str) -> bool:
        """Say whether this is `case`, `data` or `model`. An argument of a user's function may be called `case` too."""
        return name in LABELLED and name in self.declared and not self.declared[name].user

    def dims(self, measure: str | None = None) -> tuple[str, ...]:
        """Return the dimensions that index a measure's cells, or the trials."""
        per_point = measure is not None and self.measures[measure].per_point
        return self.grid.axes if per_point else (*self.grid.axes, "repeat")

    def shape(self, measure: str | None = None) -> tuple[int, ...]:
        return (*self.grid.shape, self.repeats)[: len(self.dims(measure))]

    def columns(self, measure: str | None = None) -> int:
        """Return the number of cells at each point."""
        return math.prod(self.shape(measure)[len(self.grid.axes) :])

    def counts(self, request: Request, measure: str | None) -> Array:
        """Return the number of cells that a request asks for at each point."""
        counts = np.zeros(self.grid.size, np.int32)
        has_repeats = "repeat" in self.dims(measure)
        counts[self.grid.offsets(request.grid)] = (request.counts or request.repeats) if has_repeats else 1
        return counts

    def path_dims(self, measures: Iterable[str]) -> list[str]:
        """Return the inner dimensions of these measures that have values of their own. A measure has at most one."""
        held = [self.measures[name] for name in measures if name in self.measures]
        dims = {dim for stored in held for variable in stored.variables for dim in variable.dims}
        return [dim for dim in self.path_values if dim in dims]

    def path_positions(self, request: Request | None, dim: str) -> Array:
        """Return where the values that a request asks for lie along such a dimension."""
        values = self.path_values[dim]
        return np.searchsorted(values, request.path_values.get(dim, values) if request else values)

    def arrays_of(self, measure: str) -> list[str]:
        variables = [variable.name for variable in self.measures[measure].variables]
        return variables + [f"{measure}_{part}" for part in ("status", "note", "digest")]

    def filled(self, grid: Grid, declared: Mapping[str, Declared]) -> Grid:
        """Give one of its grids the declared parameters that it lacks, at the values that its trials had."""
        values = {name: one.fill for name, one in declared.items()} | version_1.gained(self)
        values |= {one.instead_of: None for one in self.declared.values() if one.instead_of}
        lacking = {name: (values[name],) for name in declared if name not in grid.values}
        return replace(grid, values=grid.values | lacking)

    def has_name(self, name: str) -> bool:
        """Say whether a parameter or a stored variable has this name. Nothing that is derived may then take it."""
        return name in self.declared or any(name in self.arrays_of(measure) for measure in self.measures)

    def label(self, measure: str | None, cell: int) -> str:
        """Return the trial or point at a flat index, for a message."""
        point, repeat = divmod(cell, self.columns(measure))
        text = self.grid.label(point)
        return f"{text} repeat={repeat}".strip() if "repeat" in self.dims(measure) else text or "the one point"

    def names(self, axis: str) -> str:
        """Join the names of the sources or of the models, for a heading."""
        return ", ".join(dict.fromkeys(self.grid.values[axis]))

    def attributes(self) -> dict[str, Any]:
        """Return the manifest as attributes of the group. Nested values are JSON text, which netCDF can hold too."""
        document = vars(self) | {
            "grid": self.grid.as_config(),
            "declared": {name: asdict(declared) for name, declared in self.declared.items()},
            "measures": {name: asdict(stored) for name, stored in self.measures.items()},
            "requests": [_stored_keys(vars(one) | {"grid": one.grid.as_config()}) for one in self.requests],
        }
        config, runs = document.pop("config"), document.pop("runs")
        return {
            "rmtsweep_format": FORMAT,
            "data": self.names("data"),
            "model": self.names("model"),
            "config": json.dumps(config),
            "provenance": json.dumps(runs),
            "manifest": json.dumps(_stored_keys(document)),
        }

    @classmethod
    def from_attributes(cls, attributes: dict[str, Any]) -> "Manifest":
        document, config = json.loads(attributes["manifest"]), json.loads(attributes["config"])
        if "sources" not in document:
            document = version_1.upgraded(document, config)
        parsed: dict[str, Any] = {
            "grid": Grid.from_config(document["grid"]),
            "declared": {name: Declared(**fields) for name, fields in document["declared"].items()},
            "measures": {name: _stored(**fields) for name, fields in document["measures"].items()},
            "lengths": {dim: tuple(bounds) for dim, bounds in document["lengths"].items()},
            "requests": tuple(_request(**_own_keys(fields)) for fields in document["requests"]),
            "chunks": {name: tuple(chunks) for name, chunks in document["chunks"].items()},
            "retired": tuple(document["retired"]),
        }
        return cls(**_own_keys(document) | parsed, config=config, runs=tuple(json.loads(attributes["provenance"])))


def _stored_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {"inner_values" if key == "path_values" else key: value for key, value in fields.items()}


def _own_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {"path_values" if key == "inner_values" else key: value for key, value in fields.items()}


def _stored(variables: list[Any], **rest: Any) -> StoredMeasure:
    # Formats 1 and 2 do not say how a variable is shown.
    read = (Variable.from_json(one) if "unit" in one else by_convention(Variable.from_json(one)) for one in variables)
    return StoredMeasure(tuple(read), **rest)


def _request(grid: dict[str, Any], repeats: int, measures: list[str], counts: Any = (), **rest: Any) -> Request:
    return Request(Grid.from_config(grid), repeats, tuple(measures), counts=tuple(counts), **rest)
