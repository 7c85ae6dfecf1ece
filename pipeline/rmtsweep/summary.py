"""An archive in a few lines: its axes, progress, failures, and means with standard errors."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rmtsweep.archive import status
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, Block
from rmtsweep.archive.schema import ORACLE, flat_cells
from rmtsweep.arrays import Array
from rmtsweep.grid import Grid
from rmtsweep.parameters import Values
from rmtsweep.text import printable, table
from rmtsweep.variables import FAILED, NOT_APPLICABLE, PENDING, STATUS_NAMES, finished

MAX_ROWS = 200
MAX_NOTES = 10
LARGEST = "largest_eigenvalue"


def is_one_draw(point: Values) -> bool:
    """Whether all repeats at a point are the same trial, and so have no sampling error."""
    random_features = "width_ratio" in point or point.get("width", "inf") not in ("inf", math.inf)
    return point["n"] in ("all", math.inf) and not point["twin"] and not random_features


class _Moments:
    """The count, mean and sum of squared deviations at each point, updated block by block (Chan, Golub and LeVeque)."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.squares = np.zeros((3, size))

    def add(self, points: Array, values: Array) -> None:
        present = ~np.isnan(values)
        points, inverse = np.unique(points[present], return_inverse=True)
        values, count = values[present], np.bincount(inverse)
        mean = np.bincount(inverse, values) / count
        before = self.count[points]
        # An infinite threshold has a mean, and no spread.
        with np.errstate(invalid="ignore"):
            shift, squares = mean - self.mean[points], np.bincount(inverse, (values - mean[inverse]) ** 2)
            self.squares[points] += squares + shift**2 * before * count / (before + count)
        self.mean[points] += shift * (count / (before + count))
        self.count[points] += count


@dataclass
class Summary:
    """Of one request, or of all that the archive was asked for. `notes` counts cells by (status, measure, text)."""

    location: str
    manifest: Manifest
    request: Request | None
    counts: dict[str, int] = field(default_factory=dict)
    notes: Counter[tuple[int, str, str]] = field(default_factory=Counter)
    examples: dict[tuple[int, str, str], str] = field(default_factory=dict)
    moments: dict[str, _Moments] = field(default_factory=dict)
    points: Array = field(default_factory=lambda: np.zeros(0, int))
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
    def grid(self) -> Grid:
        return self.request.placed if self.request else self.manifest.grid

    def _add(self, name: str, block: Block, asked: Array) -> None:
        cells, points = block.trusted(), block.indices // self.manifest.columns(name)
        self.damaged += int((block.bad & (self.manifest.closed | finished(block.cells.status)) & asked).sum())
        for row in np.flatnonzero(np.isin(cells.status, (FAILED, NOT_APPLICABLE)) & asked):
            key = (int(cells.status[row]), name, cells.notes[row])
            self.notes[key] += 1
            if key not in self.examples:
                self.examples[key] = self.manifest.label(name, int(block.indices[row]))
        scalars = {variable.name: cells.values[variable.name] for variable in cells.variables if not variable.dims}
        if "eigenvalues" in cells.values:
            scalars[LARGEST] = cells.values["eigenvalues"][:, 0]
        for variable, values in scalars.items():
            if variable not in self.moments:
                self.moments[variable] = _Moments(self.manifest.grid.size)
            self.moments[variable].add(points[asked], values[asked])

    def rows(self, limit: int | None = None) -> list[dict[str, Any]]:
        """For each point: its axes, and each number's mean, standard error and count."""
        rows = []
        for index in self.points[:limit].tolist():
            point = self.manifest.grid.point(index)
            row = {name: point[name] for name in self.grid.axes}
            for name, moments in self.moments.items():
                count, mean = int(moments.count[index]), float(moments.mean[index])
                count = min(count, 1) if is_one_draw(point) else count
                error = math.sqrt(moments.squares[index] / (count - 1) / count) if count > 1 else None
                finite = mean if math.isfinite(mean) else str(mean)
                row[name] = {"mean": finite if count else None, "standard_error": error, "count": count}
            rows.append(row)
        return rows

    def as_json(self) -> dict[str, Any]:
        grid = self.grid.as_config()
        return {
            "archive": self.location,
            "data": self.manifest.identity["data"],
            "model": self.manifest.identity["model"],
            "seed": self.manifest.identity["seed"],
            "axes": {name: grid[name] for name in self.grid.axes},
            "fixed": {name: value for name, value in grid.items() if name not in self.grid.axes},
            "repeats": (self.request or self.manifest).repeats,
            "measures": list((self.request or self.manifest).measures),
            "trials": self.counts,
            "damaged": self.damaged,
            "failures": self.failures(),
            "not_applicable": self._reasons(NOT_APPLICABLE),
            "remarks": self._remarks(),
            "means": self.rows(),
            "provenance": self.manifest.runs,
        }

    def _remarks(self) -> list[str]:
        remarks = []
        if "kmeans_oracle" in self.grid.values.get("clustering", ()) and "accuracy" in self.moments:
            remarks.append(f"{ORACLE}: it starts k-means at the class means.")
        if "all" in self.grid.values["n"]:
            remarks.append(
                "n=all is one draw however many repeats; any error shown is that of the weights or the twin."
            )
        return remarks

    def _columns(self) -> list[str]:
        others = [name for name in self.moments if name not in ("ari", LARGEST)]
        leading = [name for name in ("accuracy", "predicted_accuracy", "bayes_accuracy") if name in others]
        return list(dict.fromkeys(leading + others))[:7] or list(self.moments)

    def text(self) -> str:
        identity, scope = self.manifest.identity, self.request or self.manifest
        lines = [f"data={identity['data']} model={identity['model']} seed={identity['seed']} repeats={scope.repeats}"]
        for name in self.grid.axes:
            values = [str(value) for value in self.grid.values[name]]
            lines.append(f"  {name}: {', '.join(values if len(values) <= 12 else [*values[:10], '…', values[-1]])}")
        fixed = [
            f"{name}={values[0]}"
            for name, values in self.grid.values.items()
            if name not in self.grid.axes and (name == "n" or values[0] != self.manifest.declared[name].fill)
        ]
        lines += [f"  fixed: {' '.join(fixed)}"] if fixed else []
        if columns := self._columns():
            rows = [
                [str(row[name]) for name in self.grid.axes] + [_estimate(name, row[name]) for name in columns]
                for row in self.rows(MAX_ROWS)
            ]
            titles = [f"{name} (%)" if name.endswith("accuracy") else name for name in columns]
            lines += ["", *table([*self.grid.axes, *titles], rows), "Means over repeats, ± one standard error."]
            if len(self.points) > MAX_ROWS:
                lines.append(f"{len(self.points) - MAX_ROWS:,} more points are in rmtsweep show --json.")
        lines += [*self._remarks(), ""]
        for (state, measure, note), count in self.notes.most_common(MAX_NOTES):
            label = STATUS_NAMES[state].replace("_", " ")
            lines.append(f"{label}: {measure}, {count:,} × (as at {self.examples[state, measure, note]}): {note}")
        if len(self.notes) > MAX_NOTES:
            lines.append(f"{len(self.notes) - MAX_NOTES:,} more reasons are in rmtsweep show --json.")
        states = [f"{count:,} {name.replace('_', ' ')}" for name, count in self.counts.items() if count]
        lines.append(f"Trials: {', '.join(states) or 'none'}")
        if self.damaged:
            lines.append(f"{self.damaged:,} results are damaged and left out; rmtsweep verify names them.")
        if self.elsewhere:
            lines.append(
                f"Other grids of this archive have {self.elsewhere:,} trials to do: rmtsweep run -o {self.location}"
            )
        return "\n".join(printable(line) for line in [*lines, f"Archive: {self.location}"])


def _estimate(name: str, estimate: dict[str, Any]) -> str:
    mean, error = estimate["mean"], estimate["standard_error"]
    if mean is None or isinstance(mean, str):
        return mean or "–"
    if name.endswith("accuracy"):
        return f"{100 * mean:.1f}" + ("" if error is None else f" ± {100 * error:.1f}")
    return f"{mean:.4g}" + (f" ± {error:.2g}" if error is not None and error > 1e-12 * abs(mean) else "")


def summarise(archive: Archive, request: Request | None = None) -> Summary:
    manifest = archive.manifest
    summary, everything = Summary(str(archive.location), manifest, request), status.asked(manifest)
    masks = {name: status.requested(manifest, request, name) for name in request.measures} if request else everything
    statuses, trials = status.blank(manifest), np.zeros(manifest.grid.size * manifest.repeats, bool)
    points = np.zeros(manifest.grid.size, bool)
    for name, mask in masks.items():
        for region in archive.regions(name):
            indices = flat_cells(region, manifest.shape(name))
            if mask[indices].any():
                block = archive.block(name, region)
                statuses[name][indices] = np.where(block.bad, PENDING, block.cells.status)
                summary._add(name, block, mask[indices])
        points |= mask.reshape(manifest.grid.size, -1 if len(mask) else 0).any(axis=1)
        trials |= False if manifest.measures[name].per_point else mask
    totals = np.bincount(status.combine(manifest, statuses, masks)[trials], minlength=len(STATUS_NAMES))
    summary.counts, summary.points = dict(zip(STATUS_NAMES, totals.tolist(), strict=True)), np.flatnonzero(points)
    if request and len(manifest.requests) > 1:
        others = np.logical_or.reduce([status.requested(manifest, one, None) for one in manifest.requests]) & ~trials
        summary.elsewhere = int((others & ~finished(archive.whole("status", []))).sum())
    return summary
