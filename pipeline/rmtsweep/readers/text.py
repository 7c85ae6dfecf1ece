"""Split delimited text into columns, leaving out blank rows, comments and titles."""

import io
import re
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import multimode

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.columns import LABEL_NAMES, Column, samples_of_columns
from rmtsweep.readers.contents import Samples
from rmtsweep.readers.fields import is_number, is_word, to_number
from rmtsweep.readers.labels import checked_labels
from rmtsweep.readers.options import DELIMITERS, FileOptions

# The fields of each row, by the line on which it starts.
Rows = dict[int, list[str]]
_QUOTED = re.compile(r'(?<![^\s,;|])"((?:[^"]|"")*)"')
_SVMLIGHT = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#.*)?")
_SECOND_COLUMN = re.compile(r'(?:[,;|\t]|(?<=\d) +)(?=(?:[^"]*"[^"]*")*[^"]*$)')


def read_text(path: Path, options: FileOptions, labels: Array | None) -> Samples:
    lines = _lines(path, options.encoding or "utf-8-sig", options.skip_rows or 0)
    if any(map(_SVMLIGHT.fullmatch, islice(filter(None, reversed(lines)), 5))):
        raise InputError("its lines hold index:value pairs, as svmlight's do; set data.format=svmlight")
    delimiter = DELIMITERS.get(options.delimiter, options.delimiter) if options.delimiter else _delimiter(lines)
    # Semicolons come from the countries where a dot groups thousands.
    return samples_of_rows(_split(lines, delimiter), options, labels, ".," if delimiter == ";" else ",")


def samples_of_rows(table: Rows, options: FileOptions, labels: Array | None, grouping_marks: str = ".,") -> Samples:
    """Return the samples in the rows of a text or of a sheet."""
    rectangle = _rectangle(table)
    line_numbers, fields = list(rectangle), np.array(list(rectangle.values()), dtype=object)
    transposed = options.samples_in == "columns"
    rows = fields.T if transposed else fields
    top = "column 1" if transposed else f"line {line_numbers[0]}"
    start = int(has_header(rows, top) if options.header is None else options.header)
    if len(rows) == start:
        raise InputError("there is a header but no sample")

    def place(column: int, sample: int) -> str:
        row, column = (column, start + sample) if transposed else (start + sample, column)
        return f"line {line_numbers[row]}, column {column + 1}"

    columns = [Column(at, one[0] if start else None, one[start:], partial(place, at)) for at, one in enumerate(rows.T)]
    return samples_of_columns(columns, options, labels, grouping_marks)


def label_rows(path: Path, options: FileOptions) -> Rows:
    """Split a text of labels wherever a second column could begin."""
    lines = enumerate(map(str.strip, _lines(path, options.encoding or "utf-8-sig", 0)), 1)
    return {at: [field.strip('"') for field in _SECOND_COLUMN.split(line)] for at, line in lines if line}


def labels_of_rows(table: Rows, task: str | None) -> Array:
    """Return the labels in a table of one column. A word at its top that does not recur is its name."""
    for line in (line for line, row in table.items() if _length(row) > 1):
        raise InputError(f"line {line} has several fields; save one label a line, in the order of the samples")
    lines, fields = list(table), [row[0] for row in table.values()]
    start = int(bool(fields) and is_word(fields[0]) and fields.count(fields[0]) == 1)
    if len(fields) == start:
        raise InputError("there are no labels in it")
    return checked_labels(np.array(fields[start:], str), lambda sample: f"line {lines[start + sample]}", task)


def _lines(path: Path, encoding: str, skipped: int) -> list[str]:
    """Read the file's lines. Skipped lines are left blank, so that the others keep their numbers."""
    from pandas.io.common import get_handle

    try:
        with get_handle(path, "r", encoding=encoding, compression="infer") as opened:
            text = opened.handle.read().removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"data.encoding={encoding} is not a known text encoding") from None
    except UnicodeError:
        raise InputError(
            f"the file is not {encoding.removesuffix('-sig')} text; name its encoding, as in data.encoding=cp1252 or "
            "data.encoding=utf-16, or set data.format if it is no text at all"
        ) from None
    if "\0" in text:
        raise InputError("the file has zero bytes, so it is damaged, or needs data.encoding=utf-16-le or data.format")
    return [line.rstrip("\n") if at >= skipped else "" for at, line in enumerate(io.StringIO(text, newline=None))]


def _delimiter(lines: list[str]) -> str:
    """Return the first delimiter that sets a number apart in most lines.

    The order matters, since commas and spaces also occur in fields.
    """
    last = list(islice((line for line in reversed(lines) if re.search(r"\d", line) and line[0] != "#"), 50))
    spaced = [line.split() for line in last]
    only_decimal_commas = all(len(row) > 1 and all(is_number(one) for one in row if "," in one) for row in spaced)
    # A quoted field hides its delimiters, and may itself be a number.
    last = [_QUOTED.sub(lambda quoted: "0" if is_number(quoted[1].strip()) else "a", line) for line in last]
    for delimiter in DELIMITERS.values():
        rows = [[field.strip() for field in line.strip().split(delimiter)] for line in last]
        apart = sum(any(row[1:]) and any(map(is_number, row)) for row in rows)
        if 2 * apart >= len(last) and not (delimiter == "," and only_decimal_commas):
            return delimiter
    return ","


def _split(lines: list[str], delimiter: str) -> Rows:
    import pandas as pd

    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    # pandas takes the width from the first row, so a wide one is put on top.
    widths = (len(line.split()) if delimiter == " " else line.count(delimiter) for line in lines)
    text = io.StringIO("\n".join([delimiter.join("_" * (2 + max(widths, default=0))), *lines]))
    as_written = {"header": None, "dtype": object, "na_filter": False, "skip_blank_lines": False}
    try:
        # The C engine lets a stray quote swallow rows, and does not tell a short row from an empty field.
        frame = pd.read_csv(text, sep=delimiter, engine="python", skipinitialspace=True, **as_written)[1:]
    except pd.errors.ParserError as error:
        where = next((f"line {at + 1}" for at, line in enumerate(lines) if line.count('"') % 2), "a line")
        raise InputError(f"{where} cannot be split ({error}); check its quotes, or data.delimiter") from None
    rows, line = {}, 1
    for padded in frame.to_numpy():
        fields = [field for field in padded if isinstance(field, str)]
        rows[line] = [field.strip() for field in fields]
        line += 1 + "".join(fields).count("\n")
    return {line: row for line, row in rows.items() if any(row)}


def _length(row: list[str]) -> int:
    """Return the number of fields up to the last one that is filled."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1]), 0)


def has_numbers(row: list[str]) -> bool:
    return any(map(is_number, row))


def _rectangle(rows: Rows) -> Rows:
    width = max(multimode(_length(row) for row in rows.values() if has_numbers(row)), default=0)
    if not width:
        raise InputError(f"no line holds a number by itself; in text, check data.delimiter ({', '.join(DELIMITERS)})")
    rows = _without_titles(_without_comments(rows, width), width)
    first, *others = rows.values()
    if others and not has_numbers(first):
        counted = all(row[0] == str(number + 1) for number, row in enumerate(others))
        if len(first) == width - 1 and (counted or all(is_word(row[0]) for row in others)):
            # R's write.table leaves out the empty field above its row names.
            first.insert(0, "")
        if width < _length(first) <= len(others[0]):
            width = _length(first)
    for line, row in rows.items():
        if len(row) < width or _length(row) > width:
            raise InputError(
                f"line {line} has {_length(row)} field(s) where most lines have {width}; "
                "mend it, or in text check data.delimiter. data.skip_rows=N skips the first N lines"
            )
    return {line: row[:width] for line, row in rows.items()}


def _without_comments(rows: Rows, width: int) -> Rows:
    # A sample may begin with # too: with a label such as #1, or a spreadsheet's #N/A.
    marked = {
        line for line, row in rows.items() if row[0][:1] == "#" and (_length(row) != width or not has_numbers(row))
    }
    start = min(rows.keys() - marked)
    comments = {line for line in marked if line < start or re.match("#+( |$)", rows[line][0])}
    kept = {line: row for line, row in rows.items() if line not in comments}
    above = max((line for line in comments if line < start), default=None)
    if above and has_numbers(rows[start]):
        # This is how numpy.savetxt writes a header.
        first, *others = rows[above]
        names = others if first == "#" and len(others) >= width else [first.lstrip("# "), *others]
        if _length(names) == width and not has_numbers(names):
            return {above: names} | kept
    return kept


def _without_titles(rows: Rows, width: int) -> Rows:
    for start, row in rows.items():
        filled = [field for field in row if field]
        if not is_word(filled[0]) or (len(filled) > max(1, width // 2) and _length(row) <= width):
            # Only a header proves that the lines above it are not damaged samples.
            return {line: rows[line] for line in rows if line >= start} if all(map(is_word, filled)) else rows
    return rows


def has_header(rows: Array, place: str) -> bool:
    first, body = rows[0], rows[1:]
    if not any(map(is_number, first)) and any(map(is_word, first)):
        # A sample with nothing but missing values is told from a header by its label, which recurs. So do the names of
        # a graph's nodes.
        names_nodes = len(first) > 2 and np.array_equal(first[1:], body[:, 0])
        return names_nodes or all(map(is_word, first)) or not set(filter(is_word, first)) & set(body.flat)
    if not len(body):
        return False
    numeric = np.array([any(map(is_number, column)) for column in body[:20].T])
    numbers = [to_number(field) for field in first if is_number(field)]
    # pandas numbers the columns of a frame that has no names for them.
    counts_up = len(numbers) > 1 and numbers == list(range(len(numbers)))
    names_labels = any(field.lower() in LABEL_NAMES and field not in body[:, at] for at, field in enumerate(first))
    if counts_up and (names_labels or (not first[0] and body[0, 0])):
        return True
    if (
        counts_up
        or names_labels
        or any(map(is_word, first[numeric]))
        or _is_scale(numbers, body[0])
        or any(_stands_alone(column) for column in rows.T[~numeric])
    ):
        shown = ", ".join(first[:6]) + (", …" if len(first) > 6 else "")
        raise InputError(
            f"{place} ({shown}) could be a header or a sample; set data.header=true or data.header=false, "
            "or skip lines above the data with data.skip_rows=N"
        )
    return False


def _is_scale(numbers: list[float], next_row: Array) -> bool:
    """Return whether the numbers run one way, like times or wavelengths, where those of the next row do not."""
    following = [to_number(field) for field in next_row if is_number(field)]
    if len(numbers) < 3 or not _is_monotonic(numbers):
        return False
    steps = np.diff(numbers)
    return bool(np.allclose(steps, steps[0], atol=0)) or (len(numbers) >= 8 and not _is_monotonic(following))


def _is_monotonic(numbers: list[float]) -> bool:
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())


def _stands_alone(column: Array) -> bool:
    """Return whether the first field is the only one that does not recur, as a name above labels is."""
    return [field for field, count in Counter(column).items() if count == 1] == [column[0]]
