import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtsweep.theory.prediction import CentredKernel
from rmtsweep.theory.thresholds import threshold
from tests.theory.mixtures import ABS, LINEAR, RELU, gmm

# So curved that φ has an isolated eigenvalue of its own.
CURVED = (0.1, 0.25, 1)


def find(gap, coefficients, sizes=(200, 200), embedding=1, p=200, **fixed):
    return threshold(lambda value: (gmm(p, k=len(sizes), **fixed, **{gap: value}), coefficients), sizes, embedding)


@pytest.mark.parametrize(("p", "sizes"), [(200, (200, 200)), (800, (300, 100)), (400, (200, 200))])
def test_mean_threshold_has_its_closed_form(p, sizes):
    n = sum(sizes)
    assert find("mean_gap", LINEAR, sizes, p=p) == pytest.approx((p / n) ** 0.25 * n / np.sqrt(np.prod(sizes)))


def test_trace_threshold_tends_to_its_closed_form():
    # The spike (d₂/d₁)(gap²/4 + 2)/c must pass −1/g at the edge, which is (1 + √c)/c.
    exact = 2 * np.sqrt((1 + np.sqrt(0.5)) * RELU[1] / RELU[2] - 2)
    assert find("trace_gap", RELU, (10**6, 10**6), p=10**6) == pytest.approx(exact, rel=5e-3)


def test_thresholds_may_be_zero_or_infinite():
    assert find("trace_gap", LINEAR) == find("mean_gap", ABS) == find("mean_gap", LINEAR, (400,)) == np.inf
    assert find("trace_gap", ABS) == find("trace_gap", CURVED) == find("trace_gap", LINEAR, mean_gap=3) == 0
    assert find("mean_gap", ABS, embedding=2, correlation=0.8) == 0
    assert find("mean_gap", ABS, embedding=1, correlation=0.8) == np.inf


def test_one_vector_must_outrank_the_spike_of_phi():
    assert find("mean_gap", CURVED, embedding=2) == pytest.approx(2 * 0.5**0.25)
    gap = find("mean_gap", CURVED, embedding=1)
    phi = CentredKernel(gmm(200), [200, 200], CURVED).isolated_eigenvalues[0]
    assert CentredKernel(gmm(200, mean_gap=gap), [200, 200], CURVED).isolated_eigenvalues[:2] == pytest.approx(
        [phi] * 2
    )


@settings(max_examples=12)
@given(
    st.sampled_from(["mean_gap", "trace_gap"]),
    st.sampled_from([(200, 200), (300, 50), (90, 60, 30)]),
    st.floats(0, 0.5),
    st.floats(0, 1),
)
def test_alignment_starts_at_the_threshold(gap, sizes, correlation, other):
    fixed = {"correlation": correlation, "trace_gap" if gap == "mean_gap" else "mean_gap": other}
    found = find(gap, RELU, sizes, **fixed)
    mixtures = (gmm(200, k=len(sizes), **fixed, **{gap: factor * found}) for factor in (0.999, 1.001))
    below, above = (CentredKernel(mixture, sizes, RELU).embedding(1).alignment[0] for mixture in mixtures)
    assert below == 0 < above < 0.02
