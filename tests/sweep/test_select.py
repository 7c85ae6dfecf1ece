"""Copying a part of an archive, and naming a value of an axis."""

import os

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from rmtsweep.trial import worker
from tests.archive.support import command, files, results, run
from tests.support import sweep

WHOLE = [
    "cases=[{n:8,p:4},{name:wide,n:10,ratio:2}]",
    "model=[random_features,distance_kernel]",
    "grid.mean_gap={linspace:[0,4,4]}",
    "grid.width=[6,inf]",
    "measures=[spectrum,clustering,distances]",
    "repeats=3",
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("select") / "a.zarr", *WHOLE)


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["repeats=2", "measures=[spectrum]"],
        ["grid.mean_gap=[0,4]", "grid.width=inf"],
        ["grid.mean_gap={linspace:[0,4,2]}", "grid.width=[6]"],
        ["cases=[{n:8,p:4}]"],
        ["model=[random_features]", "cases=[{n:8,p:4}]", "measures=distances"],
    ],
    ids=" ".join,
)
def test_a_part_equals_the_direct_run_of_it(words, whole, cli, tmp_path, monkeypatch):
    before, direct = files(whole), run(tmp_path / "direct.zarr", *WHOLE, *words)
    monkeypatch.delattr(worker, "evaluate")
    assert cli("select", whole, *words, "-o", "b.zarr").code == 0
    found, expected = results(tmp_path / "b.zarr"), results(direct)
    # The parameters of a model or a case that was left out stay as coordinates.
    assert {name for name in found | expected if found.get(name) != expected.get(name)} <= {"bandwidth", "profile", "p"}
    np.testing.assert_array_equal(rmtsweep.open("b.zarr").p, rmtsweep.open(direct).p)
    assert cli("verify", "b.zarr").code == cli(*command("b.zarr")).code == 0
    assert files(whole) == before


@pytest.mark.parametrize("word", ["cases=[wide]", "cases=[{n:10}]", "grid.n=10", "grid.p=null grid.ratio=2"])
def test_a_case_is_named_by_its_label_or_its_values_and_the_copy_grows(word, whole, tmp_path):
    part = rmtsweep.select(whole, *word.split(), "model=distance_kernel", "grid.mean_gap=4/3", output=tmp_path / "b")
    assert part.accuracy.dims == ("case", "width", "repeat") and part.case == "wide"
    expected = rmtsweep.open(whole).sel(case=["wide"], model="distance_kernel", mean_gap=4 / 3)
    np.testing.assert_array_equal(part.eigenvalues, expected.eigenvalues)
    assert (sweep(tmp_path / "b", repeats=4).status == 1).all() and rmtsweep.verify(tmp_path / "b", recompute=4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["grid.mean_gap=1"], "unknown value of mean_gap"),
        (["grid.mean_gaps=0"], "Did you mean 'mean_gap'"),
        (["cases=[wid]"], "Did you mean 'wide'"),
        (["grid.n=8", "grid.ratio=2"], "no case"),
        (["repeats=4"], "has 3 repeats"),
        (["measures=[bayes]"], "unknown measure in this archive"),
        (["data=digits"], "unknown data in this archive"),
        (["seed=1"], "a part is named by"),
        (["repeats=0"], "was ever asked for"),
    ],
)
def test_what_the_archive_lacks_is_refused(words, cause, whole, cli):
    result = cli("select", whole, *words, "-o", "b.zarr")
    assert result.code == 2 and cause in result.err and not os.listdir()


def test_no_archive_is_overwritten_and_no_damage_copied(cli, tmp_path):
    path = run(tmp_path / "a.zarr", "grid.n=8", "grid.p=4", "repeats=2")
    assert "exists already" in cli("select", path, "-o", path).err
    (path / "accuracy/c.0").unlink()
    assert "damaged in clustering" in cli("select", path, "-o", "b.zarr").err
    assert cli("select", path, "measures=spectrum", "-o", "b.zarr").code == 0


SMALL = {"n": 6, "p": 3}


@pytest.mark.parametrize(
    "values", [np.linspace(0, 4, 4), np.linspace(0, 1, 11), [0.1 + 0.2, 4 / 3, np.sqrt(2)], np.geomspace(1e-9, 1e9, 8)]
)
def test_sel_finds_a_value_by_the_number_that_was_passed(values, tmp_path):
    asked = sweep(tmp_path / "a", grid=SMALL | {"mean_gap": values}, measures="spectrum", repeats=1)
    for dataset in (asked, rmtsweep.open(tmp_path / "a").isel(repeat=0).compute()):
        for position, value in enumerate(values):
            xr.testing.assert_identical(dataset.sel(mean_gap=value), dataset.isel(mean_gap=position))
        assert dataset.sel(mean_gap=values).sizes["mean_gap"] == len(values)
        assert dataset.sel(mean_gap=slice(values[1], values[2])).sizes["mean_gap"] == 2
        with pytest.raises(KeyError):
            dataset.sel(mean_gap=values[1] * (1 + 1e-9))
    # It still aligns with an index of xarray's own.
    assert (asked.eigenvalues - xr.open_zarr(tmp_path / "a").eigenvalues[1:] == 0).all()


@pytest.mark.parametrize(
    ("first", "second"), [([0.3], [0.1 + 0.2]), ([0.1 + 0.2], [0.3]), (np.array([4 / 3]), [4 / 3])]
)
def test_numbers_that_differ_by_rounding_are_one_value(first, second, cli, tmp_path):
    sweep("a.zarr", grid=SMALL | {"mean_gap": first}, repeats=1)
    before = files(tmp_path)
    sweep("a.zarr", grid=SMALL | {"mean_gap": second}, repeats=1)
    assert files(tmp_path) == before
    with pytest.raises(rmtsweep.InputError, match="duplicate value"):
        sweep("b.zarr", grid={"mean_gap": [*rmtsweep.open("a.zarr").mean_gap.values.tolist(), *second]})


def test_a_merge_makes_no_two_values_of_one(cli):
    for name, values in {"a": np.array([4 / 3]), "b": [4 / 3]}.items():
        sweep(name, grid=SMALL | {"mean_gap": values}, repeats=1)
    assert "the last digits of mean_gap" in cli("merge", "a", "b", "-o", "c").err
