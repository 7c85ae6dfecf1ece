"""The page itself."""

import base64
import hashlib
import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from plotly.offline import get_plotlyjs

from rmtsweep.analysis.captions import explain_labels, notable_names, origin, settings_text
from rmtsweep.analysis.latex import spans
from rmtsweep.analysis.points import spelled, title_of
from rmtsweep.report.folder import FIGURES, TABLES
from rmtsweep.summary.totals import Summary

MAX_VALUES, MAX_REASONS, MAX_ROWS = 24, 50, 200
# The bytes of all files that can be saved from the page.
MAX_DOWNLOADS = 4 * 10**6
SCRIPTS = ("archive.js", "draw.js", "curves.js", "closeup.js", "address.js", "save.js", "explorer.js")


def _asset(name: str) -> str:
    return (resources.files("rmtsweep.report") / "assets" / name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _parameters(dataset: xr.Dataset) -> list[dict[str, object]]:
    rows, named = [], notable_names(dataset)
    for name in map(str, dataset.coords):
        words = list(filter(None, dict.fromkeys(spelled(dataset, name))))
        if name == "repeat" or name.endswith("_index") or not words:
            continue
        if len(words) > MAX_VALUES:
            words = [*words[: MAX_VALUES - 2], "…", f"{words[-1]} ({len(words):,} values)"]
        meaning = dataset[name].attrs.get("long_name", "")
        rows.append({"name": name, "words": ", ".join(words), "meaning": meaning, "default": name not in named})
    return rows


def _downloads(files: Mapping[str, bytes]) -> dict[str, str]:
    """Return the files that the page has room for, from the smallest on."""
    downloads, room = {}, MAX_DOWNLOADS
    for name in sorted(files, key=lambda name: len(files[name])):
        if not name.endswith(".png") and (room := room - len(files[name])) >= 0:
            downloads[name] = _base64(files[name])
    return downloads


def page(summary: Summary, dataset: xr.Dataset, files: Mapping[str, bytes], **parts: Any) -> str:
    """Return the page's HTML. `files` are those of the report's folder, and `parts` go to the template as they are."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "base64": _base64,
        "json": lambda value: json.dumps(value, ensure_ascii=False),
        "shell": shlex.quote,
        "spans": spans,
        "axis_title": title_of,
        "opening": lambda table: table.take(np.arange(min(len(table), MAX_ROWS))),
    }
    own = "\n".join(['"use strict";', *map(_asset, SCRIPTS)])
    scripts = [get_plotlyjs(), own] if parts["explorer"] else []
    return environment.from_string(_asset("page.html.jinja")).render(
        parts,
        # The means are in the explorer and the tables, so none is listed here.
        facts=replace(summary, points=summary.points[:0]).as_json(),
        origin=settings_text(origin(dataset)),
        identity=summary.manifest.identity,
        sources=summary.manifest.sources,
        functions=summary.manifest.functions,
        code=summary.manifest.code,
        parameters=_parameters(dataset),
        meanings=explain_labels(dataset),
        downloads=_downloads(files),
        style=_asset("page.css"),
        scripts={_base64(hashlib.sha256(script.encode()).digest()): script for script in scripts},
        max_reasons=MAX_REASONS,
        figures=FIGURES,
        tables=TABLES,
    )
