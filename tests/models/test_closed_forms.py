import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.spatial.distance import cdist

from rmtsweep import kernels
from rmtsweep.core.errors import InputError
from rmtsweep.models.activations import ACTIVATIONS
from tests import reference
from tests.data.direct import assert_mean

NUMERICAL = {
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "arctan": np.arctan,
    "gelu": lambda t: t * special.ndtr(t),
}
FUNCTIONS = reference.ACTIVATIONS | NUMERICAL


def gaussian_samples(n, p):
    return np.random.default_rng(0).standard_normal((n, p)) / np.sqrt(p)


def awkward_samples(*scales):
    """Two samples; the first again, its opposite and zero; then both at each scale."""
    x = gaussian_samples(2, 3)
    return np.vstack([x, x[0], -x[0], np.zeros(3), *(scale * x for scale in scales)])


def assert_monte_carlo(kernel, function, x):
    features = function(np.random.default_rng(1).standard_normal((60_000, x.shape[1])) @ x.T)
    # Each sample on its own scale, so that a tiny one is held to as many digits as the rest.
    scales = np.abs(features).max(axis=0)
    scales[scales == 0] = 1
    features /= scales
    assert_mean(features[:, :, None] * features[:, None], kernel / scales[:, None] / scales)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_name_is_its_function(name):
    t = np.linspace(-6, 6, 49)
    np.testing.assert_allclose(ACTIVATIONS[name].bind({})(t), FUNCTIONS[name](t), atol=1e-15)


@pytest.mark.parametrize("name", reference.ACTIVATIONS)
def test_against_the_reference_across_strips(name):
    x = gaussian_samples(300, 20) * np.linspace(0.3, 2, 300)[:, None]
    kernel, expected = kernels.expected_kernel(x, name), reference.kernel(name, x @ x.T)
    apart = ~np.eye(300, dtype=bool)
    np.testing.assert_allclose(kernel[apart], expected[apart], atol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(), expected.diagonal(), atol=1e-7)


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 30])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_against_monte_carlo_with_duplicate_opposite_zero_tiny_and_large_samples(name, scale):
    x = awkward_samples(scale)
    assert_monte_carlo(kernels.expected_kernel(x, name), FUNCTIONS[name], x)


@pytest.mark.parametrize("name", sorted(reference.ACTIVATIONS.keys() - {"gauss"}))
def test_huge_and_tiny_samples_together(name):
    x = awkward_samples(1e-30, 1e30)
    assert_monte_carlo(kernels.expected_kernel(x, name), FUNCTIONS[name], x)


def test_gauss_on_huge_samples():
    """Monte Carlo never meets so narrow a bump. E exp(−wᵀAw/2) = det(I + A)^(−1/2)."""
    kernel = kernels.expected_kernel(1e30 * np.array([[1, 0], [1, 0], [-1, 0], [1, 1], [0, 0]]), "gauss")
    np.testing.assert_allclose(kernel[0], [0.5**0.5 * 1e-30] * 3 + [1e-60, 1e-30], rtol=1e-12)


@pytest.mark.parametrize(("name", "own", "opposite"), [("sign", 1, -1), ("step", 0.5, 0)])
@pytest.mark.parametrize("depth", [1, 6])
def test_a_jump_does_not_magnify_the_rounding_of_parallel_samples(name, own, opposite, depth):
    x = gaussian_samples(140, 700)
    kernel = kernels.expected_kernel(np.vstack([x, 3 * x, -x]), name, depth=depth)
    np.testing.assert_allclose(kernel.diagonal(), own, atol=1e-15)
    np.testing.assert_allclose(kernel.diagonal(140)[:140], own, atol=1e-15)
    if depth == 1:
        np.testing.assert_allclose(kernel.diagonal(280), opposite, atol=1e-15)


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-3, 3), st.floats(0.05, 5))
def test_parameters_of_leaky_relu_and_quadratic(a, b, c, tau):
    x = awkward_samples()
    for name, parameters, function in (
        ("leaky_relu", {"slope_pos": a, "slope_neg": b}, lambda t: np.where(t > 0, a * t, b * t)),
        ("quadratic", {"c2": a, "c1": b, "c0": c}, lambda t: a * t * t + b * t + c),
    ):
        # In the plane of the two samples, a fine trapezoid rule is good to 1e-4 even across a kink.
        plane = x @ np.linalg.qr(x[:2].T)[0]
        w = np.stack(np.meshgrid(*[np.linspace(-7, 7, 150)] * 2), axis=-1).reshape(-1, 2)
        weights, features = np.exp(-(w * w).sum(axis=1) / 2), function(w @ plane.T)
        expected = features.T * weights @ features / weights.sum()
        np.testing.assert_allclose(kernels.expected_kernel(x, name, **parameters), expected, atol=2e-3)
    slopes = kernels.coefficients("leaky_relu", tau, slope_pos=a, slope_neg=b)
    bend = (a - b) ** 2
    np.testing.assert_allclose(
        slopes, [(1 - 2 / np.pi) * tau * bend / 4, (a + b) ** 2 / 4, bend / (8 * np.pi * tau)], atol=1e-12
    )
    np.testing.assert_allclose(
        kernels.coefficients("quadratic", tau, c2=a, c1=b, c0=c), [2 * tau**2 * a**2, b**2, a**2], atol=1e-12
    )


@pytest.mark.parametrize("tau", [0.3, 2.5])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_coefficients_by_name_and_by_function_against_quadrature(name, tau):
    expected = reference.coefficients(FUNCTIONS[name], tau)
    np.testing.assert_allclose(kernels.coefficients(name, tau), expected, atol=1e-8)
    np.testing.assert_allclose(kernels.coefficients(FUNCTIONS[name], tau), expected, atol=1e-8)


def test_d0_of_gauss_keeps_its_digits_at_a_small_tau():
    assert kernels.coefficients("gauss", 1e-9)[0] == pytest.approx(0.5e-18, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", reference.ACTIVATIONS)
def test_the_numerical_route_meets_each_closed_form_on_gaussian_data(name):
    x = gaussian_samples(300, 512)
    by_function = kernels.expected_kernel(x, reference.ACTIVATIONS[name])
    np.testing.assert_allclose(by_function, kernels.expected_kernel(x, name), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("sees", "names"),
    [
        ("means", "linear step sign sin erf tanh sigmoid arctan"),
        ("covariances", "abs cos gauss"),
        ("both", "relu leaky_relu quadratic gelu"),
    ],
)
def test_what_each_activation_sees(sees, names):
    assert {kernels.sees(name) for name in names.split()} == {sees}


def test_what_an_activation_sees_follows_its_parameters():
    assert kernels.sees("quadratic", c1=0) == kernels.sees("leaky_relu", slope_neg=-1) == "covariances"
    assert kernels.sees("quadratic", c2=0, c1=0) == kernels.sees(lambda t: t**3 - 3 * t) == "neither"


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("bandwidth", [0.3, 4])
def test_the_distance_kernel_wherever_the_origin_is(bandwidth, offset):
    x = np.vstack([np.full(3, 1e7), awkward_samples(1e-9), gaussian_samples(270, 3)]) + offset
    expected = np.exp(-cdist(x, x, "sqeuclidean") / (2 * bandwidth**2))
    np.testing.assert_allclose(kernels.distance_kernel(x, bandwidth=bandwidth), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kernels.expected_kernel(np.ones(3), "relu"), r"shape \(3,\)"),
        (lambda: kernels.expected_kernel(np.ones((0, 3)), "relu"), r"shape \(0, 3\)"),
        (lambda: kernels.expected_kernel([[1j]], "relu"), "complex"),
        (lambda: kernels.distance_kernel([[np.nan]]), "NaN"),
        (lambda: kernels.distance_kernel([[1]], bandwidth=0), "bandwidth must be above 0"),
        (lambda: kernels.expected_kernel([[1]], "relu", depth=0), "depth must be a whole number"),
        (lambda: kernels.expected_kernel([[1]], "relu", weight_scale=-1), "weight_scale must be above 0"),
        (lambda: kernels.expected_kernel([[1]], "rleu"), "Did you mean 'relu'"),
        (lambda: kernels.expected_kernel([[1]], "leaky_relu", slope=1), "unknown parameter of leaky_relu"),
        (lambda: kernels.coefficients("relu", -1), "tau must be above 0"),
        (lambda: kernels.sees("relu", 0), "tau must be above 0"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
