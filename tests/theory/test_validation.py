"""The audit, at a small size."""

import numpy as np
import pandas as pd
import pytest

from rmtsweep.core.parameters import Parameter, choice, real, whole
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES
from scripts import audit

SMALL = {"data": ["gmm"], "measure": ["spectrum", "clustering"], "n": ["96", "160"], "p": ["64", "128"]}


def test_points_drawn_at_random_meet_the_bounds():
    rows = audit.table(7, 12, SMALL, repeats=6).dropna(subset="predicted")
    worst = rows.groupby("kind").miss.max()
    assert worst.accuracy < 10 and worst.eigenvalue < 0.5 and worst.threshold < audit.WELL_ABOVE
    # The target allows one eigenvalue in a hundred beyond 20 %, so a sample of a few dozen may hold one.
    assert (rows.query("kind == 'eigenvalue'").miss > 0.2).sum() <= 1
    assert not rows.failed.any() and not rows.note.str.contains(audit.bounds.BREACH).any()


def test_the_audit_fails_on_a_wrong_prediction():
    grid = {"n": 64, "p": 128, "mean_gap": 8}
    study = audit.study_of({"grid": grid, "measures": ["spectrum", "clustering", "theory"]})
    seen = audit.measured(study, 4)

    def failures(seen):
        rows = pd.DataFrame(audit.compared(study, seen)).assign(point=0, source="gmm")
        return [text.partition(":")[0] for text, met in audit.verdicts(rows) if not met]

    assert failures(seen) == []
    assert "accuracies over 15 points off" in failures(seen | {"accuracy": np.array([0.5, 0.51, 0.52, 0.5])})
    assert "eigenvalues and errors off by half" in failures(seen | {"eigenvalues": seen["eigenvalues"] / 2})


def test_every_source_model_and_parameter_of_the_schema_is_drawn():
    rng = np.random.default_rng(0)
    drawn = [audit.draw(rng, {"data": [name]}, "folder") for name in SOURCES for _ in range(40)]
    assert {one["model"] for one in drawn} == set(MODELS)
    measures = {name for one in drawn for name in one["measures"]}
    assert measures >= {by for one in MEASURES.values() for by in one.implied_by}
    owners = [*(model({}) for model in MODELS.values()), *(MEASURES[name] for name in measures)]
    declared = [one for owner in owners for one in owner.parameters]
    declared += [one for source in SOURCES.values() for one in source.declared()]
    assert {name for one in drawn for name in one["grid"]} == {one.name for one in declared if not one.instead_of}


@pytest.mark.parametrize("parse", [real(above=0, below=1), whole(3), choice(["a", "b", "c"])])
def test_a_new_parameter_is_drawn_without_a_range(parse):
    rng, parameter = np.random.default_rng(0), Parameter("novel", None, "", parse)
    assert len({audit.value_of(parameter, rng, []) for _ in range(20)}) > 2
