"""rmtsweep against the script that a researcher would write (tests/reference.py), on two workers.

python -m scripts.benchmark_speed [WORKLOAD ...] [--pairs 3]
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

import numpy as np
import xarray as xr

from rmtsweep.clustering import batched
from rmtsweep.data.draws import Draws
from rmtsweep.linalg import banded, gram, matrices, single, tiled, triangle, tridiagonal
from rmtsweep.models import random_features
from rmtsweep.sweep.resolve import fresh_sweep, parse
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units
from scripts.processes import RMTSWEEP, measure
from tests.reference import RIDGE, WORKLOADS

# In standard errors, for the worst cell.
DISAGREEMENT = 8
BARE, REST = "eigensolver: bare LAPACK and BLAS", "eigensolver: the rest"
STAGES = {
    "random numbers": [(Draws.x, "func")],
    "Gram matrix, or weights and WX": [(gram.Gram, "__init__"), (random_features.Weights, "times")],
    "kernel or features, and centring": [(random_features.RandomFeatures, "matrices")],
    BARE: [
        (tridiagonal, "call_each"),
        (banded, "call"),
        (tiled, "call"),
        (tiled, "call_like"),
        (triangle, "multiply"),
        (single.Single, "multiply"),
        (matrices.Factored._problem, "func"),
    ],
    REST: [(matrices.Matrices, "top"), (matrices.Matrices, "spectrum")],
    "k-means": [(batched, "kmeans")],
}


def overrides(name):
    if name == "ridge":
        grid = [f"grid.{key}={np.array(value).tolist()}" for key, value in RIDGE.items() if key != "repeats"]
        return [*grid, f"repeats={RIDGE['repeats']}", "measures=[ridge]"]
    work = WORKLOADS[name]
    grid = [f"grid.{key}={work[key]}" for key in ("n", "p", "mean_gap", "activation", "width")]
    measures = "[spectrum,clustering]" if work["spectrum"] else "[clustering]"
    return [*grid, "grid.embedding=2", f"repeats={work['repeats']}", f"measures={measures}"]


def compare(name, pairs):
    times, variable = [], "test_accuracy" if name == "ridge" else "accuracy"
    for _ in range(pairs):
        with tempfile.TemporaryDirectory() as folder:
            baseline = measure(sys.executable, "-m", "tests.reference", name, f"{folder}/baseline")
            ours = measure(*RMTSWEEP, "run", *overrides(name), "cluster.workers=2", "-o", f"{folder}/ours")
            times.append((baseline.seconds, ours.seconds))
            theirs = xr.open_zarr(f"{folder}/baseline", consolidated=False)[variable].load()
            # Both have sorted ridges, which differ in their last digits at most.
            mine = xr.open_zarr(f"{folder}/ours")[variable].load().drop_vars("ridge", errors="ignore")
    ratios = [baseline / ours for baseline, ours in times]
    medians = np.median(times, axis=0)
    print(
        f"{name}: baseline {medians[0]:.1f} s, rmtsweep {medians[1]:.1f} s,"
        f" {median(ratios):.1f} times faster (pairs: {', '.join(f'{ratio:.1f}' for ratio in ratios)})"
    )

    def error(cells):
        return np.hypot(*(one.std("repeat", ddof=1) for one in cells)) / np.sqrt(mine.sizes["repeat"])

    scores = (mine.mean("repeat") - theirs.mean("repeat")) / error([mine, theirs])
    overall = [one.mean(set(one.dims) - {"repeat"}) for one in (mine, theirs)]
    print(
        f"  mean accuracy {100 * float(mine.mean()):.2f} % against {100 * float(theirs.mean()):.2f} %"
        f" (standard error of the difference {100 * float(error(overall)):.2f});"
        f" largest of {scores.size} cells' differences: {float(abs(scores).max()):.1f} standard errors"
    )
    if abs(scores).max() > DISAGREEMENT:
        sys.exit(f"{name}: the results disagree with the baseline's, so the times mean nothing")


def split(name):
    """Each stage's own time, without that of the stages that it calls, on one core."""
    [costs] = fresh_sweep(parse(overrides(name))).costs
    study, units = costs.study, []
    for index, shape in enumerate(costs.shapes):
        batch = costs.by_shape[False][shape].batch
        units.append(
            Unit(study.populations.point(index), costs.settings, range(2 * batch), tuple(study.measures), batch)
        )
    own, inner, stages = Counter(), [0.0], []

    def timed(stage, function):
        def wrapper(*arguments, **keywords):
            # The Gram matrix is made by the same calls as the eigensolver's products.
            if stage == BARE and REST not in stages:
                return function(*arguments, **keywords)
            inner.append(0.0)
            stages.append(stage)
            began = time.perf_counter()
            result = function(*arguments, **keywords)
            spent = time.perf_counter() - began
            own[stages.pop()] += spent - inner.pop()
            inner[-1] += spent
            return result

        return wrapper

    with ExitStack() as stack:
        for stage, places in STAGES.items():
            for owner, attribute in places:
                stack.enter_context(patch.object(owner, attribute, timed(stage, getattr(owner, attribute))))
        timed("scores and bookkeeping", run_units)([study], units)
    trials = sum(len(unit.settings) * len(unit.repeats) for unit in units)
    print(f"  {1e3 * own.total() / trials:.3g} ms a trial, {own.total() / own[BARE]:.2f} times the bare eigensolver")
    for stage in [*STAGES, "scores and bookkeeping"]:
        print(f"  {100 * own[stage] / own.total():3.0f} %  {stage}")


def start_up():
    commands = {"--help": [*RMTSWEEP, "--help"], "imports": [sys.executable, "-c", "import xarray, distributed"]}
    seconds = {name: median(measure(*command).seconds for _ in range(5)) for name, command in commands.items()}
    print(
        f"--help: {seconds['--help']:.3f} s, {seconds['--help'] / seconds['imports']:.2f} of importing xarray and Dask"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, "ridge"])
    parser.add_argument("--pairs", type=int, default=3)
    options = parser.parse_args()
    for workload in options.workloads:
        if options.pairs:
            compare(workload, options.pairs)
        if workload in WORKLOADS:
            split(workload)
    start_up()
