"""Cases, models and sources as dimensions, and repeats that differ between points."""

import numpy as np
import pytest
from scipy import stats

from rmtsweep import InputError
from tests.support import sweep

CASES = [
    {"name": "wide", "n": 32, "p": 64, "width": 8},
    {"n": 16, "p": 8},
    {"name": "far", "n": 24, "p": 8, "model": "distance_kernel"},
    {"name": "plain", "n": 16, "p": 8, "model": "sample_covariance"},
    {"name": "near", "n": 12, "p": 8, "model": "distance_kernel"},
]
LABELS = ["wide", "n=16 p=8", "far", "plain", "near"]
GAP = "$‖μ_{1} − μ_{2}‖$ = 6"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    path = tmp_path_factory.mktemp("shapes") / "a.zarr"
    return sweep(path, cases=CASES, grid={"mean_gap": [0, 6]}, repeats=3, measures=["spectrum", "clustering"])


def points(ax, label):
    return next(one for one in ax.lines if one.get_label() == label).get_xydata().T


def test_cases_keep_their_order_and_a_table_says_what_they_are(cases, ax):
    table = cases.rmt.table(columns="mean_gap")
    assert [row[0] for row in table.rows] == LABELS
    assert table.rows[3][1:] == ["–", "–"]
    assert "far has model=distance_kernel, n=24, p=8." in table.note
    assert cases.rmt.table(columns="case").header[1:] == LABELS
    cases.rmt.plot_curves(x="case", hue="mean_gap", ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == LABELS
    np.testing.assert_allclose(points(ax, GAP)[1], cases.accuracy.sel(mean_gap=6).mean("repeat"))


def test_one_case_is_named_with_its_own_settings_once(cases):
    note = cases.sel(case="n=16 p=8").rmt.table().note
    assert note.count("n=16") == 1 and "model=random_features" in note
    note = cases.sel(case="far").rmt.table().note
    assert note.endswith("At far, data=gmm, model=distance_kernel, seed=0, n=24, p=8.")


def test_a_parameter_of_the_cases_goes_along_x_and_by_colour(cases, ax):
    means = cases.accuracy.sel(mean_gap=6).mean("repeat")
    cases.sel(mean_gap=6).rmt.plot_curves(x="n", hue="model", ax=ax)
    np.testing.assert_allclose(points(ax, "model = distance_kernel"), [[12, 24], means.sel(case=["near", "far"])])
    np.testing.assert_allclose(points(ax, "model = random_features"), [[16, 32], means.sel(case=["n=16 p=8", "wide"])])
    other = cases.isel(case=[1, 0]).rmt.plot_curves(x="width", hue="mean_gap", ax=ax.figure.add_subplot())
    np.testing.assert_allclose(points(other, GAP)[1], means.sel(case=["wide", "n=16 p=8"]))
    assert [label.get_text() for label in other.get_xticklabels()] == ["8", "∞"]


def test_such_a_parameter_serves_wherever_an_axis_is_named(cases, ax):
    kernels = cases.drop_sel(case="plain")
    means = kernels.accuracy.mean("repeat").swap_dims(case="n").sortby("n")
    kernels.rmt.plot_heat_map(x="mean_gap", y="n", ax=ax)
    np.testing.assert_allclose(ax.collections[-1].get_array(), means)
    np.testing.assert_allclose(kernels.rmt.difference(n=(32, 12))["mean"], means.sel(n=32) - means.sel(n=12))
    assert kernels.rmt.table(columns="n").header == ["mean_gap", "n=32", "n=16", "n=24", "n=12"]
    first, second = means.sel(mean_gap=0).values[:2]
    found = kernels.rmt.crossing("accuracy", (first + second) / 2, along="n")
    assert found["mean"].sel(mean_gap=0) == pytest.approx(14)
    other = kernels.sel(mean_gap=6).rmt.plot_spectrum(hue="case", ax=ax.figure.add_subplot())
    assert other.get_legend_handles_labels()[1][0] == "wide"


def test_two_cases_at_one_value_are_never_mixed(cases, ax):
    with pytest.raises(InputError, match="'n=16 p=8' and 'plain' both have n=16"):
        cases.rmt.plot_curves(x="n", hue="mean_gap", ax=ax)


def test_models_are_paired_and_each_knows_whether_it_is_one_draw(tmp_path):
    grid = {"classes": "3+8", "p": 8, "width": 16}
    models = ["random_features", "distance_kernel"]
    ds = sweep(tmp_path / "a", data=["digits", "gmm"], model=models, grid=grid, repeats=3, measures=["clustering"])
    assert ds.rmt.summary()["count"].values.tolist() == [[3, 1], [3, 3]]
    gain = ds.rmt.difference(model=models).sel(data="gmm")
    assert gain.standard_error == pytest.approx(stats.sem(-ds.accuracy.sel(data="gmm").diff("model").values[0]))
    table = ds.rmt.table(columns="model")
    assert [row[0] for row in table.rows] == ["digits", "gmm"]
    assert "data=gmm" in ds.sel(data="gmm").rmt.table().note


def test_under_until_each_point_has_its_own_count(tmp_path):
    repeats = {"until": "accuracy", "error": 0.005, "min": 4, "max": 250}
    ds = sweep(tmp_path / "a", grid={"n": 16, "p": 8, "mean_gap": [2, 20]}, repeats=repeats, measures=["clustering"])
    counts = ds.accuracy.count("repeat").values.tolist()
    assert counts[0] > counts[1]
    assert [row[1].split()[-1] for row in ds.rmt.table().rows] == [f"({count})" for count in counts]
    np.testing.assert_allclose(ds.rmt.summary().standard_error, stats.sem(ds.accuracy, axis=1, nan_policy="omit"))
