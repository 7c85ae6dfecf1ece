"""The device on which large matrices are computed, if a run names one. Only `on_device` imports PyTorch.

A formula that serves both kinds of array takes its functions from `namespace`, and keeps to the array API's names.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array

# Smaller matrices are no faster on a GPU.
FROM = 1024

_name = ContextVar[str | None]("device", default=None)


@contextmanager
def using(name: str | None) -> Iterator[None]:
    """Compute large matrices on the PyTorch device of this name, in this thread and within this block."""
    token = _name.set(name)
    try:
        yield
    finally:
        _name.reset(token)


def takes(order: int) -> bool:
    return order >= FROM and _name.get() is not None


def solvers() -> Any:
    return importlib.import_module(f"{__package__}.on_device")


def holds(array: Any) -> bool:
    return type(array).__module__ == "torch"


def namespace(array: Any) -> Any:
    return sys.modules["torch"] if holds(array) else np


def put(array: Any) -> Any:
    """Return an array on the device. It may be the same memory, so only its owner may write to it."""
    if not holds(array) and (min(array.strides) < 0 or not array.flags.writeable):
        array = array.copy()
    return solvers().torch.as_tensor(array, device=_name.get())


def like(array: Array, other: Any) -> Any:
    """Return an array in the place where another is."""
    return put(array) if holds(other) else array


def host(array: Any) -> Array:
    return array.cpu().numpy() if holds(array) else array


def erf(t: Any) -> Any:
    return t.erf() if holds(t) else scipy.special.erf(t)
