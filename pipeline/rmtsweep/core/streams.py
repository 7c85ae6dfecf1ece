"""Random streams, each keyed by what it is for and by nothing else."""

import hashlib
import json
from collections.abc import Iterable

import numpy as np

from rmtsweep.core.parameters import Values
from rmtsweep.core.seeds import seeds_of

# Raise this with any change to what a trial draws or to the matrix built from it. Each measure has its own version.
NUMERICS_VERSION = 1


def stream(seed: int, repeat: int, purpose: str, parameters: Values) -> np.random.Generator:
    """Return the generator for one purpose of one repeat."""
    return streams(seed, [repeat], purpose, parameters)[0]


def streams(seed: int, repeats: Iterable[int], purpose: str, parameters: Values) -> list[np.random.Generator]:
    """Return each repeat's generator. Its entropy is the SHA-256 of [seed, repeat, purpose, parameters] as JSON."""
    rest = json.dumps([purpose, parameters], sort_keys=True).removeprefix("[")
    digests = [hashlib.sha256(f"[{seed}, {repeat}, {rest}".encode()).digest() for repeat in repeats]
    return [np.random.Generator(np.random.SFC64(own)) for own in seeds_of(digests)]


def probe() -> str:
    """Return a digest of every kind of draw that the package makes. NumPy may change its streams between releases."""
    rng = stream(0, 0, "probe", {})
    draws = [
        rng.standard_normal(2000),
        rng.random(50),
        rng.standard_t(5, 200),
        rng.choice(1000, 50, replace=False),
        rng.choice(100_000, 50, replace=False),
    ]
    # Single precision hides the last bits of the platform's logarithm, which are no change of stream.
    return hashlib.sha256(np.concatenate(draws).astype("<f4").tobytes()).hexdigest()[:16]
