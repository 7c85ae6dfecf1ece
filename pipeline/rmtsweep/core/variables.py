"""The stored variables of a measure, and the status of its cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array

PENDING, DONE, FAILED, NOT_APPLICABLE = range(4)
STATUS_NAMES = ("pending", "done", "failed", "not_applicable")
PREDICTED_PREFIX = "predicted_"
# These are keyword arguments of `Variable`, for its two commonest kinds.
ACCURACY: dict[str, Any] = {"unit": "%", "bounds": (0.0, 1.0)}
ERROR: dict[str, Any] = {"scale": "log", "less_is_better": True}


def finished(status: Array) -> Array:
    """Mark the cells that are not computed again."""
    return (status == DONE) | (status == NOT_APPLICABLE)


@dataclass(frozen=True)
class Variable:
    """One array of the archive, with its inner dimensions.

    Two computations agree if they differ by at most `tolerance` times the largest magnitude in the trial, or times
    `floor` if that is larger. A `tippable` variable may also jump where a near-tie falls the other way.

    The other fields say how the summary, the tables, the plots and the explorer show it.

    Attributes
    ----------
    label : str
        What a figure calls it, in plain text. By default that is its name, with spaces for underscores.
    unit : str
        A variable whose unit is "%" is stored as a fraction, and printed in percent.
    scale : {"auto", "linear", "log"}
        "auto" is logarithmic for positive values that span a wide range, unless there are `bounds`.
    bounds : (float, float), optional
        The range beyond which no interval is drawn.
    less_is_better : bool
        Whether the best value of a path has the least mean, or else the greatest.
    importance : int
        Above 0 it leads the summary and has a figure, and below 0 the terminal prints it only if there is nothing
        else. The most important variable of a learner, or the first among equals, chooses the best value of its path.
    on_test_set : bool
        Whether it is scored on the test samples, so that a choice by it is optimistic.
    has_threshold : bool
        Whether the predicted detection threshold bears on it. Its prediction is then level up to that threshold.
    predicts : str
        The name of the variable that it is shown beside.
    role : str
        What a legend calls it there. Any other than "predicted" is drawn dotted.
    caveat : str
        A sentence that is said wherever it is shown.
    """

    name: str
    long_name: str
    dims: tuple[str, ...] = ()
    dtype: str = "float64"
    tolerance: float = 1e-9
    floor: float = 0.0
    tippable: bool = False
    label: str = ""
    unit: str = ""
    scale: str = "auto"
    bounds: tuple[float, float] | None = None
    less_is_better: bool = False
    importance: int = 0
    on_test_set: bool = False
    has_threshold: bool = False
    predicts: str = ""
    role: str = "predicted"
    caveat: str = ""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Variable":
        tuples: dict[str, Any] = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
        return cls(**fields | tuples)

    def prediction(self, **changes: Any) -> "Variable":
        """Return the variable that predicts this one, and is shown like it."""
        named = replace(self, name=PREDICTED_PREFIX + self.name, long_name=f"predicted {self.long_name}")
        return replace(named, label=self.label and f"predicted {self.label}", predicts=self.name, **changes)

    def title(self, *, unit: bool = True) -> str:
        """Return what a figure calls it, as in "test accuracy (%)"."""
        return (self.label or self.name.replace("_", " ")) + (f" ({self.unit})" if unit and self.unit else "")

    def is_prediction_of(self, name: str) -> bool:
        return self.predicts == name and self.role == "predicted"

    @property
    def is_bent(self) -> bool:
        """Whether it is a prediction that stays level up to the detection threshold, and rises from there."""
        return self.has_threshold and bool(self.predicts) and self.role == "predicted"

    def at_best(self) -> "Variable":
        """Return this variable at the best value of its path, as `best_NAME` or `predicted_best_NAME`."""
        subject = self.predicts and f"best_{self.predicts}"
        name = PREDICTED_PREFIX + subject if subject and self.role == "predicted" else f"best_{self.name}"
        long_name = f"{self.long_name}, at the best {self.dims[0]}"
        label = self.label and f"{self.label} at the best {self.dims[0].replace('_', ' ')}"
        return replace(self, name=name, long_name=long_name, dims=(), label=label, predicts=subject)

    @property
    def fill(self) -> float:
        """The value that pads it, and that an unfinished cell holds."""
        return np.nan if self.dtype == "float64" else -1

    def blank(self, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.fill, self.dtype)


def corner(shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Return where an array of this shape lies within a padded one."""
    return tuple(slice(0, length) for length in shape)
