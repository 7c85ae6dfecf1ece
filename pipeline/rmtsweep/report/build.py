"""`rmtsweep report`: one page that needs no other file, with its figures and tables as files beside it."""

from pathlib import Path

from matplotlib import style

from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import read
from rmtsweep.core.errors import SweepError
from rmtsweep.report import matrices, numbers
from rmtsweep.report.explorer import explore
from rmtsweep.report.figures import STYLE
from rmtsweep.report.findings import missed_eigenvectors
from rmtsweep.report.folder import FIGURES, PAGE, TABLES, archive_name, folder_for, publish
from rmtsweep.report.listings import listings
from rmtsweep.report.page import page
from rmtsweep.report.replay import replays
from rmtsweep.report.results import Results
from rmtsweep.summary.totals import summarise


def write_report(archive: str, output: str | None = None) -> Path:
    """Write the report of an archive, by default to `<stem>-report` beside it, and give the path of its page."""
    opened = read(Location.of(archive))
    folder = folder_for(opened.location, output)
    request = None
    summary = summarise(opened, request)
    if summary.damaged:
        raise SweepError(f"{archive} is damaged: rmtsweep verify names the trials, and rmtsweep run heals them")
    results = Results(as_dataset(opened, request), (request or opened.manifest).measures)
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
        explorer=explore(results, {measure for _, measure, _ in summary.notes}),
        missed=missed_eigenvectors(results),
        pictures=pictures,
        listings=tables,
        sweeps=sweeps,
    )
    publish(folder, files | {PAGE: html.encode(errors="replace")})
    return folder / PAGE
