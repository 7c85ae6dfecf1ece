import numpy as np
import pytest
import xarray as xr
from scipy import optimize, special


def curves(loaded, values, gaps):
    """A dataset whose accuracy has these values, by curve, gap and repeat."""
    values = np.asarray(values, float)
    coords = {"p": np.arange(len(values)), "mean_gap": gaps, "repeat": np.arange(values.shape[-1]), "n": 48}
    return xr.Dataset({"accuracy": (("p", "mean_gap", "repeat"), values)}, coords, loaded.attrs)


def test_it_is_where_the_line_through_the_means_reaches_the_level(ds):
    found = ds.rmt.crossing("accuracy", 0.9, along="mean_gap")
    assert found.keys() == ds.rmt.summary().keys()
    means = ds.accuracy.sel(p=96, activation="relu").mean("repeat").values
    expected = optimize.brentq(lambda gap: np.interp(gap, [0, 3, 12], means) - 0.9, 0, 12)
    assert found["mean"].sel(p=96, activation="relu") == pytest.approx(expected)
    assert found["mean"].dims == ("p", "activation")
    table = ds.rmt.table(found, columns="activation")
    assert table.note.startswith("mean_gap at which accuracy reaches 0.9. ")
    assert float(table.rows[1][2].split()[0]) == pytest.approx(expected, abs=0.05)


def test_curves_that_fall_turn_have_holes_or_never_get_there(loaded):
    nan = np.nan
    means = [
        [1, 0.9, 0.6, 0.5],
        [0.5, 1, 0.5, 1],
        [0.5, nan, 1, 1],
        [0.5, 0.6, 0.7, 0.7],
        [0.75, 0.8, 0.9, 1],
        [nan] * 4,
    ]
    dataset = curves(loaded, np.array(means)[..., None], [0, 1, 2, 4]).isel(mean_gap=[2, 0, 3, 1])
    found = dataset.rmt.crossing("accuracy", 0.75, along="mean_gap")
    np.testing.assert_allclose(found["mean"], [1.5, 0.5, 1, nan, 0, nan])
    assert found["count"].values.tolist() == [1, 1, 1, 0, 1, 0]
    assert found.standard_error.isnull().all()


def test_a_band_that_does_not_clear_the_level_has_no_end(loaded):
    found = curves(loaded, [[[0.5, 0.51, 0.52], [0.6, 0.8, 1.0]]], [0, 1]).rmt.crossing(
        "accuracy", 0.75, along="mean_gap"
    )
    assert 0 < found.lower < found["mean"] < found.upper == np.inf


@pytest.mark.parametrize(("shared", "own", "lost"), [(0.04, 0.01, 0), (0, 0.04, 0), (0.03, 0.03, 0.4)])
def test_errors_and_intervals_match_the_spread_over_many_sweeps(loaded, shared, own, lost):
    rng, gaps = np.random.default_rng(0), np.linspace(0, 4, 9)
    truth = 0.5 + 0.5 * special.expit(3 * (gaps - 2.2))
    values = truth[:, None] + shared * rng.standard_normal((1500, 1, 20)) + own * rng.standard_normal((1500, 9, 20))
    # As under `until`, some points have fewer repeats.
    values[:, ::2, round(20 * (1 - lost)) :] = np.nan
    found = curves(loaded, values, gaps).rmt.crossing("accuracy", 0.75, along="mean_gap")
    exact = np.interp(0.75, truth, gaps)
    assert float(found["mean"].mean()) == pytest.approx(exact, abs=0.003)
    assert float((found.standard_error**2).mean()) ** 0.5 == pytest.approx(float(found["mean"].std()), rel=0.06)
    assert ((found.lower < exact) & (exact < found.upper)).mean() >= 0.94
