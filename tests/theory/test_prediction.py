import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, eigsh

from rmtsweep.core.errors import InputError
from rmtsweep.data.mixture import Dense, Mixture, Toeplitz
from rmtsweep.theory.accuracy import accuracy
from rmtsweep.theory.prediction import CentredKernel, SampleCovariance
from tests import reference
from tests.theory.mixtures import ABS, LINEAR, RELU, awkward_mixtures, draw, gmm


def equivalent(mixture, sizes, coefficients, rng):
    """The labels, and the centred equivalent of one draw as an operator."""
    labels, z, x = draw(mixture, sizes, rng)
    (d0, d1, d2), n = coefficients, len(x)
    norms, members = (z * z).sum(axis=1, keepdims=True), np.eye(mixture.k)[labels]

    def apply(block):
        block = block.reshape(n, -1) - block.mean(axis=0)
        shape = members @ (2 * mixture.products @ (members.T @ block)) / mixture.p
        product = d0 * block + d1 * (x @ (x.T @ block)) + d2 * (norms @ (norms.T @ block) + shape)
        return product - product.mean(axis=0)

    return labels, LinearOperator((n, n), apply, matmat=apply, dtype=float)


@given(st.integers(8, 4000), st.floats(0, 12))
def test_two_class_closed_form_falls_out(p, mean_gap):
    top = CentredKernel(gmm(p, mean_gap=mean_gap), [256, 256], LINEAR).embedding(1)
    predicted = *top.eigenvalues, *top.alignment, accuracy(top)
    assert predicted == pytest.approx(reference.two_class_limits(mean_gap, p / 512), abs=1e-5)


def test_sample_covariance_has_the_spike_of_baik_and_silverstein():
    strength, c = 2.25, 0.5
    isolated = SampleCovariance(gmm(256, mean_gap=3), [256, 256]).isolated_eigenvalues
    assert isolated == pytest.approx([(1 + strength) * (1 + c / strength)])
    assert len(SampleCovariance(gmm(256, mean_gap=1.6), [256, 256]).isolated_eigenvalues) == 0
    # The matrix is not centred, so a mean that all samples share is a spike too.
    shared = Mixture(1.5 * np.eye(1, 256), (Toeplitz(256),))
    assert SampleCovariance(shared, [512]).isolated_eigenvalues == pytest.approx(isolated)


def test_class_means_and_covariances_of_eigenvectors_match_draws():
    mixture = gmm(800, k=3, mean_gap=6, trace_gap=3, correlation=0.7)
    sizes, coefficients, rng = np.array([800, 480, 320]), (0.1, 0.25, 0.3), np.random.default_rng(0)
    top = CentredKernel(mixture, sizes, coefficients).embedding(2)
    values, means, covariances = [], [], []
    for _ in range(60):
        labels, matrix = equivalent(mixture, sizes, coefficients, rng)
        found, vectors = eigsh(matrix, 2, which="LA", tol=1e-4, ncv=10, rng=0)
        rows = 40 * vectors[:, ::-1]
        rows *= np.sign((rows * top.means[labels]).sum(axis=0))
        values.append(found[::-1])
        means.append([rows[labels == a].mean(axis=0) for a in range(3)])
        covariances.append([np.cov(rows[labels == a].T) for a in range(3)])
    assert np.mean(values, axis=0) == pytest.approx(top.eigenvalues, rel=0.02)
    assert np.mean(means, axis=0) == pytest.approx(top.means, abs=0.04)
    assert np.mean(covariances, axis=0) == pytest.approx(top.covariances, abs=0.03)


def test_the_spike_of_phi_is_found_between_the_atom_and_the_bulk():
    mixture, sizes, rng = gmm(200), np.array([500, 500]), np.random.default_rng(0)
    isolated = CentredKernel(mixture, sizes, RELU).isolated_eigenvalues
    drawn = [np.linalg.eigvalsh(equivalent(mixture, sizes, RELU, rng)[1] @ np.eye(1000))[-201] for _ in range(10)]
    assert isolated == pytest.approx([np.mean(drawn)], rel=0.05)


def test_a_spike_between_two_intervals_is_ranked_in_its_place():
    # The top eigenvalue comes from one large direction of the covariance, and the classes from the next.
    covariance = Dense(np.diag(np.append(40, np.ones(199))))
    mixture, sizes = Mixture(np.outer([2, -2], np.eye(200)[1]), (covariance, covariance)), np.array([200, 200])
    top = CentredKernel(mixture, sizes, LINEAR).embedding(3)
    value, alignment, _ = reference.two_class_limits(4, 0.5)
    assert top.eigenvalues == pytest.approx([2 * 40 * (1 + 0.5 / 39), value, 2 * (1 + 0.5**0.5) ** 2], rel=0.01)
    assert top.alignment == pytest.approx([0, alignment, 0], abs=0.01)


def test_a_repeated_eigenvalue_has_orthogonal_vectors():
    top = CentredKernel(gmm(200, k=4, mean_gap=5), [100] * 4, LINEAR).embedding(3)
    value, alignment, _ = reference.two_class_limits(5 / np.sqrt(2), 0.5)
    assert top.eigenvalues == pytest.approx([value] * 3)
    assert top.means.T @ top.means / 4 == pytest.approx(alignment * np.eye(3))


@pytest.mark.parametrize("d1", [0, 1e-9])
def test_without_a_bulk_the_trace_gap_competes_with_phi_alone(d1):
    top = CentredKernel(gmm(10**6, trace_gap=3), [10**6] * 2, (ABS[0], d1, ABS[2])).embedding(2)
    assert top.eigenvalues == pytest.approx([ABS[0] + ABS[2] * 2 * (9 / 4 + 2), ABS[0]], rel=3e-3)
    # The second vector of the equivalent would undo φ exactly, but the real kernel's noise hides it.
    assert top.alignment == pytest.approx([9 / 17, 0], abs=2e-3)


def test_noise_of_constant_norm_has_no_spike_of_phi():
    gaussian = gmm(100)
    constant = Mixture(gaussian.means, gaussian.covariances, np.zeros(2))
    assert CentredKernel(gaussian, [100, 100], ABS).isolated_eigenvalues == pytest.approx([ABS[0] + 4 * ABS[2]])
    assert len(CentredKernel(constant, [100, 100], ABS).isolated_eigenvalues) == 0


def test_null_eigenvectors_are_left_out():
    assert len(CentredKernel(gmm(2, mean_gap=3), [50, 50], LINEAR).embedding(5).eigenvalues) == 2
    assert len(CentredKernel(gmm(20), [2, 2], RELU).embedding(5).eigenvalues) == 3
    assert len(CentredKernel(gmm(20), [20, 20], (0, 0, 0)).embedding(1).eigenvalues) == 0


@given(awkward_mixtures, st.sampled_from([LINEAR, RELU, ABS]), st.sampled_from([1e-6, 1e6]))
def test_embeddings_are_orthonormal_and_do_not_depend_on_units(case, coefficients, unit):
    mixture, sizes = case
    top = CentredKernel(mixture, sizes, coefficients).embedding(2)
    second = top.covariances + top.means[:, :, None] * top.means[:, None]
    assert np.average(second, axis=0, weights=sizes) == pytest.approx(np.eye(len(top.eigenvalues)), abs=1e-7)
    assert sizes @ top.means == pytest.approx(0, abs=1e-7)
    assert np.linalg.eigvalsh(top.covariances).min() > -1e-6

    covariances = [
        Toeplitz(c.p, unit * c.scale, c.correlation) if isinstance(c, Toeplitz) else Dense(unit * c.matrix)
        for c in mixture.covariances
    ]
    d0, d1, d2 = coefficients
    scaled = CentredKernel(Mixture(mixture.means * unit**0.5, tuple(covariances)), sizes, (d0, d1 / unit, d2 / unit**2))
    assert scaled.embedding(2).eigenvalues == pytest.approx(top.eigenvalues, rel=1e-6)
    assert scaled.embedding(2).alignment == pytest.approx(top.alignment, abs=1e-5)


def test_a_prediction_does_not_depend_on_those_before_it():
    def predict(mixture):
        return CentredKernel(mixture, [90, 60], RELU).embedding(2).covariances.tobytes()

    used, fresh = (gmm(100, mean_gap=4, correlation=0.5) for _ in range(2))
    assert len(CentredKernel(used, [90, 60], LINEAR).isolated_eigenvalues) == 1
    assert predict(used) == predict(fresh)


@pytest.mark.parametrize(
    ("sizes", "coefficients"),
    [([5], RELU), ([5, 0], RELU), ([5, 2.5], RELU), ([5, 5], (0, -1, 0)), ([5, 5], (np.nan, 1, 0))],
)
def test_bad_input_is_refused(sizes, coefficients):
    with pytest.raises(InputError, match="must be"):
        CentredKernel(gmm(10), sizes, coefficients)
