"""The report and the terminal's summary of cases, models, sources and adaptive repeats, whole and in part."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import rmtsweep
from rmtsweep.report import build
from tests.analysis.test_shapes import CASES, LABELS
from tests.report.browser import click_point, numbers, opened, traces
from tests.report.pages import Page, reported
from tests.report.test_replay import commands
from tests.support import assert_same_bits, sweep

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.slow]
MEASURES = ["spectrum", "clustering", "eigenvectors", "theory"]
MARKUP = '<b>"x", ${y}'


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    named = [*CASES, {"name": MARKUP.replace("${", r"\${"), "n": 20, "p": 8}]
    return reported(
        tmp_path_factory.mktemp("cases"), cases=named, grid={"mean_gap": [0, 6]}, repeats=2, measures=MEASURES
    )


def test_cases_are_listed_in_their_order_and_computed_again(cases, cli, monkeypatch):
    ds, page = cases
    assert [row[0] for row in page.rows("table-accuracy")[3:]] == [*LABELS[:3], "near", MARKUP]
    assert "far has model=distance_kernel, n=24" in page.text
    assert "Trials: 24 finished." in page.text
    shown = cli("show", page.folder.parent / "a.zarr").out
    assert sorted(LABELS, key=lambda label: shown.index(f"{label}  ")) == LABELS
    monkeypatch.chdir(page.folder)
    assert cli(*shlex.split(*commands(page))[1:], "cluster=serial").code == 0
    assert_same_bits(rmtsweep.open("again.zarr").load(), ds)


def test_the_explorer_draws_cases_along_their_parameters(cases, browser, tmp_path):
    ds, page = cases
    means = 100 * ds.accuracy.sel(mean_gap=6).mean("repeat")
    with opened(browser, page.folder / "index.html", tmp_path) as tab:
        for control, label in {"at-mean_gap": "6", "choose-x": "n", "choose-colour": "model"}.items():
            tab.select_option(f"#{control}", label=label)
        [marks] = traces(tab, "curves", name="distance_kernel")
        np.testing.assert_allclose(
            [marks["x"], marks["y"]], [[12, 24], means.sel(case=["near", "far"]).values], rtol=1e-6
        )
        click_point(tab, "distance_kernel", 0)
        tab.keyboard.press("ArrowRight")
        assert tab.inner_text("#picked") == "far, mean_gap=6"
        assert float(numbers(tab)["accuracy"][0].split()[0]) == pytest.approx(means.sel(case="far").item(), abs=0.6)
        assert "far has model=distance_kernel, n=24, p=8." in tab.inner_text("#numbers-note")
        assert tab.inner_text("#fixed").startswith("At data=gmm, seed=0, ")
        tab.select_option("#at-case", label="plain")
        assert "needs a kernel model" in tab.inner_text("#numbers-note")
        assert tab.is_visible("#spectrum") and not tab.is_visible("#scatter")
        tab.select_option("#choose-colour", label="nothing")
        # Two cases have n=16, so nothing is joined.
        assert set(traces(tab, "curves", meta="accuracy", mode="lines")[0]["y"]) == {None}


@pytest.mark.parametrize("position", [1, 5])
def test_the_page_knows_the_override_of_each_case(cases, cli, position):
    ds, page = cases
    override = shlex.split(page.explorer["overrides"]["case"][position])
    result = cli("report", page.folder.parent / "a.zarr", *override, "measures=[clustering]", "repeats=1", "-o", "part")
    part = Page(Path(result.out.removeprefix("Report: ").strip()))
    assert part.explorer["axes"]["case"]["words"] == [ds.case.values[position]]
    assert "predicted_accuracy" not in part.explorer["variables"] and "a part of the archive" in part.text
    np.testing.assert_allclose(part.explorer["variables"]["accuracy"]["mean"], ds.accuracy[position, :, 0], rtol=1e-7)


def test_sources_models_and_until(tmp_path, cli):
    models = ["sample_covariance", "random_features"]
    repeats = {"until": "accuracy", "error": 0.005, "min": 3, "max": 250}
    grid = {"n": 20, "mean_gap": [3, 30]}
    ds, page = reported(tmp_path, data=["gmm", "digits"], model=models, grid=grid, repeats=repeats)
    accuracy = page.explorer["variables"]["accuracy"]
    assert accuracy["count"] == ds.accuracy.count("repeat").values.ravel().tolist()
    np.testing.assert_allclose(np.array(accuracy["mean"], float), ds.accuracy.mean("repeat").values.ravel(), rtol=1e-7)
    assert len(set(accuracy["count"])) > 2 and "not been computed" not in page.text
    overrides = [page.explorer["overrides"][dim][1] for dim in ("data", "model")]
    assert cli("report", "a.zarr", *overrides, "-o", "part").code == 0
    assert "data=digits, model=random" in (tmp_path / "part" / "tables" / "accuracy.md").read_text("utf-8")
    assert cli("show", "a.zarr").out.count("(of ") == 4
    assert cli("report", "a.zarr", "grid.n=21").code == 2
    part = Page(rmtsweep.report("a.zarr", "model=random_features", grid={"mean_gap": 3}, output="part"))
    assert part.explorer["dims"] == ["data"]


def test_a_run_that_begins_meanwhile_is_noticed(tmp_path, monkeypatch):
    sweep(tmp_path / "a.zarr", grid={"n": 8, "p": 4}, repeats=1, measures=["bayes"])
    monkeypatch.setattr(build, "missed_eigenvectors", lambda _: sweep(tmp_path / "a.zarr", repeats=2) and None)
    with pytest.raises(rmtsweep.SweepError, match="make the report again"):
        build.write_report(str(tmp_path / "a.zarr"))
