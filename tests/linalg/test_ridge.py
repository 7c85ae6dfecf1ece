import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

from rmtsweep.learning.regression import OnFeatures, OnKernel, Products
from tests import reference

RIDGES = [1e-3, 0.1, 10.0]


def scores(regression, targets, ridges):
    groups = [group for group in regression.path(np.atleast_2d(targets)[None], ridges) if len(group.draws)]
    return [np.concatenate([getattr(group, part)[0] for group in groups]) for part in ("train", "new")]


def on_kernel(kernel, n, rank, intercept):
    return OnKernel(kernel[None, :n, :n], kernel[None, :n, n:], lambda index: rank, intercept=intercept)


def both(features, n, intercept):
    kernel = features.T @ features / len(features)
    return (
        OnFeatures(features[None], Products(n), intercept=intercept),
        on_kernel(kernel, n, np.linalg.matrix_rank(features[:, :n]), intercept),
    )


def least_norm(features, n, targets, intercept):
    mean, offset = features[:, :n].mean(axis=1, keepdims=True) * intercept, targets.mean() * intercept
    return (targets - offset) @ np.linalg.pinv((features - mean)[:, :n], rcond=1e-13) @ (features - mean) + offset


@given(st.integers(1, 40), st.integers(1, 300), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_scores_are_those_of_the_bordered_system_and_of_scikit_learn(n, width, outputs, intercept, seed):
    rng = np.random.default_rng(seed)
    features, targets = np.maximum(rng.standard_normal((width, n + 7)), 0), rng.standard_normal((outputs, n)) + 1
    kernel = features.T @ features / width
    for regression in both(features, n, intercept):
        found = np.concatenate(scores(regression, targets, RIDGES), axis=2)
        for ridge, own in zip(RIDGES, found, strict=True):
            expected = [
                reference.ridge_scores(kernel[:n, :n], kernel[:, :n], y, ridge, intercept=intercept) for y in targets
            ]
            np.testing.assert_allclose(own, expected, atol=1e-9, rtol=0)
            if not intercept:
                fitted = KernelRidge(alpha=ridge, kernel="precomputed").fit(kernel[:n, :n], targets.T)
                np.testing.assert_allclose(own, fitted.predict(kernel[:, :n]).T, atol=1e-9, rtol=0)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("width", [20, 198, 199, 200, 201, 600])
def test_ridge_zero_is_the_pseudo_inverse_even_at_the_peak(width, intercept):
    rng, n = np.random.default_rng(width), 200
    features = np.maximum(rng.standard_normal((width, 30)) @ rng.standard_normal((30, n + 50)), 0)
    targets = rng.standard_normal(n)
    expected = least_norm(features, n, targets, intercept)
    found = np.concatenate(scores(both(features, n, intercept)[0], targets, [0.0, 1e-30]), axis=2)
    np.testing.assert_allclose(found[:, 0], [expected] * 2, atol=1e-9 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("width", [12, 90])
def test_a_matrix_of_low_rank_has_the_solution_of_least_norm(width, intercept):
    rng, n = np.random.default_rng(0), 40
    features = rng.standard_normal((width, 5)) @ rng.standard_normal((5, n + 9))
    targets = rng.standard_normal(n)
    for regression in both(features, n, intercept):
        found = np.concatenate(scores(regression, targets, [0.0, 1e-13]), axis=2)
        np.testing.assert_allclose(found[:, 0], [least_norm(features, n, targets, intercept)] * 2, atol=1e-9)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_zero_kernel_predicts_the_intercept(intercept):
    for regression in both(np.zeros((9, 8)), 5, intercept):
        assert np.allclose(scores(regression, np.arange(5.0), [1e-30, 1.0])[1], 2 * intercept)


@pytest.mark.parametrize("intercept", [False, True])
def test_an_indefinite_kernel_is_solved_too(intercept):
    rng, n = np.random.default_rng(1), 30
    half = np.triu(rng.standard_normal((n + 5, n + 5)), 1)
    kernel, targets = half + half.T, rng.standard_normal(n)
    found = scores(on_kernel(kernel, n, n, intercept), targets, [0.0, *RIDGES])[1]
    for ridge, own in zip([0.0, *RIDGES], found, strict=True):
        expected = reference.ridge_scores(kernel[:n, :n], kernel[n:, :n], targets, ridge, intercept=intercept)
        np.testing.assert_allclose(own[0], expected, atol=1e-9)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("width", [9, 37, 150, 700])
def test_a_ridge_has_the_same_bits_in_any_long_path_and_the_same_value_alone(width, outputs):
    rng, path = np.random.default_rng(2), [0.0, *np.geomspace(1e-9, 100, 40)]
    features, targets = np.tanh(rng.standard_normal((width, 231))), rng.standard_normal((outputs, 150))
    for regression in both(features, 150, True):
        whole = scores(regression, targets, path)
        for position, ridge in enumerate(path):
            paths = scores(regression, targets, [ridge, 1, 2, 3, 4]), scores(regression, targets, [ridge]), whole
            for other, alone, among in zip(*paths, strict=True):
                np.testing.assert_array_equal(other[0], among[position])
                np.testing.assert_allclose(alone[0], among[position], rtol=0, atol=1e-8 * np.abs(alone).max())
