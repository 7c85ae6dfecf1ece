"""An archive whose measure `ridge` is asked for at one path after another."""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rmtsweep
from rmtsweep.core.errors import InputError
from rmtsweep.learning import ridge as measure
from tests.support import sweep

SIZES, PATH, REPEATS = [8, 12], [0.0, 0.1, 0.3, 2.0], 3
SCORED = ["train_error", "test_error", "test_accuracy"]


def learn(path, ridge, n=SIZES, repeats=REPEATS, **more):
    grid = {"n": n, "p": 5, "width": 9, "ridge": ridge}
    return sweep(path, grid=grid, repeats=repeats, **{"measures": ["spectrum", "ridge"]} | more)


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("direct") / "a.zarr", PATH, repeats=40)


def assert_holds(path, direct, asked):
    """All that an archive holds is right, it holds all that was asked, and nothing is left to do."""
    held = rmtsweep.open(path).load()
    expected = direct.sel(n=held.n, ridge=held.ridge, repeat=held.repeat)
    for name in SCORED:
        np.testing.assert_array_equal(held[name], expected[name].where(held.ridge_computed == 1))
    for ridge, n, repeats in asked:
        part = held.sel(ridge=ridge, n=n, repeat=range(repeats))
        assert part.test_error.notnull().all() and (part.status == 1).all()
    assert rmtsweep.verify(path)
    xr.testing.assert_equal(xr.open_zarr(path).test_error.load(), held.test_error)


@pytest.fixture
def solved(monkeypatch):
    """A list with an entry for each trial whose regression is set up. A number in it stops the run after so many."""
    trials, original = [], measure._regression

    def counted(problems):
        for _ in problems:
            if trials[:1] == [len(trials) - 1]:
                raise KeyboardInterrupt
            trials.append(None)
        return original(problems)

    monkeypatch.setattr(measure, "_regression", counted)
    return trials


def subsets(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True).map(sorted)


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.tuples(subsets(PATH), subsets(SIZES), st.integers(1, REPEATS)), min_size=2, max_size=3))
def test_any_runs_or_their_merge_hold_what_one_run_gives(direct, asked):
    with tempfile.TemporaryDirectory() as folder:
        grown, apart = Path(folder, "grown.zarr"), [Path(folder, f"{index}.zarr") for index in range(len(asked))]
        for (ridge, n, repeats), alone in zip(asked, apart, strict=True):
            returned = learn(grown, ridge, n, repeats)
            xr.testing.assert_equal(returned[SCORED], learn(alone, ridge, n, repeats)[SCORED])
        assert_holds(grown, direct, asked)
        rmtsweep.merge(apart, output=Path(folder, "merged.zarr"))
        assert_holds(Path(folder, "merged.zarr"), direct, asked)


def test_only_trials_that_lack_a_value_are_computed(tmp_path, direct, solved):
    path = tmp_path / "a.zarr"
    learn(path, [0.1, 0.3])
    assert learn(path, 0.1 + 0.2).ridge.values.tolist() == [0.3] and len(solved) == 6
    learn(path, [2.0], n=[8], repeats=2)
    assert len(solved) == 8
    # The coordinate has this value already, so the archive grows in place.
    layout = path.stat().st_ino
    learn(path, [0.3, 2.0])
    assert len(solved) == 12 and path.stat().st_ino == layout
    assert_holds(path, direct, [([0.1, 0.3, 2.0], SIZES, REPEATS)])
    assert rmtsweep.open(path).test_error.sel(ridge=0.1 + 0.2).notnull().all()


@pytest.mark.parametrize("in_place", [False, True])
def test_a_run_that_is_cut_short_keeps_the_old_values(tmp_path, direct, solved, in_place):
    path = tmp_path / "a.zarr"
    learn(path, [0.1])
    if in_place:
        learn(path, [2.0], n=[8], repeats=1)
    solved[:] = [0]
    with pytest.raises(KeyboardInterrupt):
        learn(path, [0.1, 2.0])
    held = rmtsweep.open(path)
    assert held.test_error.sel(ridge=0.1).notnull().all() and (held.status == 0).sum() == 6 - in_place
    assert rmtsweep.verify(path)
    rmtsweep.select(path, "grid.ridge=0.1", output=tmp_path / "old.zarr")
    assert_holds(tmp_path / "old.zarr", direct, [([0.1], SIZES, REPEATS)])
    solved.clear()
    sweep(path)
    assert_holds(path, direct, [([0.1, 2.0], SIZES, REPEATS)])


def test_a_trial_that_fails_keeps_the_old_values(tmp_path, direct, monkeypatch):
    path = tmp_path / "a.zarr"
    learn(path, [0.1])
    with monkeypatch.context() as broken:
        broken.setattr(measure, "_regression", lambda *_: 1 / 0)
        with pytest.warns(UserWarning, match="some trials failed"):
            learn(path, [2.0])
    assert rmtsweep.open(path).test_error.sel(ridge=0.1).notnull().all() and rmtsweep.verify(path)
    sweep(path)
    assert_holds(path, direct, [([0.1, 2.0], SIZES, REPEATS)])


def test_values_are_reused_selected_and_computed_again(tmp_path, direct, solved):
    first = tmp_path / "a.zarr"
    learn(first, [0.1, 0.3])
    learn(first, [2.0], n=[8])
    assert rmtsweep.verify(first, recompute=6).trials == {"agree": 6}
    solved.clear()
    assert learn(tmp_path / "b.zarr", [0.3, 2.0], reuse=first).ridge.values.tolist() == [0.3, 2.0] and len(solved) == 3
    assert_holds(tmp_path / "b.zarr", direct, [([0.3, 2.0], SIZES, REPEATS)])
    part = rmtsweep.select(first, "grid.ridge=[2]", output=tmp_path / "c.zarr")
    assert part.ridge.values.tolist() == [2.0] and part.test_error.notnull().sum() == 3
    assert sweep(tmp_path / "c.zarr", repeats=4).test_error.shape == (1, 4, 1)
    assert "ridge" not in rmtsweep.select(first, "measures=[spectrum]", output=tmp_path / "d.zarr").variables
    with pytest.raises(InputError, match="value of ridge"):
        rmtsweep.select(first, "grid.ridge=7", output=tmp_path / "e.zarr")


def test_archives_that_disagree_at_a_common_value_are_not_merged(tmp_path, monkeypatch):
    learn(tmp_path / "a.zarr", [0.1, 0.3])
    monkeypatch.setattr(measure, "has_intercept", lambda setting: False)
    learn(tmp_path / "b.zarr", [0.3, 2.0])
    with pytest.raises(InputError, match="disagrees with an archive before it on ridge"):
        rmtsweep.merge(tmp_path / "a.zarr", tmp_path / "b.zarr", output=tmp_path / "c.zarr")
    assert rmtsweep.verify(tmp_path / "a.zarr", recompute=2).trials == {"differ": 2}


def test_the_measure_is_added_in_place_and_adds_no_axis(tmp_path):
    path = tmp_path / "a.zarr"
    before = sweep(path, "grid.n=[8,12]", "repeats=2")
    layout = path.stat().st_ino
    after = sweep(path, "measures=[spectrum,ridge]", "grid.target=linear", "grid.n_test=20", "grid.ridge=[1,2]")
    assert path.stat().st_ino == layout and after.test_error.dims == ("n", "repeat", "ridge")
    np.testing.assert_array_equal(after.spectrum_digest, before.spectrum_digest)
    sweep(path, "measures=[spectrum]", "repeats=3")
    assert rmtsweep.open(path).eigenvalues.dims == before.eigenvalues.dims


def test_damage_is_found_and_healed(tmp_path, direct):
    path = tmp_path / "a.zarr"
    learn(path, PATH)
    shutil.rmtree(path / "ridge_computed")
    assert not rmtsweep.verify(path)
    sweep(path)
    assert_holds(path, direct, [(PATH, SIZES, REPEATS)])


def test_until_meets_its_error_at_every_value_whatever_was_there_before(tmp_path, direct):
    rule = {"until": "test_accuracy", "error": 0.03, "max": 40}
    fresh = learn(tmp_path / "a.zarr", [0.1, 2.0], repeats=rule).test_accuracy
    assert (fresh.std("repeat", ddof=1) / np.sqrt(fresh.count("repeat")) <= 0.03).all() and fresh.sizes["repeat"] > 10
    learn(tmp_path / "b.zarr", [0.1], repeats=40)
    grown = learn(tmp_path / "b.zarr", [0.1, 2.0], repeats=rule).test_accuracy
    xr.testing.assert_equal(grown.sel(ridge=2.0), fresh.sel(ridge=2.0))
    assert_holds(tmp_path / "b.zarr", direct, [([0.1], SIZES, 40)])


def test_the_csv_and_the_summary_have_every_value(tmp_path, direct):
    learn(tmp_path / "a.zarr", PATH)
    with rmtsweep.export(tmp_path / "a.zarr", tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(SIZES) * REPEATS * len(PATH)
    for row in rows:
        assert float(row["test_error"]) == direct.test_error.sel(
            {key: float(row[key]) for key in ("n", "repeat", "ridge")}
        )
    shown = rmtsweep.show(tmp_path / "a.zarr")
    means = [[one["mean"] for one in row["test_error"]] for row in shown["means"]]
    assert shown["inner_values"] == {"ridge": PATH}
    np.testing.assert_allclose(means, direct.test_error.isel(repeat=slice(REPEATS)).mean("repeat"))
