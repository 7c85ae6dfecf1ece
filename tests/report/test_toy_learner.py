"""A learner that the summary, the accessor, the report and the export have never heard of, alone and beside ridge."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import rmtsweep
from rmtsweep.core.errors import InputError
from rmtsweep.measures.measure import MEASURES, register
from tests.report.browser import numbers, opened, traces
from tests.report.pages import Page
from tests.report.toy_learner import CAVEAT, VOTE
from tests.support import sweep

SHARES, RIDGES = [0.05, 0.25, 0.5, 1], [0.01, 1]
CHOSEN = "The best share is chosen on the test set"


@pytest.fixture(scope="module", params=[{}, {"ridge": RIDGES}], ids=["alone", "beside ridge"])
def path(request, tmp_path_factory):
    """The learner is registered only while it runs, so all that follows is read from the archive."""
    path = tmp_path_factory.mktemp("vote") / "a.zarr"
    grid = {"n": 20, "p": 16, "mean_gap": [2, 4], "share": SHARES} | request.param
    register(VOTE.measure())
    try:
        sweep(path, grid=grid, repeats=3, measures=["vote", *request.param])
    finally:
        del MEASURES["vote"]
    return path


@pytest.fixture(scope="module")
def ds(path):
    return rmtsweep.open(path).load()


@pytest.fixture(scope="module")
def page(path):
    return rmtsweep.report(path)


def best_shares(ds):
    return ds.hits.mean("repeat").idxmax("share")


def test_show_prints_it_along_its_path_and_at_its_best(cli, path, ds, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    text = cli("show", path).out
    tables = {block.split()[1]: block.splitlines() for block in text.split("\n\n")}
    assert tables["share"][0].split() == ["mean_gap", "share", "hits", "(%)", "guess", "(%)", "misfit"]
    printed = [float(line.split()[2]) for line in tables["share"][1:9]]
    assert printed == pytest.approx(100 * ds.hits.mean("repeat").values.ravel(), abs=0.0501)
    assert [float(line.split()[1]) for line in tables["best_share"][1:3]] == best_shares(ds).values.tolist()
    assert CHOSEN in text and CAVEAT in text
    assert ("best_ridge" in tables) == ("ridge" in text) == ("ridge" in ds.dims)


def test_show_lists_each_value_of_each_path_as_json(cli, path, ds):
    shown = json.loads(cli("show", path, "--json").out)
    assert shown["inner_values"]["share"] == SHARES and CAVEAT in shown["remarks"]
    for name in {"hits", "misfit", "test_error"} & ds.data_vars.keys():
        for key, expected in (("mean", ds[name].mean("repeat")), ("standard_error", stats.sem(ds[name], axis=1))):
            found = [[entry[key] for entry in row[name]] for row in shown["means"]]
            np.testing.assert_allclose(found, expected, atol=1e-14)


def test_any_of_its_variables_can_choose_the_best_value(ds):
    best = ds.rmt.best("hits")
    assert set(best) == {"best_share", "best_hits", "best_misfit", "predicted_best_hits"}
    np.testing.assert_array_equal(best.best_share, best_shares(ds))
    np.testing.assert_array_equal(best.best_misfit, ds.misfit.sel(share=best_shares(ds)))
    by_misfit = ds.rmt.best("misfit")
    np.testing.assert_array_equal(by_misfit.best_share, ds.misfit.mean("repeat").idxmin("share"))
    assert "has the least squared error of the vote" in by_misfit.rmt.table("best_share").note
    with pytest.raises(InputError, match="no share to choose"):
        ds.sel(share=1).rmt.best("hits")
    if "ridge" in ds.dims:
        np.testing.assert_array_equal(ds.rmt.best_ridge().best_ridge, ds.test_error.mean("repeat").idxmin("ridge"))


def test_tables_have_its_unit_its_prediction_and_its_caveat(ds):
    table, hits = ds.rmt.table("hits", "guess", "misfit"), 100 * ds.hits.sel(mean_gap=2, share=0.05)
    assert table.header == ["mean_gap", "share", "hits", "predicted", "misfit"]
    assert table.rows[0][:3] == ["2", "0.05", f"{hits.mean():.1f} ± {stats.sem(hits):.1f}"]
    assert table.note.startswith("hits in %, guess in %, misfit.") and CAVEAT in table.note
    assert all(words in ds.rmt.table("best_hits").note for words in ("in %", CHOSEN, CAVEAT))


def test_plots_have_its_label_its_scale_and_its_best_value(ds):
    hits, misfit, heat = Figure().subplots(1, 3)
    ds.rmt.plot_curves("hits", x="share", hue="mean_gap", ax=hits)
    assert (hits.get_ylabel(), hits.get_yscale()) == ("hit rate (%)", "linear")
    assert {"predicted", "best, chosen on the test set"} <= set(hits.get_legend_handles_labels()[1])
    stars = [line.get_xdata()[0] for line in hits.lines if line.get_marker() == "*" and len(line.get_xdata())]
    assert stars == best_shares(ds).values.tolist() and CAVEAT in " ".join(hits.get_title().split())
    assert ds.rmt.plot_curves("misfit", x="share", hue="mean_gap", ax=misfit).get_yscale() == "log"
    ds.rmt.plot_heat_map("misfit", x="share", y="mean_gap", ax=heat)
    assert heat.figure.axes[-1].get_ylabel() == "squared misfit"


def test_the_csv_has_a_row_for_each_value_of_each_path(path, ds, tmp_path):
    frame = pd.read_csv(rmtsweep.export(path, output=tmp_path / "a.csv"))
    paths = {"share": "hits"} | ({"ridge": "test_error"} if "ridge" in ds.dims else {})
    assert len(frame) == sum(ds[name].size for name in paths.values())
    for dim, name in paths.items():
        assert (frame[dim].isna() == frame[name].isna()).all()
        rows = frame.dropna(subset=dim).set_index(["mean_gap", "repeat", dim])[name]
        np.testing.assert_allclose(rows.to_xarray(), ds[name])


@pytest.mark.slow
def test_the_report_has_its_figures_and_tables(page, ds):
    read = Page(page)
    assert {"hits-by-share", "misfit-by-share", "best_hits-by-mean_gap"} <= read.figures.keys()
    assert ("test_error-by-ridge" in read.figures or "test_error-by-mean_gap" in read.figures) == ("ridge" in ds.dims)
    assert CHOSEN in read.figures["best_hits-by-mean_gap"] and "table-guess" not in read.source
    assert [float(row[-1]) for row in read.rows("table-best_share")[-2:]] == best_shares(ds).values.tolist()


@pytest.mark.slow
def test_the_explorer_draws_it_and_calls_no_measured_value_predicted(browser, page, ds, tmp_path):
    with opened(browser, page, tmp_path) as tab:
        for control, value in (("variable", "hits"), ("x", "share"), ("colour", "mean_gap")):
            tab.select_option(f"#choose-{control}", value)
        [curve] = traces(tab, "curves", name="4")
        np.testing.assert_allclose(curve["y"], 100 * ds.hits.sel(mean_gap=4).mean("repeat"), rtol=1e-6)
        assert traces(tab, "curves", meta="guess") and CAVEAT in tab.inner_text("#curves-note")
        assert tab.text_content("#curves .ytitle") == "hit rate (%)"
        tab.select_option("#at-mean_gap", "1")
        rows = numbers(tab)
        assert rows["best_share"] == [f"{best_shares(ds).sel(mean_gap=4):g}", "", ""]
        assert "guess" not in rows and rows["hits"][2] and CHOSEN in tab.inner_text("#numbers-note")
        if "ridge" in ds.dims:
            assert float(rows["best_ridge"][0]) in RIDGES and not rows["best_ridge"][2]
