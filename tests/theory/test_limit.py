"""The measure `limit`."""

import numpy as np
import pytest

import rmtsweep
from tests import reference
from tests.data.direct import measure, population


@pytest.mark.parametrize("gap", [1, 2.2, 4])
def test_the_limit_is_the_closed_form_at_any_size(gap):
    found = measure("limit", population(n=64, p=32, mean_gap=gap), activation="linear")
    values = np.hstack([found.limit_top_eigenvalues[0], found.limit_alignment[0], found.limit_accuracy])
    assert values == pytest.approx(reference.two_class_limits(gap, 0.5), abs=1e-9)
    assert found.limit_accuracy_stderr == 0


def test_the_limit_is_not_corrected_where_it_is_wrong():
    data, setting = population(n=512, p=256, correlation=0.4), {"activation": "abs", "embedding": 2}
    assert measure("limit", data, **setting).limit_accuracy > 0.99
    assert measure("theory", data, **setting).predicted_accuracy < 0.6


def test_the_limit_gains_nothing_by_matching():
    assert measure("limit", population(n=60, p=60, k=3), activation="linear").limit_accuracy == pytest.approx(
        1 / 3, abs=0.015
    )


def test_the_limit_is_drawn_dotted_beside_the_prediction(tmp_path):
    grid = {"n": 64, "p": 64, "mean_gap": [1, 3, 5], "activation": "linear"}
    settings = {"measures": ["clustering", "theory", "limit"], "repeats": 2, "cluster": "serial", "progress": False}
    found = rmtsweep.run(grid=grid, output=tmp_path / "a.zarr", **settings)
    lines = {line.get_label(): line for line in found.rmt.plot_curves("accuracy", x="mean_gap").figure.axes[0].lines}
    assert lines["limit"].get_linestyle() == ":" != lines["predicted"].get_linestyle()
