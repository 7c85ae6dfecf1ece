"""Spectra that are hard for eigensolvers, each a function of n and a generator."""

import numpy as np

SPECTRA = {
    "generic": lambda n, rng: rng.random(n),
    "top three equal": lambda n, rng: np.r_[[5.0] * 3, rng.random(n - 3)],
    "top two nearly equal": lambda n, rng: np.r_[5, 5 - 1e-7, rng.random(n - 2)],
    "second and third equal": lambda n, rng: np.r_[9, 2, 2, rng.random(n - 3)],
    "all equal": lambda n, rng: np.ones(n),
    "two values": lambda n, rng: np.r_[[3.0] * (n // 2), np.ones(n - n // 2)],
    "rank two": lambda n, rng: np.r_[2, 1, np.zeros(n - 2)],
    "one huge": lambda n, rng: np.r_[1e7, rng.random(n - 1)],
    "tiny": lambda n, rng: 1e-40 * rng.random(n),
    "zero": lambda n, rng: np.zeros(n),
}


SIGNED = {
    **{f"minus {kind}": lambda n, rng, make=make: -make(n, rng) for kind, make in SPECTRA.items()},
    "both signs": lambda n, rng: rng.standard_normal(n),
    "no trace": lambda n, rng: np.r_[(half := rng.random(n // 2)), -half],
    "the largest in size is negative": lambda n, rng: np.r_[-1e4, 2, rng.random(n - 2)],
    "one positive": lambda n, rng: np.r_[1, -1 - rng.random(n - 1)],
    "a null one at the top": lambda n, rng: np.r_[0, -1 - rng.random(n - 1)],
    "crowded under zero": lambda n, rng: -(np.linspace(0.01, 1, n) ** 4),
    "huge": lambda n, rng: 1e100 * rng.standard_normal(n),
}
