import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.data.direct import assert_not_applicable, draw, measure, population, stored


def assert_matches_pdist(data, tau):
    distances, alike = pdist(draw(data)), pdist(data.labels[:, None]) == 0
    cells = measure("distances", data)
    assert cells.distance_spread == pytest.approx(np.abs(distances**2 - 2 * tau).max())
    assert cells.distance_within == pytest.approx(distances[alike].mean())
    assert cells.distance_between == pytest.approx(distances[~alike].mean())


@pytest.mark.parametrize("n", [6, 258, 600])
def test_against_pdist(n):
    assert_matches_pdist(population(n=n, p=16, k=3, mean_gap=3.0, trace_gap=2.0), 1.5)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_duplicate_samples_wherever_the_origin_is(tmp_path, offset):
    x, y = np.tile(np.random.default_rng(0).standard_normal((10, 4)), (2, 1)) + offset, np.arange(20) % 2
    tau = np.mean([x[y == a].var(axis=0).sum() for a in range(2)])
    assert_matches_pdist(stored(tmp_path, {"X": x, "y": y}), tau)


@pytest.mark.parametrize(("k", "missing", "kept"), [(1, "between", "within"), (3, "within", "between")])
def test_a_mean_over_no_pairs_is_left_out_with_its_reason(k, missing, kept):
    data = population(n=3, k=k)
    cells = measure("distances", data)
    assert_not_applicable(cells, f"no distance_{missing}")
    assert np.isnan(getattr(cells, f"distance_{missing}"))
    assert getattr(cells, f"distance_{kept}") == pytest.approx(pdist(draw(data)).mean())


def test_one_sample():
    assert_not_applicable(measure("distances", population(n=1, k=1)), "two samples")


@pytest.mark.parametrize("name", ["distances", "statistics"])
def test_an_overflow_is_a_failure(tmp_path, name):
    x = 1e160 * np.random.default_rng(0).standard_normal((6, 2))
    cells = measure(name, stored(tmp_path, {"X": x, "y": np.arange(6) % 2}))
    assert cells.status[0] == 2
    assert "overflow" in cells.note[0]
