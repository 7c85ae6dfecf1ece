"""A view of the explorer is true to its controls, can be sent, and can be saved, in Chromium and in Firefox."""

import io
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import image, pyplot
from scipy import stats

import rmtsweep
from rmtsweep.report import explorer
from tests.analysis.test_shapes import CASES
from tests.support import sweep

pytestmark = pytest.mark.slow

SHOWN = """() => ({
    controls: Object.fromEntries([...document.querySelectorAll("select, input")].map(
        one => [one.id, one.type === "checkbox" ? one.checked : one.selectedOptions[0]?.text ?? null])),
    picked: document.getElementById("picked").innerText,
    numbers: Object.fromEntries([...document.querySelectorAll("#numbers > tr")].map(
        row => [row.cells[0].innerText.split(/\\s/)[0], [...row.cells].slice(1).map(cell => cell.innerText)])),
    curves: Object.fromEntries(document.getElementById("curves").data.filter(
        one => one.showlegend && one.visible === true).map(one => [one.name, [one.x, one.y]])),
    scales: ["xaxis", "yaxis"].map(axis => document.getElementById("curves").layout[axis].type),
    scatter: document.getElementById("scatter").data.map(one => [one.x, one.y]),
})"""


def reported(factory, **settings):
    path = factory.mktemp("views") / "a.zarr"
    return sweep(path, **settings), rmtsweep.report(path)


@pytest.fixture(scope="module")
def gaps(tmp_path_factory):
    grid = {"n": [16, 24], "p": 8, "mean_gap": [1, 2, 8], "activation": ["abs", "relu", "sign"]}
    return reported(
        tmp_path_factory, grid=grid, repeats=3, measures=["spectrum", "clustering", "eigenvectors", "bayes"]
    )


@pytest.fixture(scope="module")
def widths(tmp_path_factory):
    grid = {"n": 22, "p": 8, "k": 1, "target": "linear", "target_noise": 1, "ridge": [1e-6, 1]}
    grid["width"] = [2, 8, 16, 20, 21, 22, 23, 24, 32, 512, "inf"]
    return reported(tmp_path_factory, grid=grid, repeats=3, measures=["ridge"])


def choose(driver, **labels):
    for identifier, label in labels.items():
        driver.choose(identifier.replace("_", "-", 1), str(label))


def address(driver):
    return driver.evaluate("() => location.href")


def test_a_view_outlasts_a_reload_going_back_and_being_sent(driver, gaps, tmp_path):
    ds, page = gaps
    driver.fresh(page.as_uri())
    first = driver.evaluate(SHOWN)
    choose(driver, choose_variable="largest_eigenvalue", at_n=16, at_mean_gap=8, at_activation="abs", second_rank=3)
    driver.click("#choose-logX")
    driver.click("#curves .legend .traces:nth-child(2) .legendtoggle, #curves .groups:nth-of-type(2) .legendtoggle")
    driver.wait(lambda: "hide=relu" in address(driver))
    view, point = driver.evaluate(SHOWN), ds.sel(n=16, activation="abs")
    assert view["picked"] == "n=16, mean_gap=8, activation=abs" and view["curves"].keys() == {"abs", "sign"}
    assert view["scales"][0] != first["scales"][0]
    np.testing.assert_allclose(view["curves"]["abs"][1], point.eigenvalues[..., 0].mean("repeat"), rtol=1e-6)
    trial = point.sel(mean_gap=8, repeat=0)
    np.testing.assert_allclose(view["scatter"][0][1], trial.eigenvectors[trial.labels == 0, 2], rtol=1e-3)

    (tmp_path / "other.html").write_text("<p>elsewhere")
    driver.goto((tmp_path / "other.html").as_uri())
    driver.back()
    assert driver.evaluate(SHOWN) == view
    driver.click("nav a[href='#tables']")
    driver.wait(lambda: "variable=" in address(driver))
    assert driver.evaluate("() => scrollY") > 500
    driver.reload()
    assert driver.evaluate(SHOWN) == view
    link = address(driver)
    driver.fresh(link)
    assert driver.evaluate(SHOWN) == view and not driver.evaluate(
        "() => document.getElementById('address-note').offsetHeight"
    )

    # A link that is pasted into the same tab loads no page.
    driver.goto(link.replace("at.n=16", "at.n=17"))
    driver.wait(lambda: driver.evaluate(SHOWN)["controls"]["at-n"] == first["controls"]["at-n"] == "24")
    assert "names n=17, which this page does not have" in driver.text("#address-note")


def test_the_best_ridge_is_measured_and_comes_with_its_warning(driver, widths):
    ds, page = widths
    driver.fresh(page.as_uri())
    choose(driver, at_width="inf")
    best = ds.test_error.sel(width=np.inf).mean("repeat").idxmin("ridge").item()
    assert driver.evaluate(SHOWN)["numbers"]["best_ridge"] == [f"{best:g}", "", ""]
    assert "predicted" not in driver.text("#numbers") and "chosen on the test set" in driver.text("#numbers-note")
    choose(driver, choose_variable="best_test_error")
    assert "chosen on the test set" in driver.text("#curves-note")


def test_the_peak_has_a_tick_and_a_scale_outlasts_the_colour(driver, widths):
    ds, page = widths
    driver.fresh(page.as_uri())
    peak = ds.test_error.sel(ridge=1e-6).mean("repeat").idxmax("width").item()
    ticks = driver.evaluate("() => [...document.querySelectorAll('#curves .xtick')].map(one => one.textContent)")
    assert 20 <= peak <= 24 and {f"{peak:g}", "inf", "512"} <= set(ticks)
    driver.click("#choose-logY")
    choose(driver, choose_colour="nothing")
    assert driver.evaluate(SHOWN)["scales"] == ["log", "linear"]


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    def brittle(t):
        # The trials before the run must pass, or nothing would be written.
        if "rmtsweep-check" not in sys.argv and 40 < np.abs(t).max() < 4000:
            raise ValueError("out of range")
        return np.tanh(t)

    grid = {"n": 12, "p": 4, "width": 16, "mean_gap": [0, 1, 400, 10**6], "activation": brittle}
    with pytest.warns(UserWarning, match="out of range"):
        return reported(tmp_path_factory, grid=grid, repeats=2, measures=["clustering"])


def test_a_line_breaks_at_a_point_that_failed_and_says_why(driver, failing):
    ds, page = failing
    assert ds.accuracy.isnull().all("repeat").values.tolist() == [False, False, True, False]
    driver.fresh(page.as_uri())
    [line] = driver.evaluate("() => document.getElementById('curves').data.filter(one => one.mode === 'lines')")
    assert [height is None for height in line["y"]] == [False, False, True, False]
    assert "missing at mean_gap=400" in driver.text("#curves-note") and "out of range" in driver.text("#curves-note")


def test_the_command_of_a_thinned_page_leaves_that_page_alone(driver, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(explorer, "MAX_CLOSEUPS", 2)
    sweep(tmp_path / "a.zarr", grid={"n": 8, "p": 4, "mean_gap": [0, 1, 2, 3]}, repeats=1, measures=["spectrum"])
    page, parts = rmtsweep.report("a.zarr"), set()
    whole = page.read_bytes()
    for gap in (1, 2):
        driver.fresh(f"{page.as_uri()}#at.mean_gap={gap}")
        result = cli(*shlex.split(driver.text("#numbers-note code"))[1:])
        parts.add(part := Path(result.out.removeprefix("Report: ").strip()))
    assert len(parts) == 2 and page.read_bytes() == whole
    driver.goto(part.as_uri())
    assert "mean_gap=2" in driver.text("#fixed") and "one repeat" in driver.text("#spectrum-note")


def test_a_view_is_saved_as_an_image_and_as_csv(driver, gaps):
    ds, page = gaps
    driver.fresh(f"{page.as_uri()}#at.n=16&hide=sign")
    png, svg, csv = (driver.download(f"#save-curves button:nth-child({number})") for number in (1, 2, 3))
    pixels = image.imread(io.BytesIO(png))
    assert pixels.shape[1] == 2100 and np.isclose(pixels[..., :3], np.array([31, 119, 180]) / 255).all(axis=-1).any()
    assert all(words in svg.decode() for words in ("accuracy (%)", "n=16", "Bayes rule"))
    frame = pd.read_csv(io.BytesIO(csv)).set_index(["activation", "mean_gap"]).to_xarray()
    shown = ds.sel(n=16, activation=["abs", "relu"]).transpose("activation", ...)
    np.testing.assert_allclose(frame.accuracy, shown.accuracy.mean("repeat"), rtol=1e-7)
    np.testing.assert_allclose(frame.accuracy_standard_error, stats.sem(shown.accuracy, axis=-1), rtol=1e-4, atol=1e-12)
    np.testing.assert_allclose(frame.bayes_accuracy, shown.bayes_accuracy.mean("repeat"), rtol=1e-7)
    assert (frame.n == 16).all() and (frame.p == 8).all()
    scatter = pd.read_csv(io.BytesIO(driver.download("#save-scatter button:nth-child(3)")))
    trial = ds.sel(n=16, mean_gap=2, activation="relu", repeat=0)
    np.testing.assert_allclose(np.sort(scatter.iloc[:, 1]), np.sort(trial.eigenvectors[:16, 0]), rtol=1e-3)


def assert_python_draws(driver, page, fragment, monkeypatch):
    """The lines run, and their first figure has the explorer's points and scales."""
    monkeypatch.chdir(page.parents[1])
    driver.fresh(f"{page.as_uri()}#{fragment}")
    view, code = driver.evaluate(SHOWN), driver.evaluate("() => document.getElementById('python').textContent")
    pyplot.close("all")
    exec(code, {})
    ax, count = pyplot.figure(1).axes[0], len(pyplot.get_fignums())
    pyplot.close("all")
    factor = 100 if "%" in ax.get_ylabel() else 1
    drawn = [factor * line.get_ydata() for line in ax.lines if line.get_markersize() == 3]
    assert len(drawn) == len(view["curves"]) and ax.get_yscale() == view["scales"][1]
    for _, shown in view["curves"].values():
        heights = pytest.approx(np.sort(np.array(shown, float)), rel=1e-6, nan_ok=True)
        assert any(np.sort(one) == heights for one in drawn)
    return ax, count


def test_the_python_of_a_view_draws_it(driver, gaps, widths, monkeypatch):
    ax, count = assert_python_draws(driver, gaps[1], "at.n=16&hide=relu&xscale=log&ranks=2-3", monkeypatch)
    assert (ax.get_xscale(), count) == ("log", 4) and Path("scatter.pdf").exists()
    ax, _ = assert_python_draws(driver, widths[1], "x=ridge&colour=&at.width=inf&yscale=linear", monkeypatch)
    assert "∞" in ax.get_title()


@pytest.mark.parametrize("driver", ["chromium"], indirect=True)
def test_the_python_draws_parts_and_cases(driver, widths, tmp_path_factory, monkeypatch):
    part = rmtsweep.report(widths[1].parents[1] / "a.zarr", "grid.width=[8,22,inf]", "grid.ridge=1", "repeats=2")
    assert_python_draws(driver, part, "", monkeypatch)
    _, page = reported(tmp_path_factory, cases=CASES, grid={"mean_gap": [0, 6]}, repeats=2, measures=["clustering"])
    for fragment in ("x=n&colour=model", "x=n&colour=", "x=mean_gap&colour=n", "x=width&colour=mean_gap"):
        assert_python_draws(driver, page, fragment, monkeypatch)
