"""Open the files that hold named arrays: NumPy's, SciPy's sparse ones, HDF5, Matrix Market and svmlight."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.contents import dense, unpacked
from rmtsweep.readers.variables import Variables


@contextmanager
def numpy_variables(path: Path) -> Iterator[Variables]:
    with path.open("rb") as stream:
        loaded = _without_pickles("the file", partial(np.load, stream, allow_pickle=False))
        if isinstance(loaded, np.ndarray):
            yield {"X": lambda: loaded}
            return
        with loaded:
            # NumPy stops at the length that an array's header gives, so a damaged header escapes the checksum.
            if damaged := loaded.zip.testzip():
                raise InputError(f"the file is corrupt: {damaged} fails its checksum")
            if {"format", "shape", "data"} <= {*loaded.files}:
                yield {"X": lambda: dense(scipy.sparse.load_npz(path))}
            else:
                yield {name: partial(_without_pickles, name, partial(loaded.get, name)) for name in loaded.files}


def _without_pickles(name: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        # NumPy's own message advises unpickling, which runs whatever code the file holds.
        raise InputError(
            f"{name} is not a plain NumPy array, and pickled objects are never loaded; "
            "save numbers with .astype(float) and text with .astype(str)"
        ) from None


@contextmanager
def hdf5_variables(path: Path) -> Iterator[Variables]:
    import h5py

    def load(name: str) -> Array:
        node = file[name]
        return np.array(node.asstr("utf-8")[()], str) if h5py.check_string_dtype(node.dtype) else np.asarray(node)

    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        yield {name: partial(load, name) for name in names if isinstance(file[name], h5py.Dataset)}


@contextmanager
def matrix_market_variables(path: Path) -> Iterator[Variables]:
    # SciPy's reader can crash on a last line that has no end, and cuts a value short at a mark that it does not expect.
    content = unpacked(path).read() + b"\n"
    entries = content.find(b"\n", content.rfind(b"\n%") + 1)
    for mark in b",." if b"integer" in content[: content.find(b"\n")].lower() else b",":
        if content.find(mark, entries) >= 0:
            raise InputError(f"a value has {chr(mark)!r}, which its first line does not allow")
    matrix = scipy.io.mmread(BytesIO(content), spmatrix=False)
    yield {"X": lambda: dense(matrix) if scipy.sparse.issparse(matrix) else matrix}


@contextmanager
def svmlight_variables(path: Path) -> Iterator[Variables]:
    from sklearn.datasets import load_svmlight_file

    x, y = load_svmlight_file(unpacked(path))
    yield {"X": partial(dense, x), "y": lambda: y}
