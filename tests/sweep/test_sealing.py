"""Chunks and sums that workers make are those that the driver would have made."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import rmtsweep
from rmtsweep.archive import chunks, reader
from rmtsweep.archive.writer import Writer
from rmtsweep.running import schedule, slabs
from rmtsweep.running.run import Run
from rmtsweep.summary.totals import summarise
from rmtsweep.sweep.resolve import parse
from tests.archive.support import files

# A width of 1 has too few eigenvectors for some measures, which then give reasons.
GRID = {"n": [8, 12, 70], "p": 4, "mean_gap": [0, 3], "activation": ["relu", "sign"], "width": [1, 5]}


def executed(path, **config):
    run = Run(parse([], {"cluster": "serial"} | config), path)
    return run, *run.execute([], quiet=True)


def results(path):
    return {name: content for name, content in files(path).items() if "/c" in name and not name.startswith("seconds")}


def sealed_share(run, archive):
    cells = sum(next(iter(slab.statuses.values())).size for slab in run.tallied)
    return cells / np.prod(archive.manifest.shape())


@settings(max_examples=8, phases=[Phase.generate])
@given(
    st.sampled_from([2, 8, 64, 4096]),
    st.sampled_from([2**9, 2**11, 2**20]),
    st.integers(1, 9),
    st.sampled_from([["spectrum", "clustering"], ["ridge", "spectrum"], ["clustering", "bayes"]]),
)
def test_the_files_and_the_summary_are_those_of_a_run_that_seals_nothing(cells, size, repeats, measures):
    config = {"grid": GRID | ({"ridge": [0, 1]} if "ridge" in measures else {}), "repeats": repeats}
    sizes = {"CHUNK_CELLS": cells, "CHUNK_BYTES": size, "LEAST_REPEATS": 2, "BATCH_REPEATS": 4}
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(chunks, **sizes),
        patch.object(slabs, "BATCH_REPEATS", 4),
        patch.object(schedule, "LEAST_TASK_SECONDS", 8.0),
    ):
        run, archive, request = executed(Path(folder, "a"), measures=measures, **config)
        with patch.object(slabs.Slabs, "sealing", lambda self, units: units):
            executed(Path(folder, "b"), measures=measures, **config)
        assert results(Path(folder, "a")) == results(Path(folder, "b"))
        assert rmtsweep.verify(Path(folder, "a"))
        assert sealed_share(run, archive) == 1 or cells < 64
        ours, read = summarise(archive, request, run.tallied), summarise(archive, request)
        assert (ours.counts, ours.notes, ours.examples) == (read.counts, read.notes, read.examples)
        assert list(ours.estimates) == list(read.estimates)
        for name, estimates in ours.estimates.items():
            np.testing.assert_allclose(estimates, read.estimates[name], rtol=1e-9, atol=1e-14, err_msg=name)


def test_the_driver_of_a_cluster_neither_assembles_nor_reads_a_slab(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "LEAST_TASK_SECONDS", 8.0)
    monkeypatch.delattr(Writer, "add")
    with patch.object(reader.Archive, "block", None):
        rmtsweep.run(grid=GRID, repeats=3, cluster={"workers": 2}, output=tmp_path / "a", progress=False)
    assert rmtsweep.verify(tmp_path / "a", recompute=20)


def test_slabs_follow_growth_and_leave_finished_cells_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "LEAST_TASK_SECONDS", 8.0)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 512)
    grid = {"n": [8, 70], "p": 4, "width": 3}
    executed(tmp_path / "a", grid=grid, repeats=64)
    before = rmtsweep.open(tmp_path / "a").seconds.load()
    run, archive, _ = executed(tmp_path / "a", grid=grid | {"n": [8, *range(70, 77)]}, repeats=256)
    assert archive.manifest.retired and 0.5 <= sealed_share(run, archive) < 1
    assert (rmtsweep.open(tmp_path / "a").seconds.sel(n=before.n, repeat=before.repeat) == before).all()
    assert rmtsweep.verify(tmp_path / "a", recompute=20)


def fails_at_times(x):
    if x[0, 0] < 0:
        raise ValueError("negative")
    return x[0, 0]


def test_a_slab_with_a_failure_is_stored_with_its_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "LEAST_TASK_SECONDS", 8.0)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 4)
    monkeypatch.setattr(slabs, "BATCH_REPEATS", 1)
    with pytest.warns(UserWarning, match="negative"):
        stored = rmtsweep.run(
            grid={"n": 4, "p": 2}, measures=fails_at_times, repeats=200, cluster="serial", output=tmp_path / "a"
        )
    assert 60 < (stored.status == 2).sum() == stored.fails_at_times.isnull().sum() < 140
    assert rmtsweep.verify(tmp_path / "a")
