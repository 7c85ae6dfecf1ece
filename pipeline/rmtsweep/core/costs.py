"""Nominal costs, which size work units and memory. `plan` calibrates the times on the machine at hand."""

from dataclasses import dataclass, field

# Seconds on one core of a 2.5 GHz x86-64 with AVX2.
PER_FLOP = 3e-11
PER_NORMAL = 1e-8
PER_ENTRY = 1.5e-8
# Workers compute at most so many repeats at a time.
BATCH_REPEATS = 128


@dataclass(frozen=True)
class Cost:
    """The time, and the peak working memory in doubles, of one trial."""

    seconds: float = 0.0
    floats: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.floats + other.floats)


@dataclass(frozen=True)
class Footprint:
    """The time and memory that a model needs for one trial.

    `order` is the size of the eigenproblem. `shared` names what the other settings on the same draw reuse, and `kept`
    is the most floats that it holds on to for later draws.
    """

    order: int
    own: Cost
    shared: dict[str, Cost] = field(default_factory=dict)
    kept: float = 0.0
