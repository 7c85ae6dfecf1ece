"""The predictions of learners beside the means of their trials, at one population."""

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
