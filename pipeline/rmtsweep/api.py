"""Every command as a function that returns a value. Bad input raises InputError."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

import rmtsweep.analysis  # noqa: F401  (registers ds.rmt)
from rmtsweep.advice.results import Advice
from rmtsweep.analysis.export import export_archive
from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.reader import read
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.errors import SweepError
from rmtsweep.operations.merge import merge_archives
from rmtsweep.operations.select import select_part
from rmtsweep.operations.verify import Verdict, verify_archive
from rmtsweep.running.plan import Plan, plan_run
from rmtsweep.running.run import Run
from rmtsweep.summary.totals import summarise
from rmtsweep.sweep.resolve import fresh_sweep, parse

Argument = Where | Mapping[str, Any] | list[str]


def _parse(arguments: Sequence[Argument], settings: dict[str, Any]) -> Arguments:
    words: list[str] = []
    for argument in arguments:
        if isinstance(argument, Mapping):
            settings = {**argument, **settings}
        else:
            words += argument if isinstance(argument, list | tuple) else [os.fspath(argument)]
    config_dir = settings.pop("config_dir", None)
    return parse(words, settings, config_dir)


def run(
    *arguments: Argument,
    output: Where | None = None,
    reuse: Where | None = None,
    replace: bool = False,
    client: Any = None,
    progress: bool = True,
    **settings: Any,
) -> xr.Dataset:
    """Compute what is missing of a sweep, and return the grid asked for.

    Parameters
    ----------
    *arguments : str, path, list of str or mapping
        An experiment file and overrides such as "grid.n=[64,128]", as on the command line. A mapping holds settings.
    output : str or path, optional
        The archive, as a folder or a URL. By default it is under results/, where an edit of a function or of the data
        leads to a new one that reuses what still holds.
    reuse : str or path, optional
        Another archive, whose finished trials are copied.
    replace : bool, default False
        Whether to discard, and compute again, the results that depend on a function, a data file or a measure that has
        changed. Without it, such a run is refused.
    client : distributed.Client, optional
        A client to use in place of `cluster`. It is left running.
    progress : bool, default True
        Whether to show the progress.
    **settings
        Config keys, such as `grid={"n": [64, 128]}`. They may hold functions and data. With `grid` or `cases`, the call
        states its whole sweep. Without them or an experiment, it amends the last config of the archive `output`.

    Returns
    -------
    xarray.Dataset
        The results, read lazily. Failed trials are marked in `status`, with a warning.

    Examples
    --------
    >>> ds = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> ds.accuracy.dims
    ('n', 'repeat')
    """
    parsed = _parse(arguments, settings)
    work = Run(parsed, output, reuse, client, replace=replace)
    archive, request = work.execute(["rmtsweep.run", *parsed.words], quiet=not progress)
    for notice in work.notices:
        warnings.warn(notice, stacklevel=2)
    summary = summarise(archive, request, work.tallied)
    if summary.damaged:
        raise SweepError(f"{archive.location} was damaged during the run; run again to heal it")
    if failures := summary.failures():
        warnings.warn(f"some trials failed and hold NaN, as with {failures[0]['reason']}", stacklevel=2)
    return as_dataset(read(archive.location), request)


def plan(
    *arguments: Argument,
    output: Where | None = None,
    reuse: Where | None = None,
    replace: bool = False,
    **settings: Any,
) -> Plan:
    """Estimate the trials, memory, disk and time of `run` with the same arguments, and write nothing.

    Parameters
    ----------
    *arguments, output, reuse, replace, **settings
        As for `run`.

    Returns
    -------
    Plan
        The counts `trials` and `pending`, the bytes of `memory` and `disk`, the `seconds` and more. Printing it gives
        the text of `rmtsweep plan`.

    Examples
    --------
    >>> rmtsweep.plan(grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr").pending
    6
    """
    return plan_run(Run(_parse(arguments, settings), output, reuse, replace=replace))


def advise(*arguments: Argument, **settings: Any) -> Advice:
    """Rank the activations, each with its best number of eigenvectors, on labelled data.

    Parameters
    ----------
    *arguments, **settings
        The data, as for `run`, at up to 64 points.

    Returns
    -------
    Advice
        One of its `findings` for each point, with a `ranking` and a `choice`. Printing it gives the text of
        `rmtsweep advise`.

    Examples
    --------
    >>> [finding] = rmtsweep.advise(grid={"n": 32, "p": 16, "mean_gap": 5}).findings
    >>> finding.information
    'means'
    """
    # The other functions start faster without the theory's solvers.
    from rmtsweep.advice import advise as advice

    return advice.advise(fresh_sweep(_parse(arguments, settings)).studies)


def open(path: Where) -> xr.Dataset:
    """Open an archive as a lazy dataset.

    Every read is held against the archive's digests, and raises SweepError if the archive is damaged or has been
    rebuilt since. No code that the archive names is run.

    Parameters
    ----------
    path : str or path
        An archive's folder, a zip of one or a URL.

    Returns
    -------
    xarray.Dataset
        All of the archive's results, with the accessor `rmt`.

    Examples
    --------
    >>> _ = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> rmtsweep.open("a.zarr").accuracy.shape
    (2, 3)
    """
    return as_dataset(read(Location.of(path)))


def show(archive: Where) -> dict[str, Any]:
    """Summarise an archive's axes, progress, failures, means and provenance.

    Parameters
    ----------
    archive : str or path
        An archive's folder, a zip of one or a URL.

    Returns
    -------
    dict
        The summary that `rmtsweep show --json` prints.

    Examples
    --------
    >>> _ = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> "axes" in rmtsweep.show("a.zarr")
    True
    """
    return summarise(read(Location.of(archive))).as_json()


def verify(archive: Where, *arguments: Argument, recompute: int = 0, **settings: Any) -> Verdict:
    """Check every file of an archive, and optionally compute trials again to compare them.

    Parameters
    ----------
    archive : str or path
        An archive's folder, a zip of one or a URL.
    *arguments, **settings
        The data and the functions that computing again needs, as for `run`.
    recompute : int, default 0
        How many trials to compute again.

    Returns
    -------
    Verdict
        It is true if the archive is `sound`. Printing it gives the text of `rmtsweep verify`.

    Examples
    --------
    >>> _ = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> rmtsweep.verify("a.zarr").sound
    True
    """
    return verify_archive(archive, recompute, _parse(arguments, settings))


def merge(*archives: Where | list[Where], output: Where) -> xr.Dataset:
    """Write the union of archives that were computed apart.

    Parameters
    ----------
    *archives : str, path or list of them
        The archives to join.
    output : str or path
        The archive to write.

    Returns
    -------
    xarray.Dataset
        The merged archive, opened.

    Examples
    --------
    >>> for n in (16, 32):
    ...     _ = rmtsweep.run("cluster=serial", grid={"n": [n], "p": 8}, repeats=3, output=f"{n}.zarr", progress=False)
    >>> rmtsweep.merge("16.zarr", "32.zarr", output="both.zarr").n.values.tolist()
    [16, 32]
    """
    paths = [path for one in archives for path in (one if isinstance(one, list | tuple) else [one])]
    merge_archives(paths, output, ["rmtsweep.merge", *map(str, paths)])
    return open(output)


def select(archive: Where, *arguments: Argument, output: Where, **settings: Any) -> xr.Dataset:
    """Copy a part of an archive to a new one.

    Parameters
    ----------
    archive : str or path
        An archive's folder, a zip of one or a URL.
    *arguments, **settings
        Overrides and settings that name the part, such as "grid.n=16".
    output : str or path
        The new archive.

    Returns
    -------
    xarray.Dataset
        The copy, opened.

    Examples
    --------
    >>> _ = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> rmtsweep.select("a.zarr", grid={"n": 16}, output="small.zarr").accuracy.size
    3
    """
    parsed = _parse(arguments, settings)
    select_part(archive, parsed, output, ["rmtsweep.select", os.fspath(archive), *parsed.words])
    return open(output)


def export(archive: Where, output: Where) -> Path:
    """Write an archive as one file.

    Parameters
    ----------
    archive : str or path
        An archive's folder, a zip of one or a URL.
    output : str or path
        The file, whose suffix chooses the format: .csv, .nc, .mat or .zip.

    Returns
    -------
    pathlib.Path
        The file's path.

    Examples
    --------
    >>> _ = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> rmtsweep.export("a.zarr", "a.csv").name
    'a.csv'
    """
    return export_archive(archive, output)


def report(archive: Where, *arguments: Argument, output: Where | None = None, **settings: Any) -> Path:
    """Write the report of an archive, as a page with its figures.

    Parameters
    ----------
    archive : str or path
        An archive's folder, a zip of one or a URL.
    *arguments, **settings
        Overrides and settings that name a part to report on, such as "grid.n=16".
    output : str or path, optional
        The report's folder. By default it is beside the archive, and a part has a folder of its own.

    Returns
    -------
    pathlib.Path
        The path of the page.

    Examples
    --------
    >>> _ = rmtsweep.run("cluster=serial", grid={"n": [16, 32], "p": 8}, repeats=3, output="a.zarr", progress=False)
    >>> rmtsweep.report("a.zarr", output="report").name
    'index.html'
    """
    # The other functions start faster without Matplotlib.
    from rmtsweep.report.build import write_report

    return write_report(os.fspath(archive), None if output is None else os.fspath(output), _parse(arguments, settings))
