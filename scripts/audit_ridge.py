"""The predictions of ridge regression against the means of trials. It gives the figures in docs/learning.md.

python -m scripts.audit_ridge [teacher] [mnist] [random] [--data FOLDER] [--cases 50] [--seed 0]

FOLDER holds mnist/ and EEG.mat; without it they are downloaded.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from rmtsweep.core.errors import InputError
from rmtsweep.sweep.resolve import fresh_sweep, parse
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units

RIDGES = [1e-3, 1e-2, 0.1, 1, 10]
FILES = {"mnist": "mnist", "eeg": "EEG.mat"}


def source(name, folder):
    return {"name": name} | ({"path": str(Path(folder) / FILES[name])} if folder and name in FILES else {})


def compared(grid, repeats, **settings):
    """A row for each setting and ridge of one population, with the means, their errors and the predictions."""
    [costs] = fresh_sweep(parse([], {"grid": grid, "measures": ["ridge", "ridge_theory"], **settings})).costs
    values, ridges = costs.study.populations.point(0), sorted(grid["ridge"])
    units = [
        Unit(values, costs.settings, range(repeats), ("ridge",)),
        Unit(values, costs.settings, [0], ("ridge_theory",)),
    ]
    measured, predicted = (cells for one in run_units([costs.study], units) for cells in one.cells.values())
    table = pd.DataFrame([{**one, "ridge": ridge} for one in costs.settings for ridge in ridges])
    for name in ("train_error", "test_error", "test_accuracy"):
        trials = measured.values[name].reshape(len(costs.settings), repeats, -1)
        table[name], table[f"{name}_se"] = trials.mean(axis=1).ravel(), trials.std(axis=1).ravel() / repeats**0.5
        forecasts = predicted.values[f"predicted_{name}"]
        table[f"predicted_{name}"] = forecasts.ravel() if forecasts.size else np.nan
    table["miss"] = abs(table.predicted_test_error / table.test_error - 1)
    table["train_miss"] = abs(table.predicted_train_error - table.train_error) / (table.train_error + 0.01)
    table["points"] = 100 * abs(table.predicted_test_accuracy - table.test_accuracy)
    return table


def describe(title, table):
    given = table.dropna(subset="predicted_test_error")
    text = f"{title}: {len(given)} of {len(table)} predicted"
    for name, unit in {
        "miss": "% of the test error",
        "train_miss": "% of the training error",
        "points": "points",
    }.items():
        if given[name].notna().any():
            misses = given[name].quantile([0.5, 0.95, 1]) * (100 if "%" in unit else 1)
            text += f"; {' / '.join(f'{one:.1f}' for one in misses)} {unit}"
    print(text, flush=True)


def teacher(options):
    grid = {"n": 256, "p": 128, "k": 1, "target": "linear", "ridge": RIDGES, "activation": ["relu", "erf"]}
    widths = [26, 64, 128, 192, 256, 320, 512, 1024, "inf"]
    describe("linear teacher", compared(grid | {"width": widths, "target_noise": 0.3}, 60))


def mnist(options):
    for classes in ("6+8", "3+5", "4+9", "1+7"):
        grid = {"n": 128, "n_test": 512, "classes": classes, "ridge": RIDGES, "width": [32, 64, 128, 256, 512, "inf"]}
        describe(f"MNIST {classes}", compared(grid, 60, data=source("mnist", options.data)))


def random_case(rng, folder):
    def pick(*values):
        return values[rng.integers(len(values))]

    name, n = pick("gmm", "gmm", "gmm", "generator", "mnist", "eeg", "digits"), pick(48, 96, 160)
    grid = {"n": n, "target": pick("classes", "classes", "linear"), "target_noise": pick(0, 0, 0.5)}
    grid |= {"normalize": pick("center", "center", "none"), "ridge": [0, *RIDGES]}
    if name in ("gmm", "generator"):
        grid |= {"p": pick(8, 32, 64, 200), "k": pick(2, 2, 3), "mean_gap": pick(0, 2, 4), "n_test": 200}
        grid |= {"trace_gap": pick(0, 0, 0, 2), "imbalance": pick(1, 1, 3)}
    else:
        labels = rng.choice(range(1, 6) if name == "eeg" else 10, pick(2, 2, 3), replace=False)
        grid["classes"] = "+".join(map(str, labels))
    if name == "gmm":
        grid |= {"correlation": pick(0, 0, 0.6), "noise": pick("gaussian", "gaussian", "rademacher", "student")}
    if rng.random() < 0.15:
        return {"grid": grid | {"bandwidth": pick(0.5, 1, 3)}, "data": source(name, folder), "model": "distance_kernel"}
    grid |= {"activation": pick("relu", "erf", "sign", "abs", "cos", "linear", "step"), "depth": pick(1, 1, 1, 2)}
    grid["width"] = [n // 4, n // 2, n, 2 * n, "inf"] if grid["depth"] == 1 else "inf"
    return {"grid": grid, "data": source(name, folder)}


def random(options):
    rng, tables = np.random.default_rng(options.seed), []
    while len(tables) < options.cases:
        case = random_case(rng, options.data)
        try:
            tables.append(compared(repeats=40, **case).assign(data=case["data"]["name"], case=str(case)))
        except InputError:
            continue
    # A relative miss has no meaning where the error is all but zero.
    table = pd.concat(tables).query("test_error > 1e-3")
    for name, part in [*table.groupby("data"), ("all", table)]:
        describe(name, part)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    audits = {audit.__name__: audit for audit in (teacher, mnist, random)}
    parser.add_argument("audits", nargs="*", default=list(audits))
    parser.add_argument("--data")
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("Misses are the median / the 95th percentile / the largest.")
    for audit in arguments.audits:
        audits[audit](arguments)
