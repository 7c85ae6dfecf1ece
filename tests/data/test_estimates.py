import numpy as np
import pytest

from rmtsweep.data.estimates import contrasts, debiased
from rmtsweep.data.mixture import Dense, Mixture
from rmtsweep.data.population import estimate_mixture
from tests.data.direct import assert_mean


def estimate(rng, counts, means, spectra):
    """From skewed samples, so that nothing rests on their being Gaussian."""
    p = means.shape[1]
    noises = (rng.exponential(size=(count, p)) - 1 for count in counts)
    return estimate_mixture(
        iter((m + z * np.sqrt(s)) / np.sqrt(p) for m, z, s in zip(means, noises, spectra, strict=True))
    )


@pytest.mark.parametrize("gap", [0, 1])
def test_contrasts_have_no_bias(gap):
    rng, counts, p = np.random.default_rng(0), np.array([12, 30]), 20
    means, spectra = np.outer([0, gap], np.ones(p)) / 3, np.array([np.ones(p), 1 + gap * np.linspace(0, 1, p)])
    exact = contrasts(Mixture(means, tuple(Dense(np.diag(one)) for one in spectra)), counts, None)
    found = [contrasts(estimate(rng, counts, means, spectra), counts, counts) for _ in range(3000)]
    assert_mean(np.array([[one.value for one in pair] for pair in found]), [one.value for one in exact])


def test_the_errors_are_the_spread_where_classes_do_not_differ():
    rng, counts, p = np.random.default_rng(0), np.array([200, 100]), 60
    spectra = np.tile(1 / np.sqrt(np.arange(1, p + 1)), (2, 1))
    found = [contrasts(estimate(rng, counts, np.zeros((2, p)), spectra), counts, counts) for _ in range(300)]
    for each in zip(*found, strict=True):
        assert np.std([one.value for one in each]) == pytest.approx(np.mean([one.error for one in each]), rel=0.35)


@pytest.mark.parametrize(
    ("spectrum", "count", "share"),
    [
        (np.ones(100), 200, 0.1),
        (np.ones(100), 60, 0.1),
        (np.append(6, np.ones(99)), 2000, 0.5),
        (np.repeat([1, 0], 50), 1000, 0.5),
        (np.repeat([5, 1], 50), 70, 0.5),
        (1 / np.arange(1, 101), 1000, 1),
    ],
)
def test_the_spectrum_keeps_only_a_share_of_the_plain_error(spectrum, count, share):
    counts = np.array([count])
    plain = estimate(np.random.default_rng(0), counts, np.zeros((1, 100)), [spectrum])
    errors = [
        np.abs(np.sort(one.covariances[0].spectrum) - np.sort(spectrum)).sum() / spectrum.sum()
        for one in (debiased(plain, counts), plain)
    ]
    assert errors[0] < share * errors[1]
