"""The states that NumPy's `SeedSequence` gives, for many seeds at once.

Seeds that are hashed one by one take a tenth of a small trial. The hash is Melissa O'Neill's `seed_seq_fe`, with
NumPy's constants.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from rmtsweep.core.arrays import Array

POOL, WORDS = 4, 8
# Fewer seeds are quicker one by one.
TOGETHER = 16
# The n-th word that is hashed meets the terms n and n + 1 of a geometric sequence modulo 2³².
_INTO_POOL = np.cumprod([0x43B0D7E5] + [0x931E8875] * POOL * WORDS, dtype=np.uint32)
_OUT_OF_POOL = np.cumprod([0x8B51F9DD] + [0x58F38DED] * 6, dtype=np.uint32)


def _folded(words: Array) -> Array:
    return words ^ (words >> 16)


def _hashed(words: Array, terms: Array) -> Array:
    return _folded((words ^ terms[:-1, None]) * terms[1:, None])


def _mixed(pool: Array, hashes: Array) -> Array:
    return _folded(0xCA01F9DD * pool - 0x4973F715 * hashes)


def _states(entropy: Array) -> Array:
    """Return the three 64-bit words that start SFC64, for each row of eight 32-bit ones."""
    pool = _hashed(entropy.T[:POOL], _INTO_POOL[: POOL + 1])
    # Each word of the pool goes into the others, and then each further word into all.
    for source in range(POOL):
        used, others = POOL + source * (POOL - 1), np.arange(POOL) != source
        pool[others] = _mixed(pool[others], _hashed(pool[source], _INTO_POOL[used : used + POOL]))
    further = _hashed(entropy.T[POOL:].repeat(POOL, axis=0), _INTO_POOL[POOL**2 :])
    pool = reduce(_mixed, further.reshape(-1, *pool.shape), pool)
    halves = _hashed(pool[np.arange(6) % POOL], _OUT_OF_POOL).astype(np.uint64)
    return np.ascontiguousarray((halves[::2] | halves[1::2] << 32).T)


class _Prepared(ISpawnableSeedSequence):
    """A seed whose state for SFC64 is known. NumPy's own sequence does all else."""

    def __init__(self, entropy: Array, state: Array) -> None:
        self.entropy, self._state = entropy, state

    @cached_property
    def _sequence(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return self._state if n_words == 3 and dtype == np.uint64 else self._sequence.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        return self._sequence.spawn(n_children)


def seeds_of(digests: Sequence[bytes]) -> list[Any]:
    """Return the seed of each 32-byte digest, read as a little-endian integer."""
    table = np.frombuffer(b"".join(digests), "<u4").reshape(-1, WORDS)
    if not table[:, -1].all():
        # NumPy cuts an integer into these words, but drops those that are zero at the end.
        return [int.from_bytes(digest, "little") for digest in digests]
    return list(map(_Prepared, table, _states(table)) if len(table) >= TOGETHER else table)
