"""Logistic regression, gradient flow and semi-supervised learning, against independent solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from rmtsweep.core.errors import InputError
from rmtsweep.learning import logistic, newton, semi_supervised
from rmtsweep.measures.measure import Trials
from tests import reference
from tests.measures.test_ridge import drawn, plain_kernel
from tests.support import defined, sweep

LOGISTIC = ["logistic_train_loss", "logistic_test_loss", "logistic_test_accuracy"]
FLOW = ["flow_train_error", "flow_test_error", "flow_test_accuracy"]
PATHS = {"ridge": [1e-5, 0.02, 30], "time": [0.01, 1, 20], "unlabelled_weight": [0, 0.5, 0.99]}
N = 40


def codes(labels):
    return (2.0 * (labels == np.arange(labels.max() + 1)[:, None]) - 1)[int(labels.max() == 1) :]


def right(scores, labels):
    return np.mean((scores[0] > 0 if len(scores) == 1 else scores.argmax(axis=0)) == labels)


def logistic_by_scikit_learn(kernel, labels, ridge, intercept):
    values, vectors = np.linalg.eigh(kernel[:N, :N])
    kept = values > 1e-11
    features = kernel[:, :N] @ vectors[:, kept] / np.sqrt(values[kept])
    fit = LogisticRegression(C=1 / ridge, fit_intercept=intercept, solver="newton-cholesky", tol=1e-13, max_iter=500)
    scores = np.array([fit.fit(features[:N], y[:N]).decision_function(features) for y in codes(labels)])
    losses = np.logaddexp(0, -scores * codes(labels))
    return losses[:, :N].mean(), losses[:, N:].mean(), right(scores[:, N:], labels[N:])


def flow_by_an_ode_solver(kernel, labels, time, intercept):
    rows, y = kernel[:, :N], codes(labels)
    offsets = y[:, :N].mean(axis=1, keepdims=True) * intercept
    if intercept:
        rows = rows - rows[:N].mean(axis=0)
        rows = rows - rows.mean(axis=1, keepdims=True)
    scores = offsets + [
        solve_ivp(lambda _, f, t=t: rows @ (t - f[:N]), (0, time), 0 * rows[:, 0], "DOP853", rtol=1e-11, atol=1e-13).y[
            :, -1
        ]
        for t in y[:, :N] - offsets
    ]
    return ((scores - y)[:, :N] ** 2).mean(), ((scores - y)[:, N:] ** 2).mean(), right(scores[:, N:], labels[N:])


@pytest.mark.parametrize("normalize", ["center", "none"])
@pytest.mark.parametrize(
    ("model", "own"),
    [
        ("random_features", {"activation": "relu", "width": 11}),
        ("random_features", {"activation": "relu", "width": 30, "k": 3, "imbalance": 2}),
        ("random_features", {"activation": "erf", "width": 90, "depth": 2, "n_test": 17}),
        ("random_features", {"activation": "relu", "depth": 2, "imbalance": 3}),
        ("random_features", {"activation": "linear", "k": 4}),
        ("distance_kernel", {"bandwidth": 0.8, "k": 3}),
        ("inner_product", {"activation": "tanh"}),
    ],
)
def test_each_learner_equals_an_independent_solver(tmp_path, model, own, normalize):
    grid, intercept = {"n": N, "p": 12, "normalize": normalize} | own, normalize == "center"
    measures = ["logistic", "gradient_flow", "semi_supervised"]
    every = grid | PATHS | {"labelled": 9}
    found = sweep(tmp_path / "a.zarr", grid=every, model=model, measures=measures, repeats=2).sel(repeat=1)
    draws, x, labels = drawn(grid, model=model)
    kernel = plain_kernel(grid, draws, x)
    for time in PATHS["time"]:
        expected = flow_by_an_ode_solver(kernel, labels, time, intercept)
        np.testing.assert_allclose([found[name].sel(time=time) for name in FLOW], expected, rtol=1e-7, atol=1e-12)

    trials = Trials(draws.population, None, {}, False, draws)
    [known] = semi_supervised.known_samples(trials, semi_supervised.labelled_sizes(draws.population, 9))
    assert known.sum() == 9 and set(labels[:N][known]) == set(labels)
    centred = reference.centre(kernel[:N, :N])
    for weight in PATHS["unlabelled_weight"]:
        scores = np.array(
            [reference.semi_supervised_scores(centred, known, y[known], weight) for y in codes(labels[:N])]
        )
        assert found.semi_supervised_accuracy.sel(unlabelled_weight=weight) == right(scores, labels[:N][~known])

    if model == "inner_product":
        assert found.logistic_test_loss.isnull().all() and "negative eigenvalues" in found.logistic_note.item()
        return
    for ridge in PATHS["ridge"]:
        expected = logistic_by_scikit_learn(kernel, labels, ridge, intercept)
        np.testing.assert_allclose([found[name].sel(ridge=ridge) for name in LOGISTIC], expected, rtol=0, atol=1e-7)


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(2, 60), st.floats(-3, 3), st.floats(-9, 4))
def test_newtons_method_ends_where_the_gradient_vanishes(seed, width, n, scale, ridge):
    rng = np.random.default_rng(seed)
    features, signs = 10**scale * rng.standard_normal((width, n)), rng.choice([-1.0, 1.0], (2, n))
    penalties = 10 ** (ridge + 2 * scale) * np.array([[1], [100]]) * np.ones(width)
    weights = newton.minimise(features, signs, penalties)
    pulls = expit(-signs * (weights @ features))
    gradient = (signs * pulls) @ features.T - penalties * weights
    assert (np.abs(gradient).max(axis=1) <= 1e-6 * (pulls @ np.abs(features.T)).max(axis=1)).all()


def test_at_ridge_zero_only_samples_that_overlap_have_a_fit(tmp_path):
    grid = {"n": 120, "p": 4, "activation": "linear", "mean_gap": 1}
    every = grid | {"mean_gap": [1, 30], "ridge": [0, 1]}
    found = sweep(tmp_path / "a.zarr", grid=every, measures=["logistic"], repeats=2).sel(repeat=1)
    _, x, labels = drawn(grid)
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x[:120], labels[:120])
    expected = -fit.predict_log_proba(x[120:])[np.arange(120), labels[120:]].mean()
    assert found.logistic_test_loss.sel(mean_gap=1, ridge=0) == pytest.approx(expected, abs=1e-8)
    apart = found.sel(mean_gap=30)
    assert all(apart[name].isnull().values.tolist() == [True, False] for name in LOGISTIC)
    assert "separable samples have no best fit" in apart.logistic_note.item()


def test_a_feature_that_separates_some_samples_leaves_no_fit_at_ridge_zero():
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (1, 60))
    features = np.vstack([rng.standard_normal((3, 60)), signs * (np.arange(60) < 4)])
    assert np.isnan(newton.minimise(features, signs, np.zeros((1, 4)))).all()
    assert np.isfinite(newton.minimise(features[:3], signs, np.zeros((1, 3)))).all()


def test_gradient_flow_runs_from_the_mean_to_least_squares(tmp_path):
    grid = {"n": 30, "p": 8, "k": 1, "target": "linear", "target_noise": 0.3, "width": [10, 80, "inf"]}
    paths = {"time": [0, 1e7], "ridge": [0, 1e15]}
    found = sweep(tmp_path / "a.zarr", grid=grid | paths, measures=["ridge", "gradient_flow"], repeats=2)
    np.testing.assert_allclose(found.flow_test_error, found.test_error[..., ::-1], rtol=1e-6)
    assert (found.rmt.best("flow_train_error").best_time == 1e7).all()


def test_an_accuracy_is_right_or_left_out_at_any_bandwidth(tmp_path):
    bandwidths = [1e-3, 0.1, 1, 1e2, 1e4, 1e6, 1e8, 1e10]
    grid = {"n": 40, "p": 32, "mean_gap": 14, "bandwidth": bandwidths, "normalize": ["center", "none"]}
    grid |= {"time": [1, 1e30], "ridge": [1e-6, 1]}
    measures = ["logistic", "gradient_flow", "semi_supervised"]
    found = sweep(tmp_path / "a.zarr", grid=grid, model="distance_kernel", measures=measures, repeats=1)
    for name in ("logistic_test_accuracy", "flow_test_accuracy", "semi_supervised_accuracy"):
        assert not (found[name] < 0.9).any(), name
        assert found[name].sel(bandwidth=1).notnull().all() and found[name].sel(bandwidth=[1e-3, 1e10]).isnull().all()


def test_every_sample_of_stored_data_can_be_used_with_other_labels_in_each_repeat(tmp_path):
    found = sweep(tmp_path / "a.zarr", data="digits", grid={"classes": "3+8"}, measures=["semi_supervised"], repeats=3)
    assert found.semi_supervised_accuracy.min() > 0.85 and found.semi_supervised_accuracy.std() > 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("measures=semi_supervised grid.labelled=256", "below n = 256"),
        ("measures=semi_supervised grid.k=4 grid.labelled=3", "at least the 4 classes"),
        ("measures=semi_supervised grid.unlabelled_weight=1", "must be below 1"),
        ("measures=gradient_flow grid.time=-1", "at least 0"),
        ("measures=logistic grid.target=linear", "it belongs to the measure"),
    ],
)
def test_bad_input_is_named(words, said):
    with pytest.raises(InputError, match=said):
        defined(*words.split())


def test_paths_that_learners_share_can_be_extended(tmp_path):
    grid, measures = {"n": 24, "p": 8, "mean_gap": 2}, ["ridge", "logistic", "gradient_flow"]
    paths = {"ridge": [0.01, 1], "time": [0.1, 10]}
    sweep(tmp_path / "a.zarr", grid=grid | {"ridge": 1}, measures=["ridge"], repeats=2)
    sweep(tmp_path / "a.zarr", grid=grid | {"ridge": 0.01, "time": 10}, measures=measures[1:], repeats=2)
    grown, fresh = (
        sweep(tmp_path / name, grid=grid | paths, measures=measures, repeats=2) for name in ("a.zarr", "b.zarr")
    )
    for name in ("test_error", *LOGISTIC, *FLOW):
        np.testing.assert_allclose(grown[name], fresh[name], rtol=1e-7, equal_nan=False)


@pytest.mark.parametrize(("decay", "least", "is_rough"), [(0, 0.05, True), (3, 2e-4, False), (0, 1e-7, False)])
def test_many_features_give_the_same_losses_with_or_without_being_made_orthogonal(
    tmp_path, monkeypatch, decay, least, is_rough
):
    grid = {"n": 400, "p": 60, "k": 3, "mean_gap": 3, "decay": decay, "width": 200, "ridge": [least, 0.5, 20]}
    config, made, orthogonal = {"grid": grid, "measures": "logistic", "repeats": 1}, [], logistic._features
    monkeypatch.setattr(logistic, "_features", lambda design: made.append(1) or orthogonal(design))
    found = sweep(tmp_path / "a", **config)
    assert bool(made) != is_rough
    monkeypatch.setattr(newton, "LARGE", np.inf)
    expected = sweep(tmp_path / "b", **config)
    for name in LOGISTIC:
        assert expected[name].notnull().all()
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-7)
