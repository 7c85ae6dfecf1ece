"""Our chunks against Zarr's own, in both directions."""

from functools import partial

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from zarr.storage import MemoryStore, StorePath

import rmtsweep
from rmtsweep.archive import chunk_files, files, reader
from rmtsweep.archive.schema import Spec, extent

DIMENSIONS = st.lists(st.tuples(st.integers(1, 7), st.integers(1, 5)), max_size=3)
TYPES = st.sampled_from(["float64", "int32", "uint8", "uint64", "string"])


def read(store, *arguments):
    return chunk_files.read(partial(files.get_each, store), *arguments)


def write(store, *arguments):
    files.put_each(store, chunk_files.changes(partial(files.get_each, store), *arguments))


def random_region(rng, shape):
    return tuple(slice(*sorted(rng.integers(length + 1, size=2).tolist())) for length in shape)


@given(DIMENSIONS, TYPES, st.integers(0, 999))
def test_any_writes_leave_the_files_that_zarr_leaves_and_read_as_it_does(dimensions, dtype, seed):
    rng, shape = np.random.default_rng(seed), tuple(length for length, _ in dimensions)
    spec = Spec(tuple("xyz"[: len(shape)]), shape, tuple(size for _, size in dimensions), dtype, {})
    ours, theirs = MemoryStore(), MemoryStore()
    array = zarr.Array.from_dict(StorePath(theirs, "a"), spec.metadata())
    for _ in range(6):
        region = random_region(rng, shape)
        values = spec.blank(extent(region))
        if rng.random() < 0.7:
            numbers = rng.integers(3, size=values.shape)
            values[...] = np.array(["", "é", "a\nb"])[numbers] if dtype == "string" else numbers
        write(ours, "a", spec, region, values)
        if values.size:
            array[region] = values
        assert {key: files.get(ours, key) for key in files.keys(ours)} == {
            key: files.get(theirs, key) for key in files.keys(theirs)
        }
        region = random_region(rng, shape)
        np.testing.assert_array_equal(read(theirs, "a", spec, region), array[region])


@pytest.mark.parametrize("dtype", ["float64", "string"])
def test_a_changed_cut_or_resized_chunk_is_corrupt(dtype):
    store, spec, region = MemoryStore(), Spec(("x",), (4,), (4,), dtype, {}), (slice(0, 4),)
    write(store, "a", spec, region, np.arange(4).astype(spec.blank(()).dtype))
    content = files.get(store, "a/c.0")
    with pytest.raises(files.CORRUPT):
        read(store, "a", Spec(("x",), (4,), (5,), dtype, {}), region)
    for at in range(len(content)):
        for harmed in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            files.put(store, "a/c.0", harmed)
            with pytest.raises(files.CORRUPT):
                read(store, "a", spec, region)


def test_threads_read_what_one_does_and_find_the_same_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("rmtsweep.archive.chunks.CHUNK_CELLS", 4)
    monkeypatch.setattr(reader, "JOINED_BYTES", 1)
    path = tmp_path / "a.zarr"
    rmtsweep.run(grid={"n": [6, 8], "p": 4, "mean_gap": [1, 2]}, repeats=12, cluster="serial", output=path)
    (path / "eigenvalues/c.1.0.1.0").unlink()
    alone = rmtsweep.show(path), str(rmtsweep.verify(path))
    monkeypatch.setattr(reader, "THREADED_TRIALS", 0)
    assert (rmtsweep.show(path), str(rmtsweep.verify(path))) == alone and alone[0]["damaged"] == 4
