"""Split delimited text into a rectangle of cells, leaving out blank rows, comments and titles."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.cells import is_number, is_word
from rmtsweep.readers.options import DELIMITERS, FileOptions

_SKIP = "data.skip_rows=N skips the first N lines"


@dataclass(frozen=True, eq=False)
class Table:
    """Cells of text with a sample, or the header, in each row. `lines` holds the line of each row of the file."""

    cells: Array
    lines: list[int]
    delimiter: str
    transposed: bool

    def place(self, row: int, column: int) -> str:
        if self.transposed:
            row, column = column, row
        return f"line {self.lines[row]}, column {column + 1}"


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def length(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next(end for end in range(len(self.cells), 0, -1) if self.cells[end - 1])

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


def read_table(path: Path, options: FileOptions) -> Table:
    skipped = options.skip_rows or 0
    lines = list(io.StringIO(_decoded(path, options.encoding or "utf-8")))[skipped:]
    delimiter = DELIMITERS.get(options.delimiter, options.delimiter) if options.delimiter else _delimiter(lines)
    rows = list(_rows(lines, delimiter, skipped))
    lengths = Counter(row.length for row in rows if row.has_numbers)
    if not lengths:
        raise InputError(
            "no line holds a number in a cell of its own; check the data, "
            f"or set data.delimiter to one of {', '.join(DELIMITERS)}"
        )
    width = max(lengths, key=lambda length: (lengths[length], length))
    rows = _without_titles(_without_comments(rows, width), width)
    rows[0] = _with_corner(rows, width)
    if not rows[0].has_numbers and len(rows) > 1 and rows[0].length <= len(rows[1].cells):
        width = max(width, rows[0].length)
    cells = np.empty((len(rows), width), dtype=object)
    for index, row in enumerate(rows):
        if len(row.cells) < width or row.length > width:
            raise InputError(
                f"line {row.line} has {row.length} cell(s) where most lines have {width}; "
                f"mend it, or check data.delimiter. {_SKIP}"
            )
        cells[index] = row.cells[:width]
    transposed = options.samples_in == "columns"
    return Table(cells.T if transposed else cells, [row.line for row in rows], delimiter, transposed)


def _decoded(path: Path, encoding: str) -> str:
    advice = "save it as CSV in UTF-8, or name its encoding, as in data.encoding=cp1252 or data.encoding=utf-16"
    try:
        text = path.read_text(encoding=encoding)
    except LookupError:
        raise InputError(f"data.encoding={encoding} is not a known text encoding") from None
    except UnicodeError:
        raise InputError(f"the file is not {encoding} text; {advice}") from None
    if "\0" in text:
        raise InputError(f"the file has zero bytes, so it is damaged or not {encoding} text; {advice}")
    return text.removeprefix("\ufeff")


def _rows(lines: list[str], delimiter: str, skipped: int = 0, strict: bool = True) -> Iterator[_Row]:
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = skipped + 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(line, stripped)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"line {line} cannot be split ({error}); check its quotes, or data.delimiter") from None


def _delimiter(lines: list[str]) -> str:
    """The first that sets a number apart in most lines. The order matters: commas and spaces also occur in cells."""
    last = list(islice((line for line in reversed(lines) if re.search(r"\d", line) and line[0] != "#"), 50))
    spaced = [line.split() for line in last]
    only_decimal_commas = all(len(cells) > 1 and all(is_number(c) for c in cells if "," in c) for cells in spaced)
    for delimiter in DELIMITERS.values():
        if delimiter == "," and only_decimal_commas:
            continue
        rows = (row for line in last for row in _rows([line], delimiter, strict=False))
        if 2 * sum(row.length > 1 and row.has_numbers for row in rows) >= len(last):
            return delimiter
    return ","


def _without_comments(rows: list[_Row], width: int) -> list[_Row]:
    # A sample may begin with # too: with a label such as #1, or a spreadsheet's #N/A.
    def is_comment(row: _Row, opening: str) -> bool:
        return re.match(opening, row.cells[0]) is not None and not (row.length == width and row.has_numbers)

    start = next(index for index, row in enumerate(rows) if not is_comment(row, "#"))
    kept = [row for row in rows[start:] if not is_comment(row, "#+( |$)")]
    if start and kept[0].has_numbers:
        # This is how numpy.savetxt writes a header.
        line, (first, *others) = rows[start - 1]
        names = [first.lstrip("# "), *others] if first != "#" or len(others) < width else others
        if any(names) and (header := _Row(line, names)).length == width and not header.has_numbers:
            return [header, *kept]
    return kept


def _without_titles(rows: list[_Row], width: int) -> list[_Row]:
    def is_title(row: _Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        return is_word(filled[0]) and (len(filled) <= max(1, width // 2) or row.length > width)

    start = next((index for index, row in enumerate(rows) if not is_title(row)), 0)
    # Only a header proves that the lines above it are not damaged samples.
    return rows[start:] if all(is_word(cell) or not cell for cell in rows[start].cells) else rows


def _with_corner(rows: list[_Row], width: int) -> _Row:
    """The first row, with the empty cell that R's write.table leaves out above its row names."""
    first, row_names = rows[0], [row.cells[0] for row in rows[1:]]
    if len(first.cells) != width - 1 or first.has_numbers:
        return first
    counted = row_names == [str(number + 1) for number in range(len(row_names))]
    return _Row(first.line, ["", *first.cells]) if counted or all(map(is_word, row_names)) else first
