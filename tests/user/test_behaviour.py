"""Functions whose results change in ways that their source does not show, and changes that alter nothing."""

import importlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client

import rmtsweep
from rmtsweep.checks import behaviour
from rmtsweep.user.library import Library
from tests.clusters.test_borrowed import threads
from tests.support import assert_same_bits, sweep

SMALL = ["grid.n=12", "grid.p=4"]
READS = """
from pathlib import Path
import numpy as np

def scale():
    return eval(Path({file!r}).read_text())

def score(x):
    return scale() * x[0, 0]

def act(t):
    return scale() * np.tanh(t)

def draw(rng, n, p):
    return scale() * rng.standard_normal((n, p))
"""
USES = {
    "score": ["measures=[spectrum,own.py:score]"],
    "act": ["grid.activation=[relu,own.py:act]", "grid.width=5"],
    "draw": ["data=function", "data.function=own.py:draw"],
}


@pytest.fixture
def scale(cli, tmp_path):
    """The file that the functions of own.py read."""
    file = tmp_path / "scale"
    Path("own.py").write_text(READS.format(file=str(file)))
    file.write_text("1")
    return file


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize("function", ["score", *(pytest.param(one, marks=pytest.mark.slow) for one in ("act", "draw"))])
def test_a_changed_file_is_noticed_and_nothing_is_written(scale, function):
    sweep("a", *SMALL, *USES[function], repeats=2)
    before = contents("a")
    scale.write_text("2")
    cause = "holds score under an earlier definition" if function == "score" else f"{function} no longer gives"
    for repeats in (2, 4):
        with pytest.raises(rmtsweep.InputError, match=cause):
            sweep("a", *SMALL, *USES[function], repeats=repeats)
    assert contents("a") == before


LOGS = """
import os, sys

def row(x):
    if "rmtsweep-check" in sys.argv:
        with open("checkers", "a") as file:
            print(os.getpid(), file=file)
    return x[0]
"""


@pytest.mark.parametrize(
    ("words", "code"), [(["run"], 0), (["plan"], 0), (["run", "cluster.typo=1"], 2)], ids=["run", "plan", "refused"]
)
def test_one_process_makes_all_checks_and_ends_with_the_command(cli, words, code):
    Path("own.py").write_text(LOGS)
    assert cli(*words, *SMALL, "measures=own.py:row", "repeats=2", "cluster=serial", "-o", "a").code == code
    [pid] = set(Path("checkers").read_text().split())
    assert not psutil.pid_exists(int(pid))


LAW = "import scipy.stats\nlaw = scipy.stats.t({})\n\ndef score(rng):\n    return law.rvs(random_state=rng)\n"


def with_a_law(value):
    Path("own.py").write_text(LAW.format(value))
    return "own.py:score"


def typed(value):
    scope = {"__name__": "__main__"}
    exec(compile(f"def score(x):\n    return {value} * x.sum()", "<stdin>", "exec"), scope)
    return scope["score"]


def with_a_file(value):
    Path("scale").write_text(str(value))
    return "own.py:score"


@pytest.mark.parametrize(
    "function", [with_a_file, *(pytest.param(one, marks=pytest.mark.slow) for one in (with_a_law, typed))]
)
def test_an_edit_that_the_fingerprint_misses_is_neither_returned_nor_merged(scale, function):
    sweep("a", *SMALL, measures=function(30), repeats=2)
    sweep("same", *SMALL, "grid.n=14", measures=function(30), repeats=2)
    assert rmtsweep.merge("a", "same", output="both").score.notnull().all()
    with pytest.raises(rmtsweep.InputError, match="holds score under an earlier definition"):
        sweep("a", *SMALL, measures=function(2), repeats=2)
    sweep("other", *SMALL, "grid.n=14", measures=function(2), repeats=2)
    with pytest.raises(rmtsweep.InputError, match="your function score used another"):
        rmtsweep.merge("a", "other", output="mixed")


@pytest.mark.slow
def test_a_file_that_has_changed_harmlessly_is_merged_after_a_check(scale):
    sweep("a", *SMALL, *USES["score"], repeats=2)
    scale.write_text("1  # as before")
    sweep("b", *SMALL, *USES["score"], "grid.n=14", repeats=2)
    sweep("a", "functions=own.py:score")
    assert rmtsweep.merge("a", "b", output="both").score.notnull().all()


@pytest.mark.slow
def test_a_change_that_shows_at_one_point_alone_is_noticed(scale):
    Path("own.py").write_text(Path("own.py").read_text() + "\ndef some(n, p):\n    return scale() ** (n * p == 300)\n")
    words = ["grid.n=[4,8,12,16,20]", "grid.p=[3,6,9,12,15]", "measures=own.py:some", "repeats=1"]
    sweep("a", *words)
    scale.write_text("2")
    with pytest.raises(rmtsweep.InputError, match="holds some under an earlier definition"):
        sweep("a", *words)


def test_a_trial_is_not_rebuilt_from_a_function_that_has_changed(scale):
    point = sweep("a", *SMALL, *USES["draw"], repeats=1)
    assert point.rmt.trial(functions="own.py:draw", repeat=0).x.shape == (12, 4)
    scale.write_text("2")
    with pytest.raises(rmtsweep.InputError, match="no longer give this trial's stored spectrum"):
        point.rmt.trial(functions="own.py:draw", repeat=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("score", ["grid.n=16"]),
        ("score", ["repeats={until: score, error: 1e-9, min: 2, max: 4}"]),
        ("act", ["measures=[statistics]"]),
        ("act", ["model=[random_features,distance_kernel]", "repeats=3"]),
        ("draw", ["grid.activation=abs"]),
    ],
    ids=["another n", "until", "another measure", "another model", "another activation"],
)
def test_every_kind_of_growth_is_tested(scale, function, words):
    first, settings = [*SMALL, *USES[function], "repeats=2"], {"output": "a"}
    sweep("a", *first)
    scale.write_text("2")
    with pytest.raises(rmtsweep.InputError, match="unlike results are not mixed"):
        rmtsweep.run(*first, *words, cluster="serial", **settings)
    scale.write_text("1")
    assert (rmtsweep.run(*first, *words, cluster="serial", **settings).status != 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("now", "cause"),
    [
        ("1 / 0", "fails with ZeroDivisionError"),
        ("__import__('os')._exit(1)", "kills its process"),
        ("__import__('time').sleep(600)", "gives none in"),
    ],
)
def test_a_function_that_has_broken_does_not_take_the_driver_with_it(scale, monkeypatch, now, cause):
    monkeypatch.setattr(behaviour, "WAIT_SECONDS", 3)
    sweep("a", *SMALL, *USES["score"], repeats=2)
    scale.write_text(now)
    with pytest.raises(rmtsweep.InputError, match=cause):
        sweep("a", *SMALL, *USES["score"], repeats=4)


@pytest.mark.slow
@pytest.mark.parametrize("is_serial", [True, False])
def test_what_only_the_workers_can_compute_is_tested_there(scale, is_serial):
    with threads(1) as cluster, Client(cluster, set_as_default=False) as running:
        client = None if is_serial else running
        sweep("a", *SMALL, *USES["score"], repeats=2, client=client)
        scale.write_text("1 / ('rmtsweep-check' not in __import__('sys').argv)")
        assert (sweep("a", *SMALL, *USES["score"], repeats=3, client=client).status == 1).all()
        scale.write_text("2 * " + scale.read_text())
        with pytest.raises(rmtsweep.InputError, match="holds score under an earlier definition"):
            sweep("a", *SMALL, *USES["score"], repeats=4, client=client)


@pytest.mark.slow
def test_a_module_that_only_other_machines_have_stops_no_first_run(scale):
    scale.write_text("__import__('absent') if 'rmtsweep-check' in __import__('sys').argv else 1")
    with pytest.raises(rmtsweep.InputError, match="first trial with your function score fails with ModuleNotFound"):
        sweep("a", *SMALL, *USES["score"], repeats=2)
    with threads(1) as cluster, Client(cluster, set_as_default=False) as client:
        assert (sweep("a", *SMALL, *USES["score"], repeats=2, client=client).status == 1).all()


@pytest.mark.parametrize(
    ("function", "source"),
    [
        ("score", "__import__('numpy').random.default_rng().random()"),
        pytest.param("draw", "__import__('random').random()", marks=pytest.mark.slow),
        pytest.param("act", "__import__('time').time() % 1", marks=pytest.mark.slow),
    ],
)
def test_a_generator_of_its_own_is_refused_at_once(scale, function, source):
    scale.write_text(source)
    with pytest.raises(rmtsweep.InputError, match=f"{function} gives another result"):
        sweep("a", *SMALL, *USES[function], repeats=2)
    assert not Path("a").exists()


def unseeded_covariance(p):
    return 1 + np.random.default_rng().random(p)


def unseeded_generator(latents):
    return np.tanh(latents * (1 + np.random.default_rng().random()))


def unseeded_source(rng, n, p):
    return np.random.default_rng().standard_normal((n, p))


@pytest.mark.parametrize(
    ("data", "measure"),
    [
        ({"name": "gmm", "covariance": unseeded_covariance}, "spectrum"),
        ({"name": "generator", "function": unseeded_generator}, "statistics"),
        ({"name": "function", "function": unseeded_source}, "statistics"),
    ],
)
def test_so_is_one_whose_result_a_process_keeps_for_all_trials(tmp_path, data, measure):
    with pytest.raises(rmtsweep.InputError, match="gives another result"):
        sweep(tmp_path / "a", data=data, grid={"n": 16, "p": 8}, measures=measure, repeats=2)
    assert not (tmp_path / "a").exists()


def slow_score(x, log=""):
    time.sleep(0.05)
    with Path(log).open("a") as file:
        file.write(".")
    return x[0, 0]


def quick_score(x):
    return x[0, 0]


def test_a_slow_trial_of_the_check_is_stored_and_not_computed_a_third_time(tmp_path):
    grid, log = {"n": 16, "p": 8}, tmp_path / "log"
    found = sweep(tmp_path / "a", grid=grid | {"log": str(log)}, measures=slow_score, repeats=3)
    # One call finds the shape of the result, two check it, and two are the other repeats.
    assert log.read_text() == "....." and (found.status == 1).all() and (found.seconds > 0.04).all()
    expected = sweep(tmp_path / "b", grid=grid, measures=quick_score, repeats=3).quick_score
    assert found.slow_score.values.ravel().tolist() == expected.values.tolist()
    alone = sweep(tmp_path / "c", grid=grid | {"log": str(log)}, measures=slow_score, repeats=1)
    assert alone.slow_score.item() == expected[0] and rmtsweep.verify(tmp_path / "c")


@pytest.mark.slow
def test_a_module_that_was_edited_and_not_reloaded(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("stale.py").write_text("def score(x):\n    return 1\n")
    module = importlib.import_module("stale")
    monkeypatch.setitem(sys.modules, "stale", module)
    Path("stale.py").write_text("def score(x):\n    return 22\n")
    assert sweep("a", *SMALL, measures=module.score, repeats=2).score.values.tolist() == [1, 1]
    with pytest.raises(rmtsweep.InputError, match="earlier definition"):
        sweep("a", *SMALL, measures=importlib.reload(module).score, repeats=4)


TIDY = '''
from dataclasses import dataclass
from scipy.stats import norm

@dataclass
class Helper:
    shift: float = 1.0

    def __post_init__(self):
        self.shift *= 2

def score(x):
    """The first draft."""
    return norm.cdf(x[0, 0]) + Helper().shift
'''


def fingerprint(text):
    Path("own.py").write_text(text)
    return Library("own.py:score").functions["score"].fingerprint


def test_the_fingerprint_is_that_of_the_syntax_alone(cli):
    original = fingerprint(TIDY)
    # It must not depend on the process, or on the version of Python or SciPy.
    assert original == "dd118bb2bc29ef70caf063add5d3a4dd976879a5fc8298d8f463c2428767502b"
    assert original == fingerprint(TIDY.replace("first", "second").replace("score(x)", "score(x: list) -> float"))
    assert original != fingerprint(TIDY.replace("*= 2", "*= 3"))
    assert original != fingerprint(TIDY.replace("= 1.0", "= 1.5"))


@pytest.mark.slow
def test_a_function_that_uses_scipys_distributions_is_resumed_after_its_docstring_is_edited(cli):
    Path("own.py").write_text(TIDY)
    sweep("a", *SMALL, *USES["score"], repeats=2)
    Path("own.py").write_text(TIDY.replace("first", "second"))
    assert_same_bits(sweep("a", *SMALL, *USES["score"], repeats=4), sweep("b", *SMALL, *USES["score"], repeats=4))


def test_the_check_sees_the_environment_of_its_own_run(tmp_path, monkeypatch):
    file = tmp_path / "own.py"
    file.write_text("import os\n\ndef setting(x):\n    return float(os.environ['RMTSWEEP_TEST_SETTING'])\n")
    for value in ("1", "2"):
        monkeypatch.setenv("RMTSWEEP_TEST_SETTING", value)
        # The second call holds the stored trial against one from the check's process.
        for repeats in (1, 2):
            words = "grid.n=8", f"measures=[{file}:setting]", f"repeats={repeats}"
            assert (sweep(tmp_path / f"{value}.zarr", *words).setting == float(value)).all()


POOLED = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
import rmtsweep

def total(x):
    return x.sum()

def run(name):
    found = rmtsweep.run(grid={"n": 8}, measures=[total], repeats=2, cluster="serial", output=name, progress=False)
    # Dask's pool of threads does not survive a fork.
    return found.total.compute(scheduler="synchronous").values.tolist()

first = run("a.zarr")
with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    sys.exit(pool.submit(run, "b.zarr").result() != first)
"""


def test_a_process_forked_after_a_run_can_check_functions_too(tmp_path):
    (tmp_path / "pooled.py").write_text(POOLED)
    subprocess.run([sys.executable, "pooled.py"], cwd=tmp_path, check=True, timeout=120)
