import json
import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from rmtsweep.core.grid import Grid
from rmtsweep.sweep import manifest
from tests.archive import plain
from tests.archive.support import KERNEL, SMALL, command, files, forge, load, provenance, results, run
from tests.support import assert_same_bits

pytestmark = pytest.mark.usefixtures("small_chunks", "no_fsync")

MINE = """
import numpy as np

def bent(t, knee=0.5):
    return np.maximum(t, knee * t)

def moment(eigenvalues, power=2):
    return np.mean(eigenvalues**power)
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    x = np.random.default_rng(0).normal(size=(12, 4))
    np.savez("data.npz", X=x, y=np.arange(12) % 2)
    np.savez("other.npz", X=x + np.eye(12, 4), y=np.arange(12) % 2)
    return tmp_path / "a.zarr"


STORED = ["data=file", "data.path=data.npz", "repeats=2"]
EIGHT = [*KERNEL, "grid.n=8"]
# What is run first, what is added, and the number of cells that this computes.
GROWTHS = {
    "mid-axis": ([*KERNEL, "grid.n=[8,12]"], ["grid.n=[12,10,8]"], 4),
    "longer spectra": (EIGHT, ["grid.n=[8,70]"], 4),
    "text axis": ([*EIGHT, "grid.activation=[relu,abs]"], ["grid.activation=[relu,linear,abs]"], 4),
    "repeats": (EIGHT, ["repeats=5"], 6),
    "fixed to axis": ([*KERNEL, "grid.n=[8,12]"], ["grid.mean_gap=[0.5,3]"], 8),
    "default to axis": (EIGHT, ["grid.width=[inf,6]", "grid.twin=[true,false]"], 12),
    "ratio": (["grid.n=8", "grid.ratio=0.5", "repeats=1"], ["grid.n=[8,12]", "grid.ratio=[0.25,0.5]"], 6),
    "embedding from auto": (EIGHT, ["grid.embedding=[1,2]"], 4),
    "n from all": (STORED, ["grid.n=[8,all]"], 4),
    "measures": (EIGHT, ["measures=[spectrum,clustering,eigenvectors,statistics]"], 4),
    "own measure": (EIGHT, ["measures=[spectrum,clustering,mine.py:moment]", "grid.power=[2,3]"], 8),
    "own activation": (EIGHT, ["grid.activation=[relu,mine.py:bent]", "grid.knee=[0.1,0.2]"], 12),
    "own parameter": ([*EIGHT, "grid.activation=mine.py:bent"], ["functions=mine.py:bent", "grid.knee=[0.1,0.5]"], 4),
}


@pytest.mark.parametrize(("first", "more", "count"), GROWTHS.values(), ids=GROWTHS)
def test_growth_computes_only_what_is_new(first, more, count, path, computed):
    run(path, *first)
    computed.clear()
    run(path, *more)
    assert len(computed) == count
    later = {word.partition("=")[0]: word for word in first + more}
    direct = run(path.with_name("direct.zarr"), *later.values())
    assert results(path) == results(direct)
    assert len(provenance(path)) == 2
    assert not list(path.parent.glob(".*"))


def test_a_further_measure_changes_nothing_stored(path):
    before = files(run(path, *KERNEL, "grid.n=[8,12]"))
    after = files(run(path, "measures=[distances]"))
    assert {name for name in before if after[name] != before[name]} == {"zarr.json", "status/group.json"}
    assert load(path).distance_spread.notnull().all()


def test_cells_that_nobody_asked_for_stay_pending(path, computed):
    run(path, *SMALL, "grid.n=10", "repeats=1")
    asked = rmtsweep.run("grid.n=6", "grid.mean_gap=[0.5]", "repeats=2", "cluster=serial", output=path)
    assert asked.status.dims == ("mean_gap", "repeat") and asked.n == 6 and (asked.status == 1).all()
    computed.clear()
    dataset = load(run(path))
    assert not computed
    assert dataset.status.values.tolist() == [[[1, 1], [0, 0]], [[0, 0], [1, 0]]]
    assert (dataset.bayes_accuracy.isnull() == (dataset.status == 0)).all()


def test_a_smaller_grid_changes_no_file(path):
    before = files(run(path, *KERNEL, "grid.n=[8,10,12]"))
    part = rmtsweep.run("grid.n=[8,12]", "repeats=1", "cluster=serial", output=path).load()
    assert files(path) == before
    assert_same_bits(part, load(path).sel(n=[8, 12], repeat=[0]))


def test_an_embedding_that_was_auto_is_still_healed_once_auto_returns(cli, path):
    run(path, *EIGHT, "repeats=1")
    run(path, "grid.embedding=2")
    run(path, "grid.embedding=auto", "grid.k=[3,4]")
    original = results(path)
    assert load(path).embedding.values.tolist() == [0, 1, 2]
    (path / "accuracy/c.0.0.0").unlink()
    assert results(run(path)) == original
    assert cli("verify", path, "--recompute", 9).code == 0


def test_the_users_files_move_on_with_the_archive(path):
    run(path, *SMALL, "grid.n=6", "repeats=1")
    mine = {"notes.txt": b"a", "figures/deep/one.pdf": b"b", "eigenvalues/README": b"c", ".hidden": b"d"}
    for name, content in mine.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    path.chmod(0o750)
    assert files(run(path, "repeats=2")).items() >= mine.items()
    assert path.stat().st_mode & 0o777 == 0o750


def test_growth_through_a_link_keeps_the_link(path):
    run(path, *SMALL, "grid.n=6", "repeats=1")
    os.symlink(path, "link.zarr")
    run("link.zarr", "repeats=2")
    assert os.path.islink("link.zarr") and load(path).sizes["repeat"] == 2


def test_an_archive_from_before_a_parameter_existed_grows_along_it(path, computed):
    def without_imbalance(manifest):
        def cut(held):
            return {name: one for name, one in held.items() if name != "imbalance"}

        grid = Grid(cut(manifest.grid.values), manifest.grid.axes)

        [request] = manifest.requests
        return replace(
            manifest,
            grid=grid,
            declared=cut(manifest.declared),
            requests=(replace(request, grid=grid),),
            config=manifest.config | {"grid": cut(manifest.config["grid"])},
        )

    words = [*SMALL, "grid.n=8", "grid.mean_gap=[0,1,2]", "repeats=1"]
    forge(run(path, *words), without_imbalance)
    shutil.rmtree(path / "imbalance")
    computed.clear()
    run(path, "grid.imbalance=[1,3]")
    assert len(computed) == 6
    assert results(path) == results(run(path.with_name("direct.zarr"), *words, "grid.imbalance=[1,3]"))


def test_a_lazy_dataset_raises_once_the_archive_has_grown(path):
    run(path, *KERNEL, "grid.n=[8,12]")
    stale, right = rmtsweep.open(path), load(path)
    sent = pickle.loads(pickle.dumps(stale))
    assert_same_bits(sent.compute(), right)
    run(path, "grid.n=[6,8,10]")
    for dataset in (stale, sent):
        for name in dataset.data_vars:
            with pytest.raises(rmtsweep.SweepError, match="open it again"):
                dataset[name].sel(n=12).compute()
    np.testing.assert_array_equal(rmtsweep.open(path).accuracy.sel(n=12), right.accuracy.sel(n=12))


def test_a_lazy_dataset_raises_once_another_seed_has_taken_its_place(path):
    stale = rmtsweep.open(run(path, *EIGHT))
    path.rename("moved.zarr")
    with pytest.raises(rmtsweep.SweepError, match="open it again"):
        stale.accuracy.compute()
    assert not path.exists()
    run(path, *EIGHT, "seed=1")
    with pytest.raises(rmtsweep.SweepError, match="open it again"):
        stale.accuracy.compute()


def test_status_is_that_of_the_opening_so_a_done_trial_never_shows_nan(path):
    run(path, *SMALL, "grid.n=[6]", "repeats=2")
    run(path, "grid.n=[8]", "repeats=1")
    dataset = rmtsweep.open(path)
    values = dataset.bayes_accuracy.compute()
    run(path, "repeats=2")
    xr.testing.assert_equal(values.notnull(), (dataset.status == 1).compute())
    assert (rmtsweep.open(path).status == 1).all()


def refusal(cli, path, *words):
    before = files(path.parent)
    result = cli(*command(path, *words))
    assert result.code == 2
    assert files(path.parent) == before
    return result.err


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [
        (EIGHT, ["seed=7"], "differ in seed: 0 in"),
        ([*EIGHT, f"seed={10**18}"], [f"seed={10**18 + 1}"], f"{10**18 + 1} in this run"),
        (EIGHT, ["model=distance_kernel"], "ask for 'model=[random_features,distance_kernel]'"),
        ([*EIGHT, "grid.k=4"], ["data.layout=crossed"], "differ in data.layout"),
        (EIGHT, ["data=generator"], "ask for 'data=[gmm,generator]'"),
        (EIGHT, ["grid.p=null", "grid.ratio=0.5"], "how p is set: grid."),
        (STORED, ["data.path=other.npz"], "differ in the contents of the data"),
        (STORED, ["data.preprocess=none"], "differ in data.preprocess"),
    ],
)
def test_unlike_settings_are_refused_by_name(first, second, named, cli, path):
    assert named in refusal(cli, run(path, *first), *second)


def test_changed_code_is_refused_by_name(cli, path, monkeypatch):
    words = [*EIGHT, "grid.activation=mine.py:bent"]
    run(path, *words)
    assert "supply it again" in refusal(cli, path, "repeats=3")
    (path.parent / "mine.py").write_text(MINE.replace("np.maximum", "np.minimum"))
    assert "bent changed since" in refusal(cli, path, *words)
    (path.parent / "mine.py").write_text("# A comment changes no number.\n" + MINE)
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "NUMERICS_VERSION", 10**6)
        assert "the version of the draws" in refusal(cli, path, *words)
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "probe", lambda: "other")
        assert "NumPy's random streams" in refusal(cli, path, *words)
    run(path, *words, "repeats=3")


def test_an_array_never_takes_the_name_of_a_users_file_or_of_another_array(cli, path):
    run(path, *EIGHT, "measures=[mine.py:moment]")
    (path / "labels").write_text("mine")
    assert "move your labels" in refusal(cli, path, "measures=[eigenvectors]")
    (path.parent / "more.py").write_text("def scaled(x, moment=1):\n    return moment * x.sum()\n")
    assert "array named 'moment' already" in refusal(cli, path, "measures=[more.py:scaled]")


def test_what_is_no_archive_is_left_alone(cli, path):
    path.mkdir()
    (path / "thesis.tex").write_text("mine")
    assert "something else" in refusal(cli, path, *EIGHT)
    (path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group", "attributes": []}))
    assert "something else" in refusal(cli, path, *EIGHT)
    assert "is a file" in refusal(cli, path / "thesis.tex", *EIGHT)
    assert "is a zip" in refusal(cli, path / "new.zip", *EIGHT)


def test_an_empty_folder_becomes_the_archive(path):
    path.mkdir()
    assert len(plain.finished(run(path, *SMALL, "grid.n=6", "repeats=1"))) == 2
