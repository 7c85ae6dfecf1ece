"""The numerical kernel and coefficients against closed forms and against quadratures that share no code with them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, io, special

from rmtsweep.models.numerical import NumericalKernel, coefficients
from tests import reference

ACCURACY = 1e-7


def density(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def gaussian_mean(integrand, breaks):
    edges = np.unique(np.clip([-12, 0, 12, *breaks], -12, 12))
    return sum(
        integrate.quad(lambda x: integrand(x) * density(x), a, b, epsabs=1e-13, epsrel=1e-11)[0]
        for a, b in pairwise(edges)
    )


@dataclass
class Broken:
    """slope·t + Σ (jump + bend·(t − place))·[t > place]. As a mutable dataclass it cannot be hashed."""

    slope: float
    breaks: list  # of (place, jump, bend)

    def __call__(self, t):
        return self.slope * t + sum((jump + bend * (t - place)) * (t > place) for place, jump, bend in self.breaks)

    def blurred(self, centre, spread):
        """E σ(centre + spread·ε), in closed form."""
        if spread == 0:
            return self(centre)
        total = self.slope * centre
        for place, jump, bend in self.breaks:
            z = (centre - place) / spread
            total += jump * special.ndtr(z) + bend * spread * (z * special.ndtr(z) + density(z))
        return total

    def entry(self, first, second, cosine):
        sine = np.sqrt(1 - cosine**2)
        places = np.array([place for place, _, _ in self.breaks])
        layers = np.add.outer(places / second, [-8 * sine, 0, 8 * sine]).ravel() / cosine if cosine else []
        return gaussian_mean(
            lambda x: self(first * x) * self.blurred(second * cosine * x, second * sine), [*places / first, *layers]
        )


BROKEN = {
    "hard_tanh": Broken(0, [(-1, 0, 1), (1, 0, -1)]),
    "relu6": Broken(0, [(0, 0, 1), (6, 0, -1)]),
    "shifted_step": Broken(0, [(0.3, 1, 0)]),
    "soft_threshold": Broken(1, [(-0.5, 0, -1), (0.5, 0, 1)]),
    "narrow_window": Broken(0, [(0.7, 1, 0), (0.72, -1, 0)]),
}
SMOOTH = {
    "tanh": np.tanh,
    "sigmoid": lambda t: 1 / (1 + np.exp(-t)),
    "arctan": np.arctan,
    "gelu": lambda t: t * special.ndtr(t),
}


def whole(function, gram):
    everything = slice(0, len(gram))
    return NumericalKernel(function, np.diag(gram)).block(gram, everything, everything)


def assert_accurate(kernel, expected):
    root = np.sqrt(np.diag(expected))
    assert (np.abs(kernel - expected) <= ACCURACY * np.outer(root, root) + 1e-15).all()


def pair_gram(first, second, cosine):
    return np.array([[first**2, first * second * cosine], [first * second * cosine, second**2]])


def gaussian_gram(p, n):
    x = np.random.default_rng(0).standard_normal((p, n))
    return x.T @ x / p


def awkward_gram():
    """Cosines from 0 to 1 − 1e-14 in both signs, three norms, a duplicate, an opposite and a multiple."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((6, 1)) + rng.standard_normal((6, 12)) * np.geomspace(1e-7, 5, 12)
    x *= rng.choice([-1, 1], 12) * np.tile([0.5, 1, 4], 4) / np.linalg.norm(x, axis=0)
    x = np.column_stack([x, x[:, 10], -x[:, 10], 4 * x[:, 10]])
    return x.T @ x


@pytest.mark.parametrize("name", reference.ACTIVATIONS)
def test_kernel_matches_the_closed_forms(name):
    function, gram = reference.ACTIVATIONS[name], gaussian_gram(512, 96)
    np.testing.assert_allclose(whole(function, gram), reference.kernel(name, gram), rtol=0, atol=ACCURACY)
    assert_accurate(whole(function, awkward_gram()), reference.kernel(name, awkward_gram()))


@pytest.mark.parametrize("name", ["relu", "sign", "erf"])
def test_large_cosines_and_norms_everywhere(name):
    gram = gaussian_gram(64, 24)
    for _ in range(8):
        gram = 2 * reference.kernel("relu", gram)
    gram *= 100 / gram.diagonal().mean()
    assert_accurate(whole(reference.ACTIVATIONS[name], gram), reference.kernel(name, gram))


@pytest.mark.parametrize("name", ["relu", "sign", "cos"])
def test_eeg(name, shared_data):
    stored = io.loadmat(shared_data / "EEG.mat")
    pool = stored["EEG_data"][:, np.isin(stored["EEG_labels"].ravel(), [2, 5])].astype(float)
    pool -= pool.mean(axis=1, keepdims=True)
    # Neighbouring instants have the largest cosines.
    x = np.hstack([pool[:, :48], pool[:, -48:], pool[:, ::128]])
    gram = x.T @ x / (pool**2).sum(axis=0).mean()
    assert_accurate(whole(reference.ACTIVATIONS[name], gram), reference.kernel(name, gram))


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize(("first", "second"), [(1, 1), (1, 1.01), (0.25, 8)])
def test_kinks_and_jumps_away_from_zero(name, first, second):
    function = BROKEN[name]
    energies = [function.entry(norm, norm, 1) for norm in (first, second)]
    for cosine in (-1, -0.9999, 0.1, 0.9, 0.99, 0.999, 1 - 1e-9, 1):
        entry = function.entry(first, second, cosine)
        expected = np.array([[energies[0], entry], [entry, energies[1]]])
        assert_accurate(whole(function, pair_gram(first, second, cosine)), expected)


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize(("first", "second", "cosine"), [(1, 1.1, 0.2), (1, 0.9, -0.99), (8, 9, 0.9), (8, 9, 0.9995)])
def test_smooth_activations_against_the_trapezoid_rule(name, first, second, cosine):
    function, x = SMOOTH[name], np.linspace(-8, 8, 801)
    weights = density(x) * (x[1] - x[0])
    inner = function(second * np.add.outer(cosine * x, np.sqrt(1 - cosine**2) * x)) @ weights
    entry = weights @ (function(first * x) * inner)
    expected = np.array([[weights @ function(first * x) ** 2, entry], [entry, weights @ function(second * x) ** 2]])
    assert_accurate(whole(function, pair_gram(first, second, cosine)), expected)


breaks = st.lists(
    st.tuples(st.integers(-200, 200).map(lambda k: k / 97), st.sampled_from([0, 1, -2]), st.sampled_from([1, -0.5])),
    min_size=1,
    max_size=3,
)


@settings(max_examples=10)
@given(breaks, st.floats(0.85, 1.15), st.floats(0.85, 1.15), st.floats(-12, -0.1), st.sampled_from([-1, 1]))
def test_any_broken_line(breaks, first, second, log_gap, sign):
    function, cosine = Broken(0.25, breaks), sign * (1 - 10**log_gap)
    kernel = whole(function, pair_gram(first, second, cosine))
    assert abs(kernel[0, 1] - function.entry(first, second, cosine)) <= ACCURACY * np.sqrt(kernel.diagonal().prod())


@given(st.sampled_from(["relu", "step", "erf", "gauss"]), st.integers(-4, 1), st.floats(0.9, 1.1), st.floats(-1, 1))
def test_any_pair_matches_the_closed_form(name, exponent, second, cosine):
    gram = pair_gram(10.0**exponent, second, cosine)
    assert_accurate(whole(reference.ACTIVATIONS[name], gram), reference.kernel(name, gram))


def test_zero_samples():
    gram = np.diag([0.0, 0.0, 2.0])
    np.testing.assert_allclose(whole(np.cos, gram), reference.kernel("cos", gram), rtol=1e-12)
    np.testing.assert_allclose(whole(np.sign, gram), np.diag([0, 0, 1]), rtol=1e-12)
    np.testing.assert_array_equal(whole(np.cos, np.zeros((2, 2))), np.ones((2, 2)))


def test_a_threshold_that_small_samples_hardly_reach():
    norms = np.array([1e-3, 0.03, 0.05, 0.1, 1])
    diagonal = NumericalKernel(BROKEN["shifted_step"], norms**2).diagonal()
    np.testing.assert_allclose(diagonal, special.ndtr(-0.3 / norms), rtol=1e-9)


def test_duplicates_stay_duplicates_through_layers_of_jumps():
    x = np.random.default_rng(2).standard_normal((784, 5)) / 28
    x = np.column_stack([x, x[:, 0], -x[:, 0], 3 * x[:, 0]])
    gram = x.T @ x
    for _ in range(5):
        gram = whole(np.sign, gram)
    np.testing.assert_allclose(gram[0, 5:], [1, -1, 1], rtol=1e-12)


def test_strips_agree_in_any_order_and_from_threads():
    gram, function = awkward_gram(), reference.ACTIVATIONS["relu"]
    gram.flags.writeable = False
    strips = [(slice(start, start + 3), slice(0, start + 3)) for start in range(0, len(gram), 3)]
    serial, shared = NumericalKernel(function, np.diag(gram)), NumericalKernel(function, np.diag(gram))
    with ThreadPoolExecutor(3) as pool:
        backwards = list(pool.map(lambda strip: shared.block(gram[strip], *strip), strips[::-1]))
    for strip, block in zip(strips, backwards[::-1], strict=True):
        np.testing.assert_array_equal(block, serial.block(gram[strip], *strip))
        np.testing.assert_allclose(block, reference.kernel("relu", gram)[strip], rtol=0, atol=ACCURACY)
        np.testing.assert_array_equal(block[:, -3:].diagonal(), serial.diagonal()[strip[0]])


def test_a_whole_block_is_exactly_symmetric():
    kernel = whole(reference.ACTIVATIONS["relu"], awkward_gram())
    np.testing.assert_array_equal(kernel, kernel.T)


def test_tables_are_reused_until_the_function_changes():
    gain, evaluated = [1], []

    def function(t):
        evaluated.append(t.size)
        t *= gain[0]
        return t

    gram = gaussian_gram(512, 8)
    whole(function, gram)
    first = sum(evaluated)
    np.testing.assert_allclose(whole(function, gram), gram, atol=1e-12)
    assert sum(evaluated) - first < first / 100
    gain[0] = 3
    np.testing.assert_allclose(whole(function, gram), 9 * gram, atol=1e-12)


def table(tau):
    r, pi = 2 * tau / (2 * tau + 1), np.pi
    return {
        "linear": (0, 1, 0),
        "step": (1 / 4 - 1 / (2 * pi), 1 / (2 * pi * tau), 0),
        "sign": (1 - 2 / pi, 2 / (pi * tau), 0),
        "sin": (-np.expm1(-2 * tau) / 2 - tau * np.exp(-tau), np.exp(-tau), 0),
        "erf": (2 / pi * (np.arcsin(r) - r), 4 / (pi * (2 * tau + 1)), 0),
        "abs": ((1 - 2 / pi) * tau, 0, 1 / (2 * pi * tau)),
        "cos": (np.expm1(-tau) ** 2 / 2, 0, np.exp(-tau) / 4),
        "gauss": (1 / np.sqrt(2 * tau + 1) - 1 / (tau + 1), 0, 1 / (4 * (tau + 1) ** 3)),
        "relu": ((1 / 4 - 1 / (2 * pi)) * tau, 1 / 4, 1 / (8 * pi * tau)),
        "leaky_relu": ((pi - 2) * tau * 0.81 / (4 * pi), 1.21 / 4, 0.81 / (8 * pi * tau)),
        "quadratic": (2 * tau**2, 1, 1),
    }


@pytest.mark.parametrize("name", reference.ACTIVATIONS)
@pytest.mark.parametrize("tau", [1e-3, 1, 2.7, 20])
def test_coefficients_match_the_table_and_its_zeros_exactly(name, tau):
    np.testing.assert_allclose(coefficients(reference.ACTIVATIONS[name], tau), table(tau)[name], rtol=1e-8, atol=0)


@pytest.mark.parametrize("name", SMOOTH)
def test_coefficients_of_smooth_activations(name):
    found = coefficients(SMOOTH[name], 1.5)
    np.testing.assert_allclose(found, reference.coefficients(SMOOTH[name], 1.5), rtol=0, atol=1e-10)
    assert (found[2] == 0) == (name != "gelu")


@pytest.mark.parametrize("name", ["hard_tanh", "soft_threshold"])
def test_symmetric_kinks_give_an_exact_zero(name):
    assert coefficients(BROKEN[name], 1.2)[2] == 0


@given(breaks, st.floats(0.1, 100))
def test_coefficients_of_any_broken_line(breaks, tau):
    function, root = Broken(0.25, breaks), np.sqrt(tau)
    places, jumps, bends = np.array(breaks).T
    at_breaks = density(places / root) / root
    slope = 0.25 + jumps @ at_breaks + bends @ special.ndtr(-places / root)
    curvature = (bends + jumps * places / tau) @ at_breaks
    variance = function.entry(root, root, 1) - function.blurred(0, root) ** 2
    expected = variance - tau * slope**2, slope**2, curvature**2 / 4
    np.testing.assert_allclose(coefficients(function, tau), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (np.log, "not finite"),
        (lambda t: 1 / (t - 0.3), "unbounded|not finite"),
        (lambda t: np.tanh(t.astype(np.float32)), "noisy"),
        (lambda t: np.sin(1e5 * t), "oscillations"),
        (lambda t: np.exp(t * t / 4), "grows too fast"),
        (lambda t: 1e200 * t, "too large"),
        (lambda t: np.exp(1j * t), "real number"),
        (np.sum, "for each entry"),
    ],
)
def test_functions_that_cannot_be_integrated_are_refused(function, reason):
    with pytest.raises(ValueError, match=reason):
        coefficients(function, 1)
    with pytest.raises(ValueError, match=reason):
        NumericalKernel(function, np.ones(2))


@pytest.mark.parametrize(("tau", "reason"), [(0, "positive"), (np.nan, "positive"), (1e-12, "rounding hides")])
def test_a_tau_without_an_accurate_answer_is_refused(tau, reason):
    with pytest.raises(ValueError, match=reason):
        coefficients(np.cos, tau)


def test_an_impossible_gram_matrix_is_refused():
    for squared_norms in ([1, -1], [1, np.nan], [1, np.inf]):
        with pytest.raises(ValueError, match="finite and not negative"):
            NumericalKernel(np.tanh, np.array(squared_norms))
    for cosine in (1.01, np.nan):
        with pytest.raises(ValueError, match="does not fit"):
            whole(np.tanh, pair_gram(1, 1, cosine))
    with pytest.raises(ValueError, match="shape"):
        NumericalKernel(np.tanh, np.ones(3)).block(np.eye(3), slice(0, 1), slice(0, 3))


def test_a_draw_in_a_stack_has_the_bits_that_it_has_alone():
    x = np.random.default_rng(0).standard_normal((5, 30, 200)) / 14
    # One draw has nearly parallel samples, and so needs a longer series than the others.
    x[1, :, 3:] *= 0.05
    grams, every = x @ x.mT, slice(None)
    norms = grams.diagonal(axis1=1, axis2=2)
    alone = [NumericalKernel(np.tanh, own).block(gram, every, every) for own, gram in zip(norms, grams, strict=True)]
    np.testing.assert_array_equal(NumericalKernel(np.tanh, norms).block(grams, every, every), alone)
