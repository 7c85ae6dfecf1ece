"""Running and opening sweeps from Python."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import xarray as xr

import rmtsweep.analysis  # noqa: F401  (registers ds.rmt)
from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import read
from rmtsweep.config.invocation import resolve
from rmtsweep.summary import summarise
from rmtsweep.sweep.execution import Job, execute

Where = str | os.PathLike[str]


def run(
    *arguments: Where | Mapping[str, Any] | list[str],
    output: Where | None = None,
    reuse: Where | None = None,
    client: Any = None,
    progress: bool = True,
    **settings: Any,
) -> xr.Dataset:
    """Compute what is missing of a sweep, and return the grid asked for.

    `arguments` are as on the command line: an experiment file and overrides such as "grid.n=[64,128]". `settings`,
    or a mapping among the arguments, are config keys such as `grid={"n": [64, 128]}`, and may hold functions.
    `output` is the archive, `reuse` another whose finished trials are copied, and `client` a `distributed.Client` to
    use in place of `cluster`. Bad input raises InputError. Failed trials are marked in `status`, with a warning.
    """
    words: list[str] = []
    for argument in arguments:
        if isinstance(argument, Mapping):
            settings = {**argument, **settings}
        else:
            words += argument if isinstance(argument, list | tuple) else [os.fspath(argument)]
    target, source = (None if where is None else os.fspath(where) for where in (output, reuse))
    job = Job(resolve(words, settings, target, source), source, client)
    archive, request = execute(job, ["rmtsweep.run", *words], quiet=not progress)
    if failures := summarise(archive, request).failures():
        warnings.warn(f"some trials failed and hold NaN, as with {failures[0]['reason']}", stacklevel=2)
    return as_dataset(read(archive.location), request)


def open(path: Where) -> xr.Dataset:
    """An archive, a zip of one or a URL, as a lazy dataset.

    Every read is held against the archive's digests, and raises SweepError if the archive is damaged or has grown
    since. No code that the archive names is run.
    """
    return as_dataset(read(Location.of(path)))
