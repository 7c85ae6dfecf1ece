"""`rmtsweep report`: one page that needs no other file, with its figures and tables as files beside it."""

from pathlib import Path

import xarray as xr
from dask.array import from_array
from matplotlib import style

from rmtsweep.analysis.plots.style import STYLE
from rmtsweep.archive.checked import damaged
from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import Archive, read
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.errors import SweepError
from rmtsweep.operations.select import selection
from rmtsweep.report import matrices, numbers
from rmtsweep.report.explorer import explore, opening
from rmtsweep.report.folder import FIGURES, PAGE, TABLES, archive_name, folder_for, publish
from rmtsweep.report.listings import listings, missed_eigenvectors
from rmtsweep.report.page import page
from rmtsweep.report.replay import replays
from rmtsweep.report.results import Results
from rmtsweep.summary.totals import summarise


def _unchecked(archive: Archive) -> xr.Dataset:
    """Return the dataset of an archive whose every cell has just been held against its digest.

    A checked read takes in all variables of a measure, so each of the theory's numbers would read its densities again.
    """
    dataset = as_dataset(archive)
    for name, variable in dataset.data_vars.variables.items():
        if variable.size and variable.ndim:
            stored = from_array(archive.array(str(name)), variable.chunks, name=False, fancy=False, asarray=True)
            variable.data = stored.astype(variable.dtype)
    return dataset


def write_report(archive: str, output: str | None = None, arguments: Arguments | None = None) -> Path:
    """Write the report of an archive, or of the part that overrides name, and give the path of its page.

    It goes to the folder `output`, by default `<stem>-report` beside the archive, or `<stem>-report-part-<hash>`.
    """
    opened = read(Location.of(archive))
    request = selection(opened, arguments) if arguments and (arguments.words or arguments.keys) else None
    folder = folder_for(opened.location, output, request)
    summary = summarise(opened, request)
    if summary.damaged:
        raise damaged(archive)
    at_rest = opened.manifest.closed and request is None
    results = Results(
        _unchecked(opened) if at_rest else as_dataset(opened, request), (request or opened.manifest).measures
    )
    # The user's own Matplotlib settings are set aside, since the layout counts on the size of the font.
    with style.context(["default", STYLE]):
        pictures = [*numbers.pictures(results), *matrices.pictures(results)]
    tables, sweeps = listings(results), replays(opened.manifest, opened.location, folder)

    files = {sweep.name: sweep.text.encode() for sweep in sweeps}
    for picture in pictures:
        files |= {f"{FIGURES}/{picture.name}.png": picture.png, f"{FIGURES}/{picture.name}.pdf": picture.pdf}
    for listing in tables:
        files |= {f"{TABLES}/{listing.name}.{suffix}": text.encode() for suffix, text in listing.files().items()}
    html = page(
        summary,
        results.dataset,
        files,
        name=archive_name(opened.location),
        part=request is not None,
        explorer=explore(
            results, {measure for _, measure, _ in summary.notes}, opening(opened, results.dataset, request)
        ),
        missed=missed_eigenvectors(results),
        pictures=pictures,
        listings=tables,
        sweeps=sweeps,
    )
    if at_rest and opened.current() != opened.manifest:
        raise SweepError(f"a run began to write {archive} while it was being read; make the report again")
    publish(folder, files | {PAGE: html.encode(errors="replace")})
    return folder / PAGE
