"""What says how a variable is shown: its declaration, or else the conventions for its name."""

from dataclasses import replace
from pathlib import Path

import pytest

import rmtsweep
from rmtsweep.analysis.points import manifest_of
from rmtsweep.core.conventions import by_convention
from rmtsweep.core.variables import Variable
from rmtsweep.trial.catalogue import MEASURES, MODELS

ARCHIVES = Path(__file__).parents[1] / "archive"


@pytest.mark.parametrize("name", ["version-1.zip", "version-1-small.zip", "version-2.zip"])
def test_an_old_archive_is_shown_as_its_variables_are_declared_today(name):
    model = MODELS["random_features"]({})
    today = {one.name: one for measure in MEASURES.values() for one in measure.variables(model)}
    stored = manifest_of(rmtsweep.open(ARCHIVES / name)).variables
    assert len(stored.keys() & today.keys()) >= 2
    for key in stored.keys() & today.keys():
        old, new = stored[key], today[key]
        # By its name alone, predicted_density predicts a variable that no measure has.
        old = replace(old, predicts=old.predicts if old.predicts in today else "")
        assert old == replace(new, long_name=old.long_name, label="", tolerance=old.tolerance, floor=old.floor)


def test_a_name_of_the_users_implies_a_percentage_and_a_prediction():
    shown = by_convention(Variable("predicted_my_accuracy", ""))
    assert (shown.unit, shown.predicts) == ("%", "my_accuracy")
    assert by_convention(Variable("moment", "")) == Variable("moment", "")


def test_an_archive_without_labels_is_plotted_by_its_names(ax):
    ds = rmtsweep.open(ARCHIVES / "version-2.zip")
    x, *others = [dim for dim in ds.accuracy.dims if dim != "repeat"]
    ds.isel(dict.fromkeys(others, 0)).rmt.plot_curves(x=x, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (x.replace("_", " "), "accuracy (%)")
