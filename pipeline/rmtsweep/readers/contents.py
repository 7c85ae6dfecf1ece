"""The contents that a file can hold, the checks that its numbers pass, and the errors that name it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.linalg.triangle import asymmetries


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples `x`, finite float64 of shape (count, p).

    `labels` holds a string for each row, or for regression a finite float64, or is None.
    """

    x: Array
    labels: Array | None


@dataclass(frozen=True, eq=False)
class Moments:
    """A mixture given by `means`, of shape (k, p), and positive semi-definite `covariances`, of shape (k, p, p)."""

    means: Array
    covariances: Array


def real_array(name: str, array: Array) -> Array:
    """Return the array as float64, or refuse it if it is empty or not real and finite."""
    if array.dtype.kind not in "biuf":
        held = {"c": "complex numbers", "U": "text", "S": "text", "O": "objects", "V": "records"}
        raise InputError(f"{name} holds {held.get(array.dtype.kind, array.dtype)}, not real numbers")
    if array.size == 0:
        raise InputError(f"{name} is empty")
    values = np.asarray(array, dtype=np.float64)
    finite = np.isfinite(values)
    if not finite.all():
        index = np.unravel_index(np.argmin(finite), finite.shape)
        cause = "NaN" if np.isnan(values[index]) else "infinite"
        raise InputError(f"{name}[{', '.join(map(str, index))}] is {cause} (counting from 0); data must be finite")
    return values


def dense(matrix: Any) -> Array:
    """Return a sparse matrix as an array."""
    rows, columns = matrix.shape[0], matrix.shape[-1]
    # The system would grant the zeros, and end the process once they are copied.
    if (size := 16 * rows * columns) > psutil.virtual_memory().total:
        raise InputError(f"samples are held dense, and {rows:,} × {columns:,} need {size / 1e9:,.0f} GB of memory")
    if hasattr(matrix, "check_format"):
        # An index out of range would make toarray write outside its buffer.
        matrix.check_format(full_check=True)
    return matrix.toarray()


def is_symmetric(x: Array) -> bool:
    """Return whether an array is a symmetric matrix, to single precision."""
    if x.shape != (len(x), len(x)):
        return False
    rounding = 1e-6 * max(x.max(), -x.min())
    return all(np.abs(strip).max() <= rounding for strip in asymmetries(x))


def checked_moments(stored_means: Array, stored_covariances: Array) -> Moments:
    means, covariances = real_array("means", stored_means), real_array("covariances", stored_covariances)
    if means.ndim != 2 or covariances.shape != (*means.shape, means.shape[1]):
        raise InputError(
            f"means must have shape (k, p) and covariances (k, p, p), the class first; "
            f"they have {means.shape} and {covariances.shape}"
        )
    # Single precision leaves a singular covariance with larger negative eigenvalues.
    tolerance = 1e-6 if stored_covariances.dtype == np.float32 else 1e-10
    for index, covariance in enumerate(covariances):
        if np.abs(covariance - covariance.T).max() > tolerance * np.abs(covariance).max():
            raise InputError(f"covariances[{index}] is not symmetric")
        values = np.linalg.eigvalsh(covariance)
        if values[0] < -tolerance * values[-1]:
            raise InputError(
                f"covariances[{index}] is not positive semi-definite: it has the eigenvalue {values[0]:.3g}"
            )
    symmetric = (covariances + covariances.swapaxes(1, 2)) / 2
    return Moments(np.ascontiguousarray(means), np.ascontiguousarray(symmetric))


def unpacked(path: Path) -> BytesIO:
    """Return a file's bytes, decompressed if its suffix says so."""
    from pandas.io.common import get_handle

    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        return BytesIO(opened.handle.read())


@contextmanager
def reading(path: Path, setting: str = "path") -> Iterator[None]:
    try:
        if not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"this path {cause}; check data.{setting}")
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{path}: no permission to read it") from error
    except MemoryError as error:
        raise InputError(f"{path}: its data does not fit in memory") from error
    except Exception as error:
        # The parsers of zip, gzip, MAT and HDF5 raise a dozen unrelated types on damaged bytes.
        detail = f"{type(error).__name__}: {error}".splitlines()[0][:120]
        raise InputError(f"{path}: the file is truncated, corrupt or in another format ({detail})") from error
