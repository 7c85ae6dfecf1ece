"""What the tests of whole sweeps share."""

import os
import random
import sys

import numpy as np

import rmtsweep
from rmtsweep.sweep.resolve import fresh_sweep, parse

COMMAND = [sys.executable, "-m", "rmtsweep"]


def sampled(cases, count):
    """All of the cases with CI set, and otherwise this many of them, in their order."""
    cases = list(cases)
    if os.environ.get("CI") or len(cases) <= count:
        return cases
    return [cases[index] for index in sorted(random.Random(0).sample(range(len(cases)), count))]


def sweep(output, *arguments, **settings):
    """Run a sweep, serially unless told otherwise, and load the grid asked for."""
    settings.setdefault("cluster", "serial")
    return rmtsweep.run(*arguments, output=output, progress=False, **settings).load()


def defined(*words, **settings):
    """The sweep that these overrides and settings define, without running it."""
    return fresh_sweep(parse(words, settings))


def assert_same_bits(first, second):
    """Two datasets hold the same cells, bit for bit, timings and provenance aside."""
    assert set(first.variables) == set(second.variables)
    for name in set(first.variables) - {"seconds"}:
        assert first[name].dims == second[name].dims, name
        np.testing.assert_array_equal(first[name].values, second[name].values, err_msg=name)
