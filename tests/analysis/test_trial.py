import numpy as np
import pytest
import xarray as xr

import rmtsweep
from rmtsweep import InputError
from tests import reference
from tests.support import sweep


def assert_spectrum_is_stored(trial, point):
    stored = point.eigenvalues.sel(repeat=trial.repeat.item()).dropna("eigen_index")
    np.testing.assert_allclose(np.linalg.eigvalsh(trial.matrix)[::-1], stored, atol=1e-10)


@pytest.mark.parametrize("opener", [rmtsweep.open, xr.open_zarr])
def test_a_trial_is_the_one_that_was_measured(archive, opener):
    point = opener(archive).sel(p=96, mean_gap=3, activation="relu")
    trial = point.rmt.trial(repeat=3)
    x = trial.x.values
    assert x.shape == (48, 96)
    np.testing.assert_allclose(trial.matrix, reference.centre(reference.kernel("relu", x @ x.T)), atol=1e-10)
    np.testing.assert_array_equal(trial.labels, point.labels.sel(repeat=3))
    assert_spectrum_is_stored(trial, point)
    xr.testing.assert_identical(point.sel(repeat=3).rmt.trial(), trial)


@pytest.mark.parametrize(
    ("settings", "selection"),
    [
        ({"grid": {"n": [12, 20], "ratio": [0.5, 2], "width_ratio": [0.5, 3]}}, {"n": 1, "ratio": 0, "width_ratio": 1}),
        ({"model": "sample_covariance", "grid": {"n": 6, "p": [9, 12]}}, {"p": 0}),
        (
            {"data": "digits", "grid": {"n": [10, "all"], "classes": "3+8", "width": [5, "inf"], "embedding": [1, 2]}},
            {"n": 1, "width": 0, "embedding": 1},
        ),
    ],
)
def test_derived_sizes_and_words_are_rebuilt(tmp_path, settings, selection):
    point = sweep(tmp_path / "a.zarr", repeats=2, measures=["spectrum"], **settings).isel(selection)
    assert_spectrum_is_stored(point.rmt.trial(repeat=1), point)


def test_a_trial_needs_one_point_and_one_repeat(ds):
    with pytest.raises(InputError, match="select one value of mean_gap, activation"):
        ds.sel(p=24).rmt.trial(repeat=0)
    with pytest.raises(InputError, match="repeat"):
        ds.isel(p=0, mean_gap=0, activation=0).rmt.trial()
    with pytest.raises(InputError, match="drop=True"):
        ds.isel(p=0, mean_gap=0, activation=0, drop=True).rmt.trial(repeat=0)


def test_a_function_is_supplied_again_and_checked(tmp_path):
    def cube(t):
        return t**3

    def trace(matrix):
        return matrix.trace()

    grid = {"n": 12, "p": 6, "width": 20, "activation": [cube, "relu"]}
    ds = sweep(tmp_path / "a.zarr", grid=grid, repeats=1, measures=["spectrum", trace])
    own = ds.sel(activation="cube")
    with pytest.raises(InputError, match="supply it again"):
        own.rmt.trial()
    with pytest.raises(InputError, match="code of your function cube"):
        own.rmt.trial(functions={"cube": lambda t: t**5})
    assert_spectrum_is_stored(own.rmt.trial(functions=[cube]), own)
    assert_spectrum_is_stored(ds.sel(activation="relu").rmt.trial(), ds.sel(activation="relu"))


def test_moved_data_is_supplied_again_and_checked(tmp_path):
    x, y = np.random.default_rng(0).standard_normal((30, 4)), np.arange(30) % 2
    np.savez(tmp_path / "data.npz", X=x, y=y)
    np.savez(tmp_path / "other.npz", X=x + np.eye(30, 4), y=y)
    ds = sweep(tmp_path / "a.zarr", data={"name": "file", "path": tmp_path / "data.npz"}, grid={"n": 10}, repeats=1)
    assert_spectrum_is_stored(ds.rmt.trial(), ds)
    moved = (tmp_path / "data.npz").rename(tmp_path / "moved.npz")
    assert_spectrum_is_stored(ds.rmt.trial(f"data.path={moved}"), ds)
    with pytest.raises(InputError, match="contents of the data"):
        ds.rmt.trial(f"data.path={tmp_path / 'other.npz'}")
