"""Turn the feature cells of a table into floats, exactly."""

import math
import re
from collections.abc import Callable

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.cells import is_gap, is_number, is_word, to_number
from rmtsweep.readers.options import DECIMALS

_COULD_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
_NAMES = {mark: name for name, mark in DECIMALS.items()}


def parse_numbers(cells: Array, decimal: str | None, delimiter: str, place: Callable[[int, int], str]) -> Array:
    mark = DECIMALS.get(decimal, decimal) if decimal else _decimal_mark(cells, delimiter, place)
    other = "," if mark == "." else "."
    x = np.empty(cells.shape)
    for row, line in enumerate(cells):
        if not _parse_plain_row(line, other, x[row]):
            for column, cell in enumerate(line):
                if fault := _fault(cell, mark, other):
                    raise InputError(f"{place(row, column)}: {fault}")
                x[row, column] = to_number(cell)
    return x


def _parse_plain_row(line: Array, other: str, out: Array) -> bool:
    """The fast path. Python's float also takes 1_000, nan and foreign digits, which must not pass."""
    joined = "\0".join(line)
    if other in joined or "_" in joined or not joined.isascii():
        return False
    try:
        out[:] = list(map(float, joined.replace(",", ".").split("\0")))
    except ValueError:
        return False
    return bool(np.isfinite(out).all())


def _fault(cell: str, mark: str, other: str) -> str | None:
    if is_gap(cell):
        return f"the value is missing ({cell!r}); fill it in or remove the sample"
    if is_word(cell) and _GROUPED.fullmatch(cell):
        return f"{cell!r} has thousands separators; save the file without them"
    if is_word(cell):
        return (
            f"{cell[:40]!r} is not a plain real number; mend it, "
            "or name its column in data.label_column or data.ignore_columns"
        )
    if not is_number(cell) or math.isinf(to_number(cell)):
        return f"{cell!r} is infinite; data must be finite"
    if other in cell:
        return (
            f"{cell!r} has a {_NAMES[other]}, but the decimal mark is a {_NAMES[mark]}; "
            "save the file without thousands separators, or check data.decimal"
        )
    return None


def _decimal_mark(cells: Array, delimiter: str, place: Callable[[int, int], str]) -> str:
    """The mark of the first number that can be read in one way only."""
    doubt = None
    for row, line in enumerate(cells):
        if not re.search("[.,]", "".join(line)):
            continue
        for column, cell in enumerate(line):
            if ("." in cell or "," in cell) and is_number(cell):
                mark = "," if "," in cell else "."
                # Semicolons come from the countries where a point groups thousands.
                if not _COULD_BE_THOUSANDS.fullmatch(cell) or (mark == "." and delimiter != ";"):
                    return mark
                doubt = doubt or (
                    f"{place(row, column)}: the {_NAMES[mark]} in {cell!r} could mark decimals or thousands; "
                    f"set data.decimal={_NAMES[mark]}, or save the file without thousands separators"
                )
    if doubt:
        raise InputError(doubt)
    return "."
