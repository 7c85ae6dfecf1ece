"""Decide which columns of text or of a DataFrame hold the labels, the features and the row names."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.readers.contents import Samples
from rmtsweep.readers.fields import fault, is_missing, is_word, to_numbers
from rmtsweep.readers.labels import checked_labels
from rmtsweep.readers.options import DECIMALS, NONE, REGRESSION, ColumnKey, FileOptions, column_index, listed

LABEL_NAMES = ("label", "labels", "class", "target", "y")
# What pandas and readr call an index that they have read back.
_NAMELESS = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")
_IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?(id|idx|index)|row|rowid|sample|subject|no\.?|nr\.?|#)|.*[a-z]I[dD]")
_GROUPING = re.compile(r"(?i)(.*[ _.-])?(label|class|target|group|category|cluster|outcome|diagnosis)([ _.-].*|\d*)")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
# On the command line these words are not names.
_RESERVED = (NONE, "null", "true", "false", "inf", "nan")
_COULD_BE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    `values` holds numbers, or strings as objects. `place` says where the value of a sample stands.
    """

    index: int
    name: str | None
    values: Array
    place: Callable[[int], str]

    def __str__(self) -> str:
        return f"column {self.index + 1}" + (f" ({self.name[:40]!r})" if self.name else "")

    @cached_property
    def numbers(self) -> Array:
        return to_numbers(self.values)

    @property
    def is_text(self) -> bool:
        return bool(np.isnan(self.numbers).all()) and any(is_word(str(value)) for value in self.values)

    @property
    def is_distinct(self) -> bool:
        return len(set(self.values)) == len(self.values)

    @property
    def is_whole(self) -> bool:
        return bool(np.isfinite(self.numbers).all() and (self.numbers == np.rint(self.numbers)).all())

    @property
    def is_nameless(self) -> bool:
        return self.name is not None and _NAMELESS.fullmatch(self.name) is not None


def samples_of_columns(
    columns: list[Column], options: FileOptions, labels: Array | None = None, grouping_marks: str = ","
) -> Samples:
    """Sort the columns into features and labels, and return the samples.

    `labels` are ones given apart from the columns. `grouping_marks` could set thousands apart in this text.
    """
    if labels is not None and len(labels) != len(columns[0].values):
        raise InputError(f"there are {len(labels)} labels, but {len(columns[0].values)} samples")
    ignored = [_find("ignore_columns", wanted, columns) for wanted in listed(options.ignore_columns)]
    kept = [_find("keep_columns", wanted, columns) for wanted in listed(options.keep_columns)]
    label = None if options.label_column in (None, NONE) else _find("label_column", options.label_column, columns)
    if twice := {*ignored} & {*kept} or {label} & {*ignored, *kept}:
        raise InputError(f"{twice.pop()} is in two of data.label_column, data.ignore_columns and data.keep_columns")

    filled = [column for column in columns if column.name or any(column.values)]
    for column in filled:
        if _SUMMARY.fullmatch(last := str(column.values[-1])) and last not in column.values[:-1]:
            place = column.place(len(column.values) - 1)
            raise InputError(f"{place}: {last!r} marks a summary, not a sample; remove it")
    decided = {label, *ignored, *kept, *takewhile(_holds_row_names, filled)}
    undecided = [column for column in filled if column not in decided]
    if options.label_column is None and labels is None:
        label = _evident_label(undecided, ignored, columns, options.task)
    features = sorted({*undecided, *kept} - {label}, key=lambda column: column.index)
    if not features:
        raise InputError("no column is left for the features; check data.ignore_columns, and in text data.delimiter")

    if text := [column for column in features if column.is_text]:
        raise InputError(
            f"{text[0].place(0)}: {str(text[0].values[0])[:40]!r} is text, and features are numbers; "
            f"leave it out with {_ignoring([*ignored, *text], columns)}, or name it in data.label_column"
        )
    targets = [label] if label is not None and options.task == REGRESSION else []
    _check_numbers([*features, *targets], options.decimal, grouping_marks)
    if label is not None:
        labels = label.numbers if targets else checked_labels(label.values.astype(str), label.place, options.task)
    _refuse_doubtful_features(features, labels, kept, ignored, columns)
    return Samples(np.column_stack([column.numbers for column in features]), labels)


def _find(setting: str, wanted: ColumnKey | None, columns: list[Column]) -> Column:
    named = [column for column in columns if column.name == str(wanted)]
    if isinstance(wanted, int):
        column = columns[column_index(setting, wanted, len(columns))]
        if named and named != [column]:
            raise InputError(
                f"data.{setting}={wanted} could be a position or a name; count from the end: "
                f"{column.index - len(columns)} is {column}, and {named[0].index - len(columns)} is {named[0]}"
            )
        return column
    if columns[0].name is None:
        raise InputError(f"data.{setting}={wanted} is a name, but there is no header; give a position, or data.header")
    if not named:
        raise unknown(f"column in data.{setting}:", wanted, {column.name for column in columns if column.name})
    if len(named) > 1:
        raise InputError(f"data.{setting}={wanted} fits both {named[0]} and {named[1]}; give a position")
    return named[0]


def _key(column: Column, columns: list[Column]) -> str:
    """Return a name or a position that `_find` takes for this column, as it is typed on the command line."""
    name, names = column.name or "", [other.name for other in columns]
    if name.isidentifier() and name.isascii() and names.count(name) == 1 and name.lower() not in _RESERVED:
        return name
    return str(column.index - len(columns) if str(column.index + 1) in names else column.index + 1)


def _ignoring(unwanted: list[Column], columns: list[Column]) -> str:
    return f"'data.ignore_columns=[{','.join(_key(column, columns) for column in unwanted)}]'"


def _holds_row_names(column: Column) -> bool:
    return column.is_nameless and column.is_distinct and (column.is_text or column.is_whole)


def _named_as_label(column: Column, columns: list[Column]) -> bool:
    name = (column.name or "").lower()
    if name == "y" and not column.is_text:
        return not {"x", "z"} & {(other.name or "").lower() for other in columns}
    return name in LABEL_NAMES


def _evident_label(undecided: list[Column], ignored: list[Column], columns: list[Column], task: str | None) -> Column:
    named = [column for column in undecided if _named_as_label(column, columns)]
    text = [column for column in undecided if column.is_text and column not in named]
    candidates = named if named or task == REGRESSION else sorted(text, key=lambda column: len(set(column.values)))
    if not candidates:
        raise InputError(
            "no column is evidently the labels; set data.label_column to a name or a position (1 is the first, -1 the "
            "last), or data.labels to their file, or data.label_column=none if there are none. "
            "For text with a sample a column, set data.samples_in=columns"
        )
    column, fields = candidates[0], candidates[0].values.astype(str).tolist()
    if len(candidates) > 1:
        others = [other for other in (*ignored, *named, *text) if other is not column]
        raise InputError(
            f"{column} and {candidates[1]} could both hold the labels; choose one, as in "
            f"data.label_column={_key(column, columns)} {_ignoring(others, columns)}"
        )
    # Text that starts otherwise is more likely a date, or a number with a unit or a currency.
    wordy = all(field[0].isalpha() for field in fields if not is_missing(field))
    if not (named or (wordy and not column.is_distinct)):
        raise InputError(
            f"{column} has values such as {fields[0][:40]!r} that do not look like classes; set "
            f"data.label_column={_key(column, columns)} if they are, or else "
            f"{_ignoring([*ignored, column], columns)} data.label_column=none, or the column that has them"
        )
    return column


def _check_numbers(features: list[Column], decimal: str | None, grouping_marks: str) -> None:
    """Check that all values are finite numbers with one decimal mark, which cannot be a separator of thousands."""
    faults = [(row, column) for column in features for row in np.flatnonzero(~np.isfinite(column.numbers))[:1]]
    if faults:
        row, column = min(faults, key=lambda found: found[0])
        raise InputError(f"{column.place(row)}: {fault(str(column.values[row]))}")

    def written_with(mark: str) -> Iterator[tuple[str, str]]:
        text = (column for column in features if column.values.dtype == object and mark in "".join(column.values))
        return ((one.place(row), field) for one in text for row, field in enumerate(one.values) if mark in field)

    def is_evident(mark: str) -> bool:
        return any(
            mark not in grouping_marks or not _COULD_BE_THOUSANDS.fullmatch(one) for _, one in written_with(mark)
        )

    chosen = DECIMALS.get(decimal, decimal) if decimal else next(filter(is_evident, ".,"), None)
    for name, mark in DECIMALS.items():
        if mark != chosen and (found := next(written_with(mark), None)):
            doubt = f"is not the decimal mark, {chosen!r}; check" if chosen else "could mark decimals or thousands; set"
            raise InputError(
                f"{found[0]}: the {name} in {found[1]!r} {doubt} data.decimal{'' if chosen else '=' + name}, "
                "or save the file without thousands separators"
            )


def _refuse_doubtful_features(
    features: list[Column], labels: Array | None, kept: list[Column], ignored: list[Column], columns: list[Column]
) -> None:
    classes = None if labels is None else np.unique(labels, return_index=True, return_inverse=True)[1:]
    doubtful = [
        column
        for column in features
        if column not in kept
        and (
            column.is_nameless
            or _IDENTIFIER.fullmatch(column.name or "")
            or _named_as_label(column, columns)
            or (_GROUPING.fullmatch(column.name or "") and column.is_whole)
            or (classes is not None and _codes_classes(column.numbers, *classes))
            or _counts_rows(column, leading=column is features[0])
        )
    ]
    if doubtful:
        raise InputError(
            f"{' and '.join(map(str, doubtful[:3]))} may hold an index or labels, not a feature; "
            f"leave it out with {_ignoring([*ignored, *doubtful], columns)}, or else add it to data.keep_columns"
        )


def _codes_classes(values: Array, first: Array, membership: Array) -> bool:
    """Return whether each class has a whole number of its own. `first` holds a sample of each class."""
    codes = values[first]
    one_each = len(values) >= 4 * len(codes) and len(set(codes)) == len(codes) > 1
    return one_each and bool((codes == np.rint(codes)).all() and (values == codes[membership]).all())


def _counts_rows(column: Column, leading: bool) -> bool:
    if len(column.values) < 2 or not column.is_whole:
        return False
    values, steps = column.numbers, np.diff(column.numbers)
    # Frames joined by pandas.concat count from the start again.
    if (steps == 1).any() and ((steps == 1) | (values[1:] == values[0])).all() and np.ptp(values) >= min(3, len(steps)):
        return True
    # A short column is sorted, or a shuffled range, by chance.
    ordered = len(values) >= 8 and ((steps > 0).all() or np.ptp(values) == len(steps))
    return bool(leading or ordered) and column.is_distinct
