"""Results reach their own cells in whatever order and batches they come, and however chunks are joined."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.archive import chunks, reader
from rmtsweep.archive.building import building
from rmtsweep.archive.location import Location
from rmtsweep.summary.totals import summarise
from tests.archive import plain
from tests.archive.support import SMALL, run

POINTS, REPEATS = 3, 11


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Each chunk has two repeats of all the points."""
    with patch.multiple(chunks, APPENDED_CELLS=1, LEAST_REPEATS=2):
        path = run(tmp_path_factory.mktemp("writer") / "a.zarr", *SMALL, "grid.n=[6,7,8]", f"repeats={REPEATS}")
    assert len(list(path.glob("bayes_accuracy/c.*"))) == 6
    return path


@given(seed=st.integers(0, 2**32), joined_bytes=st.sampled_from([1, 1200, 2000, 10**6]), flushes=st.integers(1, 4))
def test_each_result_reaches_its_cell_and_no_other_chunk_is_written(whole, seed, joined_bytes, flushes):
    source, rng = reader.read(Location.of(whole)), np.random.default_rng(seed)
    blank = replace(source.manifest, finished={}, closed=False)
    with tempfile.TemporaryDirectory() as folder, patch.object(reader, "JOINED_BYTES", joined_bytes):
        path = Path(folder) / "b.zarr"
        with building(Location.of(path), blank, lambda: None) as writer:
            pass
        cuts = np.sort(rng.choice(np.arange(1, POINTS * REPEATS), flushes - 1, replace=False))
        for flushed in np.split(rng.permutation(POINTS * REPEATS), cuts):
            before = {file.name: file.stat().st_ino for file in path.glob("bayes_accuracy/c.*")}
            for indices in np.array_split(flushed, min(len(flushed), 3)):
                for measure in blank.measures:
                    writer.add(measure, indices, source.take(measure, indices), indices / 1)
            writer.flush()
            written = {
                file.name for file in path.glob("bayes_accuracy/c.*") if file.stat().st_ino != before.get(file.name)
            }
            assert written == {f"c.0.{cell % REPEATS // 2}" for cell in flushed}
        writer.close()
        for name in ("eigenvalues", "bayes_accuracy", "spectrum_digest", "bayes_digest", "status"):
            np.testing.assert_array_equal(plain.array(path, name), plain.array(whole, name), err_msg=name)
        np.testing.assert_array_equal(plain.array(path, "seconds").ravel(), np.arange(POINTS * REPEATS))


@pytest.mark.parametrize("harm", ["spoilt", "lost"])
def test_the_summary_puts_damage_down_to_its_own_chunk(whole, harm, tmp_path):
    path = shutil.copytree(whole, tmp_path / "a.zarr")
    if harm == "spoilt":
        (path / "bayes_accuracy/c.0.2").write_bytes(b"spoilt")
    else:
        for name in ("accuracy", "status", "digest"):
            (path / f"bayes_{name}/c.0.2").unlink()
    shown = summarise(reader.read(Location.of(path))).as_json()
    assert shown["damaged"] == 2 * POINTS
    assert [row["bayes_accuracy"]["count"] for row in shown["means"]] == [REPEATS - 2] * POINTS
