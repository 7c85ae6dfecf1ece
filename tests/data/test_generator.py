import numpy as np
import pytest
from scipy import stats

from rmtsweep.data.generator import random_network
from rmtsweep.user.library import Library
from tests.data.direct import assert_mean, assert_moments, draw, measure, population


def of_function(source, function, options=None, **point):
    library = Library(None)
    return population(source, {"function": library.functions[library.add(function)], **(options or {})}, **point)


def test_classes_have_the_gaps_and_the_moments_that_they_declare():
    data = population("generator", n=40_000, p=9, mean_gap=3.0, trace_gap=3.0)
    x, mixture = draw(data), data.mixture
    assert np.linalg.norm(mixture.means[0] - mixture.means[1]) == pytest.approx(3)
    np.testing.assert_allclose(mixture.traces / 9, [1, 2])
    for a in range(2):
        # The declared moments are estimates from 8,192 samples, each good to about 1 % of its scale.
        z, scale = x[data.labels == a] - mixture.means[a] / 3, (1 + a) / 9
        assert np.abs(z.mean(axis=0)).max() < 0.05 * np.sqrt(scale)
        np.testing.assert_allclose(np.cov(z.T), mixture.covariances[a].dense() / 9, atol=0.08 * scale)
        assert (z * z).sum(axis=1).var() == pytest.approx(mixture.phi_variances[a], rel=0.1)


def test_the_output_is_not_gaussian_and_its_twin_is():
    data, twin = (population("generator", n=20_000, p=6, k=1, twin=twin) for twin in (False, True))
    assert stats.normaltest(draw(data)[:, 0]).pvalue < 1e-20
    assert stats.normaltest(draw(twin)[:, 0]).pvalue > 1e-3
    assert_moments(draw(twin), 0, data.mixture.covariances[0].dense() / 6)


def test_the_network_is_fixed_by_the_seed_and_lipschitz_in_any_dimension():
    for p in (32, 512):
        latents, step = np.random.default_rng(0).standard_normal((2, 50, p))
        network = random_network(0, p, p)
        stretch = np.linalg.norm(network(latents + 1e-3 * step) - network(latents), axis=1) / (1e-3 * np.sqrt(p))
        assert stretch.max() < 3
        np.testing.assert_array_equal(random_network(0, p, p)(latents), network(latents))
        assert (random_network(1, p, p)(latents) != network(latents)).all()


def test_a_users_generator_is_centred_and_scaled_and_may_be_singular():
    def line(latents, p, slope=1.0):
        return 5 + latents @ np.array([[1, slope, 0]])

    data = of_function("generator", line, {"latent": 1}, n=5000, p=3, k=1, slope=2.0, twin=True)
    np.testing.assert_allclose(data.mixture.covariances[0].dense(), 0.6 * np.outer([1, 2, 0], [1, 2, 0]), atol=1e-12)
    x = draw(data)
    np.testing.assert_allclose(x[:, 1], 2 * x[:, 0], atol=1e-12)
    assert_mean((x * x).sum(axis=1), 1)


def test_a_constant_generator_fails_with_its_cause():
    def constant(latents):
        return np.full(latents.shape, 0.1)

    cells = measure("spectrum", of_function("generator", constant, n=4, p=3))
    assert cells.status[0] == 2
    assert "constant" in cells.note[0]


def test_a_users_sampler_is_taken_as_it_stands_and_has_a_twin():
    def skewed(rng, n, p, label):
        return (1 + label) * rng.exponential(size=(n, p))

    data, twin = (of_function("function", skewed, n=20_000, p=3, twin=twin) for twin in (False, True))
    assert_moments(draw(data)[data.labels == 1], 2, 4 * np.eye(3))
    x = draw(twin)[twin.labels == 1]
    np.testing.assert_allclose(x.mean(axis=0), 2, atol=0.15)
    np.testing.assert_allclose(np.cov(x.T), 4 * np.eye(3), atol=0.5)
    assert stats.normaltest(x[:, 0]).pvalue > 1e-3
