"""Users' learners, kernels and teachers."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from rmtsweep.core.errors import InputError
from tests.support import defined, sweep
from tests.theory.learner_trials import compared
from tests.theory.test_ridge import small_reference  # noqa: F401

LEARNERS = ["ridge", "logistic", "gradient_flow", "semi_supervised"]


def by_kernel(kernel, y, cross_kernel, y_test):
    return np.mean((KernelRidge(alpha=0.01, kernel="precomputed").fit(kernel, y).predict(cross_kernel) - y_test) ** 2)


def by_features(features, y, features_test, y_test, width):
    return np.mean((Ridge(0.01 * width, fit_intercept=False).fit(features, y).predict(features_test) - y_test) ** 2)


def by_weights(x, x_test, weights, y, y_test, kernel):
    hidden = np.vstack([x, x_test])
    for layer in weights:
        hidden = np.maximum(hidden @ layer.T, 0)
    whole = hidden @ hidden[: len(x)].T / hidden.shape[1]
    np.testing.assert_allclose(kernel, whole[: len(x)], atol=1e-12)
    return by_kernel(kernel, y, whole[len(x) :], y_test)


def teacher(x, rng, sharpness=1.0):
    return np.tanh(sharpness * x @ rng.standard_normal(x.shape[1]))


def test_a_measure_sees_what_ridge_regression_does(tmp_path):
    grid = {"n": 30, "p": 8, "k": 3, "n_test": 20, "width": [12, "inf"], "depth": 2, "weight_scale": 1.5}
    grid |= {"normalize": "none", "target": ["classes", teacher], "target_noise": 0.3}
    found = sweep(tmp_path / "a.zarr", grid=grid, measures=["ridge", by_kernel, by_features, by_weights], repeats=2)
    errors = found.test_error.squeeze()
    np.testing.assert_allclose(found.by_kernel, errors, rtol=1e-8)
    for name in ("by_features", "by_weights"):
        np.testing.assert_allclose(found[name].sel(width=12), errors.sel(width=12), rtol=1e-8)
        assert found[name].sel(width=np.inf).isnull().all()


def moments(x_test, labels_test, means, covariances):
    own = [x_test[labels_test == label] for label in range(len(means))]
    return {
        "mean_miss": np.abs([x.mean(axis=0) for x in own] - means).max(),
        "covariance_miss": np.abs([np.cov(x.T) for x in own] - covariances).max(),
    }


def test_means_and_covariances_are_those_of_the_samples(tmp_path):
    grid = {"n": 4, "p": 4, "n_test": 40000, "mean_gap": 3, "correlation": 0.6, "trace_gap": 1}
    found = sweep(tmp_path / "a.zarr", grid=grid, measures=[moments], repeats=1)
    assert found.mean_miss < 0.02 and found.covariance_miss < 0.02


def alignment_with_y(kernel, y, weights=2.0):
    return weights * y @ kernel @ y


def test_training_inputs_need_no_test_samples_and_a_plain_default_stays_a_parameter(tmp_path):
    grid = {"classes": "3+8", "weights": [1, 2]}
    found = sweep(tmp_path / "a.zarr", data="digits", grid=grid, measures=[alignment_with_y], repeats=1)
    assert "n_test" not in found.variables and found.alignment_with_y[1] == 2 * found.alignment_with_y[0] > 0


def gaussian(x, z, scale=0.8):
    return np.exp(-cdist(x, z, "sqeuclidean") / (2 * scale**2))


@pytest.mark.usefixtures("small_reference")
def test_a_kernel_of_x_and_z_gives_what_the_built_in_one_does(tmp_path):
    grid = {"n": 60, "p": 10, "mean_gap": 3, "bandwidth": 0.8, "normalize": "center", "ridge": 1, "labelled": 20}
    measures = ["spectrum", *LEARNERS, *(f"{name}_theory" for name in LEARNERS), by_kernel]
    found = sweep(tmp_path / "a.zarr", grid=grid, model=["distance_kernel", gaussian], measures=measures, repeats=2)
    names = [name for name in found.data_vars if name.endswith(("error", "loss", "accuracy", "values", "by_kernel"))]
    assert found.predicted_flow_test_error.notnull().all() and found.logistic_test_loss.notnull().all()
    for name in names:
        np.testing.assert_allclose(*found[name].transpose("model", ...), rtol=1e-6, atol=1e-12, err_msg=name)


def doubled(x, z):
    return 2 * x @ z.T


def doubled_in_place(x, z):
    x *= 2
    return x @ z.T


def test_a_kernel_may_write_to_its_arguments(tmp_path):
    settings = {"grid": {"n": 24, "p": 8, "mean_gap": 3}, "measures": ["ridge", "spectrum"], "repeats": 2}
    plain, writing = (sweep(tmp_path / one.__name__, model=one, **settings) for one in (doubled, doubled_in_place))
    for name in ("eigenvalues", "test_error"):
        np.testing.assert_allclose(writing[name], plain[name], rtol=1e-8, atol=1e-12)


def labelled_kernel(x, z, labels):
    return x @ z.T


def lopsided(x, z):
    return x @ x.T


def test_a_faulty_kernel_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot take labels"):
        defined(model=labelled_kernel)
    with pytest.raises(Exception, match="a value for each row of x and each row of z"):
        sweep(tmp_path / "a.zarr", grid={"n": 8, "n_test": 6}, model=lopsided, measures=["ridge"], repeats=1)


def random_linear(x, rng):
    return x @ rng.standard_normal(x.shape[1])


@pytest.mark.usefixtures("small_reference")
def test_a_teacher_is_the_same_for_training_and_test_and_is_predicted(tmp_path):
    grid = {"n": 40, "p": 20, "k": 1, "activation": "linear", "target": random_linear, "ridge": [0, 1e9]}
    errors = sweep(tmp_path / "a.zarr", grid=grid, measures=["ridge"], repeats=3).test_error
    assert errors.sel(ridge=0).max() < 1e-20 and errors.sel(ridge=1e9).min() > 0.1
    table = compared(
        grid | {"p": 100, "target": teacher, "ridge": [0.1], "activation": "erf"}, 60, ["ridge", "gradient_flow"]
    )
    assert table.is_close.all()


@pytest.mark.usefixtures("small_reference")
def test_real_targets_are_learnt_and_predicted(tmp_path):
    x = np.random.default_rng(0).standard_normal((900, 30))
    data = {"name": "file", "path": str(tmp_path / "a.npz"), "task": "regression"}
    np.savez(data["path"], X=x, y=x[:, 0] + 2)
    table = compared({"n": 100, "ridge": [0.1], "time": [3]}, 30, ["ridge", "gradient_flow"], data=data)
    assert table.is_close.all() and table["mean"].max() < 0.3
