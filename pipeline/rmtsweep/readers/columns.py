"""Decide which columns of a table hold the labels, the features and the row names."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.readers.cells import is_gap, is_number, is_word, to_number
from rmtsweep.readers.contents import Samples
from rmtsweep.readers.floats import parse_numbers
from rmtsweep.readers.header import LABEL_NAMES, has_header
from rmtsweep.readers.labels import are_measurements, spelled_labels
from rmtsweep.readers.options import NONE, Column, FileOptions, column_index, listed
from rmtsweep.readers.table import Table

# What pandas and readr call an index that they have read back.
_NAMELESS = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")
_IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?(id|idx|index)|row|rowid|sample|subject|no\.?|nr\.?|#)|.*[a-z]I[dD]")
_GROUPING = re.compile(r"(?i)(.*[ _.-])?(label|class|target|group|category|cluster|outcome|diagnosis)([ _.-].*|\d*)")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Column:
    index: int
    name: str | None
    cells: Array

    def __str__(self) -> str:
        return f"column {self.index + 1}" + (f" ({self.name[:40]!r})" if self.name else "")

    @property
    def setting(self) -> str:
        """How a user names it on the command line."""
        return self.name if self.name and self.name.isidentifier() and self.name.isascii() else str(self.index + 1)

    @cached_property
    def is_text(self) -> bool:
        return not any(map(is_number, self.cells)) and any(map(is_word, self.cells))

    @cached_property
    def is_distinct(self) -> bool:
        # The start alone settles it for most columns of a long file.
        return all(len(set(cells)) == len(cells) for cells in (self.cells[:300], self.cells))

    @property
    def is_whole(self) -> bool:
        return all(is_number(cell) and to_number(cell).is_integer() for cell in self.cells)

    @property
    def is_nameless(self) -> bool:
        return self.name is not None and _NAMELESS.fullmatch(self.name) is not None


def samples_of_table(table: Table, options: FileOptions) -> Samples:
    start = int(has_header(table) if options.header is None else options.header)
    if len(table.cells) == start:
        raise InputError("there is a header but no sample")
    columns = [_Column(at, cells[0] if start else None, cells[start:]) for at, cells in enumerate(table.cells.T)]
    ignored = [_find("ignore_columns", wanted, columns) for wanted in listed(options.ignore_columns)]
    kept = [_find("keep_columns", wanted, columns) for wanted in listed(options.keep_columns)]
    label = None if options.label_column in (None, NONE) else _find("label_column", options.label_column, columns)
    if twice := {*ignored} & {*kept} or {label} & {*ignored, *kept}:
        raise InputError(f"{twice.pop()} is in two of data.label_column, data.ignore_columns and data.keep_columns")

    filled = [column for column in columns if column.name or any(column.cells)]
    _refuse_summary_row(table, filled)
    decided = {label, *ignored, *kept, *_row_names(filled)}
    undecided = [column for column in filled if column not in decided]
    if options.label_column is None:
        label = _evident_label(undecided, columns)
    undecided = [column for column in undecided if column is not label]
    features = sorted({*undecided, *kept}, key=lambda column: column.index)
    if not features:
        raise InputError("no column is left for the features; check data.delimiter and data.ignore_columns")

    indices = [column.index for column in features]
    x = parse_numbers(
        table.cells[start:, indices],
        options.decimal,
        table.delimiter,
        lambda row, at: table.place(start + row, indices[at]),
    )
    labels = None
    if label is not None:
        labels = spelled_labels(label.cells.astype(str), lambda row: table.place(start + row, label.index))
    samples = Samples(x, labels)
    _refuse_doubtful_features(features, samples, kept, columns)
    return samples


def _find(field: str, wanted: Column | None, columns: list[_Column]) -> _Column:
    named = [column for column in columns if column.name == str(wanted)]
    if isinstance(wanted, int):
        column = columns[column_index(field, wanted, len(columns))]
        if named and named != [column]:
            raise InputError(
                f"data.{field}={wanted} could be a position or a name; count from the end: "
                f"{column.index - len(columns)} is {column}, and {named[0].index - len(columns)} is {named[0]}"
            )
        return column
    if columns[0].name is None:
        raise InputError(f"data.{field}={wanted} is a name, but there is no header; give a position, or data.header")
    if not named:
        raise unknown(f"column in data.{field}:", wanted, {column.name for column in columns if column.name})
    if len(named) > 1:
        raise InputError(f"data.{field}={wanted} fits both {named[0]} and {named[1]}; give a position")
    return named[0]


def _row_names(columns: list[_Column]) -> list[_Column]:
    """The leading columns in which pandas or R wrote an index."""
    found = []
    for column in columns:
        if not (column.is_nameless and column.is_distinct and (column.is_text or column.is_whole)):
            break
        found.append(column)
    return found


def _named_as_label(column: _Column, columns: list[_Column]) -> bool:
    name = (column.name or "").lower()
    if name == "y" and not column.is_text:
        return not {"x", "z"} & {(other.name or "").lower() for other in columns}
    return name in LABEL_NAMES


def _evident_label(undecided: list[_Column], columns: list[_Column]) -> _Column:
    named = [column for column in undecided if _named_as_label(column, columns)]
    text = [column for column in undecided if column.is_text]
    candidates = named or text
    if len(candidates) > 1:
        raise InputError(
            f"{candidates[0]} and {candidates[1]} could both hold the labels; choose one, as in "
            f"data.label_column={candidates[0].setting} data.ignore_columns={candidates[1].setting}"
        )
    if not candidates:
        raise InputError(
            "no column is evidently the labels; set data.label_column to a name or a position (1 is the first, -1 the "
            "last), or data.label_column=none if there are none. For a sample a column, set data.samples_in=columns"
        )
    (column,) = candidates
    # Text that starts otherwise is more likely a date, or a number with a unit or a currency.
    wordy = all(cell[0].isalpha() for cell in column.cells if not is_gap(cell))
    if are_measurements(column.cells) or not (named or (wordy and not column.is_distinct)):
        raise InputError(
            f"{column} has cells such as {column.cells[0][:40]!r} that do not look like classes; set "
            f"data.label_column={column.setting} if they are, or else data.ignore_columns={column.setting}"
        )
    return column


def _refuse_doubtful_features(
    features: list[_Column], samples: Samples, kept: list[_Column], columns: list[_Column]
) -> None:
    classes = None if samples.labels is None else np.unique(samples.labels, return_index=True, return_inverse=True)[1:]
    doubtful = [
        column
        for column, values in zip(features, samples.x.T, strict=True)
        if column not in kept
        and (
            column.is_nameless
            or _IDENTIFIER.fullmatch(column.name or "")
            or _named_as_label(column, columns)
            or (_GROUPING.fullmatch(column.name or "") and column.is_whole)
            or (classes is not None and _codes_classes(values, *classes))
            or _counts_rows(column, values, leading=column is features[0])
        )
    ]
    if doubtful:
        settings = ",".join(column.setting for column in doubtful)
        raise InputError(
            f"{' and '.join(map(str, doubtful[:3]))} may hold an index or labels, not a feature; "
            f"add it to data.ignore_columns, as in 'data.ignore_columns=[{settings}]', or else to data.keep_columns"
        )


def _codes_classes(values: Array, first: Array, membership: Array) -> bool:
    """Whether each class has a whole number of its own. `first` holds a sample of each class."""
    codes = values[first]
    one_each = len(values) >= 4 * len(codes) and len(set(codes)) == len(codes) > 1
    return one_each and bool((codes == np.rint(codes)).all() and (values == codes[membership]).all())


def _counts_rows(column: _Column, values: Array, leading: bool) -> bool:
    if len(values) < 2 or not (values == np.rint(values)).all():
        return False
    steps = np.diff(values)
    # Frames joined by pandas.concat count from the start again.
    if (steps == 1).any() and ((steps == 1) | (values[1:] == values[0])).all() and np.ptp(values) >= min(3, len(steps)):
        return True
    # A short column is sorted, or a shuffled range, by chance.
    ordered = len(values) >= 8 and ((steps > 0).all() or np.ptp(values) == len(steps))
    return bool(leading or ordered) and column.is_distinct


def _refuse_summary_row(table: Table, columns: list[_Column]) -> None:
    for column in columns:
        if _SUMMARY.fullmatch(last := column.cells[-1]) and last not in column.cells[:-1]:
            place = table.place(len(table.cells) - 1, column.index)
            raise InputError(f"{place}: {last!r} marks a summary, not a sample; remove it from the file")
