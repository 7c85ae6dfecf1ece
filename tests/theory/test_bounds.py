"""The bounds on predictions, and the assumptions by which a prediction is withheld."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rmtsweep.core.variables import DONE, FAILED
from rmtsweep.theory import bounds, forecast, probe
from scripts import audit
from tests.data.direct import assert_not_applicable, measure, population

DISTANCES = "distance_kernel"
NARROW = {"n": 90, "p": 200, "k": 5, "mean_gap": 9.68, "bandwidth": 0.212}


def test_the_limit_on_bayes_is_exact_for_two_classes_and_holds_for_more():
    assert bounds.bayes_limit(population(mean_gap=3)) == pytest.approx(stats.norm.cdf(1.5))
    for k, gap in ((2, 0), (2, 1), (2, 2), (4, 1), (4, 3)):
        data = population(n=4000, p=8, k=k, mean_gap=gap, imbalance=3, decay=0.5)
        seen = measure("bayes", data, repeats=range(4)).bayes_accuracy.mean()
        assert seen - 0.01 < bounds.bayes_limit(data) < seen + (0.01 if k == 2 else 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("predicted_isolated_eigenvalues", [260, 0.5]),
        ("predicted_alignment", [1.1]),
        ("predicted_accuracy", 0.3),
        ("predicted_test_accuracy", [0.6, 0.99]),
        ("predicted_train_error", [0.5, np.nan, 0.2]),
        ("predicted_train_error", [0.5, 1.2]),
        ("predicted_logistic_test_loss", [-0.1]),
        ("mean_gap_threshold", 2.5),
    ],
)
def test_a_value_that_breaks_a_bound_is_not_stored(name, value):
    sound = {"predicted_accuracy": np.array(0.8), "predicted_alignment": np.array([0.5])}
    assert bounds.checked(sound, population(mean_gap=2), largest=1) == (sound, [])
    kept, [reason] = bounds.checked(sound | {name: np.array(value)}, population(mean_gap=2), largest=1)
    assert kept.keys() == sound.keys() - {name}
    assert reason.startswith(f"{name} {bounds.BREACH}")


@settings(max_examples=8)
@given(st.floats(0.1, 3), st.floats(0, 8), st.integers(2, 5), st.sampled_from(["center", "none", "laplacian"]))
def test_no_bandwidth_breaks_a_bound(bandwidth, gap, k, normalize):
    found = measure(
        "theory", population(n=80, p=64, k=k, mean_gap=gap), DISTANCES, bandwidth=bandwidth, normalize=normalize
    )
    assert found.status != FAILED and bounds.BREACH not in found.note[0]


def test_the_diagonal_counts_in_a_laplacians_degrees():
    data, setting = population(n=128, p=256, mean_gap=5), {"bandwidth": 0.6, "normalize": "laplacian"}
    found, seen = measure("theory", data, DISTANCES, **setting), measure("spectrum", data, DISTANCES, **setting)
    assert found.predicted_isolated_eigenvalues[0, 0] == 1
    edge = np.nanmax(found.predicted_support)
    assert edge == pytest.approx(seen.eigenvalues[0, 2], rel=0.1)


def test_a_kernel_that_is_the_identity_has_no_prediction():
    found = measure("theory", population(n=64, mean_gap=5), DISTANCES, bandwidth=0.1, normalize="none")
    assert_not_applicable(found, "nearly diagonal")
    assert not np.isfinite(found.predicted_top_eigenvalues).any()


def test_far_from_the_regime_nothing_is_kept():
    found = measure("theory", population(noise="student", dof=4.02, p=32, n=64), activation="cos")
    assert_not_applicable(found, "too far from the regime")
    for name in ("predicted_top_eigenvalues", "predicted_density", "mean_gap_threshold"):
        assert not np.isfinite(getattr(found, name)).any()


def test_a_law_that_the_means_move_is_withheld():
    found = measure("theory", population(n=95, p=40, mean_gap=9), activation="sign")
    assert_not_applicable(found, "move the law")
    assert not np.isfinite(found.predicted_density).any()
    assert found.predicted_accuracy > 0.99


def test_the_threshold_is_found_under_a_spike_of_the_covariance():
    found = measure("theory", population(p=512, spike=13, mean_gap=5), activation="linear", embedding=2)
    assert found.mean_gap_threshold == pytest.approx(2 * 2**0.25, rel=0.01)


def test_eigenvalues_at_the_edge_have_the_shift_of_tracy_and_widom(monkeypatch):
    # The first and the last are over 10 % off, for which a probe withholds them all.
    monkeypatch.setattr(forecast, "contradicts", lambda *arguments: np.False_)
    data, setting = population(n=96, p=96), {"activation": "erf", "width": 48, "embedding": 3}
    seen = measure("clustering", data, repeats=range(40), **setting).top_eigenvalues.mean(axis=0)
    found = measure("theory", data, **setting).predicted_top_eigenvalues[0]
    assert found.mean() == pytest.approx(seen.mean(), rel=0.05)
    assert found == pytest.approx(seen, rel=0.2)


def test_only_what_rests_on_draws_has_a_standard_error():
    exact = measure("theory", population(mean_gap=3), activation="linear")
    assert exact.status == DONE
    assert exact.predicted_accuracy_stderr == exact.predicted_top_eigenvalues_stderr == 0
    assert 0 < measure("theory", population(k=3, mean_gap=3.5)).predicted_accuracy_stderr < 0.02


def test_a_kernel_so_narrow_that_one_neighbour_decides_has_no_learners_prediction():
    study = audit.study_of({"model": DISTANCES, "measures": ["ridge_theory"], "grid": NARROW})
    [cells] = audit.computed(study, ["ridge_theory"], 1).values()
    assert "one neighbour decides" in cells.notes[0]
    assert not np.isfinite(cells.values["predicted_test_accuracy"]).any()


def test_an_eigenvalue_from_tails_that_the_samples_do_not_reach_is_withheld():
    found = measure("theory", population(noise="student", dof=4.1), activation="cos")
    assert_not_applicable(found, "contradict its eigenvalues")
    assert not np.isfinite(found.predicted_top_eigenvalues).any() and np.isnan(found.mean_gap_threshold)


def test_an_accuracy_that_is_lost_by_lowering_its_eigenvalue_is_withheld():
    found = measure("theory", population(n=384, decay=0.34, mean_gap=6.54), "inner_product", activation="quadratic")
    assert_not_applicable(found, "about to overtake")
    assert not np.isfinite(found.predicted_accuracy).any()


# In each, the equations alone are over 15 points off.
MISSED = [
    (
        {"n": 177, "p": 339, "imbalance": 7, "mean_gap": 3.7, "spike": 23},
        {"activation": "quadratic", "c2": 2, "c0": 0.25, "embedding": 3},
    ),
    (
        {"n": 369, "p": 135, "mean_gap": 2.04, "trace_gap": 1.07, "spike": 2.47, "noise": "rademacher"},
        {"weight_scale": 1.45, "embedding": 2},
    ),
]


@pytest.mark.parametrize(("data", "setting"), MISSED)
def test_an_accuracy_that_a_probe_contradicts_is_withheld(data, setting, monkeypatch):
    found = measure("theory", population(**data), **setting)
    assert_not_applicable(found, "accuracy")
    assert np.isnan(found.predicted_accuracy)
    monkeypatch.setattr(forecast, "contradicts", lambda *arguments: np.False_)
    seen = measure("clustering", population(**data), repeats=range(10), **setting).accuracy.mean()
    assert abs(measure("theory", population(**data), **setting).predicted_accuracy - seen) > 0.15


def test_a_large_point_is_probed_at_a_smaller_size(monkeypatch):
    data, setting = MISSED[0]
    monkeypatch.setattr(forecast, "MOST_SAMPLES", data["n"])
    assert np.isnan(measure("theory", population(**data | {"n": 600}), **setting).predicted_accuracy)
    kept = measure("theory", population(n=600, mean_gap=3, noise="uniform"), activation="linear")
    assert (
        kept.predicted_accuracy
        == measure("theory", population(n=600, mean_gap=3), activation="linear").predicted_accuracy
    )


def test_gaussian_data_within_the_regime_is_not_probed(monkeypatch):
    monkeypatch.setattr(forecast, "Probe", None)
    assert measure("theory", population(mean_gap=3), width=200).status == DONE


def test_a_learners_error_that_a_probe_contradicts_is_withheld():
    grid = {"n": 180, "p": 40, "imbalance": 1.52, "mean_gap": 10.6, "trace_gap": 1.91, "spike": 8.74, "time": [214]}
    grid |= {"activation": "sign", "width": 49, "normalize": "none"}
    study = audit.study_of({"measures": ["gradient_flow_theory"], "grid": grid})
    [cells] = audit.computed(study, ["gradient_flow_theory"], 1).values()
    assert "contradict" in cells.notes[0] and np.isnan(cells.values["predicted_flow_test_error"]).all()


def test_a_training_error_is_withheld_with_its_test_error():
    grid = {"n": 373, "p": 34, "mean_gap": 11.2, "activation": "erf", "width": 47, "weight_scale": 1.71}
    grid |= {"normalize": "none", "ridge": [0.07]}
    study = audit.study_of({"measures": ["ridge", "theory"], "grid": grid, "seed": 9114})
    assert audit.measured(study, 20)["train_error"].mean() < 0.015  # The formula gives 0.025.
    [cells] = audit.computed(study, ["ridge_theory"], 1).values()
    assert "contradict" in cells.notes[0] and np.isnan(cells.values["predicted_train_error"]).all()


def test_an_accuracy_that_turns_on_a_spikes_part_in_the_norms_is_withheld():
    data = population(n=358, p=247, imbalance=5.11, mean_gap=3.16, spike=11.1)
    setting = {"activation": "relu", "normalize": "none", "embedding": 3, "clustering": "em"}
    assert measure("clustering", data, repeats=range(20), **setting).accuracy.mean() < 0.63  # The equations give 0.73.
    found = measure("theory", data, **setting)
    assert_not_applicable(found, "contradict its accuracy")
    assert np.isnan(found.predicted_accuracy).all()


@pytest.mark.parametrize(
    ("mixture", "setting"),
    [
        (
            {"n": 198, "p": 200, "mean_gap": 6.14},
            {"activation": "quadratic", "c1": 0.359, "width": 46, "weight_scale": 1.47, "embedding": 2},
        ),
        ({"n": 241, "p": 280, "k": 8, "mean_gap": 10.1}, {"activation": "linear", "width": 300}),
    ],
    ids=["narrow", "many classes"],
)
def test_eigenvalues_that_a_finite_layer_moves_are_withheld(mixture, setting, monkeypatch):
    data = population(**mixture)
    assert_not_applicable(measure("theory", data, **setting), "contradict its eigenvalues")
    monkeypatch.setattr(forecast, "contradicts", lambda *arguments: np.False_)
    seen = measure("clustering", data, repeats=range(40), **setting).top_eigenvalues.mean(axis=0)
    assert np.abs(measure("theory", data, **setting).predicted_top_eigenvalues / seen - 1).max() > 0.15


def test_the_law_of_many_samples_in_few_dimensions_is_withheld_where_it_is_off():
    data = population(n=278, p=50, imbalance=2.09, k=8, mean_gap=3.52)
    found = measure("theory", data, DISTANCES, bandwidth=0.682, normalize="center", embedding=1)
    assert_not_applicable(found, "contradict its law")
    assert not np.isfinite(found.predicted_isolated_eigenvalues).any()


def test_one_huge_draw_of_a_probe_lets_no_prediction_pass():
    seen = np.array([1.0, 2.0, 3.0, 1e6])
    assert probe.contradicts(seen, 1e4) and not probe.contradicts(seen, seen.mean())


def test_in_a_feature_space_the_diagonal_of_a_distance_kernel_stays_constant():
    grid = {"n": 224, "classes": "3+8", "bandwidth": 0.15, "profile": "cauchy"}
    study = audit.study_of({"data": "digits", "model": DISTANCES, "measures": ["clustering", "theory"], "grid": grid})
    seen, found = audit.measured(study, 10), audit.computed(study, ["theory"], 1)["theory"].values
    assert found["predicted_top_eigenvalues"][0] == pytest.approx(seen["top_eigenvalues"].mean(axis=0), rel=0.05)
    assert found["predicted_accuracy"][0] == pytest.approx(seen["accuracy"].mean(), abs=0.05)


def test_at_a_finite_width_an_eigenvalue_of_the_covariance_is_listed_once():
    data, setting = population(n=400, p=200, mean_gap=6, spike=30), {"activation": "linear", "width": 300}
    isolated = measure("theory", data, **setting).predicted_isolated_eigenvalues[0]
    seen = measure("spectrum", data, repeats=range(20), **setting).eigenvalues.mean(axis=0)
    assert isolated[~np.isnan(isolated)] == pytest.approx(seen[:2], rel=0.05)


def test_classes_that_only_neglected_terms_reveal_have_no_threshold():
    data = population(n=383, p=268, k=7, mean_gap=7.54, trace_gap=0.593)
    setting = {"activation": "abs", "depth": 2, "normalize": "none", "clustering": "em"}
    seen = measure("clustering", data, repeats=range(10), **setting).accuracy.mean()
    assert seen > bounds.chance(data.sizes) + bounds.TOLERANCE
    found = measure("theory", data, **setting)
    assert_not_applicable(found, "a few draws contradict")
    assert np.isnan([found.predicted_accuracy, found.mean_gap_threshold, found.trace_gap_threshold]).all()


@pytest.mark.parametrize(
    ("mixture", "setting"),
    [
        ({"n": 348, "p": 66, "mean_gap": 2.65}, {"bandwidth": 0.36}),
        (
            {"n": 156, "p": 391, "k": 3, "imbalance": 1.14, "mean_gap": 10.6, "decay": 0.609},
            {"bandwidth": 0.395, "embedding": 3},
        ),
    ],
)
def test_an_accuracy_that_single_entries_of_a_narrow_kernel_spoil_is_withheld(mixture, setting):
    found = measure("theory", population(**mixture), "distance_kernel", normalize="center", **setting)
    assert_not_applicable(found, "a few draws contradict")
    assert np.isnan(found.predicted_accuracy).all()
