"""`rmtsweep report`: one page that needs no other file, with its figures and tables as files beside it."""

from pathlib import Path

from matplotlib import style

from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import read
from rmtsweep.core.errors import SweepError
from rmtsweep.report import matrices, numbers
from rmtsweep.report.figures import STYLE
from rmtsweep.report.findings import missed_eigenvectors
from rmtsweep.report.folder import FIGURES, PAGE, TABLES, archive_name, folder_for, publish
from rmtsweep.report.listings import listings
from rmtsweep.report.page import page
from rmtsweep.report.results import Results
from rmtsweep.summary.totals import summarise

SECTIONS = {
    "Accuracy": numbers.accuracy,
    "Spectra": matrices.spectra,
    "Eigenvectors": matrices.eigenvectors,
    "Kernel against its equivalent": matrices.equivalent,
    "Data against twin": matrices.twins,
    "Other measures": numbers.others,
}


def write_report(archive: str, output: str | None = None) -> Path:
    """Write the report of an archive, by default to `<stem>-report` beside it, and give the path of its page."""
    opened = read(Location.of(archive))
    folder = folder_for(opened.location, output)
    summary = summarise(opened)
    if summary.damaged:
        raise SweepError(f"{archive} is damaged: rmtsweep verify names the trials, and rmtsweep run heals them")
    results = Results(as_dataset(opened))
    # The user's own Matplotlib settings are set aside, since the layout counts on the size of the font.
    with style.context(["default", STYLE]):
        sections = {title: list(pictures(results)) for title, pictures in SECTIONS.items()}
    tables = listings(results)

    files: dict[str, bytes] = {}
    for picture in (picture for pictures in sections.values() for picture in pictures):
        files |= {f"{FIGURES}/{picture.name}.png": picture.png, f"{FIGURES}/{picture.name}.pdf": picture.pdf}
    for listing in tables:
        files[f"{TABLES}/{listing.name}.md"] = listing.table.markdown().encode()
        files[f"{TABLES}/{listing.name}.tex"] = listing.table.latex().encode()
    html = page(archive_name(opened.location), summary, sections, tables, missed_eigenvectors(results))
    publish(folder, files | {PAGE: html.encode(errors="replace")})
    return folder / PAGE
