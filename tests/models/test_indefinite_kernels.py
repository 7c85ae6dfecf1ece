import numpy as np
import pytest
from scipy.spatial.distance import cdist

from rmtsweep import kernels
from rmtsweep.data.draws import Draws
from tests import reference
from tests.support import defined


def matrix_and_samples(model, **grid):
    [study] = defined(model=model, grid={"n": 150, "p": 20, "mean_gap": 2, **grid}).studies
    population = study.population(0)
    draws = Draws(population, 0, [0])
    return study.model.matrices(draws, study.point(population, study.settings.point(0)).setting), draws.x[0]


def steep(t):
    # Infinite on the diagonal of a kernel in high dimension, which must not be evaluated.
    return np.where(t < 10, np.sinh(np.minimum(t, 10)), np.inf)


@pytest.mark.parametrize(("activation", "function"), [("sign", np.sign), ("abs", np.abs), (steep, np.sinh)])
def test_the_inner_product_kernel(activation, function):
    matrices, x = matrix_and_samples("inner_product", activation=activation, p=400)
    expected = function(20 * x @ x.T) / 20
    np.fill_diagonal(expected, 0)
    np.testing.assert_allclose(matrices.dense()[0], reference.centre(expected), atol=1e-12)
    np.testing.assert_allclose(matrices.spectrum()[0], np.linalg.eigvalsh(reference.centre(expected))[::-1], atol=1e-12)


def power(s, exponent=0.5):
    return s**exponent


@pytest.mark.parametrize(("profile", "function"), [("cauchy", lambda s: 1 / (1 + s)), (power, np.sqrt)])
def test_a_profile(profile, function):
    matrices, x = matrix_and_samples("distance_kernel", profile=profile, bandwidth=0.7, normalize="none")
    expected = function(cdist(x, x, "sqeuclidean") / 0.49)
    np.testing.assert_allclose(matrices.dense()[0], expected, atol=1e-12)
    np.testing.assert_allclose(kernels.distance_kernel(x, bandwidth=0.7, profile=profile), expected, atol=1e-12)
