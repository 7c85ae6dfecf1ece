"""Editing and running again: the result is that of a fresh folder, and only what has changed is computed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from rmtsweep.archive import chunks
from rmtsweep.archive.writer import Writer
from tests.archive.support import files, load, results, unpack
from tests.archive.test_faults import before_each_change, restore
from tests.archive.test_machine import check_in_this_process
from tests.support import assert_same_bits, sweep

pytestmark = pytest.mark.usefixtures("no_fsync", "cli")

OWN = """
import numpy as np
from numpy import tanh as squash

KEY = "not for the archive"

def shift():
    return 0.5

def bent(t):
    return squash(t + shift())  # an activation

def power():
    return 2

def moment(eigenvalues):
    return np.sum(eigenvalues ** power()) + len(KEY)
"""
GRID = {"n": 8, "p": 4, "activation": ["relu", "own.py:bent"]}
SWEEP = {"grid": GRID, "measures": ["spectrum", "own.py:moment"], "repeats": 2}
WORDS = ["grid.n=8", "grid.p=4", "grid.activation=[relu,own.py:bent]", "measures=[spectrum,own.py:moment]", "repeats=2"]
WORDS += ["cluster=serial"]


@pytest.fixture
def own(cli, monkeypatch):
    """Write own.py, and return a function that edits it."""
    check_in_this_process(monkeypatch)
    file = Path("own.py")
    file.write_text(OWN)
    return lambda old, new: file.write_text(file.read_text().replace(old, new))


NOTEBOOK = """
import json, linecache, os, sys
import rmtsweep
from rmtsweep.archive.writer import Writer

scope, counts, add = {"__name__": "__main__", "rmtsweep": rmtsweep}, {}, Writer.add

def counting(self, measure, indices, *rest):
    if sys._getframe(1).f_globals["__name__"] != "rmtsweep.archive.copying":
        counts[measure] = counts.get(measure, 0) + len(indices)
    add(self, measure, indices, *rest)

Writer.add = counting
for number, cell in enumerate(json.load(sys.stdin)):
    name = f"<cell-{os.getpid()}-{number}>"
    linecache.cache[name] = len(cell), None, cell.splitlines(True), name
    exec(compile(cell, name, "exec"), scope)
    if (ds := scope.pop("ds", None)) is not None:
        print(json.dumps([counts, ds.eigenvalues.values.tolist(), ds.moment.values.tolist()]))
        counts.clear()
"""


@pytest.mark.parametrize("named", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_notebook_gives_what_a_fresh_folder_does(named, tmp_path):
    def play(*cells):
        done = subprocess.run([sys.executable, "-c", NOTEBOOK], input=json.dumps(cells), capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def call(parameter):
        place = "output='a.zarr', replace=True" * named
        return (
            f"ds = rmtsweep.run(grid=dict(n=8, p=4, activation=['relu', bent], {parameter}), repeats=2, progress=False,"
            f" measures=['spectrum', moment], cluster='serial', {place})"
        )

    edit, edited = "def shift():\n    return 0.25\n", OWN.replace("0.5", "0.25")
    runs = play(OWN, call("mean_gap=6"), edit, call("mean_gap=6"), call("")) + play(edited, call(""))
    both, one = {"spectrum": 4, "moment": 4}, {"spectrum": 2, "moment": 2}
    assert [counts for counts, *_ in runs] == [both, one, both, {}]
    fresh = []
    for number, (text, grid) in enumerate([(OWN, {"mean_gap": 6}), (edited, {"mean_gap": 6}), (edited, {})]):
        Path("own.py").write_text(text)
        found = sweep(f"fresh-{number}", **SWEEP | {"grid": GRID | grid})
        fresh.append([found.eigenvalues.values.tolist(), found.moment.values.tolist()])
    assert [values for _, *values in runs] == [*fresh, fresh[-1]]
    assert fresh[0] != fresh[1] != fresh[2]


@pytest.mark.parametrize("stated", [{"grid": {"n": 8}}, {"cases": [{"n": 8}]}])
def test_a_call_that_states_its_sweep_inherits_nothing(stated, capsys):
    sweep("a", **stated | {"grid": stated.get("grid", {}) | {"mean_gap": 6}}, repeats=2, measures="spectrum")
    again, fresh = sweep("a", **stated), sweep("b", **stated)
    assert again.mean_gap == 0 and again.sizes["repeat"] == 10 and "Inherited" not in capsys.readouterr().err
    assert_same_bits(again, fresh)


def test_overrides_amend_and_the_run_says_what_it_has_inherited(cli):
    sweep("a", "grid.n=[6,8]", "grid.p=4", "grid.mean_gap=6", "grid.twin=true", "seed=3", repeats=2)
    said = "Inherited from a: grid.n=[6,8] grid.twin=true grid.mean_gap=6 repeats=2 seed=3"
    assert said in cli("plan", "grid.p=5", "-o", "a").out.splitlines()
    assert said in cli("run", "grid.p=5", "cluster=serial", "-o", "a").err.splitlines()
    assert load("a").mean_gap == 6


@pytest.fixture
def written(monkeypatch):
    """A function that gives the measure and the activation of the cells computed since its last call."""
    cells, add = [], Writer.add

    def counting(self, measure, indices, *rest):
        if sys._getframe(1).f_globals["__name__"] != "rmtsweep.archive.copying":
            points = map(self.manifest.grid.point, indices // self.manifest.columns(measure))
            cells.extend(f"{measure} {point['activation']}" for point in points)
        add(self, measure, indices, *rest)

    def taken():
        found, cells[:] = set(cells), []
        return found

    monkeypatch.setattr(Writer, "add", counting)
    return taken


EDITS = {
    "activation": ("0.5", "0.25", {"spectrum bent", "moment bent"}, "bent: 2 of spectrum, 2 of moment"),
    "measure": ("return 2", "return 3", {"moment bent", "moment relu"}, "moment: 4 of moment"),
    "variables": (
        "np.sum(eigenvalues ** power()) + len(KEY)",
        "{'top': eigenvalues[:2]}",
        {"moment bent", "moment relu"},
        "moment: 4",
    ),
}


@pytest.mark.parametrize("kind", EDITS)
def test_replace_computes_what_depends_on_an_edit_and_nothing_else(kind, own, cli, written):
    old, new, outdated, said = EDITS[kind]
    sweep("a", **SWEEP)
    Path("a/moment/notes.txt").write_text("mine")
    before = files(Path("a"))
    own(old, new)
    with pytest.raises(rmtsweep.InputError, match=r"add replace=True\..*output='NEW.zarr', reuse='a'"):
        sweep("a", **SWEEP)
    assert "add --replace. " in (refused := cli("run", *WORDS, "-o", "a").err) and "-o NEW.zarr --from a" in refused
    assert said in cli("plan", *WORDS, "-o", "a", "--replace").out and files(Path("a")) == before

    written()
    assert cli("run", *WORDS, "-o", "NEW.zarr", "--from", "a").code == 0 and written() == outdated
    # The archive alone says what to compute.
    done = cli("run", "functions=[own.py:bent,own.py:moment]", "cluster=serial", "-o", "a", "--replace")
    assert done.code == 0 and said in done.err and written() == outdated
    sweep("fresh", **SWEEP)
    assert results(Path("a")) == results(Path("fresh")) | {"moment/notes.txt": b"mine"}
    assert results(Path("NEW.zarr")) == results(Path("fresh"))
    assert {one.name for one in Path("a").iterdir()} == {one.name for one in Path("fresh").iterdir()} | {"moment"}


def test_a_kill_leaves_the_old_values_or_none_of_them(own, monkeypatch, tmp_path):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 2)
    folder, states = tmp_path / "site", []
    folder.mkdir()
    old = sweep(folder / "a", **SWEEP)
    own("0.5", "0.25")
    with before_each_change(folder, lambda event: states.append(files(folder)) if event == "os.rename" else None):
        new = sweep(folder / "a", **SWEEP, replace=True)
    seen = set()
    for state in states[-30::3] + states[:1]:
        restore(folder, state)
        found = load(folder / "a")
        is_old = "0.5" in rmtsweep.show(folder / "a")["functions"]["bent"]
        assert found.moment.fillna((old if is_old else new).moment).equals((old if is_old else new).moment)
        assert found.moment.sel(activation="relu").notnull().all()
        seen.add((is_old, bool(found.moment.isnull().any())))
    assert seen >= {(True, False), (False, True)} and (True, True) not in seen


def test_an_edit_that_fails_at_once_discards_nothing(own):
    sweep("a", **SWEEP)
    before = files(Path("a"))
    own("return 2", "return two")
    with pytest.raises(rmtsweep.InputError, match="first trial with your function moment fails with NameError"):
        sweep("a", **SWEEP, replace=True)
    assert files(Path("a")) == before


def test_a_new_target_leaves_the_spectra(own, written):
    own("KEY =", "def aim(x):\n    return x[:, 0]\n\nKEY =")
    settings = {"grid": {"n": 8, "p": 4, "target": "own.py:aim"}, "measures": ["spectrum", "ridge", "own.py:moment"]}
    sweep("a", **settings)
    own("x[:, 0]", "x[:, 1]")
    written()
    again = sweep("a", **settings, replace=True)
    assert written() == {"ridge relu"}
    assert_same_bits(again, sweep("fresh", **settings))
    own("x[:, 1]", "x[:, 99]")
    with pytest.raises(rmtsweep.InputError, match="first trial with your function aim fails"):
        sweep("a", **settings, replace=True)


def test_a_new_activation_leaves_a_measure_of_the_samples(own, written):
    own("KEY =", "def corner(x):\n    return x[0, 0]\n\nKEY =")
    for shift in ("0.5", "0.25"):
        own("0.5", shift)
        written()
        sweep("a", **SWEEP | {"measures": ["spectrum", "own.py:corner"]}, replace=True)
    assert written() == {"spectrum bent"}


def test_a_request_for_an_argument_that_is_gone_is_withdrawn(own, cli):
    own("def bent(t)", "def bent(t, knee=1)")
    sweep("a", **SWEEP | {"grid": GRID | {"knee": [1, 2]}})
    own(", knee=1", "")
    done = cli("run", *WORDS, "-o", "a", "--replace")
    assert done.code == 0 and "Other grids" not in done.out
    assert load("a").moment.sel(activation="relu").notnull().all()


@pytest.mark.parametrize("output", ["a", None])
def test_a_data_file_that_has_changed(output, cli):
    def save(seed):
        np.savez("mine.npz", x=np.random.default_rng(seed).standard_normal((12, 3)), y=np.arange(12) % 2)

    Path("mine.yaml").write_text("data: {name: file, path: mine.npz}\ngrid: {n: 8}\nrepeats: 2\n")
    save(0)
    first = sweep(output, "mine.yaml")
    save(1)
    if output:
        assert "mine.npz changed since a was computed" in cli("run", "-o", "a").err
        assert cli("run", "cluster=serial", "-o", "a", "--replace").code == 0
    assert_same_bits(sweep(output, "mine.yaml"), sweep("fresh", "mine.yaml"))
    if not output:
        assert_same_bits(load("results/mine.zarr"), first)
        assert "this sweep is in results/mine.2.zarr" in cli("run", "mine.yaml").err
        assert sorted(one.name for one in Path("results").iterdir()) == ["mine.2.zarr", "mine.zarr"]


def test_an_experiment_with_another_seed_gets_another_archive():
    for seed in (0, 1, 0):
        Path("mine.yaml").write_text(f"grid: {{n: 6, p: 3}}\nrepeats: 1\nmeasures: spectrum\nseed: {seed}\n")
        sweep(None, "mine.yaml", replace=True)
    assert {one.name: rmtsweep.show(one)["seed"] for one in Path("results").iterdir()} == {
        "mine.zarr": 0,
        "mine.2.zarr": 1,
    }


def test_fills_do_not_follow_the_order_of_imports():
    code = (
        "import rmtsweep.models.precomputed; from rmtsweep.trial.catalogue import built_in;"
        "assert [built_in()[name][0].default for name in ('n', 'normalize')] == [256, 'center']"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("output", ["a", None])
def test_an_edit_that_only_computing_again_shows(output, own, written):
    own("return 0.5", "return float(open('shift').read())")
    Path("shift").write_text("0.5")
    sweep(output, **SWEEP)
    Path("shift").write_text("0.25")
    for outdated in ({"spectrum bent", "moment bent"}, set()):
        written()
        again = sweep(output, **SWEEP, replace=bool(output))
        assert written() == outdated
    assert_same_bits(again, sweep("fresh", **SWEEP))


def test_the_archive_keeps_the_text_of_functions_and_no_value(own, cli):
    first = sweep("a", **SWEEP)
    texts = json.loads(cli("show", "a", "--json").out)["functions"]
    assert "# an activation" in texts["bent"] and "def power" not in texts["bent"]
    assert "# The value of KEY (str) is not kept." in texts["moment"]
    assert not any(b"not for the archive" in content for content in files(Path("a")).values())
    Path("own.py").write_text(f"KEY = 'x' * 19\n{texts['bent']}\n{texts['moment']}")
    assert_same_bits(sweep("b", **SWEEP), first)
    rmtsweep.select("a", measures="spectrum", output="part")
    assert rmtsweep.show("part")["functions"] == {"bent": texts["bent"]}


def test_an_archive_of_format_3_keeps_its_series_as_a_vector(own, tmp_path):
    Path("own.py").write_text(
        "import pandas as pd\n\ndef powers(eigenvalues):\n"
        "    return pd.Series({power: (eigenvalues**power).sum() for power in (1, 2)})\n"
    )
    before = load(path := unpack("version-3.zip", tmp_path / "a.zarr"))
    after = sweep(path, functions="own.py:powers", repeats=3)
    assert_same_bits(after.isel(repeat=slice(2)), before)
    np.testing.assert_allclose(after.powers.sel(powers_index=1), (after.eigenvalues**2).sum("eigen_index"))
    assert "def powers" in rmtsweep.show(path)["functions"]["powers"]


def test_an_argument_may_be_called_n_in_capitals(own):
    def scaled(n, N=3):
        return n * N

    sweep("a", grid={"n": [4, 6], "p": 2}, measures=scaled, repeats=1)
    found = sweep("a", grid={"n": [4, 6], "p": 2, "N": [3, 5]}, measures=scaled, repeats=1)
    assert found.scaled.sel(n=6, N=5).item() == 30 and rmtsweep.verify("a")
    assert xr.open_zarr("a").scaled.sel(n=4, N_=3).values.tolist() == [12]
    names = [one.name.lower() for one in Path("a").iterdir()]
    assert len(set(names)) == len(names)
    assert rmtsweep.select("a", grid={"N": 5}, output="b").scaled.values.tolist() == [[20], [30]]
