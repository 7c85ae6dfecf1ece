"""Choose the reader of a user's file by its suffix, and hold samples in memory to the rules of files."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import choice
from rmtsweep.readers.arrays import hdf5_variables, matrix_market_variables, numpy_variables, svmlight_variables
from rmtsweep.readers.contents import Moments, Samples, dense, reading
from rmtsweep.readers.frames import arff_frame, parquet_frame, samples_of_frame, sheet_rows
from rmtsweep.readers.matlab import matlab_variables
from rmtsweep.readers.options import FileOptions
from rmtsweep.readers.text import label_rows, labels_of_rows, read_text, samples_of_rows
from rmtsweep.readers.variables import (
    contents_of_variables,
    labels_of_variables,
    labels_of_vector,
    samples_of_variables,
)

_TEXT = ("csv", "tsv", "txt", "data", "dat")
_SVMLIGHT = ("svm", "svmlight", "libsvm")
_FRAMES = {"parquet": parquet_frame, "arff": arff_frame}
_ARRAYS = {
    **dict.fromkeys(("npz", "npy"), numpy_variables),
    "mat": matlab_variables,
    **dict.fromkeys(("h5", "hdf5"), hdf5_variables),
    "mtx": matrix_market_variables,
    **dict.fromkeys(_SVMLIGHT, svmlight_variables),
}
FORMATS = (*_ARRAYS, *_FRAMES, "xlsx", *_TEXT)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_COMPRESSIBLE = (*_TEXT, *_SVMLIGHT, "arff", "mtx")
_FRAME_SETTINGS = ("ignore_columns", "keep_columns", "decimal")
_ROW_SETTINGS = (*_FRAME_SETTINGS, "samples_in", "header", "skip_rows")


def _format(path: Path) -> str:
    """Return the suffix that names a file's format, without its dot."""
    inner = Path(path.stem).suffix[1:].lower()
    return inner if path.suffix.lower() in _COMPRESSED and inner in _COMPRESSIBLE else path.suffix[1:].lower()


def read_file(path: Path, options: FileOptions) -> Samples | Moments:
    """Read the samples or the mixture in a file.

    Where it can be read in two ways, InputError names the setting to give.
    """
    kind, labels = choice(FORMATS)("data.format", options.format) if options.format else _format(path), None
    if options.labels is not None:
        options.forbid(["label_column"], "samples whose labels are in data.labels")
        labels, options = _read_labels(Path(options.labels), options), replace(options, labels=None, y_array=None)
    with reading(path):
        if kind in _TEXT:
            options.allow((*_ROW_SETTINGS, "delimiter", "encoding"), "delimited text")
            return read_text(path, options, labels)
        if kind == "xlsx":
            options.allow((*_ROW_SETTINGS, "sheet"), "a workbook")
            return samples_of_rows(sheet_rows(path, options.sheet, options.skip_rows or 0), options, labels)
        if kind in _FRAMES:
            options.allow(_FRAME_SETTINGS, f"a .{kind} file")
            return samples_of_frame(_FRAMES[kind](path), options, labels)
        if kind not in _ARRAYS:
            raise InputError(f"its suffix names no format that is read; set data.format to one of {', '.join(FORMATS)}")
        options.allow(() if kind in _SVMLIGHT else ("samples_in", "x_array", "y_array"), f"a .{kind} file")
        if kind in _SVMLIGHT:
            options = replace(options, samples_in="rows")
        with _ARRAYS[kind](path) as variables:
            # MATLAB users keep samples in columns as often as in rows, so that format has no usual layout.
            return contents_of_variables(variables, options, None if kind == "mat" else "rows", labels)


def _read_labels(path: Path, options: FileOptions) -> Array:
    """Read the file `data.labels`, which is text unless its suffix says otherwise."""
    kind = _format(path)
    with reading(path, "labels"):
        if kind in _ARRAYS:
            with _ARRAYS[kind](path) as variables:
                return labels_of_variables(variables, options)
        if kind in _FRAMES:
            return labels_of_vector("the table", _array("the table", _FRAMES[kind](path)), options.task)
        return labels_of_rows(sheet_rows(path, None, 0) if kind == "xlsx" else label_rows(path, options), options.task)


def read_memory(given: Any, options: FileOptions) -> Samples:
    if isinstance(given, tuple) and len(given) != 2:
        raise InputError(f"data must be (X, y), an array or a DataFrame, not a tuple of {len(given)}")
    x, y = given if isinstance(given, tuple) else (given, None)
    if y is not None:
        options.forbid(["label_column"], "(X, y), where y holds the labels")
    # Whoever made a DataFrame has imported pandas.
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(x, pandas.DataFrame):
        options.allow(["samples_in"], "an array")
        variables = {"X": partial(_array, "X", x)} | ({} if y is None else {"y": partial(_array, "y", y)})
        return samples_of_variables(variables, replace(options, samples_in=options.samples_in or "rows"), "rows")

    options.allow(_FRAME_SETTINGS, "a DataFrame, whose samples are its rows")
    if isinstance(y, pandas.Series | pandas.DataFrame) and len(y) == len(x) and not y.index.equals(x.index):
        raise InputError("X and y have different indexes; pass y.loc[X.index], or y.to_numpy() to pair them in order")
    return samples_of_frame(x, options, None if y is None else labels_of_vector("y", _array("y", y), options.task))


def _array(name: str, given: Any) -> Array:
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked values; fill them in or remove their samples")
    try:
        array = dense(given) if scipy.sparse.issparse(given) else np.asarray(given)
        # Objects, which pandas often gives, take the type that they share. None is a missing value.
        return np.array(np.frompyfunc(_filled, 1, 1)(array).tolist()) if array.dtype == object and array.ndim else array
    except ValueError:
        raise InputError(f"the rows of {name} differ in length; samples with labels are a tuple, (X, y)") from None


def _filled(value: Any) -> Any:
    return np.nan if value is None or str(value) in ("<NA>", "NaT") else value
