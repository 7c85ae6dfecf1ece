import numpy as np
import pytest
from scipy import stats

from tests.data.direct import assert_not_applicable, draw, measure, population, stored

N = 100_000


def assert_accuracy(data, expected):
    accuracy = measure("bayes", data).bayes_accuracy[0]
    assert abs(accuracy - expected) < 4 * np.sqrt(expected * (1 - expected) / N)


@pytest.mark.parametrize("imbalance", [1.0, 4.0])
def test_a_gap_in_the_means(imbalance):
    share, shift = imbalance / (1 + imbalance), np.log(imbalance) / 1.5
    expected = share * stats.norm.cdf(0.75 + shift) + (1 - share) * stats.norm.cdf(0.75 - shift)
    assert_accuracy(population(n=N, p=4, mean_gap=1.5, imbalance=imbalance), expected)


def test_a_gap_in_the_traces():
    p, scale = 16, 1.5
    boundary = p * np.log(scale) / (1 - 1 / scale)
    expected = (stats.chi2.cdf(boundary, p) + stats.chi2.sf(boundary / scale, p)) / 2
    assert_accuracy(population(n=N, p=p, trace_gap=2.0), expected)


@pytest.mark.parametrize(
    ("source", "point"),
    [("gmm", {"correlation": 0.8, "noise": "uniform"}), ("generator", {}), ("generator", {"twin": True})],
)
def test_against_scipy_on_the_same_draw(source, point):
    data = population(source, n=900, p=6, k=3, imbalance=3.0, mean_gap=0.5, trace_gap=1.0, **point)
    scores = [
        np.log(size) + stats.multivariate_normal(mean / np.sqrt(6), covariance.dense() / 6).logpdf(draw(data))
        for size, mean, covariance in zip(data.sizes, data.mixture.means, data.mixture.covariances, strict=True)
    ]
    assert measure("bayes", data).bayes_accuracy[0] == np.mean(np.argmax(scores, axis=0) == data.labels)


@pytest.mark.parametrize("units", [(1, 1, 1), (1e-6, 1, 1e6)])
def test_stored_data_in_any_units_with_a_constant_and_a_repeated_column(tmp_path, units):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [300, 200])
    x = rng.exponential(size=(500, 3)) * (1 + y[:, None])
    scores = [
        np.log(np.sum(y == a)) + stats.multivariate_normal(x[y == a].mean(0), np.cov(x[y == a].T, bias=True)).logpdf(x)
        for a in range(2)
    ]
    data = stored(tmp_path, {"X": np.column_stack([x * units, x[:, 0], np.full(500, 0.3)]), "y": y}, "standard")
    assert measure("bayes", data).bayes_accuracy[0] == np.mean(np.argmax(scores, axis=0) == y)


def test_classes_on_different_lines_are_told_apart(tmp_path):
    moments = {"means": np.zeros((2, 2)), "covariances": np.array([np.diag([1.0, 0]), np.diag([0, 1.0])])}
    assert measure("bayes", stored(tmp_path, moments)).bayes_accuracy[0] == 1


def test_a_small_pool_of_noise_does_not_pass_for_separable(tmp_path):
    arrays = {"X": np.random.default_rng(0).standard_normal((40, 30)), "y": np.arange(40) % 2}
    assert_not_applicable(measure("bayes", stored(tmp_path, arrays)), "memorise")


def test_one_class():
    assert_not_applicable(measure("bayes", population(k=1)), "two classes")
