"""The `data.<field>` settings that say how to read a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rmtsweep.core.errors import InputError

ColumnKey = str | int

NONE = "none"
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
REGRESSION = "regression"


@dataclass(frozen=True)
class FileOptions:
    """The settings for reading a file. None leaves a matter to the file, which is refused if it does not settle it.

    A column is a name or a position: 1 is the first and -1 the last. Delimiters and decimal marks have names,
    because a bare comma or semicolon means something else to Hydra and to the shell.
    """

    label_column: ColumnKey | None = None
    samples_in: str | None = None
    x_array: str | None = None
    y_array: str | None = None
    ignore_columns: ColumnKey | Sequence[ColumnKey] | None = None
    keep_columns: ColumnKey | Sequence[ColumnKey] | None = None
    header: bool | None = None
    skip_rows: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    format: str | None = None
    labels: str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        for setting, value in vars(self).items():
            accepts, expected = _VALID[setting]
            if value is not None and not accepts(value):
                raise InputError(f"data.{setting}={value!r} must be {expected}")

    def forbid(self, settings: Sequence[str], kind: str) -> None:
        """Refuse settings that would have no effect on this kind of file."""
        for setting in settings:
            if getattr(self, setting) is not None:
                raise InputError(f"data.{setting} does not apply to {kind}; leave it out")

    def allow(self, settings: Sequence[str], kind: str) -> None:
        """Refuse all settings but these, and those that every kind of file takes."""
        self.forbid([one for one in vars(self) if one not in (*settings, "label_column", "format", "task")], kind)


def listed(columns: ColumnKey | Sequence[ColumnKey] | None) -> tuple[ColumnKey, ...]:
    if columns is None:
        return ()
    return tuple(columns) if isinstance(columns, Sequence) and not isinstance(columns, str) else (columns,)


def column_index(setting: str, position: int, width: int) -> int:
    if abs(position) > width:
        raise InputError(f"data.{setting}={position} is out of range: there are {width} columns")
    return position - 1 if position > 0 else width + position


def _is_column(value: object) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool) and value not in ("", 0)


_COLUMN = "a column's name or position (1 is the first, -1 the last)"
_VALID: dict[str, tuple[Callable[[Any], bool], str]] = {
    "label_column": (_is_column, f"{_COLUMN}, or none"),
    "ignore_columns": (lambda value: all(map(_is_column, listed(value))), f"{_COLUMN}, or a list of them"),
    "keep_columns": (lambda value: all(map(_is_column, listed(value))), f"{_COLUMN}, or a list of them"),
    "samples_in": (lambda value: value in ("rows", "columns"), "rows or columns"),
    "x_array": (lambda value: isinstance(value, str), "a name"),
    "y_array": (lambda value: isinstance(value, str), "a name"),
    "encoding": (lambda value: isinstance(value, str), "a name"),
    "sheet": (lambda value: isinstance(value, str | int), "a name"),
    "format": (lambda value: isinstance(value, str), "a suffix without its dot"),
    "labels": (lambda value: isinstance(value, str), "the path of a file"),
    "task": (lambda value: value in ("classes", REGRESSION), "classes or regression"),
    "header": (lambda value: isinstance(value, bool), "true or false"),
    "skip_rows": (lambda value: type(value) is int and value >= 0, "a whole number, 0 or more"),
    "delimiter": (lambda value: value in (*DELIMITERS, *DELIMITERS.values()), f"one of {', '.join(DELIMITERS)}"),
    "decimal": (lambda value: value in (*DECIMALS, *DECIMALS.values()), f"one of {', '.join(DECIMALS)}"),
}
