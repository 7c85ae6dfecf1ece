"""The polynomials that stand in for NumPy's functions near zero."""

import numpy as np
import pytest

from rmtsweep.models import closed_forms
from rmtsweep.models.near_zero import CHUNK, REACH

FUNCTIONS = {
    "ARCSINE": np.arcsin,
    "ARC": lambda c: np.sqrt(1 - c**2) + c * np.arcsin(c),
    "COSH": np.cosh,
    "SINH": np.sinh,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_right_to_rounding_on_both_sides_of_its_reach(name):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([rng.uniform(0, 0.99, 10**5), np.geomspace(1e-300, REACH, 10**4), [0, REACH]])
    t = sizes * rng.choice([-1, 1], len(sizes))
    np.testing.assert_allclose(getattr(closed_forms, name)(t), FUNCTIONS[name](t), rtol=1e-15, atol=0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_bits_of_an_entry_do_not_depend_on_the_others(name):
    function, rng = getattr(closed_forms, name), np.random.default_rng(0)
    own = np.append(rng.uniform(-1, 1, 100), np.nan)
    for others in (np.zeros(CHUNK - 50), np.full(CHUNK - 50, 0.9), np.full(1000, 0.9)):
        np.testing.assert_array_equal(function(np.append(others, own))[-len(own) :], function(own))
    assert np.isnan(function(own)[-1])
