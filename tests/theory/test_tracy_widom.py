import numpy as np
import pytest
from scipy import integrate, special, stats

import rmtsweep
from rmtsweep.theory import tracy_widom
from tests.support import sweep


def test_its_published_moments_and_percentiles():
    assert tracy_widom.mean() == pytest.approx(-1.2065, abs=5e-5)
    assert tracy_widom.variance() == pytest.approx(1.6078, abs=5e-5)
    np.testing.assert_allclose(tracy_widom.cdf([-3.8954, -1.2686, 0.9793, 2.0234]), [0.01, 0.5, 0.95, 0.99], atol=3e-5)
    np.testing.assert_allclose(tracy_widom.cdf([-np.inf, -50, 50, np.inf]), [0, 0, 1, 1], atol=1e-10)
    assert integrate.quad(tracy_widom.density, -12, 0.9793)[0] == pytest.approx(0.95, abs=3e-5)


def test_it_solves_painleve_ii():
    """F = exp(−½∫(q + (x − s)q²)), with q″ = sq + 2q³ and q ~ Ai."""

    def slopes(s, state):
        q, slope, squares, _ = state
        return [slope, s * q + 2 * q**3, -(q**2), -q - squares]

    start = [*special.airy(12)[:2], 0, 0]
    places = np.linspace(8, -4, 25)
    solved = integrate.solve_ivp(slopes, (12, -4), start, "DOP853", places, rtol=1e-13, atol=1e-30)
    np.testing.assert_allclose(tracy_widom.cdf(places), np.exp(-solved.y[3] / 2), rtol=0, atol=1e-10)


@pytest.mark.parametrize("n", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_the_top_eigenvalue_of_white_noise_follows_it(tmp_path, n):
    scaled = sweep(tmp_path / "a", "experiment=edge_fluctuations", grid={"n": n}).scaled_top_eigenvalue
    assert scaled.size == 2000 and stats.kstest(scaled.values, tracy_widom.cdf).statistic < 0.06
    x = rmtsweep.open(tmp_path / "a").rmt.trial(repeat=0).x.values
    centre, scale = tracy_widom.edge(n, n // 2)
    assert centre + scale * scaled[0] == pytest.approx(np.linalg.norm(x, 2) ** 2 / 2)
