"""Distributed parameter sweeps for random matrix theory in machine learning."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from rmtsweep.errors import InputError, SweepError

if TYPE_CHECKING:
    from rmtsweep.api import open, run

__all__ = ["InputError", "SweepError", "open", "run"]

if "xarray" in sys.modules:
    # Registers `ds.rmt` for a caller who works in xarray already. Others get it with `open` and `run`.
    importlib.import_module("rmtsweep.analysis")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and the workers start without xarray."""
    if name in ("open", "run"):
        return getattr(importlib.import_module("rmtsweep.api"), name)
    if name in ("clustering", "kernels", "theory"):
        return importlib.import_module(f"rmtsweep.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("rmtsweep")
    raise AttributeError(f"module 'rmtsweep' has no attribute {name!r}")
