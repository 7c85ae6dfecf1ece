import numpy as np
import pytest
from scipy import stats
from sklearn.covariance import oas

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


def refitted(x, y):
    """Each sample's class, by the rule fitted again without it. The shrinkage is that of the whole class."""
    x, scores = x / x.std(axis=0), np.empty((len(x), 2))
    for label in range(2):
        weight, target = oas(x[y == label])[1], x[y == label].var(axis=0).mean() * np.eye(x.shape[1])
        for index, sample in enumerate(x):
            others = x[(y == label) & (np.arange(len(x)) != index)]
            covariance = (1 - weight) * np.cov(others.T, bias=True) + weight * target
            scores[index, label] = stats.multivariate_normal(others.mean(axis=0), covariance).logpdf(sample)
    return np.argmax(scores + np.log(np.bincount(y)), axis=1)


@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize("p", [3, 40])
def test_stored_samples_are_scored_by_a_rule_fitted_without_them(tmp_path, unit, p):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [60, 30])
    x = rng.exponential(size=(90, p)) @ rng.standard_normal((p, p)) * (1 + y[:, None] / 5)
    x = np.column_stack([x, x[:, 0]])
    data = stored(tmp_path, {"X": np.column_stack([x[:, :-1], unit * x[:, -1], np.full(90, 0.3)]), "y": y}, "standard")
    assert measure("bayes", data).bayes_accuracy[0] == np.mean(refitted(x, y) == y)


def test_classes_on_different_lines_are_told_apart(tmp_path):
    moments = {"means": np.zeros((2, 2)), "covariances": np.array([np.diag([1.0, 0]), np.diag([0, 1.0])])}
    assert measure("bayes", stored(tmp_path, moments)).bayes_accuracy[0] == 1


@pytest.mark.parametrize(("n", "p"), [(400, 100), (400, 190), (100, 500)])
def test_noise_with_arbitrary_labels_is_near_chance(tmp_path, n, p):
    arrays = {"X": np.random.default_rng(0).standard_normal((n, p)), "y": np.arange(n) % 2}
    assert measure("bayes", stored(tmp_path, arrays)).bayes_accuracy[0] == pytest.approx(0.5, abs=2 / np.sqrt(n))


def test_a_class_too_small_to_hold_a_sample_out(tmp_path):
    arrays = {"X": np.random.default_rng(0).standard_normal((20, 3)), "y": np.arange(20) < 3}
    assert_not_applicable(measure("bayes", stored(tmp_path, arrays)), "4 of each class")


def test_one_class():
    assert_not_applicable(measure("bayes", population(k=1)), "two classes")
