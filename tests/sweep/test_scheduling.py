import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.archive import status
from rmtsweep.clusters import local
from rmtsweep.clusters.executor import WORKER_BYTES
from rmtsweep.running.limits import peak_memory
from rmtsweep.running.run import Run
from rmtsweep.sweep.resolve import parse
from tests.support import COMMAND, sweep


def schedule_of(finish=lambda statuses: None, **settings):
    run = Run(parse([], settings))
    run.check_process.close()
    update = run.update()
    statuses = status.blank(update.manifest)
    finish(statuses)
    taken = {name: np.isin(cells, (1, 3)) for name, cells in statuses.items()}
    return run.schedule(update.manifest, update.requests, taken), statuses


def tasks(schedule, slots):
    return list(iter(lambda: schedule.next_task(slots), []))


@given(st.floats(0, 1), st.integers(1, 64), st.integers(0, 99))
def test_every_unfinished_cell_is_scheduled_once_and_no_other(share, slots, seed):
    rng = np.random.default_rng(seed)

    def finish(statuses):
        for cells in statuses.values():
            cells[:] = np.where(rng.random(len(cells)) < share, rng.choice([1, 3], len(cells)), rng.choice([0, 2]))

    grid = {"n": [16, 3000], "mean_gap": [0, 1], "activation": ["relu", "leaky_relu"], "slope_neg": [0, 1]}
    schedule, statuses = schedule_of(finish, grid=grid, repeats=7)
    scheduled = {name: np.zeros(len(cells), int) for name, cells in statuses.items()}
    sizes = []
    for unit in (unit for task in tasks(schedule, slots) for unit in task):
        sizes.append(unit.values["n"])
        for name in unit.measures:
            scheduled[name][(np.array(unit.points)[:, None] * 7 + unit.repeats).ravel()] += 1
    for name, cells in statuses.items():
        np.testing.assert_array_equal(scheduled[name], np.isin(cells, (0, 2)))
    assert sizes == sorted(sizes, reverse=True)


def test_settings_are_split_where_workers_would_idle():
    schedule, _ = schedule_of(grid={"n": 2000, "activation": ["relu", "abs", "sin", "cos"]}, repeats=1)
    assert len(tasks(schedule, 4)) == 4


def logged(t, log=""):
    if "rmtsweep-check" not in sys.argv:
        with open(log, "a") as file:
            file.write("call\n")
    return t


def test_a_function_of_unknown_cost_starts_with_single_repeats():
    schedule, _ = schedule_of(grid={"n": 8, "activation": logged}, repeats=20)
    assert [unit.count for unit in schedule.next_task(1)] == [1]


def test_a_parameter_that_an_activation_lacks_is_computed_once(tmp_path):
    grid = {"n": 8, "p": 4, "width": 3, "activation": logged, "log": str(tmp_path / "log"), "slope_neg": [0, 1, 2]}
    stored = sweep(tmp_path / "a", grid=grid, repeats=1)
    assert (tmp_path / "log").read_text() == "call\n"
    assert (stored.eigenvalues == stored.eigenvalues.isel(slope_neg=0)).all()


def test_a_run_with_nothing_to_do_starts_no_cluster_and_writes_nothing(cli, monkeypatch):
    words = ["run", "grid.n=8", "repeats=2", "-o", "a"]
    first = cli(*words, "cluster=serial")
    before = {file: file.stat().st_mtime_ns for file in Path("a").rglob("*")}
    monkeypatch.delattr(local.Cluster, "start")
    assert cli(*words).out == first.out
    assert {file: file.stat().st_mtime_ns for file in Path("a").rglob("*")} == before


def timed(matrix, log=""):
    began = time.time()
    time.sleep(0.3)
    if "rmtsweep-check" in sys.argv:
        return 0
    with open(log, "a") as file:
        file.write(json.dumps([began, time.time()]) + "\n")
    return 0


def test_large_trials_take_turns_when_memory_is_short(tmp_path):
    """The check of the function computes the first repeat, and the workers the other four."""
    settings = {"grid": {"n": 1500, "p": 5, "log": str(tmp_path / "log")}, "measures": timed, "repeats": 5}
    trial = peak_memory(schedule_of(**settings)[0])[0] - WORKER_BYTES
    sweep(tmp_path / "a", cluster={"workers": 2, "memory": f"{2 * WORKER_BYTES + 1.5 * trial:.0f}B"}, **settings)
    spans = sorted(json.loads(line) for line in (tmp_path / "log").read_text().splitlines())
    assert len(spans) == 4 and (np.diff(np.ravel(spans)) > 0).all()


@pytest.mark.parametrize("command", ["run", "plan"])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["grid.n=10000000"], "n = 10,000,000, p = 256 needs about"),
        (["grid.n=20000", "measures=[spectrum,clustering]"], "n = 20,000, p = 256 needs about"),
        (["grid.n=2000000", "measures=clustering"], "n = 2,000,000, p = 256 needs about"),
        (["grid.mean_gap={linspace:[0,1,10000]}", "grid.n={range:[2,10002]}", "repeats=10000"], "1,000,000,000,000"),
        (["repeats=1000000000000"], "repeats must be at most 10,000,000,000"),
        (["grid.n={range:[2,1000000000002]}"], "1,000,000,000,000 values"),
    ],
)
def test_what_cannot_fit_is_refused_under_a_memory_cap(tmp_path, command, words, cause):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))

    result = subprocess.run([*COMMAND, command, *words], cwd=tmp_path, capture_output=True, text=True, preexec_fn=cap)
    assert result.returncode == 2 and cause in result.stderr and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_results_larger_than_the_disk_are_refused(cli):
    result = cli("run", "grid.n=100000", "grid.p=4", "grid.width=2", "repeats=50000000", "measures=spectrum")
    assert result.code == 2 and "the results need about 40.0 TB" in result.err


def test_plan_counts_and_writes_nothing(cli, tmp_path):
    assert "12 to do, 0 done" in cli("plan", "grid.n=[8,16]", "repeats=6", "-o", "a").out
    assert not list(tmp_path.iterdir())
    cli("run", "grid.n=[8,16]", "repeats=2", "cluster=serial", "-o", "a")
    planned = cli("plan", "repeats=6", "-o", "a").out
    assert "8 to do, 4 done" in planned and all(word in planned for word in ("Memory", "Disk", "Time"))


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import rmtsweep\n"
        "def cube(t): return t**3\n"
        "print(int(rmtsweep.run(grid={'n': 8, 'activation': cube}, repeats=3, progress=False).status.sum()))\n"
    )
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("3\n", "")
