"""The claims of the method, through whole sweeps. scripts/reproduce.py runs those that are cut down here in full."""

import numpy as np
import pytest

from rmtsweep.models.activations import ACTIVATIONS
from scripts import reproduce
from tests import reference
from tests.support import sweep


def test_marchenko_pastur(tmp_path):
    results = sweep(tmp_path / "a.zarr", experiment="marchenko_pastur", repeats=1)
    assert (500 / results.n).values.tolist() == [2, 1, 0.5, 0.01]
    for n in results.n.values:
        spectrum = np.sort(results.eigenvalues.sel(n=n, repeat=0).values)
        zeros = np.sum(spectrum < 1e-10)
        assert zeros == max(500 - n, 0)
        expected = np.array([reference.marchenko_pastur_cdf(value, 500 / n) for value in spectrum[zeros:]])
        distance = np.abs(expected - (np.arange(zeros, 500) + 0.5) / 500).max() + 0.5 / 500
        assert distance < 0.02
        assert reproduce.kolmogorov(spectrum, 500 / n) == pytest.approx(distance, abs=1e-6)


def test_distances_collapse_and_clustering_still_works(tmp_path):
    results = sweep(tmp_path / "a.zarr", experiment="distance_concentration", repeats=1).isel(repeat=0)
    assert (results.distance_spread.diff("p") < 0).all()
    contrast = results.distance_between / results.distance_within
    assert contrast.sel(p=5) > 1.5
    assert contrast.sel(p=1000) < 1.01
    assert (results.accuracy > 0.9).all()


@pytest.mark.parametrize("grid", [{"mean_gap": 0, "trace_gap": 0, "correlation": 0.7}, {}], ids=["correlation", "gaps"])
@pytest.mark.parametrize("model", ["random_features", "distance_kernel"])
@pytest.mark.slow
def test_the_error_of_the_equivalent_halves_as_n_grows_eightfold(tmp_path, model, grid):
    activations = [name for name in ACTIVATIONS if name != "linear"] if model == "random_features" else None
    small, large = (
        sweep(
            tmp_path / f"{n}.zarr",
            experiment="equivalent",
            model=model,
            grid=grid | {"n": n, "activation": activations},
            repeats=repeats,
            measures=["equivalent"],
        ).equivalent_error.mean("repeat", skipna=False)
        for n, repeats in ((96, 12), (768, 2))
    )
    assert (large < small / 2).all(), large / small


def test_four_classes(tmp_path):
    results = sweep(tmp_path / "a.zarr", experiment="four_classes", grid={"activation": ["linear", "abs", "relu"]})
    accuracy = results.accuracy.mean("repeat", skipna=False)
    assert accuracy.sel(activation="relu") > 0.9
    assert (accuracy.sel(activation=["linear", "abs"]) < 0.62).all()


def test_the_width_error_falls_as_the_root_of_the_width(tmp_path):
    widths = [64, 128, 256, 512]
    grid = {"n": 32, "p": 256, "mean_gap": 0, "activation": ["relu", "sign", "erf"], "depth": [1, 3], "width": widths}
    errors = sweep(tmp_path / "a.zarr", experiment="depth", grid=grid, repeats=20).width_error.mean("repeat")
    slopes = np.polyfit(np.log(widths), np.log(errors.transpose("width", ...).values.reshape(4, 6)), 1)[0]
    assert ((slopes > -0.57) & (slopes < -0.45)).all(), slopes


@pytest.mark.parametrize(
    "overrides",
    [["data=gmm", "grid.noise=[rademacher,uniform,sphere]"], ["data=generator"]],
    ids=["noise", "generator"],
)
def test_concentrated_data_behaves_like_its_twin(tmp_path, overrides):
    grid = {"n": 256, "mean_gap": 6, "activation": ["linear", "erf"]}
    results = sweep(tmp_path / "a.zarr", *overrides, experiment="universality", grid=grid, repeats=8)
    means = results[["eigenvalues", "accuracy"]].mean("repeat", skipna=False)
    gaps = abs(means.sel(twin=False) - means.sel(twin=True))
    assert (gaps.accuracy < 0.03).all()
    assert (gaps.eigenvalues.sum("eigen_index") < 0.03 * means.eigenvalues.sum("eigen_index")).all()


@pytest.fixture(params=["mnist", "eeg"])
def data(request, shared_data):
    return {"name": request.param, "path": shared_data / {"mnist": "mnist", "eeg": "EEG.mat"}[request.param]}


def test_published_statistics(tmp_path, data):
    results = sweep(tmp_path / "a.zarr", data=data, measures=["statistics"], repeats=1)
    measured = results.mean_information.item(), results.covariance_information.item()
    tolerance = {"mnist": 0.1, "eeg": 0.02}[data["name"]]
    assert measured == pytest.approx(reproduce.PUBLISHED_STATISTICS[data["name"]], rel=tolerance)


def test_published_accuracies(tmp_path, data):
    name = data["name"]
    results = sweep(tmp_path / "a.zarr", experiment=f"{name}_table", data=data, grid={"clustering": "kmeans_oracle"})
    assert results.sizes["repeat"] == 400
    means = 100 * results.accuracy.mean("repeat", skipna=False)
    gaps = np.abs([means.sel(activation=one) - pair for one, pair in reproduce.PUBLISHED_ACCURACY[name].items()])
    assert gaps.max() < 4
    assert gaps.mean() < 1.5


def test_universality_takes_real_data_by_override(tmp_path, data):
    results = sweep(tmp_path / "a.zarr", experiment="universality", data=data, repeats=1, grid={"n": 64})
    assert (results.status == 1).all()
    np.testing.assert_array_equal(*results.tau.transpose("twin", ...))


def test_the_script_prints_a_claims_table(tmp_path, capsys):
    reproduce.main(["four_classes", "--cluster", "serial", "-o", str(tmp_path)])
    assert "| relu | both | 9" in capsys.readouterr().out


def test_a_cell_without_meaning_has_its_reason_and_spoils_no_other(cli):
    grid = ["grid.n=16", "grid.activation=sigmoid", "grid.depth=[1,2,12]", "measures=[spectrum,equivalent]"]
    result = cli("run", *grid, "repeats=2", "cluster=serial", "-o", "a.zarr")
    assert result.code == 0
    assert "so nearly constant" in result.out
    results = sweep("a.zarr")
    assert results.spectrum_status.values.tolist() == [[1, 1], [1, 1], [3, 3]]
    assert results.equivalent_status.values.tolist() == [[1, 1], [1, 1], [3, 3]]
