import sys

import numpy as np
import pytest

import rmtsweep
from rmtsweep.advice import advise as module
from rmtsweep.cli import main
from rmtsweep.models.activations import ACTIVATIONS


@pytest.fixture
def advise(capsys, monkeypatch):
    monkeypatch.setattr(module, "DRAWS", 3)
    monkeypatch.setattr(module, "SAMPLES", 128)
    monkeypatch.setattr(sys.modules["rmtsweep.theory.accuracy"], "_ROWS", 2048)

    def advise(*words):
        assert main(["advise", *words]) == 0
        return capsys.readouterr().out

    return advise


def ranking(text):
    """The words of each row of the table."""
    return [row.split() for row in text.partition("predicted %")[2].partition("\n\n")[0].splitlines()[1:]]


@pytest.mark.parametrize(
    ("words", "sees", "embedding"),
    [
        (["grid.mean_gap=4"], "means", "1"),
        (["grid.trace_gap=3"], "covariances", "1"),
        (["grid.correlation=0.7"], "covariances", "2"),
    ],
)
def test_the_first_activation_sees_where_the_information_is(advise, words, sees, embedding):
    text = advise(*words)
    assert f"mostly in the {sees}" in text
    assert "within the theory's regime" in text
    assert ranking(text)[0][1:3] == [sees, embedding]


def test_the_advised_slope_beats_both_extremes_when_measured(advise, tmp_path):
    data = ["grid.n=400", "grid.p=400", "grid.mean_gap=3", "grid.trace_gap=3"]
    text = advise(*data)
    assert "both means and covariances" in text
    slope = float(text.partition("(slope_neg ")[2].partition(")")[0])
    words = *data, "grid.activation=leaky_relu", f"grid.slope_neg=[-1,{slope},1]", "repeats=6", "cluster=serial"
    accuracy = rmtsweep.run(*words, output=tmp_path / "a.zarr", progress=False).accuracy.mean("repeat").values
    assert accuracy[1] > max(accuracy[0], accuracy[2]) + 0.02


@pytest.mark.slow
def test_a_large_shared_covariance_is_not_taken_for_information(advise, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 2000)
    samples = rng.standard_normal((4000, 40)) * np.append(5, np.ones(39)) + 100
    samples[:, 1] += 3 * labels
    np.savez(tmp_path / "x.npz", X=samples, y=labels)
    text = advise("data=file", f"data.path={tmp_path / 'x.npz'}", "data.preprocess=none", "grid.n=128")
    assert "mostly in the means" in text
    assert "too far from the theory's regime" in text


def test_an_activation_that_is_ranked_with_finite_features_is_advised_with_them(tmp_path):
    labels = np.repeat([0, 1], 200)
    samples = np.random.default_rng(0).standard_normal((400, 8)) + 100 + np.outer(4 * labels, np.eye(8)[0])
    np.savez(tmp_path / "x.npz", X=samples, y=labels)
    data = "data=file", f"data.path={tmp_path / 'x.npz'}", "data.preprocess=none", "grid.n=64"
    [finding] = rmtsweep.advise(*data).findings
    ranked = {one.activation: one for one in finding.ranking}
    assert ranked["tanh"].parameters == {"width": 4096} and not ranked["erf"].parameters
    words = *data, *ranked["tanh"].overrides, "repeats=10", "cluster=serial"
    ds = rmtsweep.run(*words, output=tmp_path / "a.zarr", progress=False)
    assert ds.accuracy.values.mean() == pytest.approx(ranked["tanh"].measured)


def test_classes_that_cannot_be_found_get_no_choice(advise):
    text = advise("grid.mean_gap=[0,1]")
    assert text.count("No activation finds") == 2
    assert "== mean_gap=1" in text
    assert "First choice" not in text


def test_noise_without_a_fourth_moment_is_ranked_by_measurement(advise):
    rows = ranking(advise("grid.noise=student", "grid.dof=3", "grid.mean_gap=6", "grid.n=64", "grid.p=64"))
    assert {row[-2] for row in rows} == {"none"}
    assert float(rows[0][-1]) > 95


@pytest.mark.parametrize(("word", "message"), [("grid.k=1", "two classes"), ("grid.p={range:[8,80]}", "at most 64")])
def test_bad_input_exits_2(capsys, word, message):
    assert main(["advise", word]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_eeg_needs_covariances(advise, shared_data):
    text = advise("data=eeg", f"data.path={shared_data / 'EEG.mat'}", "grid.n=128")
    assert ranking(text)[0][1] == "covariances"
    assert "too far from the theory's regime" in text


@pytest.mark.slow
def test_mnist_needs_means(advise, shared_data):
    text = advise("data=mnist", f"data.path={shared_data / 'mnist'}", "grid.n=128", "grid.p=128")
    assert "mostly in the means" in text
    assert "means" in ranking(text)[0]
    assert "too far from the theory's regime" in text


@pytest.mark.parametrize(("n", "p"), [(400, 100), (60, 8)])
def test_noise_with_arbitrary_labels_gets_no_promise(n, p):
    advice = rmtsweep.advise(data=(np.random.default_rng(0).standard_normal((n, p)), np.arange(n) % 2))
    [finding] = advice.findings
    assert (finding.information, finding.choice) == ("neither", None)
    assert "No information was found" in str(advice)


@pytest.mark.parametrize("p", [pytest.param(8, marks=pytest.mark.slow), 64])
def test_your_activation_is_ranked_at_its_best_value_within_the_regime_and_outside(tmp_path, monkeypatch, p):
    monkeypatch.setattr(module, "DRAWS", 2)
    (tmp_path / "mine.py").write_text("def bent(t, knee=1.0):\n    return t * (t > 0) + knee * t * (t <= 0)\n")
    grid = {"n": 64, "p": p, "mean_gap": 4.5, "activation": f"{tmp_path / 'mine.py'}:bent", "knee": [-1.0, 0.5]}
    [finding] = rmtsweep.advise(grid=grid).findings
    assert bool(finding.departures) == (p == 8)
    ranked = {candidate.activation: candidate for candidate in finding.ranking}
    assert ranked.keys() == {*ACTIVATIONS, "bent"}
    assert ranked["bent"].parameters == {"knee": 0.5}
    assert finding.choice is finding.ranking[0]


def test_each_case_has_its_heading():
    advice = rmtsweep.advise(cases=[{"name": "near", "mean_gap": 0}, {"name": "apart", "mean_gap": 5}], grid={"n": 64})
    assert ["near" in advice.findings[0].label, "apart" in advice.findings[1].label] == [True, True]
    assert [finding.information for finding in advice.findings] == ["neither", "means"]


def test_uneven_clusters_that_match_by_chance_do_not_hide_the_choice():
    [finding] = rmtsweep.advise(grid={"n": 192, "p": 128, "mean_gap": 3.5, "imbalance": 8}).findings
    assert (finding.choice.sees, finding.choice.embedding) == ("means", 1)
