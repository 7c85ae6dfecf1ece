"""`decay`, `spike` and `data.covariance`, and the factor on stored data."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg

import rmtsweep
from rmtsweep.data.draws import Draws
from tests.support import defined, sweep

P = 6
SPIKE = np.diag(2.0 * (np.arange(P) == P - 1))
DECAYING = np.diag(1 / np.arange(1, P + 1)) * P / 2.45


def banded(p, label, band=0.3):
    return np.eye(p) + band * label * (np.eye(p, k=1) + np.eye(p, k=-1))


def ramp(p):
    return np.arange(p)


def ramp_matrix(p):
    return np.diag(np.arange(p))


def population_of(covariance=None, **grid):
    [study] = defined(data={"name": "gmm", "covariance": covariance}, grid={"p": P, **grid}).studies
    return study.population(0)


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "sphere"])
@pytest.mark.parametrize(
    ("settings", "bases"),
    [
        ({}, [np.eye(P)] * 2),
        ({"decay": 1}, [DECAYING] * 2),
        ({"correlation": 0.5}, [np.eye(P), linalg.toeplitz(0.5 ** np.arange(P))]),
        ({"covariance": banded, "band": 0.4}, [banded(P, label, 0.4) for label in (0, 1)]),
        ({"covariance": ramp}, [ramp_matrix(P)] * 2),
    ],
)
def test_samples_have_the_exact_moments(settings, bases, noise):
    population = population_of(n=80_000, spike=2, trace_gap=1, noise=noise, **settings)
    x, mixture = Draws(population, 0, [0]).x[0], population.mixture
    expected = np.array([bases[0] + SPIKE, bases[1] * (1 + 1 / np.sqrt(P)) + SPIKE])
    np.testing.assert_allclose(mixture.products, np.einsum("aij,bij->ab", expected, expected) / P)
    for label, z in enumerate(np.split(x, 2)):
        np.testing.assert_allclose(mixture.covariances[label].dense(), expected[label])
        np.testing.assert_allclose(P * np.cov(z.T), expected[label], atol=0.025 * expected.max())
        assert (z * z).sum(axis=1).var() == pytest.approx(mixture.phi_variances[label], rel=0.06)


def test_a_diagonal_gives_the_same_samples_as_a_vector_and_as_a_matrix():
    np.testing.assert_array_equal(*(Draws(population_of(one), 0, [0]).x for one in (ramp, ramp_matrix)))


def wrong(p, flaw=""):
    return {"negative": np.eye(p) - 1, "lopsided": np.tri(p), "short": np.ones(p - 1), "nan": np.full(p, np.nan)}[flaw]


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ("negative", "negative eigenvalue -5"),
        ("lopsided", "not symmetric"),
        ("short", "or its diagonal"),
        ("nan", "NaN"),
    ],
)
def test_what_is_no_covariance(flaw, cause):
    with pytest.raises(ValueError, match=cause):
        Draws(population_of(wrong, flaw=flaw), 0, [0]).x  # noqa: B018


def test_one_way_at_a_time():
    with pytest.raises(rmtsweep.InputError, match=r"grid\.decay and data\.covariance each set"):
        population_of(ramp, decay=1)


def test_an_archive_names_the_covariance_and_never_loads_it(cli):
    Path("own.py").write_text("def ramp(p, top=2.0):\n    return [1 + top * j for j in range(p)]\n")
    words = ["data.covariance=own.py:ramp", "grid.n=10", "grid.p=4", "grid.top=[0,2]", "measures=[statistics,bayes]"]
    stored = sweep("a", *words, repeats=1)
    assert stored.tau.values.tolist() == [[1], [4]] and (stored.status == 1).all()
    assert json.loads(stored.attrs["config"])["data"]["covariance"] == "ramp"
    assert "supply it again" in cli("verify", "a", "--recompute", 1).err
    assert cli("verify", "a", "data.covariance=own.py:ramp", "--recompute", 2).code == 0


def test_the_summary_says_by_what_factor_stored_data_was_scaled(cli):
    np.savez("c.npz", means=np.zeros((3, 4)), covariances=[scale * np.eye(4) for scale in (4, 4, 46)])
    words = ["data=file", "data.path=c.npz", "grid.n=8", "repeats=1", "cluster=serial"]
    assert "data=file was centred and multiplied by 0.25," in cli("run", *words, "grid.classes=[0+1]", "-o", "a").out
    assert "multiplied by 0.1," in cli("run", *words, "grid.classes=[1+2]", "-o", "a").out
    scales = json.loads(cli("show", "a", "--json").out)["scales"]
    assert scales == {"file": {"classes=0+1 p=4": 0.25, "classes=1+2 p=4": 0.1}}
    assert "multiplied" not in cli("run", *words, "data.preprocess=none", "-o", "b").out

    x = np.random.default_rng(0).normal(5, 30, (20, 3))
    scaled = sweep("c", data=x, repeats=1).rmt.trial(repeat=0, data=x).x.values
    factor = json.loads(cli("show", "c", "--json").out)["scales"]["array"]["classes=all p=3"]
    np.testing.assert_allclose(scaled, factor * (x - x.mean(axis=0)), rtol=1e-5)
