"""The polynomials that stand in for NumPy's functions near zero."""

import numpy as np
import pytest

from rmtsweep.models import closed_forms
from rmtsweep.models.near_zero import CHUNK, LIMITS

FUNCTIONS = {
    "ARCSINE": np.arcsin,
    "ARC": lambda c: np.sqrt(1 - c**2) + c * np.arcsin(c),
    "COSH": np.cosh,
    "SINH": np.sinh,
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("reach", [*np.sqrt(LIMITS), 0.5, 0.99])
def test_it_is_right_to_rounding_at_every_reach(name, reach):
    sizes = np.concatenate([np.linspace(0, reach, CHUNK), np.geomspace(1e-300, reach, CHUNK)]) * (1 - 1e-15)
    t = sizes * np.random.default_rng(0).choice([-1, 1], len(sizes))
    np.testing.assert_allclose(getattr(closed_forms, name)(t), FUNCTIONS[name](t), rtol=1e-15, atol=0)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("n", [10, 90, 91, 200])
def test_the_bits_of_a_matrix_do_not_depend_on_the_others_in_its_stack(name, n):
    function, rng = getattr(closed_forms, name), np.random.default_rng(0)
    stack = rng.uniform(-1, 1, (6, n, n)) * np.array([0.05, 0.9, 0.2, 0.5, 1, 0.01])[:, None, None]
    stack[-1, 0, 0] = np.nan
    np.testing.assert_array_equal(function(stack), [function(matrix[None])[0] for matrix in stack])
    assert np.isnan(function(stack)).sum() == 1
