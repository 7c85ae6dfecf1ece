"""The top eigenpair of a large sample covariance, which is first found in single precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtsweep.linalg.squared import squared


def streams(index):
    return np.random.default_rng(index)


def with_eigenvalues(values, seed):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((rows, len(values))))[0] for rows in (700, len(values)))
    return (left * np.sqrt(values) @ right.T)[None]


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([1e-40, 1e-5, 1, 1e11, 1e40]), st.sampled_from([0, 1, 1000]))
def test_the_top_pair_has_double_precision_at_any_scale(seed, scale, mean):
    rng = np.random.default_rng(seed)
    x = scale * (rng.standard_t(5, (2, rng.integers(600, 1500), rng.integers(257, 600))) + mean)
    values, vectors = np.linalg.eigh(0.3 * x.mT @ x)
    top = squared(x, 0.3).top(1, streams, spectrum=False)
    np.testing.assert_allclose(top.values[:, 0], values[:, -1], rtol=1e-11)
    np.testing.assert_allclose(np.abs(np.vecdot(top.vectors[:, 0], vectors[..., -1])), 1, rtol=1e-11)
    np.testing.assert_allclose(squared(x, 0.3).largest(streams, spectrum=False), values[:, -1], rtol=1e-11)
    assert not top.tied.any()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([0, 1e-8, 1e-7, 3e-6, 3e-5, 2e-4]))
def test_an_eigenvalue_just_under_the_top_is_told_from_it(seed, gap):
    x = with_eigenvalues(np.r_[1, 1 - gap, np.random.default_rng(seed).uniform(0, 0.99, 520)], seed)
    top = squared(x, 1.0).top(1, streams, spectrum=False)
    np.testing.assert_allclose([top.values[0, 0], *squared(x, 1.0).largest(streams, spectrum=False)], 1, rtol=1e-11)
    assert top.tied[0, 0] == (gap == 0)


@settings(max_examples=20)
@given(st.integers(100, 700), st.integers(100, 700), st.floats(1, 2))
def test_a_tie_is_seen_where_sums_of_equal_terms_round_apart(first, second, size):
    x = np.zeros((1, 2000, 520))
    x[0, :first, 0], x[0, 700 : 700 + second, 1] = size / np.sqrt(first), size / np.sqrt(second)
    x[0, -518:, 2:] = np.diag(np.linspace(0, 0.9, 518))
    top = squared(x, 1.0).top(1, streams, spectrum=False)
    np.testing.assert_allclose(top.values, size**2, rtol=1e-11)
    assert top.tied.all()


def test_the_bits_do_not_depend_on_what_was_asked_before():
    x = np.random.default_rng(0).standard_normal((1, 800, 520))
    used, values = squared(x, 0.5), np.linalg.eigvalsh(0.5 * x.mT @ x)[:, ::-1]
    np.testing.assert_allclose(used.spectrum(), values, rtol=1e-11)
    np.testing.assert_allclose(used.top(3, streams, spectrum=False).values, values[:, :3], rtol=1e-11)
    np.testing.assert_allclose(used.largest(streams, spectrum=False), values[:, 0], rtol=1e-11)
    found = (one.top(1, streams, spectrum=False) for one in (used, squared(x, 0.5)))
    for one, other in zip(*found, strict=True):
        np.testing.assert_array_equal(one, other)


def test_samples_that_are_not_finite_are_refused():
    x = np.ones((1, 600, 520))
    x[0, 5, 7] = np.nan
    with pytest.raises(FloatingPointError, match="NaN or infinity"):
        squared(x, 1.0)
