"""A small version of scripts/validate_theory.py, under the same bounds."""

import pytest

from scripts import validate_theory as script


@pytest.mark.slow
@pytest.mark.parametrize("family", ["plain", "layers"])
def test_points_drawn_at_random_meet_the_bounds(family):
    assert script.audit(script.measurements(7, family, 24, 6))


def test_the_audit_fails_on_a_wrong_prediction():
    point = {"n": 64, "p": 128, "mean_gap": 8}
    seen = script.measured(point, 4)
    assert script.audit([(point, seen)])
    assert not script.audit([(point, seen | {"accuracy": [0.5, 0.51, 0.52, 0.5]})])
