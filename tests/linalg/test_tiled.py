"""Tiles that idle cores share, made small here so that every ragged edge is met."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.data.draws import Draws
from rmtsweep.learning import regression
from rmtsweep.linalg import banded, tiled, triangle
from rmtsweep.linalg.gram import TrainingGram
from rmtsweep.linalg.threads import using
from rmtsweep.models import random_features
from rmtsweep.models.activations import ClosedForm
from rmtsweep.sweep.resolve import fresh_sweep, parse
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units
from tests import reference
from tests.linalg.test_ridge import both, least_norm, on_kernel, scores

SEEDS = st.integers(0, 99)


@contextmanager
def small_tiles():
    with patch.object(tiled, "TILE", 16), patch.object(tiled, "UNTILED", 24), patch.object(banded, "BANDED_FROM", 50):
        yield


def on_any_threads(compute):
    """The result, which has the same bits on one thread and on three."""
    results = []
    for count in (1, 3):
        with small_tiles(), using(count):
            results.append(compute())
    np.testing.assert_array_equal(*results)
    return results[0]


@given(st.integers(1, 70), st.integers(1, 40), st.booleans(), SEEDS)
def test_products_are_numpys(n, rank, is_transposed, seed):
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal((n, rank)).T if is_transposed else rng.standard_normal((rank, n))
    square = on_any_threads(lambda: triangle.full(tiled.squares(factor[None])[0]))
    np.testing.assert_allclose(square, factor.T @ factor, atol=1e-12)

    rows, upper = rng.standard_normal((rank, n)), np.where(np.tri(n, k=-1), np.nan, square)
    np.testing.assert_allclose(on_any_threads(lambda: tiled.times_symmetric(rows, upper)), rows @ square, atol=1e-10)
    found = on_any_threads(lambda: tiled.product(rows, square, np.empty((rank, n))))
    np.testing.assert_allclose(found, rows @ square, atol=1e-10)
    np.testing.assert_array_equal(on_any_threads(lambda: tiled.entrywise(np.abs, square[None]))[0], np.abs(square))


@given(st.integers(1, 90), SEEDS)
def test_a_definite_system_is_solved_as_scipy_does_and_no_other(n, seed):
    rng = np.random.default_rng(seed)
    upper, rows = np.triu(rng.standard_normal((n, n))), rng.standard_normal((2, n))
    matrix = triangle.full(upper)
    least = np.linalg.eigvalsh(matrix)[0]
    expected = scipy.linalg.solve(matrix + (0.1 - least) * np.eye(n), rows.T).T
    stack = np.array([upper - 0.2 * np.eye(n), upper, upper])
    stack[2, 0, -1] = np.nan
    found = on_any_threads(lambda: tiled.solve_definite(stack, 0.1 - least, np.array([rows] * 3)))
    np.testing.assert_allclose(found[1], expected, atol=1e-9)
    assert np.isnan(found[::2]).all()


@given(st.integers(50, 160), SEEDS)
def test_a_band_in_tiles_has_the_eigenvalues(n, seed):
    upper = np.triu(np.random.default_rng(seed).standard_normal((1, n, n)))
    found = on_any_threads(lambda: banded.BandReduction(upper).eigenvalues)
    np.testing.assert_allclose(found, np.linalg.eigvalsh(triangle.full(upper))[:, ::-1], rtol=0, atol=1e-11)


@given(st.integers(1, 300), st.integers(1, 600), SEEDS)
def test_the_training_rows_are_those_of_the_whole_kernel(n, n_test, seed):
    x = np.random.default_rng(seed).standard_normal((n + n_test, 5))

    def rows():
        square, cross = TrainingGram(x[None], n).kernels(lambda norms: ClosedForm(lambda g, u, v: g**2 + u * v, norms))
        return np.hstack([triangle.full(square[0]), cross[0]])

    found = on_any_threads(rows)
    norms = (x * x).sum(axis=1)
    np.testing.assert_allclose(found, ((x @ x.T) ** 2 + np.outer(norms, norms))[:n], atol=1e-10)


@given(st.integers(25, 110), st.integers(25, 200), st.integers(1, 7), st.booleans(), SEEDS)
def test_a_path_of_any_length_has_the_scores_of_the_bordered_system(n, width, count, intercept, seed):
    rng = np.random.default_rng(seed)
    features, targets = np.maximum(rng.standard_normal((width, n + 7)), 0), rng.standard_normal(n) + 1
    kernel, ridges = features.T @ features / width, [*10 ** rng.uniform(-3, 1, count), 0.0][: count + seed % 2]
    expected = [
        reference.ridge_scores(kernel[:n, :n], kernel[:, :n], targets, ridge, intercept=intercept)
        if ridge
        else least_norm(features, n, targets, intercept)
        for ridge in ridges
    ]
    for side in range(2):
        found = on_any_threads(lambda side=side: np.dstack(scores(both(features, n, intercept)[side], targets, ridges)))
        np.testing.assert_allclose(found[:count, 0], expected[:count], atol=1e-9, rtol=0)
        np.testing.assert_allclose(found[count:, 0].ravel(), np.ravel(expected[count:]), atol=1e-6, rtol=1e-6)


@given(st.integers(25, 110), st.integers(25, 200), st.integers(1, 3), st.booleans(), st.integers(-4, 5), SEEDS)
def test_a_factor_in_single_precision_is_refined_to_the_exact_scores(n, width, outputs, intercept, power, seed):
    rng = np.random.default_rng(seed)
    features, targets = np.maximum(rng.standard_normal((width, n + 7)), 0), rng.standard_normal((outputs, n)) + 1
    kernel, ridge = features.T @ features / width, 10 ** rng.uniform(-3.5, 1)
    expected = [reference.ridge_scores(kernel[:n, :n], kernel[:, :n], y, ridge, intercept=intercept) for y in targets]

    def solved(side, ridges):
        scaled = both(features * 10.0**power, n, intercept)[side]
        return np.dstack(scores(scaled, targets, [one * 100.0**power for one in ridges]))[-1]

    for side in range(2):
        with patch.object(regression, "REFINED_FROM", 20):
            with patch.object(tiled, "solve_definite", side_effect=AssertionError):
                found = on_any_threads(lambda side=side: solved(side, [ridge]))
            with small_tiles():
                np.testing.assert_array_equal(solved(side, [1e-5 * ridge, ridge]), found)
        np.testing.assert_allclose(found, expected, atol=1e-9, rtol=0)


def test_a_solution_that_does_not_settle_comes_from_a_factor_in_double_precision():
    # The least eigenvalue of K + 0.1·I is about the rounding of single precision.
    rng, values = np.random.default_rng(0), np.append(np.ones(39), 1e-7 - 0.1)
    vectors, targets = np.linalg.qr(rng.standard_normal((40, 40)))[0], rng.standard_normal(40)
    kernel = np.pad(vectors * values @ vectors.T, (0, 1), constant_values=1)
    with (
        patch.object(regression, "REFINED_FROM", 20),
        patch.object(tiled, "solve_definite", wraps=tiled.solve_definite),
    ):
        found = scores(on_kernel(kernel, 40, 40, False), targets, [0.1])[1]
        assert tiled.solve_definite.called
    np.testing.assert_allclose(found.item(), np.sum(targets @ vectors / (values + 0.1) @ vectors.T), rtol=1e-7)


@given(st.integers(20, 70), st.lists(st.tuples(st.sampled_from([np.tanh, np.sin]), st.integers(1, 50)), min_size=1))
def test_features_in_tiles_have_the_same_bits_after_any_others(n, settings):
    population = fresh_sweep(parse([f"grid.n={n}", "grid.p=9"])).studies[0].population(0)

    def last_of(settings):
        layer = random_features._FirstLayer(Draws(population, 0, [0, 1]))
        return [layer.features(function, 0.5, width).copy() for function, width in settings][-1]

    with patch.multiple(random_features, FEATURE_ROWS=8, FEATURE_COLUMNS=32, KEPT_FLOATS=1000, CHUNK=100):
        found = on_any_threads(lambda: last_of(settings))
        np.testing.assert_array_equal(found, last_of(settings[-1:]))
    draws, (function, width) = Draws(population, 0, [0, 1]), settings[-1]
    weights = np.array([rng.standard_normal((width, 9)) for rng in draws.streams("weights", layer=0, fan_in=9)])
    np.testing.assert_allclose(found, function(0.5 * weights @ draws.x.mT), atol=1e-13)


def test_a_few_ridges_need_no_reduction_unless_the_kernel_is_indefinite(monkeypatch):
    rng, orders = np.random.default_rng(0), []
    monkeypatch.setattr(regression, "shifted_solver", lambda matrix: orders.append(1) or banded.shifted_solver(matrix))
    x, targets = rng.standard_normal((70, 80)), rng.standard_normal(60)
    for kernel, reductions in ((x @ x.T, 0), (np.tanh(x @ x.T), 1)):
        with small_tiles():
            found = scores(on_kernel(kernel, 60, 60, True), targets, [0.1])[1]
        expected = reference.ridge_scores(kernel[:60, :60], kernel[60:, :60], targets, 0.1, intercept=True)
        np.testing.assert_allclose(found[0, 0], expected, atol=1e-8)
        assert len(orders) == reductions


@pytest.mark.parametrize(
    "words",
    [
        ["measures=[spectrum,clustering,ridge]"],
        ["measures=[spectrum,ridge]", "grid.width=[60,300]", "grid.depth=[1,2]", "grid.ridge=[0,0.01,0.1,1,10]"],
        ["measures=[ridge]", "model=distance_kernel", "grid.n_test=31"],
        ["measures=[ridge]", "grid.activation=tanh"],
        ["measures=[spectrum]", "model=sample_covariance"],
    ],
)
def test_a_trial_in_tiles_is_the_same_trial_with_the_same_bits_on_any_cores(words):
    [costs] = fresh_sweep(parse(["grid.n=140", "grid.p=70", "grid.mean_gap=4", *words])).costs

    def numbers(threads):
        unit = Unit(costs.study.populations.point(0), costs.settings, [0], tuple(costs.study.measures), threads=threads)
        cells = run_units([costs.study], [unit])[0].cells.values()
        assert all((one.status == 1).all() for one in cells)
        return np.concatenate([values.ravel() for one in cells for values in one.values.values()])

    with small_tiles():
        alone, shared = numbers(1), numbers(3)
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_allclose(alone, numbers(1), rtol=1e-7, atol=1e-10)
