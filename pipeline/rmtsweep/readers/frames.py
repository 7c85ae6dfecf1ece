"""Read the tables that come through pandas: DataFrames, Parquet, ARFF and Excel's sheets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import choice
from rmtsweep.readers.columns import Column, samples_of_columns
from rmtsweep.readers.contents import Samples, unpacked
from rmtsweep.readers.options import FileOptions
from rmtsweep.readers.text import Rows, has_numbers


@contextmanager
def _needing(package: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError(f"pandas reads this format with {package}; run pip install {package}") from None


def parquet_frame(path: Path) -> Any:
    import pandas as pd

    with _needing("pyarrow"):
        return pd.read_parquet(path)


def arff_frame(path: Path) -> Any:
    import pandas as pd

    try:
        text = TextIOWrapper(unpacked(path), encoding="utf-8-sig").read()
        records, _ = scipy.io.arff.loadarff(StringIO(text))
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"SciPy refuses it ({error}), and reads only dense ARFF without string attributes; save it as CSV"
        ) from None
    # SciPy drops the values beyond the attributes, so a decimal comma would move the rest into other columns.
    count, (*_, rows) = len(records.dtype), re.split(r"(?im)^@data\b.*$", text, maxsplit=1)
    for row in rows.splitlines():
        unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "x", row)
        if unquoted.partition("%")[0].rstrip(", \t").count(",") >= count:
            raise InputError(f"the row {row[:40]!r} has more values than the {count} attributes")
    return pd.DataFrame(records).map(lambda value: value.decode() if isinstance(value, bytes) else value)


def sheet_rows(path: Path, sheet: str | int | None, skipped: int) -> Rows:
    """Return the cells of a workbook's sheet as text, by their row. By default it is the only sheet with numbers."""
    import pandas as pd

    with _needing("openpyxl"):
        book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {name: rows for name, frame in book.items() if (rows := _filled_rows(frame.to_numpy(), skipped))}
    if sheet is not None:
        return sheets[choice(sheets)("data.sheet", str(sheet))]
    numeric = [name for name, rows in sheets.items() if any(map(has_numbers, rows.values()))] or [*sheets]
    if not numeric:
        raise InputError("the workbook is empty")
    if len(numeric) > 1:
        raise InputError(f"the sheets {', '.join(numeric)} could each be meant; name one with data.sheet=NAME")
    return sheets[numeric[0]]


def _filled_rows(cells: Array, skipped: int) -> Rows:
    rows = {at: [str(cell).strip() for cell in row] for at, row in enumerate(cells, 1) if at > skipped}
    return {at: row for at, row in rows.items() if any(row)}


def samples_of_frame(frame: Any, options: FileOptions, labels: Array | None) -> Samples:
    if frame.empty:
        raise InputError("the table is empty")
    columns = [_column(at, str(name).strip(), series) for at, (name, series) in enumerate(frame.items())]
    return samples_of_columns(columns, options, labels)


def _column(index: int, name: str, series: Any) -> Column:
    values = np.asarray(series)
    if values.dtype.kind not in "iuf":
        values = np.array([str(value).strip() for value in series.astype(object).where(series.notna(), "")], object)
    return Column(index, name, values, lambda row: f"row {series.index[row]}, column {name!r}")
