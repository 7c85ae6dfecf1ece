"""`repeats: {until: …}`: more repeats at each point, until a variable's standard error is small enough.

A point ends at the first of min, min + ROUND, … at which it meets the error. That depends on its own trials alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rmtsweep.archive.manifest import Request, Stored
from rmtsweep.archive.reader import Archive
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.parameters import choice, real, whole
from rmtsweep.core.variables import PENDING, finished

ROUND = 10
DEFAULTS = {"min": 10, "max": 1000}


def _owners(measures: Mapping[str, Stored]) -> dict[str, str]:
    """The measure of each variable that is one number a trial."""
    repeated = {name: stored for name, stored in measures.items() if not stored.per_point}
    return {one.name: name for name, stored in repeated.items() for one in stored.variables if not one.dims}


def parse_rule(raw: Mapping[str, Any], measures: Mapping[str, Stored]) -> dict[str, Any]:
    given = {key: value for key, value in raw.items() if value is not None}
    for key in given.keys() - {"until", "error", *DEFAULTS}:
        raise unknown("key", f"repeats.{key}", [f"repeats.{name}" for name in ("until", "error", *DEFAULTS)])
    if not {"until", "error"} <= given.keys():
        raise InputError(
            "repeats needs a number, or both until and error, as in 'repeats={until:accuracy,error:0.005}'"
        )
    if not _owners(measures):
        raise InputError("repeats.until needs a measure that gives one number for each trial, such as clustering")
    most = whole(2)("repeats.max", given.get("max", max(DEFAULTS["max"], whole(2)("repeats.min", given.get("min", 2)))))
    least = whole(2)("repeats.min", given.get("min", min(DEFAULTS["min"], most)))
    if least > most:
        raise InputError(f"repeats.min={least} is more than repeats.max={most}")
    return {
        "until": choice(_owners(measures))("variable in repeats.until", given["until"]),
        "error": real(above=0)("repeats.error", given["error"]),
        "min": least,
        "max": most,
    }


def counts_needed(values: Array, tried: Array, rule: Mapping[str, Any]) -> Array:
    """The repeats that each point needs as far as its trials tell, from arrays of points by repeats.

    The sum of squared deviations only grows, so it shows how many rounds cannot suffice. Those are asked for at once.
    """
    rows, present = np.arange(len(values)), np.isfinite(values)
    # Sums are taken from one of the values, so that they do not cancel.
    offsets = np.where(present, values - values[rows, present.argmax(axis=1), None], 0)
    numbers, sums, squares = (array.cumsum(axis=1) for array in (present, offsets, offsets**2))
    known, counts = np.logical_and.accumulate(tried, axis=1).sum(axis=1), np.full(len(values), rule["min"])
    while True:
        last = np.minimum(counts, values.shape[1]) - 1
        number = numbers[rows, last]
        spread = np.maximum(squares[rows, last] - sums[rows, last] ** 2 / np.maximum(number, 1), 0)
        # The least m at which spread/(m·(m − 1)) is at most error².
        least = (1 + np.sqrt(1 + 4 * spread / rule["error"] ** 2)) / 2
        rounds = np.ceil(np.clip(least - number, 0, rule["max"]) / ROUND).astype(int)
        # One value has no error yet, and a point that has none after a whole round is given up.
        rounds = np.where(number < 2, number, rounds)
        wanted = np.where(counts <= known, np.minimum(counts + ROUND * rounds, rule["max"]), counts)
        if (wanted == counts).all():
            return counts
        counts = wanted


def advanced(request: Request, archive: Archive, statuses: Mapping[str, Array]) -> Request:
    """A request with the repeats that its rule now asks for. `statuses` are those that can be trusted."""
    if request.until is None:
        return request
    manifest, variable = archive.manifest, request.until["until"]
    points = manifest.grid.offsets(request.grid)
    held = statuses[_owners(manifest.measures)[variable]].reshape(manifest.grid.size, -1)[points]
    values = archive.whole(variable, []).reshape(manifest.grid.size, -1)[points]
    counts = counts_needed(np.where(finished(held), values, np.nan), held != PENDING, request.until)
    return replace(request, repeats=int(counts.max()), counts=tuple(counts.tolist()))
