"""All that an archive says about itself. Its arrays are laid out from this alone."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

from rmtsweep.core.grid import Grid
from rmtsweep.core.parameters import Value
from rmtsweep.core.variables import Variable

FORMAT = 1


@dataclass(frozen=True)
class Declared:
    """A parameter. `fill` is its value in trials that were asked for without it."""

    long_name: str
    fill: Value | None
    user: bool = False
    instead_of: str | None = None


@dataclass(frozen=True)
class Stored:
    """A measure."""

    variables: tuple[Variable, ...]
    per_point: bool = False


@dataclass(frozen=True)
class Request:
    """A grid that was asked for: `asked` as its config has it, and `placed` in the archive's parameters."""

    asked: Grid
    placed: Grid
    repeats: int
    measures: tuple[str, ...]

    def as_config(self) -> dict[str, Any]:
        return {"grid": self.asked.as_config(), "repeats": self.repeats, "measures": list(self.measures)}


@dataclass(frozen=True)
class Manifest:
    """`identity` and `functions` hold what must be equal for two results to be alike.

    `lengths` has the least and the greatest length of each inner dimension. `automatic` has the number that "auto"
    stands for, where that is one number. `closed` is false while a writer is at work, and after one was killed.
    """

    identity: dict[str, Any]
    functions: dict[str, str]
    grid: Grid
    declared: dict[str, Declared]
    automatic: dict[str, int]
    repeats: int
    measures: dict[str, Stored]
    lengths: dict[str, tuple[int, int]]
    requests: tuple[Request, ...]
    config: dict[str, Any]
    runs: tuple[dict[str, Any], ...] = ()
    closed: bool = False
    chunks: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def layout(self) -> tuple[Any, ...]:
        """What decides where each cell lies. A change in it needs a new archive."""
        longest = {dim: length for dim, (_, length) in self.lengths.items()}
        return self.grid, self.automatic, self.repeats, self.measures, longest

    def dims(self, measure: str | None = None) -> tuple[str, ...]:
        """The dimensions that index a measure's cells, or the trials."""
        per_point = measure is not None and self.measures[measure].per_point
        return self.grid.axes if per_point else (*self.grid.axes, "repeat")

    def shape(self, measure: str | None = None) -> tuple[int, ...]:
        return (*self.grid.shape, self.repeats)[: len(self.dims(measure))]

    def columns(self, measure: str | None = None) -> int:
        """The number of cells at each point."""
        return math.prod(self.shape(measure)[len(self.grid.axes) :])

    def arrays_of(self, measure: str) -> list[str]:
        variables = [variable.name for variable in self.measures[measure].variables]
        return variables + [f"{measure}_{part}" for part in ("status", "note", "digest")]

    def label(self, measure: str | None, cell: int) -> str:
        """The trial or point at a flat index, for a message."""
        point, repeat = divmod(cell, self.columns(measure))
        text = self.grid.label(point)
        return f"{text} repeat={repeat}".strip() if "repeat" in self.dims(measure) else text or "the one point"

    def attributes(self) -> dict[str, Any]:
        """As attributes of the group. Nested values are JSON text, which netCDF can hold too."""
        document = {
            "identity": self.identity,
            "functions": self.functions,
            "grid": self.grid.as_config(),
            "declared": {name: asdict(declared) for name, declared in self.declared.items()},
            "automatic": self.automatic,
            "repeats": self.repeats,
            "measures": {name: asdict(stored) for name, stored in self.measures.items()},
            "lengths": self.lengths,
            "requests": [request.as_config() | {"placed": request.placed.as_config()} for request in self.requests],
            "closed": self.closed,
            "chunks": self.chunks,
        }
        return {
            "rmtsweep_format": FORMAT,
            "data": self.identity["data"],
            "model": self.identity["model"],
            "config": json.dumps(self.config),
            "provenance": json.dumps(self.runs),
            "manifest": json.dumps(document),
        }

    @classmethod
    def from_attributes(cls, attributes: dict[str, Any]) -> "Manifest":
        document = json.loads(attributes["manifest"])
        return cls(
            identity=document["identity"],
            functions=document["functions"],
            grid=Grid.from_config(document["grid"]),
            declared={name: Declared(**fields) for name, fields in document["declared"].items()},
            automatic=document["automatic"],
            repeats=document["repeats"],
            measures={
                name: Stored(
                    tuple(Variable(**fields | {"dims": tuple(fields["dims"])}) for fields in stored["variables"]),
                    stored["per_point"],
                )
                for name, stored in document["measures"].items()
            },
            lengths={dim: tuple(bounds) for dim, bounds in document["lengths"].items()},
            requests=tuple(
                Request(
                    Grid.from_config(request["grid"]),
                    Grid.from_config(request["placed"]),
                    request["repeats"],
                    tuple(request["measures"]),
                )
                for request in document["requests"]
            ),
            config=json.loads(attributes["config"]),
            runs=tuple(json.loads(attributes["provenance"])),
            closed=document["closed"],
            chunks={name: tuple(chunks) for name, chunks in document["chunks"].items()},
        )
