"""The variables of a .mat file, in the shapes that MATLAB shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.contents import dense
from rmtsweep.readers.variables import Variables

_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


@contextmanager
def matlab_variables(path: Path) -> Iterator[Variables]:
    import h5py

    if h5py.is_hdf5(path):
        # Locks fail on the network disks of many clusters, and a reader needs none.
        with h5py.File(path, "r", locking=False) as file:
            yield {name: partial(_from_hdf5, name, file[name]) for name in file if not name.startswith("#")}
    else:
        loaded = scipy.io.loadmat(path, appendmat=False, spmatrix=False)
        named = {_true_name(key, value): value for key, value in loaded.items() if not key.startswith("__")}
        yield {name: partial(_from_classic, name, value) for name, value in named.items()}


def _true_name(key: str, value: Any) -> str:
    """Return a variable's name. SciPy files a MATLAB object under "None", and keeps its name inside it."""
    return value["s0"].item().decode() if key == "None" and "s0" in (value.dtype.names or ()) else key


def _from_classic(name: str, value: Any) -> Array:
    if scipy.sparse.issparse(value):
        return dense(value)
    if value.dtype.names:
        raise _unreadable(name)
    if value.dtype == object:
        return _from_cell_array(name, [_from_classic(name, entry) for entry in value.flat], value.shape)
    return value


def _from_hdf5(name: str, node: Any) -> Array:
    """Read a variable of a version 7.3 file, which is HDF5 with the axes of every array reversed."""
    kind = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
    if kind not in {*_NUMERIC, "char", "cell"}:
        raise _unreadable(name)
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if "MATLAB_sparse" in node.attrs:
        starts = node["jc"][()].astype(np.int64)
        # A matrix of zeros has neither of these.
        values, rows = (node[part][()] if part in node else np.empty(0) for part in ("data", "ir"))
        shape = (int(node.attrs["MATLAB_sparse"]), len(starts) - 1)
        return dense(scipy.sparse.csc_array((_complex_if_split(values), rows.astype(np.int64), starts), shape=shape))
    value = node[()].T
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in value])
    if kind == "cell":
        return _from_cell_array(name, [_from_hdf5(name, node.file[link]) for link in value.flat], value.shape)
    return _complex_if_split(value)


def _complex_if_split(value: Array) -> Array:
    return value["real"] + 1j * value["imag"] if value.dtype.names else value


def _from_cell_array(name: str, entries: list[Array], shape: tuple[int, ...]) -> Array:
    if any(entry.size > 1 for entry in entries):
        raise InputError(f"{name} is a cell array of arrays; save one numeric array instead")
    return np.array([entry.item() if entry.size else "" for entry in entries]).reshape(shape)


def _unreadable(name: str) -> InputError:
    return InputError(
        f"{name} is a struct, table, string array, categorical or other object; "
        "in MATLAB, save numbers as a plain matrix and text with cellstr"
    )
