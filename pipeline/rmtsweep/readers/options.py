"""The `data.<field>` settings that say how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from rmtsweep.core.errors import InputError

Column = str | int

NONE = "none"
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
TEXT_SETTINGS = ("ignore_columns", "keep_columns", "header", "skip_rows", "delimiter", "decimal", "encoding")
ARRAY_SETTINGS = ("x_array", "y_array")


@dataclass(frozen=True)
class FileOptions:
    """None leaves a matter to the file, which is refused if it does not settle it.

    A column is a name or a position: 1 is the first and -1 the last. Delimiters and decimal marks have names,
    because a bare comma or semicolon means something else to Hydra and to the shell.
    """

    label_column: Column | None = None
    samples_in: str | None = None
    x_array: str | None = None
    y_array: str | None = None
    ignore_columns: Column | Sequence[Column] | None = None
    keep_columns: Column | Sequence[Column] | None = None
    header: bool | None = None
    skip_rows: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        column = "a column's name or position (1 is the first, -1 the last)"
        if self.label_column is not None and not _is_column(self.label_column):
            self._reject("label_column", f"{column}, or none")
        for field in ("ignore_columns", "keep_columns"):
            columns = listed(getattr(self, field))
            if not all(map(_is_column, columns)):
                self._reject(field, f"{column}, or a list of them")
            if getattr(self, field) is not None:
                object.__setattr__(self, field, columns)
        for field in ("x_array", "y_array", "encoding"):
            if not isinstance(getattr(self, field), str | None):
                self._reject(field, "a name")
        if not isinstance(self.header, bool | None):
            self._reject("header", "true or false")
        if self.skip_rows is not None and (type(self.skip_rows) is not int or self.skip_rows < 0):
            self._reject("skip_rows", "a whole number, 0 or more")
        if self.samples_in not in (None, "rows", "columns"):
            self._reject("samples_in", "rows or columns")
        for field, marks in (("delimiter", DELIMITERS), ("decimal", DECIMALS)):
            if getattr(self, field) not in (None, *marks, *marks.values()):
                self._reject(field, f"one of {', '.join(marks)}")

    def _reject(self, field: str, expected: str) -> NoReturn:
        raise InputError(f"data.{field}={getattr(self, field)!r} must be {expected}")

    def forbid(self, fields: Sequence[str], kind: str) -> None:
        """Refuse settings that would have no effect on this kind of file."""
        for field in fields:
            if getattr(self, field) is not None:
                raise InputError(f"data.{field} does not apply to {kind}; leave it out")


def listed(columns: Column | Sequence[Column] | None) -> tuple[Column, ...]:
    if columns is None:
        return ()
    return tuple(columns) if isinstance(columns, Sequence) and not isinstance(columns, str) else (columns,)


def column_index(field: str, position: int, width: int) -> int:
    if abs(position) > width:
        raise InputError(f"data.{field}={position} is out of range: there are {width} columns")
    return position - 1 if position > 0 else width + position


def _is_column(value: object) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool) and value not in ("", 0)
