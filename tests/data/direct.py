"""Populations, matrices and measures without a sweep around them."""

from types import SimpleNamespace

import numpy as np

from rmtsweep.core.grid import Grid
from rmtsweep.core.parameters import defaults
from rmtsweep.data.draws import Draws
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES
from rmtsweep.trial.evaluate import evaluate
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Unit


def population(source="gmm", options=None, *, seed=0, **point):
    source = SOURCES[source](options or {}, seed)
    return source.population(defaults(source.parameters) | point)


def stored(folder, arrays, preprocess="none", *, seed=0, **point):
    """The population of a .npz file that holds these arrays."""
    np.savez(folder / "data.npz", **arrays)
    options = {"path": folder / "data.npz", "preprocess": preprocess} | (
        {"samples_in": "rows"} if "X" in arrays else {}
    )
    return population("file", options, seed=seed, **point)


def draws(population, repeats=(0,)):
    return Draws(population, 0, list(repeats))


def draw(population, repeat=0):
    return draws(population, [repeat]).x[0]


def matrices(population, model="random_features", repeats=(0,), **setting):
    model = MODELS[model]({})
    resolved = model.resolve(defaults(model.parameters) | setting, population)
    return model.matrices(draws(population, repeats), resolved).dense()


def measure(name, population, model="random_features", repeats=(0,), batch=1, **setting):
    """The variables of one measure, with each repeat's `status` and `note`."""
    model = MODELS[model]({})
    study = Study(0, population.source, model, {name: MEASURES[name]}, Grid({}, ()))
    setting = defaults([*model.parameters, *MEASURES[name].parameters]) | setting
    cells = evaluate(study, Unit(population.values, [setting], list(repeats), (name,), batch)).cells[name]
    return SimpleNamespace(status=cells.status, note=cells.notes, **cells.values)


def assert_not_applicable(cells, reason):
    assert (cells.status == 3).all(), cells.note
    assert all(reason in note for note in cells.note), cells.note


def assert_mean(samples, expected):
    """The mean along the first axis is within five standard errors of its expectation."""
    error = samples.std(axis=0) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(axis=0) - expected), 5 * error + 1e-12)


def assert_moments(x, mean, covariance):
    assert_mean(x, mean)
    z = x - mean
    assert_mean(z[:, :, None] * z[:, None], covariance)
