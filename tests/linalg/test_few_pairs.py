"""The solvers that find a few eigenpairs without the others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.linalg.lanczos import Lanczos
from rmtsweep.linalg.tridiagonal import Reduction


def with_spectrum(values, seed):
    vectors = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values),) * 2))[0]
    return vectors * values @ vectors.T


@given(st.integers(0, 10**6), st.sampled_from([1, -1]), st.integers(1, 4), st.sampled_from([0, 1e-150, 1, 1e150]))
def test_bisection_gives_the_ends_of_the_spectrum_at_any_scale(seed, sign, count, scale):
    # Rounding repeats many of them.
    values = np.sort(np.random.default_rng(seed).standard_normal(100).round(1))[::-sign]
    found = Reduction(scale * with_spectrum(values, seed)[None]).ends(sign, count)[0]
    np.testing.assert_allclose(found, scale * values[:count], rtol=0, atol=1e-13 * scale)


@pytest.mark.parametrize("top", [[9, 8, 7, 6, 5], [9, 9, 9, 6, 5], [9, 8, 7, 5, 5]])
@pytest.mark.parametrize("scale", [1e-60, 1.0])
def test_one_krylov_space_for_several_vectors_misses_no_repeated_eigenvalue(top, scale):
    matrix = scale * with_spectrum(np.append(top, np.linspace(0, 1, 595)), 0)
    values, vectors = Lanczos(matrix, np.random.default_rng(1)).separated(4, 4e-14 * np.trace(matrix))
    np.testing.assert_allclose(values[:4], scale * np.array(top[:4]), rtol=1e-9)
    np.testing.assert_allclose(vectors @ matrix @ vectors.T / scale, np.diag(top[:4]), atol=1e-8)
    assert (values[3] - values[4] < 1e-9 * scale) == (top[3] == top[4])
