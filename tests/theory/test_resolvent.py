import numpy as np
import pytest

from rmtsweep.data.mixture import Dense, Mixture, Toeplitz
from rmtsweep.theory import resolvent as routes

P = 120
RNG = np.random.default_rng(0)
TURN = np.linalg.qr(RNG.standard_normal((P, P)))[0]


def wishart(rank):
    root = RNG.standard_normal((P, rank))
    return Dense(root @ root.T / rank)


def turned(spectrum):
    return Dense(TURN * spectrum @ TURN.T)


CASES = {
    "scaled": (routes.DiagonalResolvent, P, [Toeplitz(P), Toeplitz(P, 2.5)]),
    "one correlation": (routes.ToeplitzResolvent, P, [Toeplitz(P, 2), Toeplitz(P, 1.5, 0.9), Toeplitz(P, 1, 0.9)]),
    "negative correlation": (routes.ToeplitzResolvent, P, [Toeplitz(P, 1, -0.6)]),
    "commuting": (routes.DiagonalResolvent, 80, [turned(np.repeat([0, 1, 2], 40)), turned(np.repeat([0, 2, 1], 40))]),
    "low rank": (routes.DenseResolvent, 30, [wishart(10), wishart(20)]),
    "general": (routes.DenseResolvent, P, [wishart(200), Toeplitz(P, 1, 0.5), wishart(50)]),
}


def plain(mixture, alpha):
    covariances = np.array([covariance.dense() for covariance in mixture.covariances])
    return covariances, np.linalg.inv(np.eye(mixture.p) + np.tensordot(alpha, covariances, 1))


@pytest.mark.parametrize(("route", "rank", "covariances"), CASES.values(), ids=CASES)
def test_every_route_matches_a_plain_inverse(route, rank, covariances):
    k = len(covariances)
    mixture = Mixture(np.random.default_rng(1).standard_normal((k, P)), tuple(covariances))
    resolvent = routes.resolvent(mixture)
    assert (type(resolvent), resolvent.rank) == (route, rank)

    first, second = np.array([-0.83, 0.21, -0.3])[:k], np.array([0.4, -0.07, 0.2])[:k]
    matrices, inverse = plain(mixture, first + 0.3j)
    gamma, omega = resolvent.traces(first + 0.3j)
    assert gamma == pytest.approx(np.einsum("aii->a", matrices @ inverse) / P)
    assert omega == pytest.approx(np.einsum("aij,bji->ab", matrices @ inverse, matrices @ inverse) / P)

    left, right, means = plain(mixture, first)[1], plain(mixture, second)[1], mixture.means
    omega, forms = resolvent.pair(first, second)
    assert omega == pytest.approx(np.einsum("aij,bji->ab", matrices @ left, matrices @ right) / P)
    assert forms == pytest.approx(means @ left @ matrices @ right @ means.T)
    assert resolvent.mean_form(first) == pytest.approx(means @ left @ means.T)
    assert resolvent.negatives(first) == np.sum(np.linalg.eigvalsh(left) < 0)
    assert resolvent.norm >= np.linalg.eigvalsh(matrices).max() * (1 - 1e-12)


@pytest.mark.parametrize("p", [100, 400])
def test_toeplitz_traces_with_several_correlations_err_by_less_than_one_over_p(p):
    mixture = Mixture(np.eye(3, p), tuple(Toeplitz(p, 1, rho) for rho in (0, 0.4, 0.8)))
    alpha = np.array([0.5, 1, 2]) * (-0.3 + 0.4j)
    matrices, inverse = plain(mixture, alpha)
    resolvent = routes.resolvent(mixture)
    assert resolvent.traces(alpha)[0] == pytest.approx(np.einsum("aij,ji->a", matrices, inverse) / p, rel=1 / p)
    assert resolvent.mean_form(alpha.real) == pytest.approx(plain(mixture, alpha.real)[1][:3, :3])
