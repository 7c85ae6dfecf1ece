"""A summary as `run` and `show` print it."""

from typing import Any

from rmtsweep.core.text import printable, table
from rmtsweep.core.variables import STATUS_NAMES
from rmtsweep.summary.totals import LARGEST, Summary

MAX_ROWS = 200
MAX_COLUMNS = 7
MAX_NOTES = 10
LEADING = ("accuracy", "predicted_accuracy", "bayes_accuracy")


def _heading(summary: Summary) -> list[str]:
    manifest, grid = summary.manifest, summary.grid
    named = " ".join(f"{key}={manifest.identity[key]}" for key in ("data", "model", "seed"))
    lines = [f"{named} repeats={(summary.request or manifest).repeats}"]
    for name in grid.axes:
        values = [str(value) for value in grid.values[name]]
        lines.append(f"  {name}: {', '.join(values if len(values) <= 12 else [*values[:10], '…', values[-1]])}")
    fixed = [
        f"{name}={values[0]}"
        for name, values in grid.values.items()
        if name not in grid.axes and (name == "n" or values[0] != manifest.declared[name].fill)
    ]
    return [*lines, f"  fixed: {' '.join(fixed)}"] if fixed else lines


def _estimate(name: str, estimate: dict[str, Any], repeats: int) -> str:
    mean, error, count = estimate["mean"], estimate["standard_error"], estimate["count"]
    if mean is None or isinstance(mean, str):
        return mean or "–"
    if name.endswith("accuracy"):
        text = f"{100 * mean:.1f}" + ("" if error is None else f" ± {100 * error:.1f}")
    else:
        text = f"{mean:.4g}" + (f" ± {error:.2g}" if error is not None and error > 1e-12 * abs(mean) else "")
    return f"{text} (of {count})" if count < repeats else text


def _means(summary: Summary) -> list[str]:
    manifest, axes = summary.manifest, summary.grid.axes
    repeats = (summary.request or manifest).repeats
    predicted = {one.name for stored in manifest.measures.values() if stored.per_point for one in stored.variables}
    # Where there are trials, they come before the theory's thresholds.
    minor = {"ari", LARGEST, *(predicted if repeats else ())}
    columns = [name for name in LEADING if name in summary.moments]
    columns += [name for name in summary.moments if name not in minor and name not in columns]
    columns = (columns or list(summary.moments))[:MAX_COLUMNS]
    if not columns:
        return []
    rows = [
        [str(row[name]) for name in axes]
        + [_estimate(name, row[name], 1 if name in predicted else repeats) for name in columns]
        for row in summary.rows(MAX_ROWS)
    ]
    titles = [f"{name} (%)" if name.endswith("accuracy") else name for name in columns]
    lines = ["", *table([*axes, *titles], rows)]
    if repeats:
        lines.append("Means over repeats, ± one standard error.")
    if len(summary.points) > MAX_ROWS:
        lines.append(f"{len(summary.points) - MAX_ROWS:,} more points are in rmtsweep show --json.")
    return lines


def _progress(summary: Summary) -> list[str]:
    lines = []
    for key, count in summary.notes.most_common(MAX_NOTES):
        state, measure, note = key
        label = STATUS_NAMES[state].replace("_", " ")
        lines.append(f"{label}: {measure}, {count:,} × (as at {summary.examples[key]}): {note}")
    if len(summary.notes) > MAX_NOTES:
        lines.append(f"{len(summary.notes) - MAX_NOTES:,} more reasons are in rmtsweep show --json.")
    states = [f"{count:,} {name.replace('_', ' ')}" for name, count in summary.counts.items() if count]
    lines.append(f"Trials: {', '.join(states) or 'none'}")
    if summary.damaged:
        lines.append(f"{summary.damaged:,} results are damaged and left out; rmtsweep verify names them.")
    if summary.elsewhere:
        lines.append(f"Other grids here have {summary.elsewhere:,} trials to do: rmtsweep run -o {summary.location}")
    return lines


def summary_text(summary: Summary) -> str:
    lines = [*_heading(summary), *_means(summary), *summary.remarks(), "", *_progress(summary)]
    return "\n".join(printable(line) for line in [*lines, f"Archive: {summary.location}"])
