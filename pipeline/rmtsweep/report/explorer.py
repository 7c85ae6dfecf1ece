"""The data of the page's explorer. The scripts in assets/ draw it, and compute no statistic of their own."""

import math
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rmtsweep.analysis import points
from rmtsweep.analysis.captions import meanings, settings_of
from rmtsweep.analysis.estimates import CONFIDENCE, own_caveats, student, summary
from rmtsweep.analysis.plots.predictions import OUTSIDE, THRESHOLDS
from rmtsweep.analysis.plots.style import ZERO, Scale
from rmtsweep.analysis.points import is_numeric, is_quantity, is_set, manifest_of, spelled, tied_to, title_of
from rmtsweep.archive.dataset import as_dataset
from rmtsweep.archive.manifest import Request
from rmtsweep.archive.reader import Archive
from rmtsweep.config.values import uninterpolated
from rmtsweep.core.arrays import Array
from rmtsweep.report import closeups
from rmtsweep.report.closeups import numbers
from rmtsweep.report.excerpts import thinned
from rmtsweep.report.folder import archive_name
from rmtsweep.report.numbers import best_axes
from rmtsweep.report.results import Results

# A page holds at most so many means, close-ups, and numbers in all close-ups.
MAX_MEANS, MAX_CLOSEUPS, MAX_CLOSEUP_NUMBERS = 300_000, 1000, 10**6

Positions = Mapping[str, Array]


@dataclass(frozen=True)
class Explorer:
    """The explorer's data.

    `thinning` says what the page leaves out, and `example` is an override that selects a part.
    """

    data: dict[str, Any]
    thinning: list[str]
    example: str


def _overrides(data: xr.Dataset, dim: str) -> list[str]:
    """Return the override that selects each value of an axis on the command line."""
    manifest, overrides = manifest_of(data), []
    for value, word, number in zip(data[dim].values.tolist(), spelled(data, dim), is_quantity(data, dim), strict=True):
        text = repr(value) if number else word
        if not (number or word.isidentifier()):
            text = '"' + uninterpolated(value).replace('"', '\\"') + '"'
        if not manifest.is_labelled(dim):
            overrides.append(f"grid.{dim}={text}")
        elif dim == "case":
            overrides.append(f"cases=[{{name:{text}}}]")
        elif dim == "model" and value in manifest.functions:
            overrides.append(f"model=FILE.py:{value}")
        else:
            overrides.append(f"{dim}={manifest.sources[value]['config']['name'] if dim == 'data' else text}")
    return list(map(shlex.quote, overrides))


def _python(values: xr.DataArray) -> list[str]:
    return ['float("inf")' if value == math.inf else repr(value) for value in np.ravel(values.values).tolist()]


def opening(archive: Archive, dataset: xr.Dataset, part: Request | None) -> str:
    """Return the Python that opens the dataset of this report, which is the whole archive or a `part` of it."""
    code = f"rmtsweep.open({archive_name(archive.location)!r})"
    if part is None:
        return code
    chosen = []
    for dim, size in as_dataset(archive).sizes.items():
        if dim == "repeat" and part.repeats < size:
            chosen.append(f"'repeat': range({part.repeats})")
        elif dim in dataset.coords and dataset.sizes.get(dim) != size:
            values = ", ".join(_python(dataset[dim]))
            chosen.append(f"{dim!r}: [{values}]" if dim in dataset.dims else f"{dim!r}: {values}")
    # A plot would draw the predictions of the measures that the part leaves out.
    beside = [name for name, one in archive.manifest.variables.items() if one.predicts or name in THRESHOLDS.values()]
    dropped = [name for name in beside if name not in dataset]
    return f"{code}.sel({{{', '.join(chosen)}}})" + (f".drop_vars({dropped})" if dropped else "")


def _axis(data: xr.Dataset, name: str) -> dict[str, Any]:
    """Describe an axis, or a parameter that lies along one, with the place of each of its values along x."""
    scale, known = Scale.of(data, name), is_set(data, name)
    places, joined = np.full(len(known), np.nan), np.zeros(len(known), bool)
    positions = scale.positions(data.isel({data[name].dims[0]: known}))
    places[known], joined[known] = scale.places[positions], scale.joined[positions]
    return {
        "dim": data[name].dims[0],
        "title": title_of(name),
        "label": " ".join(points.label_of(data, name)).strip(),
        "python": _python(data[name]),
        "cases": meanings(data, name) if name in data.dims else [],
        "meaning": data[name].attrs.get("long_name", ""),
        "words": spelled(data, name),
        "numeric": is_numeric(data, name),
        "places": numbers(places, 12),
        "joined": joined.tolist(),
        "log": scale.log,
    }


def _variable(results: Results, name: str, estimates: xr.Dataset, held: Collection[str]) -> dict[str, Any]:
    dataset, shown = results.dataset, results.variables[name]
    return {
        "label": shown.title(),
        "percent": shown.unit == "%",
        "settings": settings_of(dataset, [name]),
        "meaning": results.long_name(name),
        "measure": results.measures[name],
        "dims": estimates["mean"].dims,
        "mean": numbers(estimates["mean"].values, 8),
        "error": numbers(estimates["standard_error"].values),
        "count": estimates["count"].values.ravel().tolist(),
        "repeated": bool(estimates.attrs["repeated"]),
        "predicted": points.is_predicted(dataset, name),
        "bounds": shown.bounds,
        "scale": shown.scale,
        "thresholded": shown.has_threshold,
        "bent": shown.is_bent,
        "companions": {other: role for other, role in points.companions(dataset, name).items() if other in held},
        "caveats": own_caveats(dataset, name),
        "remarks": estimates.attrs["remarks"],
    }


def _notes(results: Results, data: xr.Dataset, measures: Collection[str]) -> list[dict[str, Any]]:
    """Say why each of these measures lacks a result at each point, as distinct texts and an index into them."""
    notes = []
    for measure in measures:
        values = data[f"{measure}_note"].transpose(*results.axes, ...).values
        count = math.prod(data.sizes[dim] for dim in results.axes)
        texts, index = np.unique([max(row, default="") for row in values.reshape(count, -1)], return_inverse=True)
        said = [f"{measure}: {text}." if text else "" for text in texts]
        notes.append({"measure": measure, "texts": said, "index": index.tolist()})
    if "regime_departure" in data:
        outside = (data["regime_departure"] > 1).transpose(*results.axes).values.ravel()
        notes.append({"measure": "theory", "texts": ["", OUTSIDE], "index": outside.astype(int).tolist()})
    return notes


def _start(results: Results, variable: str, filled: xr.DataArray, close: Positions) -> dict[str, Any]:
    """Choose the view that the explorer opens on: a typical point, which has a close-up."""
    x, colour = best_axes(results, variable) if variable in results.summaries else (None, None)
    typical = results.excerpt(filled.isel(close), {}, 1).selection
    return {"variable": variable, "x": x, "colour": colour, "at": {dim: int(close[dim][typical[dim]]) for dim in close}}


def _thinning(sizes: Mapping[Any, int], positions: Positions) -> str:
    short = {dim: len(kept) for dim, kept in positions.items() if len(kept) < sizes[dim]}
    return ", ".join(f"{count:,} of the {sizes[dim]:,} values of {title_of(dim)}" for dim, count in short.items())


def explore(results: Results, noted: Collection[str], python: str) -> Explorer | None:
    """Gather the explorer's data, or None if there is no result.

    `noted` are the measures that have notes, and `python` opens the dataset.
    """
    dataset, names = results.dataset, [*results.summaries, *results.vectors]
    if not results.filled.any():
        return None
    shapes = [[dim for dim in map(str, dataset[name].dims) if dim != "repeat"] for name in names]
    kept = thinned(
        {dim: dataset.sizes[dim] for dims in shapes for dim in dims},
        lambda kept: sum(math.prod(len(kept[dim]) for dim in dims) for dims in shapes) <= MAX_MEANS,
    )
    data, filled = dataset.isel(kept), results.filled.isel(kept, missing_dims="ignore")
    estimates = {name: one.isel(kept, missing_dims="ignore") for name, one in results.summaries.items()}
    estimates |= {name: summary(data, name).compute() for name in results.vectors}

    size = closeups.size(data)
    limit = min(MAX_CLOSEUPS, MAX_CLOSEUP_NUMBERS // size) if size else math.inf
    close = thinned(
        {dim: data.sizes[dim] for dim in results.axes}, lambda close: int(filled.isel(close).sum()) <= limit
    )
    found = closeups.closeups(data.isel(close), filled.isel(close))

    thinning = []
    if means := _thinning(dataset.sizes, kept):
        thinning.append(f"A page holds at most {MAX_MEANS:,} means, so this one has {means}.")
    if pictures := _thinning(dataset.sizes, close if _thinning(data.sizes, close) else {}):
        thinning.append(
            f"It has room for the spectra and eigenvectors of {limit:,} points, and has them at {pictures}."
        )
    counts = np.unique(np.concatenate([one["count"].values.ravel() for one in estimates.values()]))
    axes = [*kept, *(name for dim in kept for name in tied_to(data, dim) if len(set(spelled(data, name)) - {""}) > 1)]
    overrides = {dim: _overrides(data, dim) for dim in results.axes}
    start = _start(results, results.headline or names[0], filled, close)
    everything = {
        "axes": {name: _axis(data, name) for name in axes},
        "variables": {name: _variable(results, name, one, names) for name, one in estimates.items()},
        "student": dict(zip(counts.tolist(), numbers(student(counts, CONFIDENCE), 8), strict=True)),
        "thresholds": {gap: name for gap, name in THRESHOLDS.items() if name in estimates},
        "zero": ZERO,
        "dims": results.axes,
        "filled": filled.values.ravel().astype(int).tolist(),
        "tried": results.tried.isel(kept, missing_dims="ignore").values.ravel().astype(int).tolist(),
        "python": python,
        "notes": _notes(results, data, noted),
        "close": {dim: positions.tolist() for dim, positions in close.items()},
        "closeups": {",".join(map(str, index)): closeup for index, closeup in found.items()},
        "overrides": overrides,
        "start": start,
    }
    longest = sorted(results.axes, key=lambda dim: -dataset.sizes[dim])[:2]
    return Explorer(everything, thinning, " ".join(overrides[dim][start["at"][dim]] for dim in longest))
