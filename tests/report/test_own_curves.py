"""A user's measure with coordinates of its own, in the report, the accessor and the CSV."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rmtsweep
from tests.report.pages import Page
from tests.support import sweep

Z = [0.1, 1.0, 10.0]


def curves(eigenvalues, N=2):
    # <script> stays text.
    powers = pd.Series([eigenvalues.sum(), N], pd.Index(["=sum", "given"], name="kind"))
    table = xr.DataArray(np.ones((2, 2)), {"side": ["a", "b"], "power": [1, 2]})
    stieltjes = pd.Series([np.mean(1 / (eigenvalues + z)) for z in Z], pd.Index(Z, name="z"))
    return {"stieltjes": stieltjes, "named": powers, "table": table}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("curves") / "a.zarr"
    sweep(path, grid={"n": 8, "p": [2, 4, 8, 16]}, repeats=2, measures=["spectrum", curves])
    return path


def test_the_csv_has_a_row_for_each_value_of_a_curve(path, tmp_path):
    frame, ds = pd.read_csv(rmtsweep.export(path, output=tmp_path / "a.csv")), rmtsweep.open(path)
    assert len(frame) == 8 * 5 and (frame.N == 2).all() and "table" not in frame
    np.testing.assert_allclose(
        frame.dropna(subset="z").set_index(["p", "repeat", "z"]).stieltjes.to_xarray(), ds.stieltjes
    )
    assert frame.kind.dropna().tolist()[:2] == ["'=sum", "given"] and (frame.named[frame.kind == "given"] == 2).all()


def test_the_report_opens_on_the_curve_and_has_the_text_of_its_function(path):
    page = Page(rmtsweep.report(path))
    assert {"stieltjes-by-z"} <= page.figures.keys()
    assert (page.explorer["start"]["variable"], page.explorer["start"]["x"]) == ("stieltjes", "z")
    assert "def curves(eigenvalues, N=2):" in page.text and "# <script> stays text." in page.text


def test_a_trial_needs_no_value_of_a_curve_selected(path):
    assert rmtsweep.open(path).sel(p=4).rmt.trial(repeat=0, functions=[curves]).matrix.shape == (8, 8)
