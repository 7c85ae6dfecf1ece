"""Estimates as a table, in Markdown and LaTeX."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np
import xarray as xr

from rmtsweep.analysis.estimates import ROUNDING
from rmtsweep.analysis.points import require_axes, settings, spelled
from rmtsweep.core.errors import InputError

MISSING = "–"
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the \\ that ends a row, [ and * would be read as its arguments.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
        MISSING: "--",
    }
)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", text)


@dataclass(frozen=True)
class Table:
    """Plain text throughout. The first `keys` columns name the point, and `note` says what the numbers are."""

    header: list[str]
    rows: list[list[str]]
    keys: int
    note: str

    def markdown(self) -> str:
        header, *rows = ([_markdown(cell) for cell in row] for row in [self.header, *self.rows])
        rule = [":--"] * self.keys + ["--:"] * (len(header) - self.keys)
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows]) + f"\n{_markdown(self.note)}\n"

    def latex(self) -> str:
        """A tabular and its note, which need no package."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in [self.header, *self.rows]
        )
        columns = "l" * self.keys + "r" * (len(self.header) - self.keys)
        body = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join([*body, rf"\par{{\footnotesize {self.note.translate(_LATEX)}\par}}", ""])

    def __str__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()


def _cell(mean: float, error: float, *, percent: bool) -> str:
    if math.isnan(mean):
        return MISSING
    if percent:
        text = f"{100 * mean:z.1f}" + ("" if math.isnan(error) else f" ± {100 * error:.1f}")
    elif not error > ROUNDING * abs(mean):
        text = f"{mean:z.4g}"
    elif 1e-6 <= error < 1e4:
        places = max(1 - math.floor(math.log10(error)), 0)
        text = f"{mean:z.{places}f} ± {error:.{places}f}"
    else:
        text = f"{mean:.4g} ± {error:.2g}"
    return re.sub("^-", "−", text)


def _note(estimates: xr.Dataset, counts: list[int], *, percent: bool) -> str:
    sentences = [estimates.attrs["title"] + (", in %." if percent else ".")]
    if len(counts) > 1:
        sentences.append("Mean ± one standard error, with the number of repeats in brackets.")
    elif counts and counts[0] > 1:
        sentences.append(f"Mean ± one standard error of {counts[0]} repeats.")
    if not estimates["count"].all():
        sentences.append(f"A {MISSING} has no result.")
    if fixed := settings(estimates, estimates.attrs["axes"].split()):
        sentences.append(f"At {', '.join(fixed)}.")
    return " ".join([*sentences, estimates.attrs["remarks"]]).strip()


def tabulate(estimates: xr.Dataset, columns: str | None) -> Table:
    """A column for each value of one axis, and a row for each combination of the others."""
    if not ({"mean", "standard_error", "count"} <= estimates.keys() and "title" in estimates.attrs):
        raise InputError("a table is made of a variable's name, or of what summary or difference returns")
    across = [] if columns is None else [columns]
    require_axes(estimates, across)
    down = [str(dim) for dim in estimates["mean"].dims if dim != columns]
    estimates = estimates[["mean", "standard_error", "count"]].transpose(*down, *across).compute()
    titles = [f"{columns}={word}" for word in spelled(estimates, columns)] if columns else [estimates.attrs["variable"]]
    percent = estimates.attrs["variable"].endswith("accuracy")
    means, errors, counts = (part.values.reshape(-1, len(titles)) for part in estimates.values())
    distinct = np.unique(counts[counts > 0]).tolist()
    rows = []
    for index, point in enumerate(itertools.product(*(spelled(estimates, dim) for dim in down))):
        cells = [
            _cell(mean, error, percent=percent) + (f" ({count})" if count and len(distinct) > 1 else "")
            for mean, error, count in zip(means[index], errors[index], counts[index], strict=True)
        ]
        rows.append([*point, *cells])
    return Table([*down, *titles], rows, len(down), _note(estimates, distinct, percent=percent))
