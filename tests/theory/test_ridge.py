import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtsweep.core.errors import NotApplicableError
from rmtsweep.learning import operators, predictions
from rmtsweep.models.layers import Expansion
from rmtsweep.theory import ridge, sums
from rmtsweep.theory.given_samples import GivenSamples
from tests import reference
from tests.support import sweep
from tests.theory.learner_trials import RIDGES, compared, source

PREDICTED = ["predicted_train_error", "predicted_test_error", "predicted_test_accuracy"]


@pytest.fixture
def small_reference(monkeypatch):
    monkeypatch.setattr(operators, "LEAST_REFERENCE", 800)


def assert_close(table, share):
    """Every value is predicted, to 3 points or to this share of the mean of the trials."""
    allowed = np.where(table.is_accuracy, 0.03, share * (table["mean"] + 0.01 * table.variable.str.contains("train")))
    assert (abs(table.predicted - table["mean"]) < allowed).all(), table.to_string()


@given(st.integers(100, 900), st.integers(20, 500), st.sampled_from([30, 300, 3000, np.inf]), st.floats(0.05, 50))
def test_the_closed_form_is_the_plain_formula(n, p, width, value):
    operator = sums.White(Expansion(0.1, 0.3, 0, 0, centred=False), 1.0, np.zeros((1, p)), np.ones(1), None)
    expected = reference.learning_curve(
        np.full(p, 0.3 / p), np.full(p, 1 / p), n, width, value, tail=0.1, unlearnt=0.04
    )
    np.testing.assert_allclose(ridge.predict(operator, n, width, value, 0.2)[:2], expected, rtol=1e-8)


@pytest.mark.parametrize(("n", "expected"), [(400, 0.25 / (1 - 1 / 2)), (100, 1 / 2 + 0.25 / (1 - 1 / 2))])
def test_least_squares_has_its_known_limits(n, expected):
    operator = sums.White(Expansion(0, 1, 0, 0, centred=False), 1.0, np.zeros((1, 200)), np.ones(1), None)
    assert ridge.predict(operator, n, np.inf, 0, 0.5)[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    "own",
    [
        {"k": 1, "target": "linear", "target_noise": 0.3, "width": [16, 64, "inf"]},
        {"mean_gap": 3, "imbalance": 2, "normalize": "none", "width": [128, "inf"]},
        {"mean_gap": 3, "k": 3, "activation": "erf", "depth": 2},
        {"mean_gap": 2, "trace_gap": 3, "correlation": 0.5, "width": [32, "inf"]},
        {"k": 1, "p": 6, "target": "linear", "activation": "linear", "target_noise": 0.5},
    ],
)
def test_predictions_are_the_means_of_trials(own, small_reference):
    table = compared({"n": 64, "p": 64, "n_test": 128, "ridge": [0.03, 1, 1000]} | own, 60, ["ridge"])
    assert_close(table, 0.1)
    assert table.is_accuracy.any() == (own.get("k") != 1)


@given(st.integers(0, 100), st.sampled_from([0.3, 1.0]))
@settings(max_examples=5)
def test_an_indefinite_kernel_needs_a_ridge_beyond_its_least_eigenvalue(seed, scale):
    """A Wigner matrix of radius 2·scale has nothing to learn, so the test error is 1 + scale²·mean((λ + r)⁻²)."""
    rng, n, size = np.random.default_rng(seed), 200, 800
    entries = rng.standard_normal((size, size))
    kernel = sums.ReferenceKernel((entries + entries.T) * scale / np.sqrt(2 * n), intercept=False)
    operator = sums.Reference(kernel, rng.choice([-1.0, 1.0], (1, size)), np.array([size]), summed=False, signs=False)
    with pytest.raises(NotApplicableError, match="nearly singular"):
        ridge.predict(operator, n, np.inf, 1.99 * scale, 0)
    # At r = 2.5·scale the semicircle's Stieltjes transform is 1/(2·scale), and its derivative 1/(3·scale²).
    train, test, _ = ridge.predict(operator, n, np.inf, 2.5 * scale, 0)
    assert (train, test) == pytest.approx((2.5**2 / 3, 4 / 3), rel=0.1)


def test_without_an_intercept_a_nearly_constant_kernel_is_predicted_with_no_probe(monkeypatch, small_reference):
    monkeypatch.setattr(predictions, "_can_probe", lambda trials: False)
    grid = {"n": 82, "p": 64, "mean_gap": 2, "correlation": 0.3, "bandwidth": 10, "normalize": "none", "n_test": 400}
    assert_close(compared(grid | {"ridge": [0.1, 10, 300]}, 60, ["ridge"], model="distance_kernel"), 0.05)


@pytest.mark.slow
def test_a_linear_teacher_is_predicted_through_the_peak():
    grid = {"n": 256, "p": 128, "k": 1, "target": "linear", "width": [26, 128, 256, 512, "inf"], "ridge": RIDGES}
    assert_close(compared(grid, 60, ["ridge"]).query("variable == 'test_error'"), 0.08)


@pytest.mark.slow
@pytest.mark.parametrize("classes", ["6+8", "3+5", "4+9"])
def test_mnist_is_predicted(shared_data, classes):
    grid = {"n": 128, "n_test": 512, "classes": classes, "width": [32, 128, 512, "inf"], "ridge": RIDGES}
    table = compared(grid, 60, ["ridge"], data=source("mnist", shared_data))
    assert_close(table.query("variable != 'train_error'"), 0.12)


def test_what_cannot_be_trusted_is_left_out_with_its_reason(tmp_path, small_reference):
    grid = {"n": 64, "p": 64, "width": [64, 256], "ridge": [0, 1], "normalize": ["center", "laplacian"]}
    found = sweep(tmp_path / "a.zarr", grid=grid, measures=["ridge_theory"], repeats=0)
    notes, errors = found.ridge_theory_note.sel(normalize="center"), found.predicted_test_error.sel(normalize="center")
    assert errors.notnull().values.tolist() == [[False, True], [True, True]]
    assert "near to interpolation" in notes.sel(width=64).item() and not notes.sel(width=256).item()
    assert found.predicted_test_error.sel(normalize="laplacian").isnull().all()

    x = np.random.default_rng(0).standard_normal((800, 40))
    x *= np.exp(np.random.default_rng(1).standard_normal((800, 1)))
    grid = {"n": 64, "target": "linear", "ridge": [1e-3]}
    heavy = sweep(tmp_path / "b.zarr", data=x, grid=grid, measures=["ridge_theory"], repeats=0)
    assert heavy.predicted_test_error.isnull().all() and "heavy tails" in heavy.ridge_theory_note.item()


def test_one_reference_sample_serves_all_widths_and_ridges(tmp_path, small_reference, monkeypatch):
    made, original = [], sums.ReferenceKernel
    monkeypatch.setattr(sums, "ReferenceKernel", lambda *given, **named: made.append(1) or original(*given, **named))
    grid = {"n": 40, "p": 10, "correlation": 0.3, "width": [10, 20, 80, "inf"], "ridge": [0.1, 1]}
    found = sweep(tmp_path / "a.zarr", grid=grid, measures=["ridge_theory"], repeats=0)
    assert len(made) == 1 and found.predicted_test_error.notnull().all()


def test_ridge_and_theory_imply_the_predictions_even_if_the_theory_is_finished(tmp_path):
    path = tmp_path / "a.zarr"
    before = sweep(path, "grid.n=32", "grid.p=64", "measures=[theory]", "repeats=0")
    assert not set(PREDICTED) & set(before.variables)
    after = sweep(path, "measures=[ridge,theory]", "repeats=1", "grid.ridge=[0.1,1]")
    assert after[PREDICTED].notnull().all().to_dataarray().all() and after.theory_digest == before.theory_digest


@given(st.integers(0, 10**6), st.sampled_from([40, 70, 200]), st.floats(0.01, 10))
def test_given_the_samples_it_is_the_plain_formula(seed, width, value):
    x = np.random.default_rng(seed).standard_normal((50, 8))
    kernel, y = reference.kernel("relu", x @ x.T), np.sign(x[None, :, 0])
    found = GivenSamples(kernel, 30, intercept=False)
    expected = reference.given_the_data(
        kernel[:30, :30], kernel[30:, :30], kernel.diagonal()[30:], y[0, :30], y[0, 30:], width, value
    )
    np.testing.assert_allclose(found.predict(y[:, :30], y[:, 30:], y[:, 30:], width, value), expected, rtol=1e-8)


def test_unequal_leverages_are_predicted_given_the_samples(tmp_path, small_reference):
    grid = {"n": 96, "p": 8, "mean_gap": 3, "width": [200], "ridge": [0.003]}
    assert_close(compared(grid | {"n_test": 300}, 150, ["ridge"]), 0.1)
    found = sweep(tmp_path / "a.zarr", grid=grid | {"width": [200, "inf"]}, measures=["ridge_theory"], repeats=0)
    narrow, wide = found.ridge_theory_note.values
    assert "given them, at ridge 0.003" in narrow and "standard error" in narrow and "leverages" in wide
