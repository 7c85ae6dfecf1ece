"""The predictions of every learner against the means of trials, on sweeps drawn at random.

python -m scripts.audit_learners [LEARNER ...] [--seed 0] [--mixtures 100] [--mnist 20] [--eeg 10] [--data FOLDER]

It gives the figures in docs/learning.md, and exits with 1 if a bound is broken. FOLDER holds mnist/ and EEG.mat;
without it they are downloaded.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from rmtsweep.core.variables import FAILED
from rmtsweep.sweep.resolve import fresh_sweep, parse
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units

LEARNERS = ("ridge", "logistic", "gradient_flow", "semi_supervised")
RIDGES = [1e-3, 1e-2, 0.1, 1, 10]
PATHS = {"ridge": RIDGES, "time": [0.01, 0.1, 1, 10, 100], "unlabelled_weight": [0, 0.5, 0.8, 0.9, 0.97]}
FILES = {"mnist": "mnist", "eeg": "EEG.mat"}
# An error or a loss below this counts as this large, since a relative miss has no meaning where it is all but zero.
FLOOR = 0.01


def source(name, folder):
    return {"name": name} | ({"path": str(Path(folder) / FILES[name])} if folder and name in FILES else {})


def computed(grid, repeats, measures, **settings):
    """The settings of one population, its measures, and the cells of these measures at those repeats."""
    own = {one.name for name in measures for one in MEASURES[name].parameters}
    others = {one.name for name in LEARNERS for one in MEASURES[name].parameters} - own
    grid = {name: value for name, value in grid.items() if name not in others}
    [costs] = fresh_sweep(parse([], {"grid": grid, "measures": measures, **settings})).costs
    unit = Unit(costs.study.populations.point(0), costs.settings, repeats, tuple(costs.study.measures))
    [outcome] = run_units([costs.study], [unit])
    for cells in outcome.cells.values():
        assert FAILED not in cells.status, (grid, cells.notes)
    return costs.settings, outcome.cells


def measured(grid, repeats, learners, **settings):
    """A row for each setting, variable and value of its path, with the mean of the trials and its standard error."""
    points, outcome = computed(grid, range(repeats), list(learners), **settings)
    rows = []
    for learner, cells in outcome.items():
        for variable in cells.variables:
            trials = cells.values[variable.name].reshape(len(points), repeats, -1)
            means, errors = trials.mean(axis=1), trials.std(axis=1, ddof=1) / repeats**0.5
            for (point, place), mean in np.ndenumerate(means):
                where = {"point": point, "place": place, "width": float(points[point].get("width", "inf"))}
                rows.append(
                    where | {"learner": learner, "variable": variable.name, "mean": mean, "se": errors[point, place]}
                )
    return pd.DataFrame(rows).dropna(subset="mean")


def with_predictions(table, grid, **settings):
    """Add `predicted`, and its `miss` beyond two standard errors: in points for an accuracy, and otherwise in %."""
    theories = [f"{name}_theory" for name in table.learner.unique()]
    cells = computed(grid, [0], theories, **settings)[1].values()
    values = {name: rows for one in cells for name, rows in one.values.items()}
    rows = ((values[f"predicted_{row.variable}"][row.point], row.place) for row in table.itertuples())
    table = table.assign(predicted=[row[place] if row.size else np.nan for row, place in rows])
    table["is_accuracy"] = table.variable.str.endswith("accuracy")
    excess = (abs(table.predicted - table["mean"]) - 2 * table.se).clip(lower=0)
    table["miss"] = 100 * excess / table["mean"].clip(lower=FLOOR).where(~table.is_accuracy, 1)
    return table.assign(is_close=table.miss <= np.where(table.is_accuracy, 3, 10))


def compared(grid, repeats, learners=LEARNERS, **settings):
    return with_predictions(measured(grid, repeats, learners, **settings), grid, **settings)


def random_case(rng, name, folder):
    def pick(*values):
        return values[rng.integers(len(values))]

    n = pick(96, 128, 192, 256, 384)
    grid = {"n": n, "n_test": 256, "labelled": n // pick(4, 10), "normalize": pick("center", "center", "none")}
    grid |= {"target": pick("classes", "classes", "classes", "linear"), "target_noise": pick(0, 0, 0.5), **PATHS}
    if name == "gmm":
        grid |= {"p": pick(32, 64, 128, 256), "k": pick(2, 2, 2, 3), "mean_gap": pick(1, 2, 3, 4, 6)}
        grid |= {"trace_gap": pick(0, 0, 0, 2), "imbalance": pick(1, 1, 1, 3), "correlation": pick(0, 0, 0, 0.5)}
        grid["noise"] = pick("gaussian", "gaussian", "gaussian", "rademacher", "student")
    else:
        labels = rng.choice(range(1, 6) if name == "eeg" else 10, pick(2, 2, 2, 3), replace=False)
        grid["classes"] = "+".join(map(str, labels))
    if rng.random() < 0.15:
        return {"grid": grid | {"bandwidth": pick(0.5, 1, 3)}, "data": source(name, folder), "model": "distance_kernel"}
    grid |= {
        "activation": pick("relu", "relu", "erf", "sign", "abs", "cos", "linear", "step"),
        "depth": pick(1, 1, 1, 1, 2),
    }
    grid["width"] = [n // pick(2, 4), n * pick(1, 2, 4), "inf"] if grid["depth"] == 1 else "inf"
    return {"grid": grid, "data": source(name, folder)}


def describe(title, table):
    given = table.dropna(subset="predicted")
    worst = given.miss.groupby(given.is_accuracy).max().reindex([True, False])
    share, close = len(given) / len(table), given.is_close.mean()
    print(f"| {title} | {len(table):,} | {share:.1%} | {close:.1%} | {worst[True]:.1f} | {worst[False]:.0f} |")


def keeps_bounds(table):
    """Say whether 95 % of the predictions are close, and no accuracy is over 10 points off."""
    given = table.dropna(subset="predicted")
    return given.is_close.mean() >= 0.95 and not (given.miss[given.is_accuracy] > 10).any()


def report(table):
    """Print the figures, and say whether each learner keeps the bounds and predicts enough."""
    print("| learner, data | values | predicted | within 3 points or 10 % | worst, points | worst, % |")
    for (learner, data), part in table.groupby(["learner", "data"]):
        describe(f"`{learner}`, {data}", part)
    kept = [
        keeps_bounds(part) and not part.query("data == 'gmm'").predicted.notna().mean() < 0.75
        for _, part in table.groupby("learner")
    ]
    if len(finite := table.query("learner == 'ridge' and data != 'gmm' and width < inf")):
        describe("`ridge` at a finite width, mnist and eeg", finite)
        kept.append(keeps_bounds(finite) and finite.predicted.notna().mean() >= 0.9)
    return all(kept)


def cases(options):
    for number, (name, count) in enumerate(
        {"gmm": options.mixtures, "mnist": options.mnist, "eeg": options.eeg}.items()
    ):
        rng = np.random.default_rng([options.seed, number])
        yield from (random_case(rng, name, options.data) | {"seed": options.seed} for _ in range(count))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, default in {"seed": 0, "mixtures": 100, "mnist": 20, "eeg": 10, "repeats": 20}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("learners", nargs="*", default=LEARNERS)
    parser.add_argument("--data")
    parser.add_argument("--csv", help="a file for every value")
    options = parser.parse_args()
    tables = (
        compared(repeats=options.repeats, learners=options.learners, **one).assign(
            data=one["data"]["name"], case=str(one)
        )
        for one in cases(options)
    )
    table = pd.concat(tables)
    if options.csv:
        table.to_csv(options.csv)
    sys.exit(not report(table))
