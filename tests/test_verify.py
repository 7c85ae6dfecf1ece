from dataclasses import replace

import numpy as np
import pytest

import rmtsweep
from rmtsweep.core.grid import Grid
from tests.archive.support import KERNEL, SMALL, files, forge, run
from tests.support import sweep

MINE = "def moment(eigenvalues, power=2):\n    return (eigenvalues**power).mean()\n"


@pytest.fixture
def archive(tmp_path):
    return run(tmp_path / "a.zarr", *KERNEL, "grid.n=[8,12]")


def test_a_sound_archive_agrees_and_is_not_written(cli, archive, tmp_path):
    run(archive, "grid.n=16", "grid.embedding=2", "repeats=1", "measures=[clustering,eigenvectors,theory]")
    before = files(tmp_path)
    assert "is intact: 11 results" in cli("verify", archive).out
    for asked, count in ((2, 2), (100, 5)):
        result = cli("verify", archive, "--recompute", asked)
        assert result.code == 0 and f"Computed {count} trials again: {count} agree, 0 differ" in result.out
    assert files(tmp_path) == before


def test_an_archive_without_repeats_is_recomputed(cli):
    run("a.zarr", "model=sample_covariance", "grid.n=[16,32]", "grid.p=8", "repeats=0", "measures=[theory]")
    assert "2 agree" in cli("verify", "a.zarr", "--recompute", 5).out


def scaling(**factors):
    def change(measure, cells):
        for name in factors.keys() & cells.values.keys():
            cells.values[name][2] *= factors[name]

    return change


def lenient(manifest):
    measures = {
        name: replace(stored, variables=tuple(replace(one, tolerance=1e9, tippable=True) for one in stored.variables))
        for name, stored in manifest.measures.items()
    }
    return replace(manifest, measures=measures)


@pytest.mark.parametrize(("name", "measure"), [("eigenvalues", "spectrum"), ("accuracy", "clustering")])
def test_changed_numbers_under_valid_digests_are_found(name, measure, cli, archive):
    forge(archive, lenient, scaling(**{name: 1 - 1e-7}))
    assert cli("verify", archive).code == 0
    result = cli("verify", archive, "--recompute", 4)
    assert result.code == 1
    assert f"{measure} differs at n=12 repeat=0\nComputed 4 trials again: 3 agree, 1 differ" in result.out


def relabelled(manifest):
    """The numbers are shown as those of mean_gap=0."""
    grid = Grid(manifest.grid.values | {"mean_gap": (0.0,)}, manifest.grid.axes)
    return replace(manifest, grid=grid, requests=(replace(manifest.requests[0], grid=grid),))


@pytest.mark.parametrize("change", [relabelled, lambda held: replace(held, automatic={"embedding": 2})])
def test_numbers_under_false_labels_are_found(change, cli, archive):
    forge(archive, change)
    result = cli("verify", archive, "--recompute", 4)
    assert result.code == 1 and "0 agree, 4 differ" in result.out


def test_last_bits_agree_and_another_clustering_does_not(cli, archive):
    forge(archive, cells=scaling(eigenvalues=1 + 1e-13, top_eigenvalues=1 + 1e-13))
    assert rmtsweep.verify(archive, recompute=4).trials == {"agree": 4}
    forge(archive, cells=scaling(accuracy=0.9))
    result = cli("verify", archive, "--recompute", 4)
    assert result.code == 1 and "clustering differs at n=12 repeat=0" in result.out


@pytest.mark.parametrize(
    ("accuracy", "ari", "verdict"), [(1, 1, "tipped"), (2 / 3, -0.5, "tipped"), (1, -0.5, "differ")]
)
def test_only_a_real_near_tie_passes(accuracy, ari, verdict, tmp_path):
    """Three samples evenly on a line have two best partitions, and one of them is the classes."""
    data, path = (np.array([[-1.0, -1], [0, 0], [1, 1]]), [0, 0, 1]), tmp_path / "a.zarr"
    own = sweep(path, "grid.activation=linear", data=data, measures="clustering", repeats=1).accuracy.item()

    def tip(measure, cells):
        cells.values["top_eigenvalues"] *= 1 + 1e-13
        cells.values["accuracy"][0], cells.values["ari"][0] = accuracy, ari

    forge(path, cells=tip)
    found = rmtsweep.verify(path, recompute=1, data=data)
    assert found.trials == {"agree" if verdict == "tipped" and accuracy == own else verdict: 1}
    assert found.sound == (verdict == "tipped")


def test_data_is_supplied_again_and_must_match(cli, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(12, 4)), np.arange(12) % 2
    np.savez("data.npz", X=x, y=y)
    np.savez("other.npz", X=x + np.eye(12, 4), y=y)
    run("a.zarr", "data=file", "data.path=data.npz", "grid.n=[8,all]", "repeats=2")
    assert cli("verify", "a.zarr", "--recompute", 4).code == 0
    (tmp_path / "data.npz").rename("moved.npz")
    assert cli("verify", "a.zarr").code == 0
    missing = cli("verify", "a.zarr", "--recompute", 4)
    assert missing.code == 2 and "data.npz" in missing.err
    other = cli("verify", "a.zarr", "--recompute", 4, "data.path=other.npz")
    assert other.code == 2 and "the contents of the data" in other.err
    assert "4 agree" in cli("verify", "a.zarr", "--recompute", 4, "data.path=moved.npz").out


def test_functions_are_supplied_again_and_must_match(cli, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "other.py").write_text(MINE.replace("mean", "sum"))
    (tmp_path / "study.yaml").write_text("measures: [mine.py:moment]\ngrid: {n: 6, p: 3, power: [2, 3]}\nrepeats: 1\n")
    run("a.zarr", "study.yaml")
    missing = cli("verify", "a.zarr", "--recompute", 2)
    assert missing.code == 2 and "functions=FILE.py:moment" in missing.err
    other = cli("verify", "a.zarr", "--recompute", 2, "functions=other.py:moment")
    assert other.code == 1 and "Skipped moment: its definition has changed" in other.out
    for supplied in ("functions=mine.py:moment", "study.yaml"):
        assert "2 agree" in cli("verify", "a.zarr", "--recompute", 2, supplied).out


def test_bad_input_is_refused(cli):
    run("a.zarr", *SMALL, "grid.n=6", "repeats=1")
    for words in (["absent.zarr"], ["a.zarr", "--recompute", -1], ["a.zarr", "--recompute", 1, "seed=1"]):
        assert cli("verify", *words).code == 2
