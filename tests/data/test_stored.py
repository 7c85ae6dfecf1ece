import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from sklearn.datasets import load_digits

from rmtsweep.core.errors import InputError
from rmtsweep.data.mixture import Dense
from tests.data.direct import assert_moments, draw, population, stored


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([2, 10, 7], [30, 20, 10]))
    return {"X": rng.exponential(size=(60, 6)) * y[:, None] + 3, "y": y}


def by_class(samples, *labels):
    return np.concatenate([samples["X"][samples["y"] == label] for label in labels])


def standard(x):
    x = x - x.mean(axis=0)
    return x / np.sqrt((x * x).sum(axis=1).mean())


def test_all_samples_come_as_they_stand_in_numeric_order_of_their_labels(tmp_path, samples):
    data = stored(tmp_path, samples)
    assert data.sizes.tolist() == [30, 10, 20]
    np.testing.assert_array_equal(draw(data, 3), by_class(samples, 2, 7, 10))


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_the_chosen_classes_are_put_on_the_methods_scale_in_any_unit(tmp_path, samples, unit):
    data = stored(tmp_path, samples | {"X": unit * samples["X"]}, "standard", classes="10+2")
    np.testing.assert_allclose(draw(data), standard(by_class(samples, 10, 2)), atol=1e-14)


def test_a_large_constant_column_adds_nothing(tmp_path, samples):
    padded = np.column_stack([samples["X"], np.full(60, 1.2345678901e18 / 7)])
    x = draw(stored(tmp_path, samples | {"X": padded}, "standard"))
    np.testing.assert_allclose(x, np.pad(standard(by_class(samples, 2, 7, 10)), [(0, 0), (0, 1)]), atol=1e-14)


def test_moments_come_from_the_whole_pool(tmp_path, samples):
    mixture = stored(tmp_path, samples, n=6).mixture
    for a, label in enumerate([2, 7, 10]):
        x = by_class(samples, label)
        np.testing.assert_allclose(mixture.means[a], np.sqrt(6) * x.mean(axis=0))
        np.testing.assert_allclose(mixture.covariances[a].dense(), 6 * np.cov(x.T, bias=True))
        assert mixture.phi_variances[a] == pytest.approx(np.var(np.linalg.norm(x - x.mean(axis=0), axis=1) ** 2))


def test_a_draw_is_uniform_without_replacement_within_each_class(tmp_path):
    data = stored(tmp_path, {"X": np.arange(20.0)[:, None], "y": np.arange(20) // 10}, n=12, imbalance=2.0)
    picks = np.array([draw(data, repeat)[:, 0] for repeat in range(300)]).astype(int)
    assert (picks // 10 == [0] * 8 + [1] * 4).all()
    assert all(len(set(row)) == 12 for row in picks)
    assert stats.chisquare(np.bincount(picks[:, 8:].ravel() - 10)).pvalue > 1e-3


def test_the_twin_of_a_singular_class_stays_in_its_subspace(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.exponential(size=(3, 6))
    twin = draw(stored(tmp_path, {"X": x}, n=30_000, twin=True))
    assert_moments(twin, x.mean(axis=0), np.cov(x.T, bias=True))
    assert np.abs((twin - x[0]) @ linalg.null_space(x[1:] - x[0])).max() < 1e-12
    assert stats.normaltest(twin[:, 0]).pvalue > 1e-3


def test_the_twin_of_all_samples_has_their_proportions_and_differs_between_repeats(tmp_path, samples):
    twin = stored(tmp_path, samples, twin=True)
    assert twin.sizes.tolist() == [30, 10, 20]
    assert not twin.fixed
    assert (draw(twin, 0) != draw(twin, 1)).all()


def test_the_root_of_a_dense_covariance_is_the_symmetric_one():
    matrix = np.cov(np.random.default_rng(0).standard_normal((5, 20)))
    np.testing.assert_allclose(Dense(matrix).root, linalg.sqrtm(matrix), atol=1e-12)


def test_the_projection_is_orthogonal_seeded_and_keeps_norms_on_average(tmp_path):
    basis = {"X": np.eye(12), "y": np.arange(12) // 6}
    projection = draw(stored(tmp_path, basis, p=4))
    np.testing.assert_allclose(projection.T @ projection, 3 * np.eye(4), atol=1e-12)
    np.testing.assert_array_equal(draw(stored(tmp_path, basis, p=4, classes="1")), projection[6:])
    assert (draw(stored(tmp_path, basis, p=4, seed=1)) != projection).all()
    np.testing.assert_allclose(draw(stored(tmp_path, basis, "standard", p=4)), standard(projection), atol=1e-14)


@pytest.mark.parametrize("preprocess", ["none", "standard"])
@pytest.mark.parametrize("p", [4, 2])
def test_a_mixture_given_by_its_moments(tmp_path, preprocess, p):
    rng = np.random.default_rng(2)
    roots = rng.standard_normal((2, 4, 3))
    means, covariances = rng.standard_normal((2, 4)), roots @ roots.swapaxes(1, 2)
    data = stored(tmp_path, {"means": means, "covariances": covariances}, preprocess, n=40_000, p=p)
    projection = draw(stored(tmp_path, {"X": np.eye(4)}, p=p))
    means, covariances = means @ projection, projection.T @ covariances @ projection
    if preprocess == "standard":
        means -= means.mean(axis=0)
        mean_square = np.mean([m @ m + np.trace(c) for m, c in zip(means, covariances, strict=True)])
        means, covariances = means / np.sqrt(mean_square), covariances / mean_square
    x = draw(data)
    for a in range(2):
        assert_moments(x[data.labels == a], means[a], covariances[a])
        np.testing.assert_allclose(data.mixture.covariances[a].dense(), p * covariances[a])


def test_digits():
    x, y = load_digits(return_X_y=True)
    expected = standard(by_class({"X": x, "y": y}, 3, 8))
    np.testing.assert_allclose(draw(population("digits", classes="3+8")), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ({"n": 33}, "11 samples of class 7, which has 10"),
        ({"p": 7}, "data's 6 dimensions"),
        ({"imbalance": 2.0}, "natural proportions"),
        ({"ratio": 0.5}, "needs a number"),
        ({"classes": "2+2"}, "twice"),
        ({"classes": "2+11"}, "unknown label"),
    ],
)
def test_what_the_pool_cannot_give_is_refused(tmp_path, samples, point, cause):
    with pytest.raises(InputError, match=cause):
        stored(tmp_path, samples, **point)


@pytest.mark.parametrize(
    "arrays", [{"X": np.full((7, 3), 0.1)}, {"means": np.full((3, 2), 0.1), "covariances": np.zeros((3, 2, 2))}]
)
def test_equal_samples_cannot_be_scaled(tmp_path, arrays):
    with pytest.raises(InputError, match="are equal"):
        stored(tmp_path, arrays, "standard")


@pytest.mark.parametrize("n", ["all", 12])
def test_samples_in_memory_are_the_data_of_their_file_and_are_copied(tmp_path, samples, n):
    from_file = stored(tmp_path, samples, n=n)
    frame = pd.DataFrame(samples["X"]).assign(label=samples["y"])
    forms = [(samples["X"], samples["y"]), frame]
    in_memory = [population("array", {"samples": form, "preprocess": "none"}, n=n) for form in forms]
    samples["X"][:], frame.iloc[:, 0] = 0, 0
    for data in in_memory:
        assert data.source.identity == from_file.source.identity
        np.testing.assert_array_equal(draw(data), draw(from_file))


def test_an_unlabelled_array_is_copied(samples):
    expected = samples["X"].copy()
    data = population("array", {"samples": samples["X"], "preprocess": "none"})
    samples["X"][:] = 0
    np.testing.assert_array_equal(draw(data), expected)


def test_without_its_samples_the_array_source_asks_for_them():
    with pytest.raises(InputError, match="pass data= again"):
        population("array")
