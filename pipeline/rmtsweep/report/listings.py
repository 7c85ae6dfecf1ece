"""The tables of a report."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import xarray as xr

from rmtsweep.analysis.estimates import difference, summary
from rmtsweep.analysis.points import axes_of, is_numeric
from rmtsweep.analysis.tables import MISSING, Table, tabulate
from rmtsweep.report.numbers import headline
from rmtsweep.report.results import Results
from rmtsweep.report.views import View, held, varied

MAX_ROWS, MAX_COLUMNS = 120, 8


@dataclass(frozen=True)
class Listing:
    name: str
    title: str
    table: Table
    left_out: list[str]


def _view(results: Results, present: xr.DataArray, idle: Collection[str]) -> tuple[View, str | None]:
    names = [name for name in varied(present) if name not in idle and name in axes_of(present)]
    fitting = [name for name in names if len(held(present, name)) <= MAX_COLUMNS] if len(names) > 1 else []
    columns = min(fitting, key=lambda name: is_numeric(present, name), default=None)
    return results.view(present, {columns: MAX_COLUMNS} if columns else {}, MAX_ROWS, idle), columns


def _filled(table: Table) -> Table:
    return replace(table, rows=[row for row in table.rows if set(row[table.keys :]) != {MISSING}])


def _means(results: Results, variable: str) -> Listing:
    idle = [] if variable == headline(results) else results.idle(variable)
    view, columns = _view(results, results.means[variable].notnull(), idle)
    table = _filled(tabulate(summary(results.load(view, [variable]), variable), columns))
    if idle:
        table = replace(table, note=f"{table.note} It is the same for every {' and '.join(idle)}.")
    return Listing(variable, f"{variable}: {results.long_name(variable)}", table, view.left_out)


def _twin(results: Results) -> Iterator[Listing]:
    if results.has("accuracy") and results.dataset.sizes.get("twin") == 2:
        present = results.means["accuracy"].notnull().all("twin")
        if present.any():
            view, columns = _view(results, present, ())
            estimates = difference(results.load(view, ["accuracy"]), "accuracy", "twin", (False, True))
            title = "accuracy of the data less that of its twin"
            yield Listing("accuracy-less-twin", title, _filled(tabulate(estimates, columns)), view.left_out)


def listings(results: Results) -> list[Listing]:
    """One for each variable, that of accuracy first."""
    names = sorted(filter(results.has, results.numbers), key=lambda name: name != headline(results))
    tables = [_means(results, name) for name in names]
    return [*tables[:1], *_twin(results), *tables[1:]]
