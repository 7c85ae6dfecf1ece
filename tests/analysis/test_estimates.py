import subprocess
import sys

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rmtsweep
from rmtsweep import InputError
from tests.support import sweep

POINT = {"p": 96, "mean_gap": 3}
GAPPY = st.lists(st.one_of(st.just(np.nan), st.integers(0, 48).map(lambda hits: hits / 48)), min_size=5, max_size=5)


def with_accuracy(loaded, linear, relu):
    point = loaded[["accuracy"]].sel(POINT)
    return point.assign(accuracy=point.accuracy.copy(data=[linear, relu]))


@given(GAPPY, st.sampled_from([0.5, 0.95, 0.99]))
def test_a_summary_is_scipys_over_the_repeats_that_have_a_value(loaded, values, confidence):
    found = with_accuracy(loaded, values, values).rmt.summary(confidence=confidence).sel(activation="relu")
    kept = [value for value in values if not np.isnan(value)]
    assert found["count"] == len(kept)
    np.testing.assert_allclose(found["mean"], np.mean(kept) if kept else np.nan)
    if len(kept) < 2:
        assert np.isnan([found.standard_deviation, found.standard_error, found.lower, found.upper]).all()
    else:
        reach = stats.sem(kept) * stats.t.ppf((1 + confidence) / 2, len(kept) - 1)
        expected = [stats.sem(kept), np.mean(kept) - reach, np.mean(kept) + reach]
        np.testing.assert_allclose([found.standard_error, found.lower, found.upper], expected, atol=1e-12)
        np.testing.assert_allclose(found.standard_deviation, np.std(kept, ddof=1), atol=1e-12)


def test_a_difference_is_the_paired_test_on_the_repeats_that_both_have(loaded):
    linear, relu = np.array([[0.5, np.nan, 0.7, 0.9, 0.6], [0.6, 1.0, 0.75, np.nan, 0.8]])
    found = with_accuracy(loaded, linear, relu).rmt.difference(activation=("relu", "linear"))
    interval = stats.ttest_rel(relu[[0, 2, 4]], linear[[0, 2, 4]]).confidence_interval()
    assert found["count"] == 3
    np.testing.assert_allclose([found["mean"], found.lower, found.upper], [0.35 / 3, *interval])
    assert "activation" not in found.coords


def test_inner_dimensions_and_predictions_are_summarised(ds):
    xr.testing.assert_allclose(ds.rmt.summary("eigenvalues")["mean"], ds.eigenvalues.mean("repeat"))
    predicted = ds.rmt.summary("predicted_accuracy")
    np.testing.assert_array_equal(predicted["mean"], ds.predicted_accuracy)
    assert predicted.standard_error.isnull().all()


@pytest.mark.parametrize("sizes", ["all", [40, "all"]])
def test_all_the_data_is_one_draw_unless_weights_or_a_twin_vary(tmp_path, sizes):
    grid = {"n": sizes, "classes": "3+8", "p": 8, "twin": [False, True], "width": [4, "inf"]}
    ds = sweep(tmp_path / "a.zarr", data="digits", grid=grid, repeats=3, measures=["clustering"])
    whole = ds.isel(n=-1) if "n" in ds.dims else ds
    found = whole.rmt.summary()
    assert found["count"].transpose("twin", "width").values.tolist() == [[3, 1], [3, 3]]
    assert found.standard_error.isnull().transpose("twin", "width").values.tolist() == [[False, True], [False, False]]
    assert whole.rmt.difference(width=(4, "inf"))["count"].values.tolist() == [3, 3]
    assert "n=all is one draw" in whole.rmt.table().note
    if "n" in ds.dims:
        assert (ds.sel(n=40).rmt.summary()["count"] == 3).all()
    with pytest.raises(InputError, match="twin tells whether"):
        whole.sel(twin=False, drop=True).rmt.summary()


def test_a_histogram_is_numpys_and_ignores_padding(ds):
    ds.eigenvalues[{"eigen_index": slice(40, None)}] = np.nan
    ds.eigenvalues[{"repeat": 1}] = np.nan
    values = ds.eigenvalues.sel(POINT).sel(activation="relu").values
    values = values[~np.isnan(values)]
    edges = np.array([0.1, 0.2, 0.5, values.max()])
    found = ds.rmt.histogram(bins=edges).sel(POINT).sel(activation="relu")
    np.testing.assert_allclose(found, np.histogram(values, edges)[0] / len(values) / np.diff(edges))
    whole = ds.rmt.histogram(bins=7)
    np.testing.assert_allclose((whole * (whole.right - whole.left)).sum("eigenvalue"), 1)


def test_a_histogram_of_a_number_is_over_its_repeats(ds):
    ds.accuracy[{"repeat": 1}] = np.nan
    point, edges = POINT | {"activation": "relu"}, np.linspace(0.5, 1, 6)
    found = ds.rmt.histogram("accuracy", bins=edges).sel(point)
    np.testing.assert_allclose(found, np.histogram(ds.accuracy.sel(point).dropna("repeat"), edges, density=True)[0])
    np.testing.assert_allclose(found.accuracy, [0.55, 0.65, 0.75, 0.85, 0.95])
    assert ds.rmt.histogram("alignment", bins=3).dims == ("p", "mean_gap", "activation", "embedding_index", "alignment")


def test_logarithmic_bins_span_the_positive_values(ds):
    point = ds.sel(p=24, mean_gap=3, activation="linear")
    positive = point.eigenvalues.values[point.eigenvalues.values > 0]
    edges = np.geomspace(positive.min(), positive.max(), 7)
    found = point.rmt.histogram(bins=6, log=True)
    np.testing.assert_allclose(found, np.histogram(positive, edges)[0] / point.eigenvalues.size / np.diff(edges))


def test_the_largest_eigenvalue_can_be_named_anywhere(ds, ax):
    name, largest = "largest_eigenvalue", ds.eigenvalues.max("eigen_index")
    xr.testing.assert_allclose(ds.rmt.summary(name)["mean"], largest.mean("repeat"))
    gain = ds.rmt.difference(name, p=(96, 24))["mean"]
    np.testing.assert_allclose(gain, largest.diff("p").mean("repeat").squeeze())
    assert ds.rmt.table(name).header[-1] == name
    relu = ds.sel(activation="relu")
    assert relu.rmt.plot_curves(name, x="mean_gap", hue="p", ax=ax).get_ylabel() == "largest eigenvalue"
    relu.rmt.plot_heat_map(name, x="mean_gap", y="p", ax=(other := ax.figure.add_subplot()))
    np.testing.assert_allclose(other.collections[-1].get_array(), largest.sel(activation="relu").mean("repeat"))
    with pytest.raises(InputError, match="unknown variable"):
        ds.isel(eigen_index=slice(1, None)).rmt.summary(name)


@pytest.mark.parametrize("opener", [rmtsweep.open, xr.open_zarr])
def test_nothing_is_read_until_it_is_asked_for(archive, ds, opener):
    def analyse(dataset):
        return [
            dataset.rmt.summary("eigenvalues")["upper"],
            dataset.rmt.difference(activation=("relu", "linear"))["lower"],
            dataset.rmt.histogram(bins=[0, 0.5, 2]),
            dataset.rmt.histogram("largest_eigenvalue", bins=[0, 2, 100]),
            dataset.rmt.crossing("accuracy", 0.75, along="mean_gap")["standard_error"],
        ]

    def refuse(*arguments, **options):
        raise AssertionError("computed")

    lazy = opener(archive).chunk(repeat=2, eigen_index=20)
    with dask.config.set(scheduler=refuse):
        results = analyse(lazy)
    for result, expected in zip(results, analyse(ds), strict=True):
        np.testing.assert_allclose(result.values, expected.values)


def test_importing_the_analysis_registers_the_accessor_without_matplotlib(archive):
    script = (
        f"import sys, xarray, rmtsweep.analysis; ds = xarray.open_zarr({str(archive)!r});"
        "print(int(ds.rmt.summary()['count'].max().compute()), 'matplotlib' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["5", "False"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rmt: rmt.summary("acuracy"), "Did you mean 'accuracy'"),
        (lambda rmt: rmt.summary("status"), "unknown variable"),
        (lambda rmt: rmt.summary(confidence=95), "between 0 and 1"),
        (lambda rmt: rmt.difference(), "one axis and two"),
        (lambda rmt: rmt.difference(activation="ab"), "one axis and two"),
        (lambda rmt: rmt.difference(activation=("relu", "abs")), "unknown value of activation 'abs'"),
        (lambda rmt: rmt.difference(depth=(1, 2)), "unknown axis 'depth'"),
        (lambda rmt: rmt.histogram("predicted_accuracy"), "no repeats"),
        (lambda rmt: rmt.histogram(bins=[1, 0]), "ascending"),
        (lambda rmt: rmt.table(columns="n"), "unknown axis 'n'"),
        (lambda rmt: rmt.table(xr.Dataset()), "summary, difference or crossing"),
        (lambda rmt: rmt.table([]), "summary, difference or crossing"),
        (lambda rmt: rmt.table().latex(digits=-1), "digits must be"),
        (lambda rmt: rmt.histogram(bins=[0, 1], log=True), "must be positive"),
        (lambda rmt: rmt.crossing("accuracy", 0.75, along="activation"), "between two numbers"),
        (lambda rmt: rmt.crossing("accuracy", "high", along="p"), "finite number"),
        (lambda rmt: rmt.crossing("accuracy", 0.75, along="gap"), "unknown axis 'gap'"),
    ],
)
def test_bad_input_is_named(ds, call, message):
    with pytest.raises(InputError, match=message):
        call(ds.rmt)


def coin(rng):
    return rng.random()


def shaken(x, rng):
    return x @ x.T + np.diag(rng.random(len(x)))


def steady(x):
    return x @ x.T


def test_all_the_data_is_several_draws_where_a_function_of_the_users_is_random(tmp_path):
    settings = {"data": np.random.default_rng(0).standard_normal((9, 3)), "measures": ["spectrum", coin], "repeats": 4}
    for model, count in ((shaken, 4), (steady, 1)):
        path = tmp_path / model.__name__
        ds = sweep(path, model=model, **settings)
        assert len(set(ds.coin.values)) == 4
        for name, expected in (("coin", 4), ("largest_eigenvalue", count)):
            assert ds.rmt.summary(name)["count"] == rmtsweep.show(path)["means"][0][name]["count"] == expected


def namesakes(x):
    return {"largest_eigenvalue": -1.0, "best_ridge": -2.0, "best_test_error": -3.0}


def test_a_variable_of_the_users_keeps_a_name_that_a_derived_one_has(tmp_path):
    grid = {"n": 12, "p": 4, "ridge": [0.1, 1]}
    ds = sweep(tmp_path / "a", grid=grid, measures=["spectrum", "ridge", namesakes], repeats=3)
    [shown] = rmtsweep.show(tmp_path / "a")["means"]
    for name, value in namesakes(None).items():
        assert shown[name] == {"mean": value, "standard_error": 0, "count": 3} and ds.rmt.summary(name)["mean"] == value
    best = ds.rmt.best_ridge()
    assert best.best_test_error.mean() == ds.test_error.mean("repeat").min() and best.best_ridge in (0.1, 1)
    assert "−3" in rmtsweep.report(tmp_path / "a").with_name("tables").joinpath("best_test_error.md").read_text()
