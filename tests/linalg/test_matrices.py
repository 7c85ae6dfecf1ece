import threading

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.core.errors import NotApplicableError
from rmtsweep.linalg import banded, lanczos, lapack, threads, triangle
from rmtsweep.linalg.gram import Gram
from rmtsweep.linalg.matrices import Factored, Whole, from_factors, iterates
from rmtsweep.models.activations import ClosedForm
from rmtsweep.trial.worker import one_blas_thread
from tests import reference
from tests.linalg.spectra import SIGNED, SPECTRA


def streams(index):
    return np.random.default_rng(index)


def has_vector(values, matrices):
    return (values != 0) | (not matrices.definite and (values == 0).sum() == 1 and values[-1] != 0)


def assert_eigenpairs(matrices, dense, count, spectrum):
    expected = np.linalg.eigh(dense)[0][::-1]
    tolerance = 1e-9 * np.abs(expected).max()
    [values], [vectors], _ = matrices.top(count, streams, spectrum=spectrum)
    np.testing.assert_allclose(values, expected[:count], rtol=0, atol=tolerance)
    np.testing.assert_allclose(matrices.spectrum()[0], expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(vectors @ dense, values[:, None] * vectors, rtol=0, atol=2 * tolerance)
    np.testing.assert_allclose(vectors @ vectors.T, np.diag(has_vector(values, matrices)), rtol=0, atol=1e-9)
    assert (vectors.max(axis=1) >= -vectors.min(axis=1)).all()


@pytest.fixture(params=[False, True], ids=["plain", "as if large"])
def any_size(request, monkeypatch):
    """The solvers of large matrices, on small ones too."""
    if request.param:
        monkeypatch.setattr(banded, "BANDED_FROM", 100)
        monkeypatch.setattr("rmtsweep.linalg.matrices.SINGLE_FROM", 100)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("kind", SPECTRA)
@pytest.mark.parametrize("rotated", [True, False])
@pytest.mark.parametrize(("n", "spectrum"), [(12, True), (150, False), (520, False)])
def test_every_solver_agrees_with_eigh(kind, rotated, n, spectrum):
    assert iterates(n, 4) == (n == 520)
    rng = np.random.default_rng(n)
    basis = np.linalg.qr(rng.standard_normal((n, n)))[0] if rotated else np.eye(n)[rng.permutation(n)]
    root = (basis * np.sqrt(SPECTRA[kind](n, rng))).T
    dense = root.T @ root
    # What lies below the diagonal must never be read.
    held = np.where(np.tri(n, k=-1, dtype=bool), np.nan, dense)
    assert_eigenpairs(Whole(held[None]), dense, 4, spectrum)
    wide = np.hstack([root, np.zeros((n, 3))])
    assert_eigenpairs(Factored(np.ascontiguousarray(wide)[None]), wide.T @ wide, 4, spectrum)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("kind", SIGNED)
@pytest.mark.parametrize(("n", "spectrum"), [(12, True), (150, False), (520, False)])
def test_every_solver_agrees_with_eigh_at_both_ends_of_an_indefinite_matrix(kind, n, spectrum):
    rng = np.random.default_rng(n)
    basis = np.linalg.qr(rng.standard_normal((n, n)))[0]
    dense = basis * SIGNED[kind](n, rng) @ basis.T
    matrices = Whole(np.where(np.tri(n, k=-1, dtype=bool), np.nan, dense)[None], definite=False)
    assert_eigenpairs(matrices, dense, 4, spectrum)
    expected = np.linalg.eigvalsh(dense)
    [values], [vectors], _ = matrices.bottom(2, streams, spectrum=spectrum)
    tolerance = 1e-9 * np.abs(expected).max()
    np.testing.assert_allclose(values, expected[:2], rtol=0, atol=tolerance)
    np.testing.assert_allclose(vectors @ dense, values[:, None] * vectors, rtol=0, atol=2 * tolerance)
    np.testing.assert_allclose(vectors @ vectors.T, np.diag(has_vector(values, matrices)), rtol=0, atol=1e-9)


@given(st.integers(2, 30), st.integers(0, 99))
def test_centring_a_matrix_without_a_diagonal_leaves_exactly_one_zero(n, seed):
    upper = np.triu(np.random.default_rng(seed).standard_normal((n, n)), 1)
    matrices = Whole(upper[None].copy(), definite=False)
    matrices.centre()
    assert_eigenpairs(matrices, reference.centre(upper + upper.T), 2, spectrum=True)
    assert np.count_nonzero(matrices.spectrum()) == n - 1


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_centred_factors_have_the_spectrum_of_the_centred_matrix(rank, n, seed):
    factors = np.random.default_rng(seed).standard_normal((rank, n))
    matrices = from_factors(factors[None].copy())
    matrices.centre()
    expected = reference.centre(factors.T @ factors)
    np.testing.assert_allclose(matrices.dense()[0], expected, atol=1e-12)
    assert np.count_nonzero(matrices.spectrum()) == min(rank, n - 1)
    if n > 1:
        assert_eigenpairs(matrices, expected, min(3, n), spectrum=True)


def test_a_constant_kernel_centres_to_exactly_zero():
    matrices = Whole(np.full((1, 700, 700), 0.1))
    matrices.centre()
    values, vectors, _ = matrices.top(2, streams, spectrum=False)
    assert not values.any() and not vectors.any() and not matrices.spectrum().any()


@pytest.mark.parametrize("rank", [3, 9])
def test_laplacian(rank):
    factors = np.random.default_rng(0).random((rank, 6))
    kernel, matrices = factors.T @ factors, from_factors(factors[None].copy())
    matrices.laplacian()
    degrees = kernel.sum(axis=1)
    np.testing.assert_allclose(matrices.dense()[0], kernel / np.sqrt(np.outer(degrees, degrees)))
    with pytest.raises(NotApplicableError, match="positive degrees"):
        from_factors((factors - factors.mean(axis=1, keepdims=True))[None]).laplacian()


@given(st.integers(50, 200), st.integers(0, 99))
def test_a_band_of_any_order_has_the_eigenpairs(n, seed):
    upper = np.triu(np.random.default_rng(seed).standard_normal((2, n, n)))
    dense = triangle.full(upper)
    reduction = banded.BandReduction(upper)
    np.testing.assert_allclose(reduction.eigenvalues, np.linalg.eigvalsh(dense)[:, ::-1], rtol=0, atol=1e-11)
    for sign, count in ((1, n), (-1, 2)):
        values = reduction.ends(sign, count)
        vectors = reduction.vectors(sign, values)
        np.testing.assert_allclose(vectors @ dense, values[..., None] * vectors, rtol=0, atol=1e-9)
        np.testing.assert_allclose(vectors[1] @ vectors[1].T, np.eye(len(vectors[1])), rtol=0, atol=1e-9)


def test_single_precision_does_the_work_and_leaves_no_trace(monkeypatch):
    x = np.random.default_rng(0).standard_normal((2048, 300)) / 300**0.5
    dense = reference.centre(reference.kernel("relu", x @ x.T))
    exact, multiplier = [], triangle.multiplier
    monkeypatch.setattr(triangle, "multiplier", lambda one: lambda vector: exact.append(1) or multiplier(one)(vector))
    [values], [vectors], _ = Whole(dense[None].copy()).top(3, streams, spectrum=False)
    assert 3 <= len(exact) <= 12
    np.testing.assert_allclose(values, np.linalg.eigvalsh(dense)[:-4:-1], rtol=1e-13)
    residuals = np.linalg.norm(vectors @ dense - values[:, None] * vectors, axis=1)
    assert (residuals <= 2 * lanczos.TOLERANCE * values).all()


def test_a_lapack_with_64_bit_integers_is_refused(monkeypatch, cli):
    lapack.require_32_bit_integers()
    config = scipy.show_config(mode="dicts")
    monkeypatch.setitem(config["Build Dependencies"]["blas"], "cython blas ilp64", True)
    result = cli("run", "grid.n=8")
    assert result.code == 2 and "64-bit integers" in result.err


def test_accelerate_has_one_thread_in_each_of_ours_and_is_restored(monkeypatch):
    class Accelerate(threading.local):
        setting = 0

        def BLASGetThreading(self):
            return self.setting

        def BLASSetThreading(self, setting):
            self.setting = setting

    library, seen = Accelerate(), []
    monkeypatch.setattr(threads, "_accelerate", lambda: library)
    with one_blas_thread():
        for count in (1, 2):
            with threads.using(count):
                threads.for_each(lambda piece: seen.append(library.setting), range(3))
    assert seen == [1] * 6 and library.setting == 0


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("n", [6, 150, 600])
def test_a_matrix_that_is_not_finite_raises(n):
    stack = np.eye(n)[None].copy()
    stack[0, 1, 3] = np.nan
    with pytest.raises(FloatingPointError):
        Whole(stack).top(1, streams, spectrum=False)


def test_kernels_share_one_gram_matrix_and_threads_move_no_bit():
    x = np.random.default_rng(0).standard_normal((2, 601, 7))
    results = []
    for count in (1, 3):
        with threads.using(count):
            gram = Gram(x)
            for power in (2, 1):
                matrices = gram.kernel(lambda norms, power=power: ClosedForm(lambda g, u, v: g**power + u + v, norms))
                norms = (x * x).sum(axis=2)
                expected = (x @ x.swapaxes(1, 2)) ** power + norms[:, None] + norms[:, :, None]
                np.testing.assert_allclose(matrices.dense(), expected, atol=1e-11)
                matrices.centre()
        results.append(matrices.dense())
    np.testing.assert_array_equal(*results)


def test_the_symmetric_product_reads_one_triangle():
    matrix = np.arange(9.0).reshape(3, 3)
    np.testing.assert_array_equal(triangle.multiplier(matrix)(np.ones(3)), [3, 10, 15])


@pytest.mark.parametrize("n", [1, 128, 129, 600])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_norm_reads_one_triangle_at_any_scale(n, scale):
    upper, [held] = np.triu(np.random.default_rng(n).standard_normal((n, n))), triangle.empty(1, n)
    held[:] = np.where(np.tri(n, k=-1, dtype=bool), np.nan, scale * upper)
    np.testing.assert_allclose(triangle.norm(held), scale * 2**0.5 * np.linalg.norm(upper), rtol=1e-13)
