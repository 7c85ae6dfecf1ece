"""Measures that return a Series or a DataArray, whose coordinates become the archive's."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rmtsweep
from tests.archive.test_machine import check_in_this_process
from tests.support import assert_same_bits, sweep

Z = np.geomspace(0.1, 10, 41)


@pytest.fixture(autouse=True)
def quick(cli, monkeypatch):
    check_in_this_process(monkeypatch)


def transform(eigenvalues, ratio):
    """The Stieltjes transform at −z, and that of the Marčenko–Pastur law."""
    z, b = pd.Index(Z, name="z"), 1 - ratio + Z
    return {
        "stieltjes": pd.Series((1 / (eigenvalues + Z[:, None])).mean(axis=1), z),
        "predicted_stieltjes": pd.Series((np.sqrt(b**2 + 4 * ratio * Z) - b) / (2 * ratio * Z), z),
    }


def test_a_curve_keeps_its_coordinate_and_is_shown(cli):
    grid = {"n": 200, "ratio": [0.5, 2]}
    ds = sweep("a", model="sample_covariance", grid=grid, measures=["spectrum", transform], repeats=3)
    assert ds.stieltjes.dims == ("ratio", "repeat", "z") and ds.z.values.tolist() == Z.tolist()
    np.testing.assert_allclose(ds.stieltjes.sel(z=1.0), (1 / (ds.eigenvalues + 1)).mean("eigen_index"))
    np.testing.assert_allclose(ds.stieltjes, ds.predicted_stieltjes, rtol=0.05)
    assert_same_bits(xr.open_zarr("a").load(), ds)

    means = ds.stieltjes.mean("repeat")
    shown = rmtsweep.show("a")
    assert shown["inner_values"] == {"z": Z.tolist()}
    np.testing.assert_allclose([[one["mean"] for one in row["stieltjes"]] for row in shown["means"]], means)
    text = cli("show", "a").out
    [row] = [line.split() for line in text.splitlines() if line.split()[:1] == ["1"]]
    assert (
        float(row[1]) == pytest.approx(means.sel(ratio=0.5, z=1.0).item(), abs=1e-3)
        and "21 of the 41 values of z" in text
    )
    assert ds.rmt.table("stieltjes", columns="ratio").header[0] == "z"
    line = ds.rmt.plot_curves("stieltjes", x="z", hue="ratio").lines[0]
    np.testing.assert_allclose(line.get_xydata().T, [Z, means.sel(ratio=0.5)])


def by_class(x, labels, most=2):
    powers, classes = np.arange(1, most + 1), ["first", "second"]
    sums = [[(x[labels == label] ** power).sum() for power in powers] for label in (0, 1)]
    return xr.DataArray(sums, {"group": classes, "power": powers})


def test_two_dimensions_grow_and_are_selected_merged_and_verified(cli):
    def run(output, most):
        return sweep(output, grid={"n": 6, "p": 3, "most": most}, measures=by_class, repeats=2)

    run("a", 2), run("a", [2, 3]), run("b", [3]), run("c", [2])
    fresh = run("fresh", [2, 3])
    assert_same_bits(rmtsweep.open("a").load(), fresh)
    assert_same_bits(rmtsweep.merge("c", "b", output="both").load(), fresh)
    assert fresh.by_class.isnull().equals(((fresh.most == 2) & (fresh.power == 3)).broadcast_like(fresh.by_class))
    part = rmtsweep.select("a", grid={"most": 3}, output="part").by_class.sel(group="second", power=3)
    assert part.equals(fresh.by_class.sel(most=3, group="second", power=3))
    assert rmtsweep.verify("a", functions=by_class, recompute=2).trials == {"agree": 2}
    [row] = [line.split() for line in cli("show", "a").out.splitlines() if line.split()[:2] == ["3", "second"]]
    assert float(row[5]) == pytest.approx(fresh.by_class.sel(most=3, group="second", power=2).mean().item(), abs=0.06)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (lambda n: pd.Series([1, 2], pd.Index([1, n], name="z")), "z has 4 in one result where another has 6"),
        (lambda n: pd.Series([1, 2], pd.Index([1, 2], name="n")), "keeps the name 'n' for itself"),
        (lambda n: pd.Series([1, 2], pd.Index([1j, 2j], name="z")), "finite real numbers or text"),
        (lambda n: pd.Series([1, 2], pd.Index([1, 1], name="z")), "must be distinct"),
        (lambda n: pd.Series([1, 2], pd.Index([1, 2], name="../z")), "must be a name"),
        (lambda n: xr.DataArray(np.ones((2, 2))), "each with a name of its own"),
        (lambda n: xr.DataArray(np.ones((2, 2, 2)), dims=list("abc")), "one or two dimensions"),
    ],
)
def test_coordinates_that_cannot_be_stored_are_refused(result, cause, tmp_path):
    with pytest.raises(rmtsweep.InputError, match=cause):
        sweep("a", grid={"n": [4, 6], "p": 2}, measures="mine", functions={"mine": result})
    assert not (tmp_path / "a").exists()


def test_coordinates_that_follow_the_draw_fail_their_trials():
    def drawn(x):
        return pd.Series([1, 2], pd.Index([10, x[0, 0]], name="z"))

    with pytest.warns(UserWarning, match="other values of z"):
        assert sweep("a", grid={"n": 4, "p": 2}, measures=drawn, repeats=3).status.values.tolist() == [1, 2, 2]


def test_a_series_without_labels_is_a_vector_that_a_histogram_pools():
    def gaps(eigenvalues):
        return pd.Series(-np.diff(eigenvalues))

    ds = sweep("a", grid={"n": [6, 9], "p": 4}, measures=gaps, repeats=3)
    edges, values = np.linspace(0, 5, 11), ds.gaps.sel(n=6).dropna("gaps_index").values
    found = ds.rmt.histogram("gaps", bins=edges)
    assert found.dims == ("n", "gaps")
    np.testing.assert_allclose(found.sel(n=6), np.histogram(values, edges, density=True)[0])
