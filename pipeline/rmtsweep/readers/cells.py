"""What one cell of text stands for: a number, a gap or a word."""

import re

_NUMBER = re.compile(r"[-+−]?(\d+\.?\d*|\d*[.,]\d+)([eE][-+−]?\d+)?", re.ASCII)
_GAPS = frozenset({"", "na", "<na>", "n/a", "#n/a", "nan", "-nan", "null", "?"})
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Whether it is a number with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def to_number(cell: str) -> float:
    """The value of a cell that `is_number`."""
    return float(cell.replace(",", ".").replace("−", "-"))


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS


def is_word(cell: str) -> bool:
    """Whether it is text, and not a value, good or bad."""
    return not (is_number(cell) or is_gap(cell) or _INFINITY.fullmatch(cell))
