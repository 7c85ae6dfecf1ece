"""The page itself."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import jinja2

from rmtsweep.analysis.points import spell
from rmtsweep.analysis.tables import Table
from rmtsweep.report.figures import Picture
from rmtsweep.report.folder import FIGURES, TABLES
from rmtsweep.report.listings import Listing
from rmtsweep.summary.totals import Summary

MAX_VALUES, MAX_REASONS = 24, 50


def _parameters(summary: Summary) -> list[dict[str, object]]:
    manifest, rows = summary.manifest, []
    for name, values in manifest.grid.values.items():
        words = [spell(name, value) for value in values]
        if len(words) > MAX_VALUES:
            words = [*words[: MAX_VALUES - 2], "…", f"{words[-1]} ({len(words):,} values)"]
        declared = manifest.declared[name]
        default = name != "n" and name not in manifest.grid.axes and values[0] == declared.fill
        rows.append({"name": name, "words": ", ".join(words), "meaning": declared.long_name, "default": default})
    return rows


def page(
    name: str,
    summary: Summary,
    sections: Mapping[str, Sequence[Picture]],
    listings: Sequence[Listing],
    missed: Table | None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rmtsweep.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.get_template("page.html.jinja").render(
        name=name,
        # The means are in the tables, so none is listed here.
        facts=replace(summary, points=summary.points[:0]).as_json(),
        identity=summary.manifest.identity,
        parameters=_parameters(summary),
        sections={title: pictures for title, pictures in sections.items() if pictures},
        listings=listings,
        missed=missed,
        max_reasons=MAX_REASONS,
        figures=FIGURES,
        tables=TABLES,
    )
