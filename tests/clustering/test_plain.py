import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture

from rmtsweep import clustering
from rmtsweep.core.errors import InputError

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]


@pytest.mark.parametrize("x", [X, X.tolist(), pd.DataFrame(X), X * 1e-200, X * 1e200, X + 1e9])
def test_kmeans_and_em_find_the_clusters_of_scikit_learn_in_any_unit(x):
    assert adjusted_rand_score(clustering.kmeans(x, 3), KMeans(3, n_init=10, random_state=0).fit_predict(X)) == 1
    theirs = GaussianMixture(3, tol=1e-6, random_state=0).fit_predict(X)
    assert adjusted_rand_score(clustering.em(x, 3), theirs) == 1


def test_a_vector_is_one_dimension_and_a_seed_is_a_generator():
    x = np.random.default_rng(0).random(200)
    expected = clustering.kmeans(x[:, None], 7, rng=np.random.default_rng(3))
    np.testing.assert_array_equal(clustering.kmeans(x, 7, rng=3), expected)
    assert (clustering.kmeans(x, 7, rng=4) != expected).any()


@pytest.mark.parametrize("method", [clustering.kmeans, clustering.em])
def test_one_cluster_and_one_for_each_sample(method):
    assert method(X[:4], 1).tolist() == [0] * 4
    assert sorted(method(X[:4], 4)) == [0, 1, 2, 3]


@pytest.mark.parametrize("labels", [Y, 2 * Y - 1, Y / 2, NAMES, list(NAMES), pd.Series(NAMES, dtype="category")])
def test_labels_of_any_type(labels):
    means = np.array([X[label == Y].mean(axis=0) for label in range(3)])
    clusters = clustering.kmeans_oracle(X, labels)
    np.testing.assert_array_equal(clusters, KMeans(3, init=means, n_init=1, tol=0).fit_predict(X))
    assert clustering.accuracy(labels, clusters) == np.mean(clusters == Y)


@given(st.lists(st.tuples(st.sampled_from("abcdefg"), st.integers(-1, 6)), min_size=1, max_size=40))
def test_scores_agree_with_scikit_learn_for_any_numbers_of_classes_and_clusters(pairs):
    labels, clusters = zip(*pairs, strict=True)
    counts = contingency_matrix(labels, clusters)
    np.testing.assert_array_equal(clustering.confusion(labels, clusters), counts)
    best = counts[linear_sum_assignment(counts, maximize=True)].sum()
    assert clustering.accuracy(labels, clusters) == best / len(pairs)
    assert clustering.adjusted_rand_index(labels, clusters) == pytest.approx(adjusted_rand_score(labels, clusters))


def test_alignment_is_the_share_of_variance_between_the_classes():
    vectors = (X - X.mean(axis=0)) / (X.std(axis=0) * np.sqrt(len(X)))
    expected = 1 - sum(50 * vectors[label == Y].var(axis=0) for label in range(3))
    np.testing.assert_allclose(clustering.alignment(vectors, NAMES), expected)
    assert clustering.alignment(vectors[:, 0], NAMES) == pytest.approx(expected[0])


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (clustering.kmeans, (X[None], 2), "no batch axis"),
        (clustering.kmeans, (X * [1, np.nan, 1, 1], 2), "NaN"),
        (clustering.kmeans, (X * 1j, 2), "real numbers"),
        (clustering.kmeans, ([[1, 2], [3]], 2), "real numbers"),
        (clustering.kmeans, (X, 151), "number of samples, 150, not 151"),
        (clustering.kmeans, (X, 0), "from 1"),
        (clustering.em, (X, 2.5), "whole number"),
        (clustering.kmeans_oracle, (X.T, Y), "150 values, but there are 4 samples"),
        (clustering.accuracy, (Y, Y[None]), "no batch axis"),
        (clustering.accuracy, (Y, Y[1:]), "149 values, but there are 150 samples"),
        (clustering.accuracy, ([], []), r"shape \(0,\)"),
        (clustering.confusion, (["a", None], [0, 1]), r"labels\[1\] is missing"),
        (clustering.adjusted_rand_index, ([0, 1], [0, np.nan]), r"clusters\[1\] is missing"),
        (clustering.alignment, (X.T, Y), "there are 4 samples"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)
