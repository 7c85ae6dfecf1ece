"""Features crossed at random: every stored value is that of its trial computed alone, and none is ever lost.

`RMTSWEEP_TEST_STEPS=2000` makes a longer run, and `RMTSWEEP_TEST_SEED` another.
"""

import os
import pickle
import random
import shutil
import tempfile
from collections import Counter
from contextlib import nullcontext, suppress
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import rmtsweep
from rmtsweep.archive import chunks, path_cells
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import find
from rmtsweep.checks.process import CheckProcess
from rmtsweep.core.variables import finished
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units
from tests.archive.support import files
from tests.archive.test_faults import before_each_change, restore
from tests.support import defined

STEPS = int(os.environ.get("RMTSWEEP_TEST_STEPS", 160 if os.environ.get("CI") else 32))
HISTORY = 8
SEEN = Counter()


def bent(t, knee=0.5):
    return np.tanh(t + knee)


def noisy(eigenvalues, rng, power=1):
    return (eigenvalues**power).sum() + rng.random()


def bent_edited(t, knee=0.5):
    return np.tanh(t - knee)


def noisy_edited(eigenvalues, rng, power=1):
    return {"noisy": (eigenvalues**power).sum() - rng.random(), "top": eigenvalues[:2]}


EDITED = {"bent": bent_edited, "noisy": noisy_edited}


def functions(edited):
    return {"bent": bent, "noisy": noisy} | {name: EDITED[name] for name in edited}


def edited_in(path):
    """The functions that an archive says it holds in their edited form."""
    archive = find(Location.of(path))
    return frozenset(name for name, text in (archive.manifest.code if archive else {}).items() if "_edited" in text)


def uses(key, function):
    return function in (key[0], dict(key[1])["activation"])


# The parameters that the sweeps vary, and the measure or the activation that alone depends on some of them.
VARIED = ("n", "p", "ratio", "width", "width_ratio", "mean_gap", "activation", "knee", "power", "target_noise")
OWNERS = {"knee": "bent", "power": "noisy", "target_noise": "ridge"}


def some(*values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), min_size=1, max_size=2, unique=True)


CASES = st.builds(
    lambda *parts: {name: value for part in parts for name, value in part.items()},
    st.sampled_from([{"n": 8}, {"n": 12}]),
    st.sampled_from([{"p": 4}, {"ratio": 0.5}, {"p": 3}]),
    st.sampled_from([{}, {"width": 5}, {"width_ratio": 0.5}]),
)
UNTIL = {"until": "test_error", "error": 0.2, "min": 2, "max": 4}


@st.composite
def sweeps(draw):
    """The settings of a run. Two of them often share trials, and sometimes cannot share an archive."""
    measures = draw(st.lists(st.sampled_from(["ridge", "spectrum", "clustering", "noisy"]), min_size=1, unique=True))
    grid = {"mean_gap": draw(some(3, 0)), "activation": draw(some("relu", "bent"))}
    config = {"grid": grid, "measures": measures, "repeats": draw(st.integers(1, 4)), "cases": None}
    if draw(st.booleans()):
        config["cases"] = draw(st.lists(CASES, min_size=1, max_size=2, unique_by=repr))
    else:
        grid |= draw(st.sampled_from([{"n": 8, "p": 4}, {"n": 12, "ratio": 0.5}, {"n": [8, 12], "p": 4}]))
    if "bent" in grid["activation"]:
        grid["knee"] = draw(some(0.5, 0.25))
    if "noisy" in measures:
        grid["power"] = draw(some(1, 2))
    if "ridge" in measures:
        grid |= {"ridge": draw(some(0.1, 10, 1)), "target_noise": draw(st.sampled_from([0, 0, 0.5]))}
        config["repeats"] = draw(st.sampled_from([config["repeats"], config["repeats"], UNTIL]))
    return config


@cache
def study_of(measure, ridge, edited):
    grid = {"activation": ["relu", "bent"]} | ({} if ridge is None else {"ridge": ridge})
    return defined(grid=grid, measures=[measure], functions=functions(edited)).studies[0]


@cache
def alone(measure, point, repeat, ridge, edited):
    """The values of one cell, computed with nothing else and with no archive."""
    study = study_of(measure, ridge, edited)
    of_data = {name: value for name, value in point if name in ("n", "p", "ratio", "mean_gap")}
    setting = study.settings.point(0) | {name: value for name, value in point if name not in of_data}
    unit = Unit(study.populations.point(0) | of_data, [setting], [repeat], (measure,))
    return entries(run_units([study], [unit])[0].cells[measure], 0, None if ridge is None else 0)


def entries(cells, row, position):
    """The numbers of a cell, or those at one position along its path."""
    rows = {one.name: cells.values[one.name][row] for one in cells.variables if not path_cells.is_marks(one)}
    rows = {name: np.ravel(one if position is None else one[position]) for name, one in rows.items()}
    return {name: one[~np.isnan(one)].tolist() for name, one in rows.items()}


def held(path):
    """The key of every value that an archive holds. Each must be that of its trial computed alone."""
    keys, archive, edited = set(), find(Location.of(path)), edited_in(path)
    for measure in archive.manifest.measures if archive else ():
        manifest = archive.manifest
        ridges = manifest.path_values["ridge"] if measure == "ridge" else [None]
        for block in archive.blocks(measure):
            assert not (archive.manifest.closed and (block.bad.any() or block.short))
            cells = block.trusted()
            holds = path_cells.held(cells, len(ridges)) if measure == "ridge" else finished(cells.status)[:, None]
            for row, position in np.argwhere(holds).tolist():
                index, repeat = divmod(int(block.indices[row]), manifest.repeats)
                values = manifest.grid.point(index)
                used = [name for name in VARIED if OWNERS.get(name) in (None, measure, values["activation"])]
                key = measure, tuple((name, values[name]) for name in used if name in values), repeat, ridges[position]
                key += (frozenset(name for name in edited if uses(key, name)),)
                assert entries(cells, row, position if measure == "ridge" else None) == alone(*key), key
                keys.add(key)
    return keys


def check_in_this_process(monkeypatch):
    """Stand in for the process that checks users' functions, whose start would take most of the time."""
    monkeypatch.setattr(CheckProcess, "start", lambda self: None)
    monkeypatch.setattr(CheckProcess, "load", lambda self, payload: setattr(self, "studies", pickle.loads(payload)))
    monkeypatch.setattr(CheckProcess, "ask", lambda self, question, seconds: question(self.studies))
    monkeypatch.setattr("rmtsweep.checks.process.files_read", lambda: nullcontext({}))


NAMES = st.sampled_from(["a", "b"])
# The seed that chooses the moment of a kill.
KILLS = st.none() | st.integers(0, 999)


class Archives(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.folder = self.root / "site"
        self.folder.mkdir()
        # A run from a file inherits nothing from its archive.
        (self.root / "sweep.yaml").write_text("seed: 0\n")
        self.keys, self.last = {"a": set(), "b": set()}, {}

    def teardown(self):
        shutil.rmtree(self.root)

    def step(self, kind, name, action, kill=None, gains=frozenset(), loses=frozenset()):
        """Change one archive. A refusal changes nothing, and a kill leaves the disk as it was at some moment.

        What the change `loses` goes all at once.
        """
        path, states, changes, rng = self.folder / name, [], count(1), random.Random(kill)

        def remember(event):
            """Keep one moment, drawn evenly from those at which a file is put in place, or removed."""
            is_aside = (self.folder / f".{name}.new").exists()
            if kill is not None and event != "open" and not (is_aside and rng.random() < 0.95):
                states[:] = [files(self.folder)] if rng.random() < 1 / next(changes) else states

        SEEN["steps"] += 1
        try:
            with before_each_change(self.folder, remember):
                result = action(path)
        except rmtsweep.InputError:
            SEEN["refused"] += 1
            assert held(path) == self.keys[name]
            return None
        SEEN[kind] += 1
        after = held(path)
        assert after >= (self.keys[name] | gains) - loses and not after & loses
        for state in states:
            SEEN["killed"] += 1
            SEEN["killed in a replacement"] += bool(loses)
            restore(self.folder, state)
            after, result = held(path), None
            assert after >= self.keys[name] - loses and (after >= loses or not after & loses)
        self.keys[name] = after
        return result

    def running(self, kind, name, config, kill, reuse=None, edit=None):
        edited = edited_in(self.folder / name) ^ ({edit} if edit else set())
        loses = {key for key in self.keys[name] if edit and uses(key, edit)}

        def action(path):
            words = [self.root / "sweep.yaml"] if config else []
            options = {"output": path, "reuse": reuse, "progress": False, "cluster": "serial", "replace": bool(edit)}
            return rmtsweep.run(*words, **options, **config, functions=functions(edited))

        self.last[name] = config or self.last[name]
        dataset = self.step(kind, name, action, kill, loses=loses)
        SEEN["replaced"] += bool(loses - self.keys[name])
        if dataset is not None and config and config["repeats"] != UNTIL:
            for measure in config["measures"]:
                assert finished(dataset[f"{measure}_status"].values).all()
            assert "ridge" not in config["measures"] or dataset.test_error.notnull().all()

    @initialize(first=sweeps(), second=sweeps())
    def begin(self, first, second):
        self.running("run", "a", first, None)
        self.running(
            "run", "b", first | {"repeats": 2, "grid": first["grid"] | {"mean_gap": second["grid"]["mean_gap"]}}, None
        )

    @rule(name=NAMES, config=sweeps(), kill=KILLS)
    def run(self, name, config, kill):
        self.running("run", name, config, kill)

    @rule(name=NAMES, ridge=some(0.1, 10, 1), repeats=st.integers(1, 4), kill=KILLS)
    def grow_the_path(self, name, ridge, repeats, kill):
        last = self.last[name]
        more = {"grid": last["grid"] | {"ridge": ridge}, "measures": sorted({*last["measures"], "ridge"})}
        self.running("grow", name, last | more | {"repeats": repeats}, kill)

    @rule(name=NAMES, case=CASES, kill=KILLS)
    def add_a_case(self, name, case, kill):
        grid = {key: value for key, value in self.last[name]["grid"].items() if key not in ("n", "p", "ratio")}
        self.running("grow", name, self.last[name] | {"grid": grid, "cases": [case]}, kill)

    @rule(name=NAMES, kill=st.integers(0, 999))
    def withdraw(self, name, kill):
        self.running("run", name, self.last[name] | {"repeats": 6}, kill)
        self.running("withdraw", name, self.last[name] | {"repeats": 1}, None)

    @rule(name=NAMES, function=st.sampled_from(sorted(EDITED)), kill=KILLS)
    def replace(self, name, function, kill):
        last = self.last[name]
        both = {
            "grid": last["grid"] | {"activation": ["relu", "bent"]},
            "measures": sorted({*last["measures"], "noisy"}),
        }
        self.running("run", name, last | both, None)
        self.running("replace", name, last | both, kill, edit=function)

    @rule(name=NAMES, kill=KILLS)
    def resume(self, name, kill):
        self.running("resume", name, {}, kill)

    @rule(name=NAMES, repeats=st.integers(1, 4), kill=KILLS)
    def copy(self, name, repeats, kill):
        other = "b" if name == "a" else "a"
        self.running("copy", name, self.last[other] | {"repeats": repeats}, kill, reuse=self.folder / other)

    @rule(name=NAMES, kill=KILLS)
    def merge(self, name, kill):
        other = "b" if name == "a" else "a"
        self.step("merge", name, lambda path: rmtsweep.merge(self.folder / other, output=path), kill, self.keys[other])

    @rule(name=NAMES, repeats=st.integers(1, 3), gap=st.sampled_from([3, [3], [0]]), ridge=st.sampled_from([None, 0.1]))
    def select(self, name, repeats, gap, ridge):
        """The part takes the place of the other archive."""
        other, part = "b" if name == "a" else "a", self.root / "part"
        grid = {"mean_gap": gap} | ({"ridge": ridge} if ridge else {})
        SEEN["steps"] += 1
        with suppress(rmtsweep.InputError):
            rmtsweep.select(self.folder / name, grid=grid, repeats=repeats, output=part)
            SEEN["select"] += 1
            kept = {key for key in self.keys[name] if key[2] < repeats and dict(key[1])["mean_gap"] in np.ravel(gap)}
            self.keys[other] = {key for key in kept if not ridge or key[3] in (None, ridge)}
            self.last[other] = self.last[name]
            assert held(part) == self.keys[other]
            for old in self.folder.glob(f".{other}.*"), [self.folder / other]:
                for path in old:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            part.rename(self.folder / other)


@pytest.mark.timeout(0 if STEPS > 200 else 600)
def test_no_history_changes_or_loses_a_value(monkeypatch, no_fsync):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 48)
    check_in_this_process(monkeypatch)
    options = settings(
        max_examples=STEPS // HISTORY,
        stateful_step_count=HISTORY,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(seed(int(os.environ.get("RMTSWEEP_TEST_SEED", 0)))(Archives), settings=options)
    print(dict(SEEN))
    assert SEEN["steps"] >= STEPS > 2 * SEEN["refused"] and SEEN["killed"] and SEEN["replaced"]
