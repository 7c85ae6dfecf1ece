"""Whatever happens to an archive, it ends as one direct run leaves it, and no finished trial is computed twice."""

import itertools
import os
import shutil
from collections import Counter

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from rmtsweep.archive import chunks
from rmtsweep.cli import main
from rmtsweep.running.schedule import Schedule
from rmtsweep.trial import worker
from tests.archive import plain
from tests.archive.support import SMALL, command, results, run

AXES = {"n": [6, 8, 10], "mean_gap": [0, 0.5, 2]}
REPEATS = 3


def words_of(grid, repeats):
    return [*SMALL, *(f"grid.{name}={values}" for name, values in grid.items()), f"repeats={repeats}"]


def some(values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), min_size=1, unique=True)


archives = st.sampled_from(["a", "b"])
grids = st.builds(
    words_of, st.fixed_dictionaries({name: some(values) for name, values in AXES.items()}), st.integers(1, REPEATS)
)
stops = st.none() | st.integers(0, 4)
steps = st.one_of(
    st.tuples(st.just("grow"), archives, grids, stops),
    st.tuples(st.just("resume"), archives, st.just([]), stops),
    st.tuples(st.just("merge"), archives, st.none(), st.none()),
)
first = st.tuples(st.just("grow"), st.just("a"), grids, stops), st.tuples(st.just("grow"), st.just("b"), grids, stops)


@pytest.fixture
def stop(monkeypatch, computed):
    """Ctrl-C comes after `stop["after"]` units. Each is a task of its own, so that none is dropped half done."""
    state, evaluate = {"after": None}, worker.evaluate

    def interrupted(study, unit):
        if state["after"] is not None:
            state["after"] -= 1
            if state["after"] < 0:
                raise KeyboardInterrupt
        return evaluate(study, unit)

    monkeypatch.setattr(worker, "evaluate", interrupted)
    monkeypatch.setattr(Schedule, "_task_time", lambda self: 0.0)
    monkeypatch.setattr(Schedule, "_stripes_in_a_slab", lambda self, group, stripe: 0)
    return state


def test_any_history_ends_as_one_direct_run(tmp_path, monkeypatch, computed, stop, no_fsync):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 6)
    everything = words_of(AXES, REPEATS)
    direct = run(tmp_path / "direct.zarr", *everything)
    expected, right, seen = results(direct), plain.finished(direct), Counter()

    @settings(max_examples=15 if os.environ.get("CI") else 2, suppress_health_check=list(HealthCheck))
    @given(st.tuples(*first), st.lists(steps, min_size=2, max_size=5))
    @example(
        (("grow", "a", words_of({"n": 10, "mean_gap": 2}, 3), 1), ("grow", "b", words_of(AXES, 1), 4)),
        [("merge", "a", None, None), ("resume", "a", [], 2), ("resume", "a", [], None)],
    )
    def history(start, rest):
        folder = tmp_path / "history"
        shutil.rmtree(folder, ignore_errors=True)
        known = {"a": set(), "b": set()}
        end = [("merge", "a", None, None), ("grow", "a", everything, None)]
        for kind, name, words, after in itertools.chain(start, rest, end):
            path, other = folder / f"{name}.zarr", "b" if name == "a" else "a"
            computed.clear()
            stop["after"] = after
            if kind == "merge":
                assert main(["merge", str(folder / f"{other}.zarr"), "-o", str(path)]) == 0
                assert not computed
                known[name] |= known[other]
            else:
                code = main(command(path, *words))
                assert code == (130 if after is not None and stop["after"] < 0 else 0)
                assert len(set(computed)) == len(computed) and not known[name] & set(computed)
                known[name] |= set(computed)
                seen["interrupted"] += code == 130
            seen[kind] += 1
            assert plain.finished(path) == {key: right[key] for key in known[name]}
        assert results(folder / "a.zarr") == expected

    history()
    assert min(seen[kind] for kind in ("grow", "interrupted", "resume", "merge")) >= (5 if os.environ.get("CI") else 1)
    print(dict(seen))
