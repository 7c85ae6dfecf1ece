"""The predictions of logistic regression, gradient flow and semi-supervised learning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtsweep.models.layers import Expansion
from rmtsweep.theory import learners
from rmtsweep.theory.sums import White
from tests import reference
from tests.support import sweep
from tests.theory.learner_trials import compared
from tests.theory.test_ridge import small_reference  # noqa: F401

CODES = np.array([[-1.0, 1.0]])
NEW = ["logistic", "gradient_flow", "semi_supervised"]
WIDTHS = st.sampled_from([3000, 30000, np.inf])


def two_classes(p, square):
    """Two white classes at ±μ/√p with ‖μ‖² = square: the operator, and the reference's eigenvalues and powers."""
    means = np.outer([-1, 1], np.eye(p)[0]) * np.sqrt(square / p)
    operator = White(Expansion(0.1, 0.3, 0, 0, centred=False), 1.0, means, np.full(2, 0.5), CODES)
    return operator, np.full(p, 0.3 / p), square * np.eye(p)[0]


@given(st.integers(100, 900), st.integers(20, 300), st.sampled_from([50, 2000, np.inf]), st.floats(0.01, 300))
@settings(max_examples=8)
def test_gradient_flow_is_the_plain_formula(n, p, width, time):
    operator = White(Expansion(0.1, 0.3, 0, 0, centred=False), 1.0, np.zeros((1, p)), np.ones(1), None)
    expected = reference.flow_curve(np.full(p, 0.3 / p), np.full(p, 1 / p), n, width, time, tail=0.1, unlearnt=0.04)
    found = learners.flow(operator, n, width, time, 0.2, None, [])
    np.testing.assert_allclose(found[:2], expected, rtol=1e-6, atol=1e-8)


# The plain formulas leave out terms of order 1/n, so these sizes are large.
@given(st.integers(4000, 9000), st.integers(2000, 5000), WIDTHS, st.floats(1, 6), st.floats(0.05, 20))
@settings(max_examples=5)
def test_logistic_regression_is_the_plain_formula(n, p, width, square, ridge):
    operator, *plain = two_classes(p, square)
    found = learners.logistic(operator, [learners.Logistic(operator, n, width, CODES[0])], CODES, ridge, [])
    np.testing.assert_allclose(found, reference.logistic_limits(*plain, n, width, ridge, tail=0.1), rtol=2e-3)


@given(st.integers(4000, 9000), st.integers(1000, 3000), st.floats(2, 6), st.floats(0.1, 0.9))
@settings(max_examples=3)
def test_semi_supervised_learning_is_the_plain_formula(n, p, square, weight):
    operator, *plain = two_classes(p, square)
    top = 0.1 + 0.3 * reference.two_class_limits(2 * np.sqrt(square), p / n)[0]
    expected = reference.semi_supervised_limit(*plain, 1000, n, top / weight, tail=0.1)
    found = learners.semi_supervised(operator, np.array([500, 500]), n, np.inf, weight, CODES, [])
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.usefixtures("small_reference")
@pytest.mark.parametrize(
    "own",
    [
        {"mean_gap": 3, "width": [40, "inf"], "target_noise": 0.5},
        {"mean_gap": 4, "k": 3, "normalize": "none"},
        {"mean_gap": 3, "imbalance": 2, "correlation": 0.2, "activation": "erf", "normalize": "none"},
    ],
)
def test_predictions_are_the_means_of_trials(own):
    paths = {"ridge": [0.1, 10], "time": [0.02, 2], "unlabelled_weight": [0, 0.6], "labelled": 24}
    table = compared({"n": 96, "p": 64, "n_test": 200} | paths | own, 40, NEW)
    assert table.predicted.notna().all() and (table.miss < np.where(table.is_accuracy, 1.5, 5)).all()


def random_fourier(x, z, rng):
    weights, phases = rng.standard_normal((x.shape[1], 128)), rng.uniform(0, 2 * np.pi, 128)
    return np.cos(x @ weights + phases) @ np.cos(z @ weights + phases).T / 64


@pytest.mark.usefixtures("small_reference")
@pytest.mark.parametrize(
    ("own", "model"), [({"width": 80, "depth": 2, "activation": "erf"}, "random_features"), ({}, random_fourier)]
)
def test_a_random_kernel_is_predicted_over_draws_of_it(own, model):
    paths = {"ridge": [0.1], "time": [2], "unlabelled_weight": [0.5], "labelled": 24}
    table = compared({"n": 96, "p": 64, "mean_gap": 5, "n_test": 200} | paths | own, 40, model=model)
    assert table.learner.nunique() == 4 and table.is_close.all()
    assert table.query("is_accuracy").predicted.between(0.7, 0.98).all()


@pytest.mark.usefixtures("small_reference")
def test_kernels_that_differ_much_between_draws_have_no_prediction(tmp_path):
    grid = {"n": 96, "p": 64, "mean_gap": 8, "width": 8, "depth": 4, "activation": "erf", "ridge": 1}
    found = sweep(tmp_path / "a.zarr", grid=grid, measures=["ridge_theory"], repeats=0)
    assert found.predicted_test_error.isnull() and "differ too much" in found.ridge_theory_note.item()


@pytest.mark.usefixtures("small_reference")
@pytest.mark.parametrize(
    ("own", "is_right"), [({"activation": "sign"}, True), ({"activation": "quadratic", "c1": -1}, False)]
)
def test_an_indefinite_kernel_is_predicted_short_of_its_negative_eigenvalues(own, is_right):
    paths = {"ridge": [0.5, 20], "time": [0.05, 30], "unlabelled_weight": [0.3, 0.7], "labelled": 24}
    grid = {"n": 96, "p": 128, "mean_gap": 4, "n_test": 200} | paths | own
    table = compared(grid, 40, ["ridge", "gradient_flow", "semi_supervised"], model="inner_product")
    is_beyond = table.place == table.learner.map({"ridge": 0, "gradient_flow": 1})
    assert table[is_beyond].predicted.isna().all() and table[~is_beyond].is_close.all()
    # A falling σ turns the scores round, so that chance is no bound.
    assert ((table[~is_beyond].query("is_accuracy").predicted > 0.5) == is_right).all()


@pytest.mark.usefixtures("small_reference")
def test_an_indefinite_kernel_of_low_rank_whose_least_eigenvalue_is_repeated():
    grid = {
        "n": 96,
        "p": 16,
        "k": 1,
        "noise": "sphere",
        "activation": "linear",
        "target": "linear",
        "target_noise": 0.5,
    }
    table = compared(
        grid | {"ridge": [1.5, 5], "time": [0.1, 1]}, 60, ["ridge", "gradient_flow"], model="inner_product"
    )
    assert len(table) == 8 and table.is_close.all()


def test_logistic_regression_has_no_prediction_where_it_has_no_fit(tmp_path, small_reference):  # noqa: F811
    found = sweep(tmp_path / "a.zarr", model="inner_product", grid={"n": 32}, measures=["logistic_theory"], repeats=0)
    assert found.predicted_logistic_test_loss.isnull() and "no minimum" in found.logistic_theory_note.item()


@pytest.mark.usefixtures("small_reference")
def test_classes_that_differ_in_the_second_degree_alone_are_predicted_above_chance():
    grid = {"n": 96, "p": 128, "k": 4, "mean_gap": 5, "activation": "abs", "ridge": [0.1], "n_test": 200}
    table = compared(grid, 20, ["ridge", "logistic"]).query("is_accuracy")
    assert (table.predicted > 0.35).all() and table.is_close.all()


@pytest.mark.usefixtures("small_reference")
def test_what_cannot_be_trusted_is_left_out_with_its_reason(tmp_path):
    def found(name, measure, grid, **settings):
        return sweep(tmp_path / f"{name}.zarr", grid=grid, measures=[f"{measure}_theory"], repeats=0, **settings)

    apart = found("apart", "logistic", {"n": 400, "p": 50, "activation": "linear", "mean_gap": [1, 6], "ridge": [0, 1]})
    assert apart.predicted_logistic_test_loss.notnull().values.tolist() == [[True, True], [False, True]]
    assert "ridge" in apart.logistic_theory_note.values[1]
    grid = {"n": 192, "p": 32, "mean_gap": 6, "trace_gap": 2, "imbalance": 3, "correlation": 0.5, "bandwidth": 0.5}
    unequal = found("unequal", "logistic", grid | {"ridge": 1, "normalize": "none"}, model="distance_kernel")
    assert unequal.predicted_logistic_test_accuracy.isnull() and "not Gaussian" in unequal.logistic_theory_note.item()
    # So wide a layer is not probed.
    spiked = found("spiked", "semi_supervised", {"n": 200, "p": 64, "mean_gap": 0.5, "decay": 2, "width": 5000})
    assert spiked.predicted_semi_supervised_accuracy.isnull()
    assert "a few directions" in spiked.semi_supervised_theory_note.item()


def test_without_an_intercept_a_nearly_constant_kernel_adds_no_noise_to_gradient_flow():
    grid = {"n": 96, "p": 256, "k": 3, "mean_gap": 6, "bandwidth": 3, "normalize": "none", "time": [0.01, 0.1]}
    table = compared(grid, 20, ["gradient_flow"], model="distance_kernel")
    assert table.is_close.all() and table.query("is_accuracy").predicted.min() > 0.95


@pytest.mark.usefixtures("small_reference")
def test_unequal_classes_without_an_intercept_on_a_kernel_without_a_constant():
    grid = {"n": 96, "p": 128, "mean_gap": 4, "imbalance": 3, "activation": "linear", "normalize": "none"}
    table = compared(grid | {"ridge": [0.1, 1], "width": ["inf"]}, 20, ["ridge", "logistic"], data={"name": "gmm"})
    assert table.predicted.notna().all() and table.is_close.all()


@pytest.mark.usefixtures("small_reference")
def test_bounded_noise_along_the_means_is_not_taken_for_gaussian():
    grid = {"n": 192, "p": 32, "mean_gap": 4, "noise": "rademacher", "activation": "linear"}
    table = compared(grid | {"ridge": [0.01, 1], "width": ["inf"]}, 20, ["ridge", "logistic"], data={"name": "gmm"})
    assert table.predicted.notna().any() and table.dropna(subset="predicted").is_close.all()


def test_bounded_noise_lets_an_accuracy_pass_the_limit_of_gaussian_classes():
    """Gaussian classes with these moments allow 75 %."""
    own = {"n": 328, "p": 61, "mean_gap": 4.61, "decay": 1.23, "noise": "rademacher", "profile": "cauchy"}
    table = compared(own | {"ridge": [0.01]}, 10, ["logistic"], model="distance_kernel")
    assert table.predicted.notna().all() and (table.miss < np.where(table.is_accuracy, 1.5, 5)).all()
    assert (table.predicted[table.is_accuracy] > 0.9).all()
