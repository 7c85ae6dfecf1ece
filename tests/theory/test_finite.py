"""Predictions at the real size, where the limit alone is wrong, and on moments that come from samples."""

import numpy as np
import pytest

import rmtsweep
from rmtsweep.core.variables import DONE
from tests import reference
from tests.data.direct import assert_not_applicable, measure, population, stored


def assert_predicted(data, tolerance, repeats=12, **setting):
    found, seen = measure("theory", data, **setting), measure("clustering", data, repeats=range(repeats), **setting)
    error = 2 * seen.accuracy.std() / np.sqrt(repeats)
    assert found.predicted_accuracy[0] == pytest.approx(seen.accuracy.mean(), abs=tolerance + error), found.note
    assert found.predicted_top_eigenvalues[0] == pytest.approx(seen.top_eigenvalues.mean(axis=0), rel=0.12)
    return found


@pytest.mark.parametrize(
    ("data", "setting"),
    [
        ({"correlation": 0.4}, {"activation": "abs", "embedding": 2}),
        ({"correlation": 0.8, "p": 512}, {"activation": "abs", "embedding": 2}),
        (
            {"p": 512, "mean_gap": 4, "correlation": 0.8, "imbalance": 3, "noise": "rademacher"},
            {"activation": "linear"},
        ),
        ({"mean_gap": 4.5}, {"width": 128}),
        ({"mean_gap": 4.5}, {"depth": 4}),
        ({"mean_gap": 4.5}, {"normalize": "laplacian"}),
        ({"mean_gap": 4.5}, {"activation": "sign", "width": 256, "depth": 2}),
    ],
    ids=str,
)
def test_the_terms_that_the_limit_leaves_out_are_counted(data, setting):
    assert_predicted(population(**{"n": 512, "p": 256} | data), 0.03, **setting)


def test_a_spare_vector_on_single_samples_is_within_the_audits_bound():
    assert_predicted(population(trace_gap=10), 0.1, activation="cos", embedding=2)


def test_a_cliff_has_no_accuracy_and_keeps_the_rest():
    found = measure("theory", population(n=512, p=256, correlation=0.6), activation="abs", embedding=2)
    assert_not_applicable(found, "about to overtake")
    assert np.isnan(found.predicted_accuracy).all()
    assert np.isfinite(found.predicted_top_eigenvalues).all()


@pytest.mark.parametrize("gap", [0, 1, 2.2, 3, 6])
@pytest.mark.parametrize("p", [128, 256])
def test_the_closed_form_stays_exact(gap, p):
    found = measure("theory", population(n=512, p=p, mean_gap=gap), activation="linear")
    predicted = np.hstack([found.predicted_top_eigenvalues[0], found.predicted_alignment[0], found.predicted_accuracy])
    assert predicted == pytest.approx(reference.two_class_limits(gap, p / 512), abs=1e-9)


def test_a_kernel_that_overflows_has_no_theory():
    assert_not_applicable(measure("theory", population(n=64), activation="quadratic", depth=9), "too large")


def test_a_small_sample_at_the_threshold_has_no_accuracy():
    assert_not_applicable(measure("theory", population(n=64, p=64, mean_gap=2), activation="linear"), "bulk's edge")


@pytest.mark.parametrize("setting", [{"activation": "sign"}, {"width": 64}, {"normalize": "laplacian"}], ids=str)
@pytest.mark.slow
def test_images_are_predicted_in_feature_space(setting):
    found = assert_predicted(population("digits", classes="3+8", n=96), 0.05, **setting)
    assert found.regime_departure < 1


@pytest.mark.slow
def test_heavy_tailed_norms_leave_the_accuracy_out(shared_data):
    data = population("eeg", {"path": shared_data / "EEG.mat"}, classes="3+4", n=256)
    found = measure("theory", data, activation="abs")
    assert_not_applicable(found, "contradict its accuracy")
    assert np.isnan(found.predicted_accuracy)


SAMPLERS = """
import numpy as np

def white(rng, n, p):
    return rng.standard_normal((n, p)) / np.sqrt(p)

def steep(rng, n, p):
    return rng.standard_normal((n, p)) / np.sqrt(p * np.arange(1, p + 1))
"""


def covariance_of(tmp_path, sampler):
    (tmp_path / "mine.py").write_text(SAMPLERS)
    words = "data=function", f"data.function={tmp_path / 'mine.py'}:{sampler}", "model=sample_covariance", "repeats=1"
    settings = {"grid": {"n": 384, "p": 128, "k": 1}, "measures": ["spectrum", "theory"], "cluster": "serial"}
    return rmtsweep.run(*words, **settings, output=tmp_path / "a.zarr", progress=False).load()


def test_white_noise_from_a_function_has_the_edges_of_marchenko_pastur(tmp_path):
    edges = covariance_of(tmp_path, "white").predicted_support.dropna("edge_index")
    assert edges.values == pytest.approx((1 + np.array([-1, 1]) / np.sqrt(3)) ** 2, rel=0.004)


def test_a_power_law_covariance_raises_no_alarm(tmp_path):
    found = covariance_of(tmp_path, "steep")
    assert found.theory_status == DONE
    assert found.regime_departure < 1


def test_noise_with_arbitrary_labels_is_predicted_to_be_chance(tmp_path):
    data = stored(tmp_path, {"X": np.random.default_rng(0).standard_normal((400, 100)), "y": np.arange(400) % 2})
    for activation in ("abs", "linear"):
        assert measure("theory", data, activation=activation, embedding=2).predicted_accuracy < 0.56
