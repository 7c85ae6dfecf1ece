import os

import numpy as np
import pytest

from rmtsweep.archive.comparison import compare
from rmtsweep.core.cells import Cells
from rmtsweep.core.variables import Variable
from tests.archive import plain
from tests.archive.support import KERNEL, SMALL, command, files, forge, load, provenance, results, run

pytestmark = pytest.mark.usefixtures("small_chunks", "no_fsync")


@pytest.fixture
def pair(tmp_path):
    return run(tmp_path / "a.zarr", *KERNEL, "grid.n=[8,12]"), run(tmp_path / "b.zarr", *KERNEL, "grid.n=[10,12]")


def test_a_merge_equals_a_direct_run(pair, cli, tmp_path):
    before = [files(one) for one in pair]
    assert cli("merge", *pair, "-o", "c.zarr").code == 0
    assert results(tmp_path / "c.zarr") == results(run(tmp_path / "d.zarr", *KERNEL, "grid.n=[8,10,12]"))
    assert [files(one) for one in pair] == before
    assert [one["command"].split()[1] for one in provenance(tmp_path / "c.zarr")] == ["run", "run", "merge"]
    np.testing.assert_array_equal(load("c.zarr").seconds.sel(n=[8, 12]), load(pair[0]).seconds)


def test_measures_computed_apart_are_joined(cli, tmp_path):
    for name in ("spectrum", "bayes"):
        run(f"{name}.zarr", *SMALL, "grid.n=6", "repeats=2", f"measures=[{name}]")
    cli("export", "bayes.zarr", "-o", "bayes.zip")
    assert cli("merge", "spectrum.zarr", "bayes.zip", "-o", "c.zarr").code == 0
    assert results(tmp_path / "c.zarr") == results(run(tmp_path / "d.zarr", *SMALL, "grid.n=6", "repeats=2"))


def test_reuse_copies_finished_trials(pair, tmp_path, computed):
    run(tmp_path / "c.zarr", "grid.n=[8,10,12]", "--from", pair[0])
    assert {dict(parameters)["n"] for _, parameters in computed} == {10}
    assert len(plain.finished(tmp_path / "c.zarr")) == 12


def test_an_embedding_of_auto_stays_with_its_request_among_three(cli, tmp_path, computed):
    for name, words in {"a": [], "b": ["grid.embedding=2"], "c": ["grid.k=[3,4]"]}.items():
        run(f"{name}.zarr", *KERNEL, "grid.n=8", "repeats=1", *words)
    assert cli("merge", "a.zarr", "b.zarr", "c.zarr", "-o", "d.zarr").code == 0
    assert load("d.zarr").status.values[..., 0].tolist() == [[1, 1], [1, 0], [1, 0]]
    computed.clear()
    assert cli(*command("d.zarr")).code == 0 and not computed


def changing(**factors):
    def change(measure, cells):
        for name in factors.keys() & cells.values.keys():
            cells.values[name][-1] *= factors[name]

    return change


@pytest.mark.parametrize("output", ["c.zarr", "a.zarr"])
@pytest.mark.parametrize(("name", "measure"), [("eigenvalues", "spectrum"), ("accuracy", "clustering")])
def test_overlapping_trials_must_agree(name, measure, output, pair, cli, tmp_path):
    forge(pair[1], cells=changing(**{name: 1 - 1e-7}))
    before = files(tmp_path)
    result = cli("merge", *pair, "-o", output)
    assert result.code == 2 and f"on {measure} at n=12 repeat=1" in result.err
    assert files(tmp_path) == before and sorted(os.listdir(tmp_path)) == ["a.zarr", "b.zarr"]


def test_last_bits_and_tipped_clusterings_are_accepted_and_the_first_is_kept(pair, cli):
    forge(pair[1], cells=changing(eigenvalues=1 + 1e-13, top_eigenvalues=1 + 1e-13, accuracy=0.9))
    result = cli("merge", *pair, "-o", "c.zarr")
    assert result.code == 0 and "1 overlapping clusterings were tipped" in result.out
    for name in ("eigenvalues", "accuracy"):
        np.testing.assert_array_equal(load("c.zarr")[name].sel(n=12), load(pair[0])[name].sel(n=12))


def test_many_tipped_clusterings_are_no_near_ties(pair, cli):
    def tip(measure, cells):
        if measure == "clustering":
            cells.values["top_eigenvalues"] *= 1 + 1e-13
            cells.values["accuracy"] *= 0.9

    forge(pair[1], cells=tip)
    result = cli("merge", *pair, "-o", "c.zarr")
    assert result.code == 2 and "too many for near-ties" in result.err and not os.path.exists("c.zarr")


def test_unlike_archives_are_refused(cli, tmp_path):
    for seed in (0, 1):
        run(f"{seed}.zarr", *SMALL, "grid.n=6", "repeats=1", f"seed={seed}")
    result = cli("merge", "0.zarr", "1.zarr", "-o", "c.zarr")
    assert result.code == 2 and "seed: 0 in 0.zarr, 1 in 1.zarr" in result.err
    assert "no archive at" in cli("merge", "0.zarr", "absent.zarr", "-o", "c.zarr").err
    assert sorted(os.listdir(tmp_path)) == ["0.zarr", "1.zarr"]


@pytest.mark.parametrize(
    ("first", "second", "differs"),
    [
        ([1, 1e-20], [1, 1e-10], False),
        ([1, 0], [1, 2e-9], True),
        ([1, np.nan], [1], False),
        ([1, 0], [1], True),
        ([np.inf, 1], [np.inf, 1], False),
        ([np.inf, 1], [np.inf, 2], True),
        ([np.inf], [1e300], True),
    ],
)
def test_the_tolerance_is_relative_to_the_largest_finite_value(first, second, differs):
    def cell(values):
        cells = Cells.blank([Variable("x", "x", ("index",))], 1)
        cells.put(np.arange(1), 1, "", {"x": np.array([values], float)})
        return cells

    assert compare(cell(first), cell(second))[0].tolist() == [differs]


def test_a_finished_trial_replaces_a_failed_one_and_other_failures_keep_their_error(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os, sys\n\ndef total(x):\n"
        # The trial before the run must pass, or nothing would be written.
        "    assert 'rmtsweep-check' in sys.argv or not os.path.exists('broken'), 'broken'\n    return x.sum()\n"
    )
    words = [*SMALL, "measures=[mine.py:total]", "repeats=1"]
    run("good.zarr", *words, "grid.n=[8]")
    (tmp_path / "broken").touch()
    assert cli(*command("bad.zarr", *words, "grid.n=[6,8]")).code == 1
    for index, order in enumerate((["good.zarr", "bad.zarr"], ["bad.zarr", "good.zarr"])):
        assert cli("merge", *order, "-o", f"{index}.zarr").code == cli("verify", f"{index}.zarr").code == 0
        merged = load(f"{index}.zarr").isel(repeat=0)
        assert merged.status.values.tolist() == [2, 1]
        assert merged.total_note.values.tolist() == ["AssertionError: broken", ""]
        assert merged.total[1] == load("good.zarr").total.item()
