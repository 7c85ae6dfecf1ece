"""SciPy's LAPACK and BLAS, called through its Cython interface.

Its Python wrappers lack `dormtr` and hold the interpreter lock, which would silence a Dask worker for minutes.
"""

import ctypes
import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_as_bytes = (ctypes.c_char * 0).from_buffer


def build() -> dict[str, Any]:
    """Return what SciPy records of the BLAS and LAPACK that it was built with. Asking does not load them."""
    return scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]


def require_32_bit_integers() -> None:
    if build().get("cython blas ilp64"):
        raise InputError("this SciPy's LAPACK has 64-bit integers, and rmtsweep needs 32; install SciPy's usual wheel")


@cache
def _routine(name: str, arity: int) -> Callable[..., None]:
    from scipy.linalg import cython_blas, cython_lapack

    require_32_bit_integers()
    capsule = (cython_lapack.__pyx_capi__ | cython_blas.__pyx_capi__)[name]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(_capsule_pointer(capsule, _capsule_name(capsule)))


def _reference(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return _as_bytes(argument.data)
    if isinstance(argument, bytes | ctypes.c_void_p):
        return argument
    return ctypes.byref(ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int(argument))


class Each:
    """An argument of `call_each` that is the next slice of a stack in each call."""

    def __init__(self, stack: Array) -> None:
        assert stack.strides[-1] == stack.itemsize or stack.shape[-1] == 1
        start, step = stack.ctypes.data, stack.strides[0]
        self.stack, self.addresses = stack, [start + index * step for index in range(len(stack))]


def call_each(name: str, *arguments: Any) -> None:
    """Call a routine once for each slice. For small matrices, converting the arguments only once halves the time."""
    routine = _routine(name, len(arguments))
    columns = [one.addresses if isinstance(one, Each) else itertools.repeat(_reference(one)) for one in arguments]
    for references in zip(*columns, strict=False):
        routine(*references)


def prepared(name: str, *arguments: Any) -> Callable[[], None]:
    """Return a `call` that can be made many times, on the same arrays."""
    return partial(_routine(name, len(arguments)), *map(_reference, arguments))


def call(name: str, *arguments: Any) -> None:
    """Call a routine by its Fortran signature. Arrays must be C-contiguous, so Fortran sees their transposes."""
    prepared(name, *arguments)()


def window(view: Array) -> tuple[ctypes.c_void_p, int]:
    """Return the address and the leading dimension of a part of a C-ordered matrix. The address keeps it alive."""
    assert view.dtype.char in "df" and (view.strides[1] == view.itemsize or view.shape[1] == 1)
    return view.ctypes.data_as(ctypes.c_void_p), max(view.strides[0] // view.itemsize, view.shape[1])


def precision(matrix: Array) -> str:
    """Return the first letter of the routines for this matrix."""
    return {"d": "d", "f": "s"}[matrix.dtype.char]


def call_like(matrix: Array, name: str, *arguments: Any) -> None:
    """Call a routine, named without its first letter, in the precision of this matrix."""
    converted = (np.array([one], matrix.dtype) if isinstance(one, float) else one for one in arguments)
    call(precision(matrix) + name, *converted)
