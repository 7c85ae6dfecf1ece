"""A spiked covariance, however it is given."""

import numpy as np
import pytest

from rmtsweep.data.mixture import Dense, Diagonal, Mixture, Toeplitz
from rmtsweep.data.principal import principal
from rmtsweep.theory.spiked import top_pair
from tests.support import sweep

MEASURES = ["spectrum", "overlap", "theory"]


def closed_form(spike, c):
    spike = np.maximum(spike, np.sqrt(c))
    return (1 + spike) * (1 + c / spike), (1 - c / spike**2) / (1 + c / spike)


@pytest.mark.parametrize("repeats", [0, pytest.param(20, marks=pytest.mark.slow)])
def test_the_transition_follows_the_closed_form(tmp_path, repeats):
    grid = {"n": 1024, "ratio": "1/3", "k": 1, "spike": [0.3, 1, 2, 4]}
    stored = sweep(tmp_path / "a", model="sample_covariance", grid=grid, measures=MEASURES, repeats=repeats)
    value, overlap = closed_form(stored.spike.values, 1 / 3)
    np.testing.assert_allclose(stored.predicted_largest_eigenvalue, value, rtol=0.005)
    np.testing.assert_allclose(stored.predicted_overlap, overlap, rtol=0.005, atol=1e-12)
    np.testing.assert_allclose(stored.predicted_isolated_eigenvalues[:, 0], [np.nan, *value[1:]], rtol=0.005)
    np.testing.assert_allclose(stored.predicted_support.max("edge_index"), value[0], rtol=0.005)
    if repeats:
        np.testing.assert_allclose(stored.eigenvalues.sel(eigen_index=0).mean("repeat"), value, rtol=0.02)
        np.testing.assert_allclose(stored.overlap.mean("repeat"), overlap, atol=0.03)


def turned(p):
    return np.eye(p) + 2.5 / p


def drawn(rng, n, p):
    return rng.standard_normal((n, p)) * np.sqrt(np.r_[3.5, np.ones(p - 1)] / p)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["matrix", "samples", "file"])
def test_an_isolated_eigenvalue_of_the_population_is_predicted_as_one(tmp_path, way):
    np.savez(tmp_path / "c.npz", means=np.zeros((1, 100)), covariances=turned(100)[None] / 100)
    file = {"name": "file", "path": str(tmp_path / "c.npz"), "preprocess": "none"}
    data = {"matrix": {"name": "gmm", "covariance": turned}, "samples": drawn, "file": file}[way]
    grid = {"n": 300, "p": 100} | ({} if way == "file" else {"k": 1})
    stored = sweep(tmp_path / "a", data=data, model="sample_covariance", grid=grid, measures=MEASURES, repeats=20)
    value, overlap = closed_form(2.5, 1 / 3)
    assert stored.predicted_isolated_eigenvalues.dropna("isolated_index").values == pytest.approx([value], rel=0.03)
    assert stored.predicted_support.max() < 2.6
    assert [stored.predicted_overlap, stored.overlap.mean()] == pytest.approx([overlap] * 2, abs=0.03)


@pytest.mark.parametrize("model", ["sample_covariance", "random_features"])
def test_a_mean_along_the_spike_makes_one_eigenvalue_and_not_two(tmp_path, model):
    covariances = np.array([np.diag(np.r_[4.0, np.ones(99)])] * 2)
    np.savez(tmp_path / "c.npz", means=np.outer([-2, 2], np.eye(100)[0]) / 10, covariances=covariances / 100)
    data = {"name": "file", "path": str(tmp_path / "c.npz"), "preprocess": "none"}
    grid = {"n": 300} | ({"activation": "linear"} if model == "random_features" else {})
    stored = sweep(tmp_path / "a", data=data, model=model, grid=grid, measures="theory", repeats=0)
    expected = closed_form(7, 1 / 3)[0] * (3 if model == "random_features" else 1)
    assert stored.predicted_isolated_eigenvalues.dropna("isolated_index").values == pytest.approx([expected], rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_the_top_pair_of_any_common_covariance(seed):
    rng, p, sizes = np.random.default_rng(seed), 120, np.array([100, 200])
    base = [Toeplitz(p, 1.0, rng.uniform(0, 0.4)), Diagonal(rng.uniform(0.3, 1.5, p))][seed % 2]
    covariance = Dense(base.dense() + np.diag(rng.uniform(0, 6) * (np.arange(p) == 5))) if seed % 4 > 1 else base
    means = np.outer([1, -0.5], np.eye(p)[0]) * rng.uniform(4, 6)
    mixture = Mixture(means, (covariance,) * 2)
    direction = np.linalg.eigh(covariance.dense() + means.T * (sizes / 300) @ means)[1][:, -1]
    assert abs(principal(mixture, (100, 200)).vector @ direction) == pytest.approx(1)
    draws = []
    for _ in range(30):
        x = means.repeat(sizes, axis=0) + rng.standard_normal((300, p)) @ np.linalg.cholesky(covariance.dense()).T
        values, vectors = np.linalg.eigh(x.T @ x / 300)
        draws.append((values[-1], (vectors[:, -1] @ direction) ** 2))
    np.testing.assert_allclose(top_pair(mixture, sizes), np.mean(draws, axis=0), rtol=0.03)


def test_no_overlap_is_given_without_one_top_eigenvector(tmp_path):
    stored = sweep(tmp_path / "a", model="sample_covariance", grid={"n": 40, "p": 20}, measures=MEASURES, repeats=1)
    assert "repeated" in stored.overlap_note.item() and np.isnan(stored.predicted_overlap)
    twins = Mixture(np.zeros((1, 100)), (Diagonal(np.r_[5, 4.95, np.ones(98)]),))
    assert np.isnan(top_pair(twins, np.array([300]))[1])
