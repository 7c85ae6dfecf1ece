import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests import reference
from tests.data.direct import assert_not_applicable, draw, measure, population


def plain_equivalent(data, d0, d1, d2):
    x, p, labels = draw(data), data.p, data.labels
    covariances = [one.dense() for one in data.mixture.covariances]
    traces = np.array([np.trace(one) for one in covariances])
    t = (traces - traces[labels].mean()) / np.sqrt(p)
    s = np.array([[np.trace(a @ b) for a in covariances] for b in covariances]) / p
    phi = np.linalg.norm(x - data.mixture.means[labels] / np.sqrt(p), axis=1) ** 2 - traces[labels] / p
    # UBUᵀ, multiplied out.
    norms = t[labels] / np.sqrt(p) + phi
    return reference.centre(
        d1 * x @ x.T + d2 * (np.outer(norms, norms) + 2 * s[labels][:, labels] / p) + d0 * np.eye(len(x))
    )


@pytest.mark.parametrize("n", [30, 540])
@pytest.mark.parametrize("name", ["relu", "sin", "cos", "quadratic", "distance_kernel"])
def test_against_the_plain_formula_by_either_solver(name, n):
    data = population(n=n, p=64, k=3, imbalance=2.0, mean_gap=3.0, trace_gap=2.0, correlation=0.5)
    x, tau = draw(data), np.mean(1 + data.labels / 4)
    if name == "distance_kernel":
        cells, kernel = measure("equivalent", data, name), np.exp(-cdist(x, x, "sqeuclidean") / 2)
        coefficients = 1 - (1 + tau) * np.exp(-tau), np.exp(-tau), np.exp(-tau) / 4
    else:
        cells = measure("equivalent", data, activation=name, weight_scale=0.8)
        kernel = reference.kernel(name, 0.64 * x @ x.T)
        coefficients = reference.coefficients(lambda t: reference.ACTIVATIONS[name](0.8 * t), tau)
    kernel, equivalent = reference.centre(kernel), plain_equivalent(data, *coefficients)
    error = np.linalg.norm(kernel - equivalent, 2) / np.linalg.norm(kernel, 2)
    assert cells.equivalent_error == pytest.approx(error, abs=1e-8)
    np.testing.assert_allclose(cells.equivalent_eigenvalues[0], np.linalg.eigvalsh(equivalent)[::-1], atol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(20, 8), (20, 32), (520, 8), (520, 600)])
def test_the_linear_kernel_is_its_own_equivalent(n, p):
    cells = measure("equivalent", population(n=n, p=p, mean_gap=2.0), activation="linear")
    assert cells.equivalent_error < 1e-13, cells.note


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"width": 8}, "finite width"),
        ({"activation": "sign", "normalize": "laplacian"}, "positive degrees"),
        ({"activation": "leaky_relu", "slope_pos": 0.0, "slope_neg": 0.0}, "kernel is zero"),
    ],
)
def test_where_no_equivalent_is_known(setting, reason):
    cells = measure("equivalent", population(n=8), **setting)
    assert_not_applicable(cells, reason)
    assert np.isnan(cells.equivalent_error)


@pytest.mark.parametrize(
    "setting",
    [
        {"depth": 3},
        {"depth": 3, "activation": "cos"},
        {"normalize": "laplacian"},
        {"normalize": "laplacian", "depth": 3, "activation": "abs"},
        {"normalize": "laplacian", "model": "distance_kernel"},
        {"normalize": "none", "depth": 2},
        {"normalize": "none", "activation": "erf"},
    ],
    ids=str,
)
def test_the_error_falls_with_the_size_at_any_depth_and_normalisation(setting):
    sizes = [population(n=n, p=2 * n, mean_gap=3.0, trace_gap=2.0, imbalance=2.0) for n in (48, 432)]
    small, large = (measure("equivalent", data, repeats=(0, 1), **setting) for data in sizes)
    assert large.equivalent_error.mean() < small.equivalent_error.mean() / 2
    measured = measure("spectrum", sizes[1], **setting).eigenvalues[0]
    assert large.equivalent_eigenvalues[0, :3] == pytest.approx(measured[:3], rel=0.15)
