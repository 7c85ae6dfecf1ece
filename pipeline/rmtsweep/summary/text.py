"""A summary as `run` and `show` print it."""

import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.text import estimate_text, pivot, printable, row_labels, table
from rmtsweep.core.variables import STATUS_NAMES, Variable
from rmtsweep.summary.paths import best_position, how_chosen, learners
from rmtsweep.summary.totals import Summary

MAX_ROWS, MAX_COLUMNS, MAX_NOTES = 32, 7, 10
# No more entries than this could be shown, however they were pivoted.
MAX_ENTRIES = 1000
# The width of output that goes to no terminal.
WIDTH = 120
# These are named whatever their values.
ALWAYS = ("n", "target", "target_noise", "n_test")


@dataclass(frozen=True)
class _Layout:
    """The lines of a table, the sentence that explains it, and the number of entries that it shows."""

    lines: list[str]
    legend: str
    shown: int


def _heading(summary: Summary) -> Iterator[str]:
    manifest, grid = summary.manifest, summary.grid
    named = " ".join(f"{key}={','.join(dict.fromkeys(grid.values[key]))}" for key in ("data", "model"))
    yield f"{named} seed={manifest.identity['seed']} repeats={summary.scope.repeats}"
    fixed = {name: own[0] for name, own in grid.values.items() if not (grid.dim(name) or manifest.is_labelled(name))}
    if notable := [name for name in fixed if name in ALWAYS or fixed[name] != manifest.declared[name].fill]:
        yield "  fixed: " + " ".join(f"{name}={fixed[name]}" for name in notable)


def _axes(summary: Summary) -> Iterator[str]:
    axes = {axis: summary.grid.values[axis] for axis in summary.grid.axes} | summary.scope.path_values
    for name, values in axes.items():
        yield f"  {name}: {', '.join(map(str, values if len(values) <= 12 else [*values[:10], '…', values[-1]]))}"


def _words(values: Iterable[Any], digits: int = 10) -> list[str]:
    return [f"{value:.{digits}g}" if isinstance(value, float) else str(value) for value in values]


def _title(variable: Variable) -> str:
    return f"{variable.name} ({variable.unit})" if variable.unit else variable.name


@dataclass(frozen=True)
class _Entries:
    """What a table could show. `cells` lies along `axes`, with flat indices into the estimates, negative for none."""

    summary: Summary
    variables: list[Variable]
    axes: dict[str, list[str]]
    cells: Array

    def text(self, variable: Variable, cell: int, *, errors: bool = True) -> str:
        mean, error, count = (part.flat[cell] for part in self.summary.estimates[variable.name])
        text = estimate_text(mean, error if errors else math.nan, percent=variable.unit == "%")
        # Under `until`, every point states its own count.
        is_short = count < self.summary.scope.repeats or any(one.until for one in self.summary.requests)
        return f"{text} (of {count})" if errors and count and is_short and self.summary.is_repeated(variable) else text

    def first_rows(self, across: str | None) -> tuple[dict[str, list[str]], Array]:
        """Return the labels and the cells of the first rows that are not empty."""
        cells = pivot(self.cells, list(self.axes), across)
        rows = np.flatnonzero((cells >= 0).any(axis=1))[:MAX_ROWS]
        return row_labels({name: words for name, words in self.axes.items() if name != across}, rows), cells[rows]

    def flat(self, chosen: tuple[str, list[str]] | None = None) -> Iterator[_Layout]:
        """Yield a row for each point, with ever fewer variables. `chosen` has a heading, and the words of a path."""
        columns, cells = self.first_rows(None)
        if chosen:
            (heading, words), counts = chosen, self.summary.estimates[self.variables[0].name].repeats.flat
            columns[heading] = [words[cell % len(words)] if counts[cell] else "–" for cell in cells.flat]
        columns |= {_title(one): [self.text(one, cell) for cell in cells.flat] for one in self.variables}
        for count in range(len(self.variables), 0, -1):
            is_mean = any(map(self.summary.is_repeated, self.variables[:count]))
            lines = table(list(columns), list(zip(*columns.values(), strict=True)))
            yield _Layout(lines, "Means over repeats, ± one standard error." if is_mean else "", len(cells))
            columns.popitem()

    def pivoted(self, across: str, *, errors: bool) -> _Layout:
        """Lay out the first variable and its prediction, with a column for each value of one axis."""
        first, held = self.variables[0], self.summary.variables.values()
        predicted = next((one for one in held if one.is_prediction_of(first.name) and one.dims == first.dims), None)

        def entry(cell: int) -> str:
            return self.text(first, cell, errors=errors) + (f" [{self.text(predicted, cell)}]" if predicted else "")

        labels, cells = self.first_rows(across)
        kept = np.flatnonzero((cells >= 0).any(axis=0))[:WIDTH]
        entries = [[entry(cell) if cell >= 0 else "" for cell in column] for column in cells.T[kept]]
        words = [self.axes[across][position] for position in kept]
        lines = table([*labels, f"{across}={words[0]}", *words[1:]], list(zip(*labels.values(), *entries, strict=True)))
        legend = _title(first)
        if self.summary.is_repeated(first):
            legend += ": mean ± one standard error" if errors else ": mean over repeats"
        legend += " [predicted]." if predicted else "."
        if others := [one.name for one in self.variables[1:] if one != predicted]:
            legend += f" The report has {', '.join(others)} too."
        return _Layout(lines, legend, int((cells[:, kept] >= 0).sum()))

    def layouts(self) -> Iterator[_Layout]:
        """Yield every layout, from the one that says most of each point to the one that says least."""
        flat = list(self.flat())
        # One variable over several axes reads better pivoted.
        yield from flat if len(self.axes) < 2 else flat[:-1]
        for errors in (True, False):
            for across in sorted(self.axes, key=lambda axis: -len(self.axes[axis])):
                yield self.pivoted(across, errors=errors)
        yield flat[-1]


def _fitting(layouts: Iterable[_Layout]) -> _Layout:
    """Return the layout that shows most points within the terminal's width."""
    width = shutil.get_terminal_size((WIDTH, MAX_ROWS)).columns
    return max(layouts, key=lambda layout: (-max(*map(len, layout.lines), width), layout.shown))


def _scalars(summary: Summary) -> list[Variable]:
    """Return the variables with one number a point that are worth printing, the most important first."""
    held = [one for one in summary.variables.values() if not one.dims]
    leading = [one for one in held if one.importance > 0]
    leading.sort(key=lambda one: (-one.importance, bool(one.predicts), one.role != "predicted"))
    # Where there are trials, they come before the theory's thresholds.
    others = [one for one in held if one.importance == 0 and (summary.is_repeated(one) or not summary.scope.repeats)]
    return (leading + others or held)[:MAX_COLUMNS]


def _along_path(points: _Entries, variables: list[Variable]) -> Iterator[_Layout]:
    """Yield a learner's results at every value of its path if they fit, and at the best one if there is a choice."""
    summary, [path] = points.summary, variables[0].dims
    variables = [one for one in variables if summary.estimates[one.name].repeats.any()] or variables[:1]
    words = _words(summary.scope.path_values[path], 6)
    count, starts = len(summary.points) * len(words), points.cells * len(words)
    if len(words) == 1 or count <= MAX_ENTRIES:
        cells = np.add.outer(starts, np.arange(len(words)))
        whole = _fitting(_Entries(summary, variables, points.axes | {path: words}, cells).layouts())
        if len(words) == 1 or whole.shown == count:
            yield whole
    if len(words) > 1:
        positions = best_position(summary.estimates[variables[0].name].mean[points.cells], variables[0])
        heading = f"best {path}" if summary.manifest.has_name(f"best_{path}") else f"best_{path}"
        best = _fitting(_Entries(summary, variables, points.axes, np.array(starts + positions)).flat((heading, words)))
        yield replace(best, legend=f"{best.legend}\n{how_chosen(variables[0])}".strip())


def _along_coordinates(points: _Entries, variables: list[Variable]) -> _Layout:
    """Lay out variables along their own dimensions, at every value if that fits, and else at a few."""
    values = {dim: points.summary.manifest.coordinates[dim] for dim in variables[0].dims}
    shape = tuple(map(len, values.values()))
    flat = np.arange(math.prod(shape)).reshape(shape)
    for most in (MAX_ROWS, 9, 5, 3):
        kept = [np.arange(0, length, math.ceil(length / most)) for length in shape]
        words = {
            dim: _words([own[at] for at in some], 6) for (dim, own), some in zip(values.items(), kept, strict=True)
        }
        columns = flat[np.ix_(*kept)]
        if (count := len(points.summary.points) * columns.size) <= MAX_ENTRIES or most == 3:
            cells = np.add.outer(points.cells * flat.size, columns)
            layout = _fitting(_Entries(points.summary, variables, points.axes | words, cells).layouts())
            if layout.shown == count:
                break
    left = [f"{len(words[dim])} of the {len(own):,} values of {dim}" for dim, own in values.items() if len(own) > most]
    legend = layout.legend + (f"\nThese are {' and '.join(left)}." if left else "")
    return _Layout(layout.lines, legend.strip(), layout.shown // columns.size)


def _means(summary: Summary) -> list[str]:
    if not (summary.variables and len(summary.points)):
        return list(_axes(summary))
    grid, offsets, layouts = summary.grid, summary.manifest.grid.offsets(summary.grid), list[_Layout]()
    cells = np.where(np.isin(offsets, summary.points), offsets, -1).reshape(grid.shape)
    points = _Entries(summary, _scalars(summary), {name: _words(grid.values[name]) for name in grid.axes}, cells)
    for group in learners(summary.manifest):
        if variables := [one for one in group if one.name in summary.variables]:
            layouts += _along_path(points, variables)
    own = [one for one in summary.variables.values() if one.dims and not summary.manifest.path_of(one)]
    for dims in dict.fromkeys(one.dims for one in own):
        layouts.append(_along_coordinates(points, [one for one in own if one.dims == dims][:MAX_COLUMNS]))
    # The theory's predictions of clustering say nothing of a learner.
    if any(map(summary.is_repeated, points.variables)) or not layouts:
        layouts.append(_fitting(points.layouts()))
    lines = [line for layout in layouts for line in ["", *layout.lines, *layout.legend.splitlines()]]
    if more := len(summary.points) - min(layout.shown for layout in layouts):
        return [*_axes(summary), *lines, f"{more:,} more points are in rmtsweep report and rmtsweep show --json."]
    return lines


def _progress(summary: Summary) -> Iterator[str]:
    for key, count in summary.notes.most_common(MAX_NOTES):
        state, measure, note = key
        yield f"{STATUS_NAMES[state].replace('_', ' ')}: {measure}, {count:,} × (as at {summary.examples[key]}): {note}"
    if len(summary.notes) > MAX_NOTES:
        yield f"{len(summary.notes) - MAX_NOTES:,} more reasons are in rmtsweep show --json."
    words = {"not_applicable": "not applicable" + " in some measure" * (len(summary.scope.measures) > 1)}
    states = [f"{count:,} {words.get(name, name)}" for name, count in summary.counts.items() if count]
    yield f"Trials: {', '.join(states) or 'none'}"
    if summary.damaged:
        yield f"{summary.damaged:,} results are damaged and left out; rmtsweep verify names them."
    if summary.elsewhere:
        yield f"Other grids here have {summary.elsewhere:,} trials to do: rmtsweep run -o {summary.location}"


def summary_text(summary: Summary) -> str:
    lines = [*_heading(summary), *_means(summary), *summary.remarks(), "", *_progress(summary)]
    return "\n".join(printable(line) for line in [*lines, f"Archive: {summary.location}"])
