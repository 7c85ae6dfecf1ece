"""The solvers that find a few eigenpairs without the others."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtsweep.linalg import lanczos
from rmtsweep.linalg.lanczos import Lanczos
from rmtsweep.linalg.single import Single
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


@given(st.integers(0, 10**6), st.sampled_from([1, -1]), st.integers(1, 4), st.sampled_from([0, 1e-150, 1, 1e150]))
def test_a_bound_replaces_the_next_eigenvalue_only_where_that_is_well_apart(seed, sign, count, scale):
    rng, least = np.random.default_rng(seed), scale * np.array([1e-13, 1e-13, 0.15, 1e9])
    spectra = np.sort(rng.standard_normal((4, 100)).round(1))[:, ::-sign]
    stack = scale * np.array([with_spectrum(values, seed) for values in spectra])
    found, spectra = Reduction(stack).separated(sign, count, least), scale * spectra
    np.testing.assert_allclose(found[:, :count], spectra[:, :count], rtol=0, atol=1e-13 * scale)
    gaps, true = sign * (found[:, -2] - found[:, -1]), sign * (spectra[:, count - 1] - spectra[:, count])
    assert (gaps <= true + 1e-13 * scale).all()
    assert (gaps >= np.minimum(true, np.maximum(least, 1e-9 * scale)) - 1e-13 * scale).all()


@pytest.mark.parametrize("top", [[9, 8, 7, 6, 5], [9, 9, 9, 6, 5], [9, 8, 7, 5, 5]])
@pytest.mark.parametrize("scale", [1e-60, 1.0])
def test_one_krylov_space_for_several_vectors_misses_no_repeated_eigenvalue(top, scale):
    matrix = scale * with_spectrum(np.append(top, np.linspace(0, 1, 595)), 0)
    values, vectors = Lanczos(matrix, np.random.default_rng(1)).separated(1, 4, 4e-14 * np.trace(matrix))
    np.testing.assert_allclose(values[:4], scale * np.array(top[:4]), rtol=1e-9)
    np.testing.assert_allclose(vectors @ matrix @ vectors.T / scale, np.diag(top[:4]), atol=1e-8)
    assert (values[3] - values[4] < 1e-9 * scale) == (top[3] == top[4])


def solver(matrix, seed, is_rough):
    single = Single(matrix, np.abs(matrix).sum(), np.empty(matrix.shape, np.float32)) if is_rough else None
    return Lanczos(matrix, np.random.default_rng(seed), single)


def edge(seed, n=560):
    """A spectrum that ends as a random matrix's does, with gaps of about n^(−2/3)."""
    return np.sort(2 * np.random.default_rng(seed).beta(1.5, 1.5, n) - 1)[::-1]


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0, 1e-12, 1e-8, 1e-6, 1e-3]), st.booleans())
def test_an_eigenvalue_just_under_the_last_is_never_passed_over(seed, count, gap, is_rough):
    spectrum = edge(seed)
    spectrum[count] = spectrum[count - 1] * (1 - gap)
    spectrum, sign = np.sort(spectrum)[::-1], (-1) ** seed
    matrix = with_spectrum(spectrum, seed)
    values, vectors = solver(sign * matrix, seed, is_rough).separated(sign, count, 1e-12)
    np.testing.assert_allclose(values[:count], spectrum[:count], rtol=1e-9)
    np.testing.assert_allclose(vectors @ matrix, values[:count, None] * vectors, atol=1e-9)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(count), atol=1e-12)
    assert values[count] >= spectrum[count] - 1e-12


@pytest.mark.parametrize("is_rough", [False, True])
def test_repeated_eigenvalues_among_those_asked_for_need_no_reduction(monkeypatch, is_rough):
    monkeypatch.delattr(lanczos, "reduced")
    matrix = with_spectrum(np.append([3, 3, 3, 2], edge(0)), 0)
    values, vectors = solver(matrix, 0, is_rough).separated(1, 4, 1e-12)
    np.testing.assert_allclose(vectors @ matrix @ vectors.T, np.diag([3, 3, 3, 2]), atol=1e-9)
    assert 1 < values[4] < 2


@pytest.mark.parametrize("is_rough", [False, True])
def test_the_bits_do_not_depend_on_what_was_asked_before(is_rough):
    matrix = with_spectrum(edge(0), 0)
    used = solver(matrix, 0, is_rough)
    used.separated(1, 4, 1e-12), used.largest(-1)
    for one, other in zip(used.separated(1, 2, 1e-12), solver(matrix, 0, is_rough).separated(1, 2, 1e-12), strict=True):
        np.testing.assert_array_equal(one, other)
