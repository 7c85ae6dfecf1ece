"""The streams of a batch are those that NumPy gives for each seed alone."""

import hashlib
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.core.seeds import TOGETHER, seeds_of
from rmtsweep.core.streams import streams


def generator(seed):
    return np.random.Generator(np.random.SFC64(seed))


@given(st.integers(0, 2**32), st.integers(0, 3 * TOGETHER), st.sampled_from([0, 4, 9]))
def test_seeds_are_numpys_for_the_digest_as_an_integer(seed, count, zeros):
    rng = np.random.default_rng(seed)
    digests = [rng.bytes(32) for _ in range(count)] + [rng.bytes(32 - zeros) + bytes(zeros)]
    for found, digest in zip(seeds_of(digests), digests, strict=True):
        assert (generator(found).random(4) == generator(int.from_bytes(digest, "little")).random(4)).all()


def test_a_stream_of_a_batch_spawns_and_pickles_as_numpys_does():
    found = streams(3, range(TOGETHER), "data", {"n": 8})[5]
    expected = generator(int.from_bytes(hashlib.sha256(b'[3, 5, "data", {"n": 8}]').digest(), "little"))
    for _ in range(2):
        assert [one.random() for one in found.spawn(2)] == [one.random() for one in expected.spawn(2)]
        found = pickle.loads(pickle.dumps(found))
        assert found.random() == expected.random()
