"""The stored spectra, eigenvectors and clusterings, against the oracle on the very same draw."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from tests import reference
from tests.support import sweep


def draw(rng, n, p, label):
    """A source whose samples the test can make again."""
    return samples(n, p, label)


def samples(n, p, label):
    x = np.random.default_rng(label).standard_normal((n, p))
    x[:, 0] += 4 * label
    return x / np.sqrt(p)


@pytest.mark.parametrize(
    ("n", "p", "measures"),
    [(40, 60, ["spectrum"]), (40, 10, ["spectrum"]), (40, 60, []), (530, 100, []), (600, 520, [])],
)
def test_every_path_stores_what_eigh_gives(tmp_path, n, p, measures):
    grid = {"n": n, "p": p, "activation": ["linear", "relu"], "embedding": 2, "clustering": "kmeans_oracle"}
    stored = sweep(tmp_path / "a", data=draw, grid=grid, repeats=1, measures=[*measures, "clustering", "eigenvectors"])
    x, labels = np.vstack([samples(n // 2, p, label) for label in (0, 1)]), np.repeat([0, 1], n // 2)
    for activation in grid["activation"]:
        trial = stored.sel(activation=activation, repeat=0)
        values, vectors = np.linalg.eigh(reference.centre(reference.kernel(activation, x @ x.T)))
        values, vectors = values[::-1], vectors[:, :-5:-1]
        if measures:
            np.testing.assert_allclose(trial.eigenvalues, values, rtol=0, atol=1e-9 * values[0])
        np.testing.assert_allclose(trial.top_eigenvalues, values[:2], rtol=0, atol=1e-9 * values[0])
        np.testing.assert_allclose(np.abs(trial.eigenvectors), np.abs(vectors), atol=1e-6)
        aligned = ((2 * labels - 1) @ vectors) ** 2 / n
        np.testing.assert_allclose(trial.eigenvector_alignment, aligned, atol=1e-7)
        np.testing.assert_allclose(trial.alignment, aligned[:2], atol=1e-7)
        np.testing.assert_array_equal(trial.labels, labels)
        means = np.array([vectors[labels == label, :2].mean(axis=0) for label in (0, 1)])
        clusters = KMeans(2, init=means, n_init=1, tol=0).fit_predict(vectors[:, :2])
        assert trial.accuracy == reference.accuracy(labels, clusters)


def test_low_rank_has_zeros_and_nan_pads(tmp_path):
    stored = sweep(tmp_path / "a", grid={"n": [6, 10], "width": 3}, repeats=1).eigenvalues.isel(repeat=0)
    assert (stored.sel(n=6)[:3] > 0).all() and (stored.sel(n=6)[3:6] == 0).all() and stored.sel(n=6)[6:].isnull().all()
    assert (stored.sel(n=10)[3:] == 0).all()


def test_null_eigenvectors_are_never_clustered(tmp_path):
    grid = {"n": 50, "p": 20, "mean_gap": 4, "width": 2, "embedding": [2, 5], "clustering": ["kmeans", "em"]}
    stored = sweep(tmp_path / "a", grid=grid, repeats=8)
    np.testing.assert_array_equal(stored.accuracy.sel(embedding=5), stored.accuracy.sel(embedding=2))
    assert stored.alignment.sel(embedding=5).count("embedding_index").max() == 2


@pytest.mark.parametrize(
    ("settings", "size"),
    [({"grid": {"k": 3}}, 2), ({"grid": {"k": 3, "normalize": "none"}}, 3), ({"data": {"layout": "crossed"}}, 2)],
)
def test_the_default_embedding(tmp_path, settings, size):
    stored = sweep(tmp_path / "a", "grid.n=24", "grid.p=8", repeats=1, **settings)
    assert stored.embedding == size == stored.sizes["embedding_index"]


def test_accuracy_follows_the_closed_form(tmp_path):
    grid = {"n": 400, "p": 200, "mean_gap": 3, "activation": "linear"}
    means = sweep(tmp_path / "a", grid=grid, repeats=40, measures="clustering")
    means = means[["top_eigenvalues", "alignment", "accuracy"]].mean("repeat")
    eigenvalue, alignment, accuracy = reference.two_class_limits(3, 0.5)
    assert means.top_eigenvalues[0] == pytest.approx(eigenvalue, rel=0.02)
    assert means.alignment[0] == pytest.approx(alignment, abs=0.02)
    assert means.accuracy == pytest.approx(accuracy, abs=0.01)


def test_label_free_methods_score_chance_on_equal_classes(tmp_path):
    grid = {"n": 200, "p": 50, "clustering": ["kmeans", "em"], "activation": ["linear", "sign"]}
    means = sweep(tmp_path / "a", grid=grid, repeats=30).ari.mean("repeat")
    np.testing.assert_allclose(means, 0, atol=0.005)
