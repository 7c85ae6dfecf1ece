"""Growth in place, and what a reader that opened the archive before any growth is given."""

import contextlib
import os
import shutil
import uuid
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rmtsweep
from rmtsweep.archive import root
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import read
from rmtsweep.running.schedule import Schedule
from rmtsweep.trial import worker
from tests.archive.support import KERNEL, SMALL, command, files, load, results, run
from tests.support import assert_same_bits, sweep

pytestmark = pytest.mark.usefixtures("no_fsync")

FIRST = [*KERNEL, "cases=[{n:8},{name:b,n:10}]"]
APPENDED = {
    "repeats": ["repeats=40"],
    "a measure": ["measures=[spectrum,clustering,eigenvectors]"],
    "a longer case": ["cases=[{n:8},{name:b,n:10},{n:90}]"],
    "a case that sets a fixed parameter": ["cases=[{n:8},{name:b,n:10},{n:8,activation:abs,k:3}]"],
    "a case of other data and model": ["cases=[{n:8},{name:b,n:10},{n:20,data:digits,model:distance_kernel}]"],
}


@pytest.mark.parametrize("more", APPENDED.values(), ids=APPENDED)
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_appending_leaves_open_datasets_valid_and_equals_a_direct_run(more, scheme, tmp_path):
    path = f"{scheme}{tmp_path}/{uuid.uuid4().hex}.zarr"
    before = sweep(path, *FIRST)
    readers = rmtsweep.open(path), xr.open_zarr(path)
    after = sweep(path, *more)
    for reader in readers:
        assert_same_bits(reader.compute(), before)
    assert_same_bits(after, sweep(tmp_path / "direct.zarr", *FIRST, *more))
    assert rmtsweep.verify(path, recompute=6)


def test_a_further_repeat_rewrites_a_small_part(tmp_path):
    """A hundred points, a thousand repeats deep, with random numbers for results."""
    grid, path = {"n": 2, "p": 3, "k": 1, "depth": range(1, 101)}, tmp_path / "a.zarr"

    with pytest.MonkeyPatch.context() as patch:
        evaluate, rng = worker.evaluate, np.random.default_rng(0)

        def noise(study, unit):
            one = evaluate(study, replace(unit, settings=unit.settings[:1], repeats=unit.repeats[:1]))
            cells = one.cells["distances"].take(np.zeros(unit.count, int))
            for values in cells.values.values():
                values[:] = rng.random(unit.count)
            return replace(one, cells={"distances": cells}, seconds=rng.random(unit.count) * 1e-6)

        patch.setattr(worker, "evaluate", noise)
        sweep(path, grid=grid, measures="distances", repeats=1000)
        before = {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in path.rglob("*")}
        sweep(path, repeats=1001)
    sizes = {file: file.stat().st_size for file in path.rglob("*") if file.is_file()}
    written = [file for file in sizes if before.get(file) != (file.stat().st_ino, file.stat().st_mtime_ns)]
    assert 0 < sum(sizes[file] for file in written) < sum(sizes.values()) / 10


def assert_right_nan_or_error(stale, right):
    for name, variable in right.variables.items():
        with contextlib.suppress(ValueError, rmtsweep.SweepError):
            values = np.asarray(stale[name].values)
            blank = {"f": values != values, "u": values == 0}.get(values.dtype.kind, values == "")
            if name == "labels":
                blank = values == -1
            assert ((values == variable.values) | (blank & (name not in right.coords))).all(), name


def test_a_value_put_before_the_others_gives_a_plain_reader_no_neighbours_numbers(tmp_path):
    words = ["grid.n=256", "grid.p=16", "grid.activation=linear", "measures=spectrum", "repeats=600"]
    path = run(tmp_path / "a.zarr", *words, "grid.mean_gap=[4,8]")
    stale, right = xr.open_zarr(path), load(path)
    run(path, "grid.mean_gap=0")
    assert_right_nan_or_error(stale, right)


STEPS = [
    *(f"grid.mean_gap={value}" for value in (0, 1, 2, 5)),
    *(f"grid.n={value}" for value in (6, 7, 12)),
    *(f"grid.ratio={value}" for value in (0.4, 1)),
    "grid.twin=true",
    "grid.depth=2",
    "grid.activation=abs",
    "repeats=3",
    "model=[distance_kernel,random_features]",
]


def test_no_growth_makes_any_earlier_reader_misread(tmp_path, small_chunks):
    @settings(max_examples=12 if os.environ.get("CI") else 2, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.sampled_from(STEPS), min_size=3, max_size=3, unique=True))
    def history(steps):
        path, readers = tmp_path / f"{uuid.uuid4().hex}.zarr", []
        run(path, "grid.n=[8]", "grid.ratio=0.5", "grid.mean_gap=[3,4]", "repeats=2", "measures=eigenvectors")
        for step in steps:
            readers.append((xr.open_dataset(path, engine="zarr", cache=False), load(path)))
            run(path, step)
            for stale, right in readers:
                # Cells that were pending may have been filled since.
                done = right.eigenvectors_status == 1
                for name in ("eigenvectors", "eigenvector_alignment"):
                    with contextlib.suppress(ValueError):
                        values = stale[name].compute()
                        assert ((values == right[name]) | values.isnull() | ~done).all(), (name, steps)
                assert_right_nan_or_error(stale, right.coords.to_dataset())

    history()


@pytest.mark.parametrize("measures", ["[spectrum,bayes]", "[theory]"])
@pytest.mark.parametrize("killed", [False, True])
def test_the_loss_of_every_chunk_of_results_is_found(measures, killed, cli, tmp_path):
    words = [*SMALL, "grid.n=[6,8]", "grid.mean_gap=[0,1]", "repeats=2", f"measures={measures}"]
    path = run(tmp_path / "a.zarr", *words)
    original = results(path)
    if killed:
        archive = read(Location.of(path))
        root.save(archive.location.store(), replace(archive.manifest, closed=False))
    for file in path.glob("*/c.*.*"):
        file.unlink()
    result = cli("verify", path)
    assert result.code == 1 and "intact" not in result.out and "n=8 mean_gap=1.0" in result.out
    assert cli("show", path).code == cli("export", path, "-o", "a.csv").code == 1
    dataset = rmtsweep.open(path)
    for name in ["predicted_density"] if "theory" in measures else ["eigenvalues", "status", "seconds"]:
        with pytest.raises(rmtsweep.SweepError, match="is damaged"):
            dataset[name].isel(n=1).compute()
    assert results(run(path)) == original


@pytest.fixture
def during_a_run(monkeypatch):
    """Do something once, when a serial run comes to its second unit."""

    def arrange(action):
        evaluate, calls = worker.evaluate, []

        def hooked(study, unit):
            calls.append(unit)
            if len(calls) == 2:
                action()
            return evaluate(study, unit)

        monkeypatch.setattr(worker, "evaluate", hooked)
        monkeypatch.setattr(Schedule, "_task_time", lambda self: 0.0 if len(calls) < 3 else 1.0)

    return arrange


def ctrl_c():
    raise KeyboardInterrupt


MISTYPED = [*SMALL, "grid.n=[6,8]", "repeats=1000000"]


@pytest.mark.parametrize("again", [["repeats=3"], ["repeats=3", "grid.n=[6,7,8]", "grid.mean_gap=[1,2]"]])
def test_a_mistyped_count_of_repeats_is_undone_by_the_right_one(again, cli, tmp_path, during_a_run, computed):
    during_a_run(ctrl_c)
    assert cli(*command("a.zarr", *MISTYPED)).code == 130
    direct = run(tmp_path / "direct.zarr", *MISTYPED, *again)
    run(tmp_path / "reused.zarr", *again, "--from", "a.zarr")
    assert results(run(tmp_path / "a.zarr", *again)) == results(direct) == results(tmp_path / "reused.zarr")
    computed.clear()
    run("a.zarr")
    assert not computed


def test_fewer_repeats_withdraw_nothing_that_is_finished_or_of_another_grid(cli, tmp_path, during_a_run):
    path = run(tmp_path / "a.zarr", *SMALL, "grid.n=[6]", "repeats=5")
    during_a_run(ctrl_c)
    assert cli(*command(path, "grid.n=[8]", "repeats=4")).code == 130
    run(path, "grid.n=[6,7]", "repeats=2")
    assert (load(run(path)).status == 1).sum("repeat").values.tolist() == [5, 2, 4]


def test_reuse_takes_only_what_is_asked_for(tmp_path, computed):
    old = run(tmp_path / "old.zarr", *SMALL, "grid.n=[6,8]", "repeats=4")
    computed.clear()
    words = ["grid.n=null", "cases=[{n:8},{name:again,n:8},{n:9}]", "repeats=2", "measures=spectrum"]
    new = run(tmp_path / "new.zarr", *words, "--from", old)
    assert {dict(parameters)["n"] for _, parameters in computed} == {9}
    assert results(new) == results(run(tmp_path / "direct.zarr", *SMALL, *words))


@pytest.mark.parametrize("grown", [False, True])
@pytest.mark.parametrize("leave", [lambda path: None, lambda path: path.mkdir()], ids=["nothing", "a folder"])
def test_a_run_stops_when_its_archive_is_moved(grown, leave, cli, tmp_path, during_a_run):
    path, moved, words = tmp_path / "a.zarr", tmp_path / "moved.zarr", [*SMALL, "grid.n=[6,8]", "repeats=3"]
    if grown:
        run(path, *words, "repeats=1")
    during_a_run(lambda: (path.rename(moved), leave(path)))
    result = cli(*command(path, *words))
    assert result.code == 1 and "was moved or removed" in result.err
    assert not path.exists() or not files(path)
    assert results(run(moved)) == results(run(tmp_path / "direct.zarr", *words))


@pytest.mark.parametrize("restored", [["repeats=1"], ["seed=1"], ["grid.n=7"], ["measures=bayes"], None])
def test_an_old_archive_that_holds_more_than_its_successor_is_not_deleted(restored, cli, tmp_path):
    path, old, words = tmp_path / "a.zarr", tmp_path / ".a.zarr.old", [*SMALL, "grid.n=6", "repeats=2"]
    run(tmp_path / "b.zarr", *words, *restored).rename(path) if restored else path.mkdir()
    run(tmp_path / "c.zarr", *words).rename(old)
    before = files(old)
    result = cli(*command(path, *words, *(restored or ()), "repeats=3"))
    assert result.code == 2 and ".a.zarr.old is left from a run" in result.err
    assert files(old) == before


def test_an_old_archive_that_its_successor_holds_in_full_is_cleared(tmp_path):
    path = run(tmp_path / "a.zarr", *SMALL, "grid.n=6", "repeats=2")
    shutil.copytree(path, tmp_path / "copy")
    run(path, "grid.n=[5,6]")
    (tmp_path / "copy").rename(tmp_path / ".a.zarr.old")
    run(path)
    assert os.listdir(tmp_path) == ["a.zarr"]


def test_names_that_differ_only_in_case_are_refused(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def Accuracy(x):\n    return 0\n")
    result = cli(*command("a.zarr", *KERNEL, "grid.n=8", "measures=[clustering,mine.py:Accuracy]"))
    assert result.code == 2 and "'Accuracy' and 'accuracy'" in result.err and not os.path.exists("a.zarr")
