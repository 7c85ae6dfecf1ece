import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from rmtsweep.clustering import batched
from tests import reference


def blobs(k, stack, seed, n=200, spread=1.5):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % k
    dimensions = max(k - 1, 2)
    return spread * rng.standard_normal((stack, dimensions, k))[:, :, labels] + rng.standard_normal(
        (stack, dimensions, n)
    ), labels


def seeding(k, stack):
    return np.array([batched.seeding_draws(np.random.default_rng(index), k) for index in range(stack)])


def inertia(points, clusters):
    return sum(points[:, clusters == one].var(axis=1).sum() * np.sum(clusters == one) for one in np.unique(clusters))


@pytest.mark.parametrize("k", range(2, 11))
def test_kmeans_reaches_the_inertia_of_scikit_learn(k):
    points = np.concatenate([blobs(k, 20, k)[0], blobs(k, 20, k, spread=0.5)[0]])
    ours = [inertia(*pair) for pair in zip(points, batched.kmeans(points, seeding(k, 40)), strict=True)]
    theirs = [KMeans(k, n_init=10, random_state=0).fit(one.T).inertia_ for one in points]
    excess = np.array(ours) / theirs - 1
    assert excess.mean() <= 2 * excess.std() / np.sqrt(len(excess)) + 1e-12


def test_the_oracle_is_lloyd_from_the_class_means():
    points, labels = blobs(3, 10, 0, spread=0.7)
    for one, clusters in zip(points, batched.kmeans_oracle(points, labels), strict=True):
        means = np.array([one[:, labels == label].mean(axis=1) for label in range(3)])
        np.testing.assert_array_equal(clusters, KMeans(3, init=means, n_init=1, tol=0).fit_predict(one.T))


def test_em_agrees_with_scikit_learn_and_finds_classes_of_unequal_spread():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    points = rng.standard_normal((5, 2, 600)) * np.where(labels, 1, 0.1) + [[1], [0]] * labels
    start = batched.kmeans(points, seeding(2, 5))
    refined = batched.em(points, start, 2)
    for one, first, clusters in zip(points, start, refined, strict=True):
        theirs = GaussianMixture(2, tol=1e-7, max_iter=500, random_state=0).fit_predict(one.T)
        assert reference.accuracy(theirs, clusters) > 0.995
        assert reference.accuracy(labels, clusters) > reference.accuracy(labels, first) + 0.1


@given(st.integers(2, 6), st.integers(1, 9), st.integers(0, 99))
def test_no_result_depends_on_its_batch(k, stack, seed):
    points, draws = blobs(k, stack, seed, n=41, spread=0.5)[0], seeding(k, stack)
    together = batched.kmeans(points, draws)
    refined = batched.em(points, together, k)
    for index in range(stack):
        one = slice(index, index + 1)
        np.testing.assert_array_equal(batched.kmeans(points[one], draws[one]), together[one])
        np.testing.assert_array_equal(batched.em(points[one], together[one], k), refined[one])


def test_fewer_distinct_points_than_clusters():
    points = np.array([[[0.0, 0, 0, 1, 1, 1]]])
    clusters = batched.kmeans(points, seeding(3, 1))
    for found in (clusters, batched.em(points, clusters, 3)):
        assert adjusted_rand_score([0, 0, 0, 1, 1, 1], found[0]) == 1


@given(st.integers(2, 8), st.integers(0, 99))
def test_scores(k, seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(k), rng.integers(k, size=30)]
    clusters = np.where(rng.random((3, len(labels))) < 0.5, (labels + 1) % k, rng.integers(k, size=(3, len(labels))))
    counts = batched.confusion(labels, clusters, k)
    np.testing.assert_allclose(batched.accuracy(counts), [reference.accuracy(labels, one) for one in clusters])
    expected = [adjusted_rand_score(labels, one) for one in clusters]
    np.testing.assert_allclose(batched.adjusted_rand_index(counts), expected, atol=1e-14)

    vector = rng.standard_normal(len(labels))
    indicators = np.eye(k)[labels] - np.eye(k)[labels].mean(axis=0)
    projection = indicators @ np.linalg.lstsq(indicators, vector, rcond=1e-10)[0]
    np.testing.assert_allclose(batched.alignment(vector, labels), projection @ projection)
