import numpy as np
import pytest
from scipy import integrate, special
from sklearn.cluster import KMeans

from rmtsweep.core.errors import InputError
from rmtsweep.theory.accuracy import accuracy
from rmtsweep.theory.prediction import CentredKernel, Embedding
from tests import reference
from tests.theory.mixtures import LINEAR, gmm


@pytest.mark.parametrize(
    ("share", "means", "variances"),
    [(0.75, (-0.4, 1.2), (0.3, 1.2)), (0.9, (0.2, -1.8), (0.6, 1)), (0.5, (1, -1), (0, 0))],
)
def test_one_vector_matches_k_means_on_a_large_sample(share, means, variances):
    sizes = np.round(np.array([share, 1 - share]) * 100_000).astype(int)
    labels = np.repeat([0, 1], sizes)
    scores = np.concatenate([special.ndtri((np.arange(size) + 0.5) / size) for size in sizes])
    points = np.array(means)[labels] + np.sqrt(variances)[labels] * scores
    clusters = KMeans(2, n_init=3, tol=0, random_state=0).fit_predict(points[:, None])
    embedding = Embedding(sizes, np.ones(1), np.array(means, float)[:, None], np.array(variances, float)[:, None, None])
    assert accuracy(embedding) == pytest.approx(reference.accuracy(labels, clusters), abs=1e-3)


@pytest.mark.parametrize("method", ["kmeans", "kmeans_oracle", "em"])
def test_three_symmetric_classes_reach_the_nearest_mean_rule(method):
    top = CentredKernel(gmm(512, k=3, mean_gap=4.5), [400] * 3, LINEAR).embedding(2)
    lead = np.linalg.norm(top.means[0] - top.means[1]) / np.sqrt(2 * top.covariances[0, 0, 0])
    exact = integrate.quad(lambda x: special.ndtr(x + lead) ** 2 * np.exp(-x * x / 2), -9, 9)[0] / np.sqrt(2 * np.pi)
    assert accuracy(top, method) == pytest.approx(exact, abs=0.006)
    assert accuracy(top, method) == accuracy(top, method)


def test_em_finds_a_small_class_that_k_means_cuts_wrongly():
    means = np.array([[-0.2], [3.8]]) / np.sqrt(1.76)
    embedding = Embedding(np.array([1900, 100]), np.ones(1), means, np.full((2, 1, 1), 1 / 1.76))
    assert accuracy(embedding, "em") > 0.98 > accuracy(embedding, "kmeans")


def test_unknown_method_is_refused():
    with pytest.raises(InputError, match="kmeans_oracle"):
        accuracy(CentredKernel(gmm(10), [5, 5], LINEAR).embedding(1), "oracle")
