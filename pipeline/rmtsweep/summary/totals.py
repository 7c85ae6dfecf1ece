"""What an archive amounts to: its progress, failures, and means with standard errors."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rmtsweep.archive import status
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, Block
from rmtsweep.archive.schema import caveats
from rmtsweep.core.arrays import Array
from rmtsweep.core.grid import Grid
from rmtsweep.core.parameters import Values
from rmtsweep.core.standard_error import standard_error
from rmtsweep.core.variables import FAILED, NOT_APPLICABLE, PENDING, STATUS_NAMES, Variable, finished
from rmtsweep.measures.clustering import BOTTOM
from rmtsweep.running.sealing import Tallied
from rmtsweep.running.slabs import tallied_curves
from rmtsweep.trial.tally import LARGEST, LARGEST_VARIABLE, TOP_ALIGNMENT, Moments, Tally

# The bottom of a spectrum is remarked on where its alignment exceeds that of the top by more than chance would give.
BOTTOM_LEAD = 0.15
MAX_SCALES = 4
ONE_DRAW = "n=all is one draw of the samples, so any error is that of the weights, the twin or your function's rng."


def is_one_draw(point: Values) -> bool:
    """Say whether the repeats at a point share their samples and their weights.

    They are then one trial, with no sampling error, unless they differ: a user's function may draw from its `rng`.
    """
    is_finite = "width_ratio" in point or point.get("width", "inf") not in ("inf", math.inf)
    # Beside another model, the width is a coordinate of both.
    has_weights = is_finite and point.get("model", "random_features") == "random_features"
    return point["n"] in ("all", math.inf) and not (point["twin"] or has_weights)


class Estimates(NamedTuple):
    """Each array has a row for each point of the archive, and a column for each value of the variable's path."""

    mean: Array
    error: Array
    repeats: Array


def _as_json(mean: float, error: float, count: int) -> dict[str, Any]:
    finite = mean if math.isfinite(mean) else str(mean)
    return {"mean": finite if count else None, "standard_error": error if count > 1 else None, "count": count}


@dataclass
class Summary:
    """The state of one request, or of all that the archive was asked for.

    `notes` counts cells by status, measure and text, and `examples` names the first of each. `variables` has those
    that have `moments`: the ones with one number a trial, or one for each value of a path or of their own dimensions,
    in C order.
    """

    location: str
    manifest: Manifest
    request: Request | None
    counts: dict[str, int] = field(default_factory=dict)
    notes: Counter[tuple[int, str, str]] = field(default_factory=Counter)
    examples: dict[tuple[int, str, str], str] = field(default_factory=dict)
    _firsts: dict[tuple[int, str, str], int] = field(default_factory=dict)
    moments: dict[str, Moments] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    points: Array = field(default_factory=lambda: np.zeros(0, int))
    top_alignment: Moments | None = None
    damaged: int = 0
    elsewhere: int = 0

    def _reasons(self, state: int) -> list[dict[str, Any]]:
        return [
            {"measure": key[1], "reason": key[2], "cells": count, "example": self.examples[key]}
            for key, count in self.notes.most_common()
            if key[0] == state
        ]

    def failures(self) -> list[dict[str, Any]]:
        return self._reasons(FAILED)

    @property
    def scope(self) -> Request | Manifest:
        """What is summarised, with its grid, repeats, measures and values of paths."""
        return self.request or self.manifest

    @property
    def grid(self) -> Grid:
        return self.scope.grid

    @property
    def requests(self) -> tuple[Request, ...]:
        return (self.request,) if self.request else self.manifest.requests

    def is_repeated(self, variable: Variable) -> bool:
        measure = self.manifest.owners.get(variable.name)
        return "repeat" in self.manifest.dims(measure) and self.scope.repeats > 0

    @cached_property
    def estimates(self) -> dict[str, Estimates]:
        grid, one_draw = self.manifest.grid, np.zeros(self.manifest.grid.size, bool)
        if "all" in grid.values["n"]:
            one_draw[self.points] = [is_one_draw(grid.point(index)) for index in self.points.tolist()]
        estimates = {}
        for name, (counts, mean, squares) in self.moments.items():
            error, counts = standard_error(mean, squares, counts, one_draw[:, None])
            estimates[name] = Estimates(np.where(counts > 0, mean, np.nan), error, counts.astype(int))
        return estimates

    def _add(self, name: str, tally: Tally) -> None:
        manifest = self.manifest
        for (state, text), (count, (point, repeat)) in tally.notes.items():
            key, cell = (state, name, text), point * manifest.columns(name) + repeat
            self.notes[key] += count
            if cell <= self._firsts.get(key, cell):
                self._firsts[key], self.examples[key] = cell, manifest.label(name, cell)
        for variable, moments in tally.moments.items():
            if variable == LARGEST_VARIABLE and manifest.has_name(LARGEST):
                continue
            if path := manifest.path_of(variable):
                moments = Moments(*(part[:, manifest.path_positions(self.request, path)] for part in moments))
            blank = partial(np.zeros, (3, manifest.grid.size, moments.mean.shape[1]))
            if variable == TOP_ALIGNMENT:
                self.top_alignment = self.top_alignment or Moments(*blank())
                self.top_alignment.add(tally.points, moments)
                continue
            if variable.name not in self.variables:
                self.variables[variable.name], self.moments[variable.name] = variable, Moments(*blank())
            self.moments[variable.name].add(tally.points, moments)

    def _add_block(self, name: str, block: Block, asked: Array) -> None:
        cells, manifest = block.trusted(), self.manifest
        lost = block.bad & (manifest.closed | finished(block.cells.status))
        self.damaged += int(((lost | block.short & (cells.status == PENDING)) & asked).sum())
        curves = tallied_curves(manifest, name)
        self._add(name, Tally.of(cells, *np.divmod(block.indices, manifest.columns(name)), asked, curves))

    def rows(self) -> list[dict[str, Any]]:
        """List each point's axes, and each variable's mean, standard error and count. Along a path they are a list."""
        points = map(self.manifest.grid.point, self.points.tolist())
        rows = [{name: point[name] for name in self.grid.axes} for point in points]
        for name, estimates in self.estimates.items():
            for row, *parts in zip(rows, *(part[self.points].tolist() for part in estimates), strict=True):
                entries = list(map(_as_json, *parts))
                row[name] = entries if self.variables[name].dims else entries[0]
        return rows

    def as_json(self) -> dict[str, Any]:
        grid = self.grid.as_config()
        return {
            "archive": self.location,
            "data": self.manifest.names("data"),
            "model": self.manifest.names("model"),
            "seed": self.manifest.identity["seed"],
            "axes": {name: grid[name] for name in self.grid.axes},
            "inner_values": {**self.scope.path_values, **self.manifest.coordinates},
            "tied": {name: grid[name] for name in self.grid.tied},
            "fixed": {
                name: grid[name] for name in grid if not (self.grid.dim(name) or self.manifest.is_labelled(name))
            },
            "repeats": self.scope.repeats,
            "measures": list(self.scope.measures),
            "trials": self.counts,
            "damaged": self.damaged,
            "failures": self.failures(),
            "not_applicable": self._reasons(NOT_APPLICABLE),
            "scales": self.scales(),
            "remarks": self.remarks(),
            "means": self.rows(),
            "functions": self.manifest.code,
            "provenance": self.manifest.runs,
        }

    def _shortfall(self, request: Request, rule: dict[str, Any]) -> str:
        """Say at how many points a rule `until` has met its error."""
        points, name = self.manifest.grid.offsets(request.grid), rule["until"]
        met = counted = 0
        if name in self.moments:
            moments, columns = self.moments[name], np.ones(1, bool)
            for path in self.variables[name].dims:
                held = self.scope.path_values[path]
                columns = np.isin(held, request.path_values.get(path, held))
            errors, _ = standard_error(moments.mean, moments.squares, moments.counts, np.array(False))
            met = int((errors[points][:, columns] <= rule["error"] * (1 + 1e-9)).all(axis=1).sum())
            # Where the variable has no value, as for a model that cannot give it, there is no error to meet.
            counted = int((moments.counts[points][:, columns][:, 0] > 0).sum())
        said = f"The standard error of {name} is at most {rule['error']:g} at {met:,} of {counted:,} points"
        said += f", with {min(request.counts):,} to {max(request.counts):,} repeats."
        at_most = int((np.array(request.counts) == rule["max"]).sum())
        return said + (f" {at_most:,} have reached repeats.max." if at_most and met < counted else "")

    def scales(self) -> dict[str, dict[str, float]]:
        """Return the factor of each source that was scaled, for each choice of classes and of p."""
        values, found = self.grid.values, dict[str, dict[str, float]]()
        for label in dict.fromkeys(values["data"]):
            for key, factor in self.manifest.sources[label].get("scales", {}).items():
                classes, _, p = key.removeprefix("classes=").rpartition(" p=")
                if classes in values["classes"] and (int(p) in values.get("p", ()) or any(values.get("ratio", ()))):
                    found.setdefault(label, {})[key] = factor
        return found

    def _scaling(self) -> list[str]:
        said = []
        for label, scales in self.scales().items():
            low, high = min(scales.values()), max(scales.values())
            factors = f"{low:.6g}"
            if low < high and len(scales) <= MAX_SCALES:
                factors = ", ".join(f"{factor:.6g} ({key})" for key, factor in scales.items())
            elif low < high:
                factors = f"{low:.6g} to {high:.6g}, by classes and p"
            said.append(
                f"data={label} was centred and multiplied by {factors}, so that the mean of ‖x‖² is 1; "
                "data.preprocess=none keeps it as it is."
            )
        return said

    def remarks(self) -> list[str]:
        remarks = list(dict.fromkeys(one.caveat for one in self.variables.values() if one.caveat))
        if any(one.tippable and not one.predicts for one in self.variables.values()):
            remarks += [f"{caveat}." for caveat in caveats(self.manifest, self.grid)]
        remarks += [self._shortfall(request, request.until) for request in self.requests if request.until]
        if "all" in self.grid.values["n"]:
            remarks.append(ONE_DRAW)
        remarks += self._scaling()
        if self.top_alignment and (
            low := (self.moments[BOTTOM.name].mean > self.top_alignment.mean + BOTTOM_LEAD).sum()
        ):
            remarks.append(
                f"At {low:,} of {len(self.points):,} points the matrix holds its information at the bottom of the "
                "spectrum, while the top eigenvectors are clustered; negate it to bring that to the top."
            )
        if "regime_departure" in self.moments and (outside := (self.moments["regime_departure"].mean > 1).sum()):
            remarks.append(
                f"At {outside:,} points the data is outside the theory's regime: predictions may be far off."
            )
        return remarks


def summarise(archive: Archive, request: Request | None = None, tallied: Sequence[Tallied] = ()) -> Summary:
    """Summarise a request, or the whole archive. The slabs that workers have `tallied` are not read again."""
    manifest = archive.manifest
    summary, everything = Summary(str(archive.location), manifest, request), status.asked(manifest)
    masks = {name: status.requested(manifest, request, name) for name in request.measures} if request else everything
    statuses, trials = status.blank(manifest), np.zeros(manifest.grid.size * manifest.repeats, bool)
    points = np.zeros(manifest.grid.size, bool)
    for name, mask in masks.items():
        unread, shape = mask | (not request), manifest.shape(name)
        for slab in tallied:
            if name in slab.tallies and mask.reshape(shape)[slab.region].all():
                unread.reshape(shape)[slab.region] = False
                statuses[name].reshape(shape)[slab.region].flat[:] = slab.statuses[name]
                summary._add(name, slab.tallies[name])
        for block in archive.joined_blocks(name, unread):
            # An archive keeps what was finished of a request that has been withdrawn.
            mask[block.indices] |= (block.cells.status != PENDING) & (not request)
            statuses[name][block.indices] = np.where(block.bad, PENDING, block.cells.status)
            summary._add_block(name, block, mask[block.indices] & unread[block.indices])
        points |= mask.reshape(manifest.grid.size, -1 if len(mask) else 0).any(axis=1)
        trials |= False if manifest.measures[name].per_point else mask
    totals = np.bincount(status.combine(manifest, statuses, masks)[trials], minlength=len(STATUS_NAMES))
    summary.counts, summary.points = dict(zip(STATUS_NAMES, totals.tolist(), strict=True)), np.flatnonzero(points)
    if request and len(manifest.requests) > 1:
        others = np.logical_or.reduce([status.requested(manifest, one, None) for one in manifest.requests]) & ~trials
        summary.elsewhere = int((others & ~finished(archive.whole("status", []))).sum())
    return summary
