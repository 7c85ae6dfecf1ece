"""The results of ridge regression in the summary, the accessor and the report."""

import numpy as np
import pytest

import rmtsweep
from rmtsweep.core.errors import InputError
from rmtsweep.report.build import write_report
from tests.report.browser import opened, traces
from tests.report.pages import Page
from tests.support import sweep

GRID = {"n": 40, "p": 64, "mean_gap": 4, "width": [10, 40, 160], "ridge": [0, 0.01, 0.1, 1, 10]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("ridges") / "a.zarr"
    sweep(path, grid=GRID, repeats=4, measures=["spectrum", "ridge", "ridge_theory"])
    return path


@pytest.fixture(scope="module")
def ds(path):
    return rmtsweep.open(path)


@pytest.fixture(scope="module")
def page(path):
    return write_report(str(path))


def test_the_best_ridge_has_the_least_mean_error_and_says_how_it_was_chosen(ds):
    best, loaded = ds.rmt.best_ridge().compute(), ds.compute()
    ridges = loaded.test_error.mean("repeat").idxmin("ridge")
    np.testing.assert_array_equal(best.best_ridge, ridges)
    np.testing.assert_array_equal(best.best_test_accuracy, loaded.test_accuracy.sel(ridge=ridges))
    np.testing.assert_array_equal(best.predicted_best_test_error, loaded.predicted_test_error.sel(ridge=ridges))
    assert "chosen on the test set" in ds.rmt.table("best_test_error", "best_ridge").note
    assert loaded.assign(test_error=loaded.test_error * np.nan).rmt.best_ridge().best_ridge.isnull().all()
    with pytest.raises(InputError, match="no ridge to choose"):
        ds.sel(ridge=1).rmt.best_ridge()


def test_errors_are_drawn_on_logarithmic_axes_with_the_best_ridge_marked(ds):
    ax = ds.rmt.plot_curves("test_error", x="ridge", hue="width")
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    stars = [line.get_ydata()[0] for line in ax.lines if line.get_marker() == "*" and len(line.get_ydata())]
    np.testing.assert_allclose(stars, ds.test_error.mean("repeat").min("ridge"))
    assert {"predicted", "best, chosen on the test set"} <= set(ax.get_legend_handles_labels()[1])
    assert "near to interpolation" in " ".join(ax.get_title().split())
    assert ds.sel(width=160).rmt.plot_curves("train_error", x="ridge").get_ylim()[0] > 1e-9


def test_other_plots_and_a_trial_need_no_ridge_selected(ds):
    assert ds.sel(width=10).rmt.plot_spectrum().has_data()
    assert ds.sel(width=10).rmt.trial(repeat=0).matrix.shape == (40, 40)


def test_the_summary_shows_the_best_ridge(cli, path, ds):
    text = cli("show", path).out
    rows = [line.split() for line in text.partition("best_ridge")[2].splitlines()[1:4]]
    assert [float(row[1]) for row in rows] == ds.rmt.best_ridge().best_ridge.values.tolist()
    assert "chosen on the test set" in text and "largest_eigenvalue" in text


@pytest.mark.slow
def test_the_report_shows_the_errors_and_the_best_ridge(page, ds):
    read = Page(page)
    assert {"test_error-by-ridge", "test_accuracy-by-ridge", "best_test_error-by-width"} <= read.figures.keys()
    assert "chosen on the test set" in read.figures["best_test_error-by-width"]
    assert [
        float(row[-1]) for row in read.rows("table-best_ridge")[-3:]
    ] == ds.rmt.best_ridge().best_ridge.values.tolist()


@pytest.mark.slow
def test_the_explorer_opens_on_the_test_error(browser, page, ds, tmp_path):
    with opened(browser, page, tmp_path) as tab:
        [curve] = traces(tab, "curves", name="160")
        np.testing.assert_allclose(curve["y"], ds.test_error.sel(width=160).mean("repeat"), rtol=1e-6)
        assert tab.evaluate("document.getElementById('curves').layout.yaxis.type") == "log"
