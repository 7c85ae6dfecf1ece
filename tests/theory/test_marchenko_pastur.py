import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

from rmtsweep.core.errors import InputError
from rmtsweep.theory import marchenko_pastur as law
from tests import reference

RATIOS = [1e-4, 0.1, 0.5, 0.99, 1, 1.01, 2, 50]


@pytest.mark.parametrize("c", RATIOS)
def test_cdf_matches_quadrature(c):
    x = np.r_[-1, 0, np.linspace(*law.edges(c), 9), 100]
    assert law.cdf(x, c) == pytest.approx([reference.marchenko_pastur_cdf(value, c) for value in x], abs=1e-7)


@pytest.mark.parametrize("c", RATIOS)
def test_moments_are_those_of_a_wishart_matrix(c):
    moments = [integrate.quad(lambda x, j=j: x**j * law.density(x, c), *law.edges(c))[0] for j in range(3)]
    assert moments == pytest.approx([1 - law.atom(c), 1, 1 + c], rel=1e-6)


@given(st.floats(1e-3, 1e3))
def test_cdf_rises_from_zero_to_one(c):
    values = law.cdf(np.linspace(-1, law.edges(c)[1] + 1, 200), c)
    assert (values[0], values[-1]) == (0, 1)
    assert np.all(np.diff(values) >= 0)


def test_density_is_zero_outside_and_nan_stays_nan():
    assert law.density([-1, 0, 4, np.inf], 1).tolist() == [0, 0, 0, 0]
    assert np.isnan([law.density(np.nan, 2), law.cdf(np.nan, 2)]).all()


@pytest.mark.parametrize("c", [0, -1, np.inf, np.nan])
def test_bad_ratio_is_refused(c):
    with pytest.raises(InputError, match="positive and finite"):
        law.cdf(1, c)
