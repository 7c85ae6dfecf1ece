"""The stored variables of a measure, and the status of its cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array

PENDING, DONE, FAILED, NOT_APPLICABLE = range(4)
STATUS_NAMES = ("pending", "done", "failed", "not_applicable")


def finished(status: Array) -> Array:
    """Which cells are not computed again."""
    return (status == DONE) | (status == NOT_APPLICABLE)


@dataclass(frozen=True)
class Variable:
    """One array of the archive, with its inner dimensions.

    Two computations agree if they differ by at most `tolerance` times the largest magnitude in the trial, or times
    `floor` if that is larger. A `tippable` variable may also jump where a near-tie falls the other way.
    """

    name: str
    long_name: str
    dims: tuple[str, ...] = ()
    dtype: str = "float64"
    tolerance: float = 1e-9
    floor: float = 0.0
    tippable: bool = False

    @property
    def fill(self) -> float:
        """What pads it, and what an unfinished cell holds."""
        return np.nan if self.dtype == "float64" else -1

    def blank(self, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.fill, self.dtype)


def corner(shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Where an array of this shape lies within a padded one."""
    return tuple(slice(length) for length in shape)
