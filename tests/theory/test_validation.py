"""A small version of scripts/validate_theory.py, under the same bounds."""

import pytest

from scripts import validate_theory as script

N, DRAWS = 640, 6


def test_two_class_closed_form():
    assert script.closed_form_error() < 1e-6


def test_laws():
    checks = [check for check in script.law_checks() if check.imbalance == 3]
    small, large = (script.law_errors(checks, n, 2) for n in (256, 1024))
    for check in checks:
        assert not script.broken(check, large[check]), check
        assert large[check]["distance"] < small[check]["distance"], check


@pytest.mark.parametrize(
    "check",
    [
        script.Check("two classes", "linear", 0.5, ("mean_gap", 2), correlation=0.5),
        script.Check("two classes", "sign", 2, ("mean_gap", 2), trace_gap=3),
        script.Check("two classes", "relu", 2, ("trace_gap", 2)),
        script.Check("two classes", "abs", 2, trace_gap=6, correlation=0.5),
        script.Check("3 to 1", "distance", 2, ("trace_gap", 1.5), imbalance=3),
        script.Check("below the threshold", "relu", 2, ("mean_gap", 0.79)),
        script.Check("shape alone", "abs", 2, correlation=0.8, embedding=2),
        script.Check("three and four classes", "distance", 2, ("mean_gap", 1.5), k=4),
        script.Check("three and four classes", "abs", 0.5, trace_gap=2, k=3),
    ],
    ids=str,
)
def test_clustering(check):
    errors = script.clustering_errors([check], N, DRAWS)[check]
    assert not script.broken(check, errors), errors
