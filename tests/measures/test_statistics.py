import numpy as np
import pytest

from tests import reference
from tests.data.direct import assert_not_applicable, measure, population, stored


def test_against_the_definitions_on_unequal_stored_classes(tmp_path):
    rng, sizes, p = np.random.default_rng(0), np.array([30, 12, 20]), 7
    y = np.repeat([0, 1, 2], sizes)
    x = rng.standard_normal((62, p)) * (1 + y[:, None]) + rng.standard_normal((3, p))[y]
    means = np.sqrt(p) * np.array([x[y == a].mean(axis=0) for a in range(3)]).T
    covariances = [p * np.cov(x[y == a].T, bias=True) for a in range(3)]
    pooled = np.average(covariances, axis=0, weights=sizes)
    t = np.array([np.trace(one - pooled) for one in covariances]) / np.sqrt(p)
    information = np.outer(t, t) + 2 * np.array([[np.trace(a @ b) / p for a in covariances] for b in covariances])
    cells = measure("statistics", stored(tmp_path, {"X": x, "y": y}))
    assert cells.tau == pytest.approx(np.trace(pooled) / p)
    assert cells.mean_information == pytest.approx(np.linalg.eigvalsh(means.T @ means)[-1])
    assert cells.covariance_information == pytest.approx(np.linalg.eigvalsh(information)[-1])


def test_a_class_too_small_for_a_contrast_keeps_the_other_statistics(tmp_path):
    arrays = {"X": np.random.default_rng(0).standard_normal((20, 3)), "y": np.arange(20) < 3}
    cells = measure("statistics", stored(tmp_path, arrays))
    assert_not_applicable(cells, "4 samples")
    assert np.isnan([cells.mean_contrast, cells.covariance_contrast]).all()
    assert np.isfinite([cells.mean_information, cells.d1]).all()


def test_a_shared_covariance_has_no_contrast():
    cells = measure("statistics", population(k=3, mean_gap=4.0), "sample_covariance")
    assert cells.mean_information == pytest.approx(8)
    assert cells.mean_contrast == pytest.approx(8)
    assert cells.covariance_information == pytest.approx(6)
    assert cells.covariance_contrast == pytest.approx(0, abs=1e-12)
    assert not hasattr(cells, "d0")


@pytest.mark.parametrize("name", ["relu", "erf", "cos"])
def test_coefficients_take_in_the_weight_scale(name):
    cells = measure("statistics", population(p=16, trace_gap=4.0), activation=name, weight_scale=0.7)
    expected = reference.coefficients(lambda t: reference.ACTIVATIONS[name](0.7 * t), 1.5)
    np.testing.assert_allclose(np.concatenate([cells.d0, cells.d1, cells.d2]), expected, atol=1e-9)


def test_classes_without_variance_have_no_coefficients(tmp_path):
    y = np.repeat([0, 1], 7)
    data = stored(tmp_path, {"X": np.array([[0.1, 0.7], [0.3, 0.2]])[y], "y": y})
    cells = measure("statistics", data)
    assert_not_applicable(cells, "τ > 0")
    assert cells.tau == 0
    assert np.isnan(cells.d1)
    assert_not_applicable(measure("equivalent", data), "τ > 0")
    assert_not_applicable(measure("bayes", data), "no class has any variance")
