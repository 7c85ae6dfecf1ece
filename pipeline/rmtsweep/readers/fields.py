"""Tell what one field of text stands for: a number, a missing value or a word."""

import math
import re
from contextlib import suppress

import numpy as np

from rmtsweep.core.arrays import Array

_NUMBER = re.compile(r"[-+−]?(\d+\.?\d*|\d*[.,]\d+)([eE][-+−]?\d+)?", re.ASCII)
_MISSING = frozenset({"", "na", "<na>", "n/a", "#n/a", "nan", "-nan", "null", "?"})
_GROUPED = re.compile(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


def is_number(field: str) -> bool:
    """Return whether the field is a number with either decimal mark."""
    return _NUMBER.fullmatch(field) is not None


def is_missing(field: str) -> bool:
    return field.lower() in _MISSING


def is_word(field: str) -> bool:
    """Return whether the field is text, and not a value, good or bad."""
    return not (is_number(field) or is_missing(field) or _INFINITY.fullmatch(field))


def to_number(field: str) -> float:
    """Return the nearest float64, or NaN if it is not a number."""
    return float(field.replace(",", ".").replace("−", "-")) if is_number(field) else math.nan


def to_numbers(values: Array) -> Array:
    # Converting at once is faster, but it would also take 1_000 and foreign digits.
    if values.dtype != object or not "".join(values).encode().translate(None, b"-+.0123456789eE"):
        with suppress(ValueError):
            return values.astype(float)
    return np.array([to_number(field) for field in values])


def fault(field: str) -> str:
    """Say why a field is not a finite number."""
    if is_missing(field):
        return f"the value is missing ({field!r}); fill it in or remove the sample"
    if not is_word(field):
        return f"{field!r} is infinite; data must be finite"
    if _GROUPED.fullmatch(field):
        return f"{field!r} has thousands separators; save the file without them"
    return f"{field[:40]!r} is not a plain real number; mend it"
