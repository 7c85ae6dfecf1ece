import itertools
import shlex
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from rmtsweep.report import explorer
from rmtsweep.report.build import write_report
from tests.report.browser import click_point, numbers, opened, traces
from tests.report.pages import Page
from tests.support import sweep

pytestmark = pytest.mark.slow

GRID = {"n": 48, "p": [24, 96], "mean_gap": [0, 1, 3, 12], "trace_gap": [0, 1], "activation": ["abs", "linear"]}
LABELS = ["<img src=x onerror=alert(1)>", r"_$\bad{$ %{x} <b>&amp;"]
MESSAGE = "</td></script><script>alert('&amp;')</script>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "a.zarr"
    dataset = sweep(path, grid=GRID, repeats=4, measures=["spectrum", "clustering", "eigenvectors", "theory"])
    return dataset, write_report(str(path))


@pytest.fixture
def ds(report):
    return report[0]


@pytest.fixture
def tab(browser, report, tmp_path):
    with opened(browser, report[1], tmp_path) as tab:
        yield tab


def choose(tab, **words):
    for name, word in words.items():
        tab.select_option(f"#at-{name}" if name in GRID else f"#choose-{name}", label=str(word))


def assert_shown(text, value):
    """To the last digit that is shown."""
    places = len(text.partition(".")[2])
    assert float(text.replace("−", "-")) == pytest.approx(value, abs=0.501 * 10**-places)


def assert_picked(tab, ds, **point):
    """The heading, the numbers, the spectrum and the eigenvectors are those of this point."""
    heading = ", ".join(f"{name}={point[name]}" for name in GRID if name in point)
    assert tab.inner_text("#picked") == (heading or "The one point")
    point, shown = ds.sel(point), numbers(tab)
    eigenvalues = point.eigenvalues.values
    for name, values in {"accuracy": 100 * point.accuracy.values, "largest_eigenvalue": eigenvalues[:, 0]}.items():
        mean, _, error = shown[name][0].partition(" ± ")
        assert_shown(mean, values.mean())
        assert_shown(error or "0.000000", stats.sem(values))
        assert shown[name][1] == "4"
    if point.predicted_accuracy.notnull():
        assert_shown(shown["accuracy"][2], 100 * point.predicted_accuracy.item())

    [bars] = traces(tab, "spectrum", name="measured")
    edges = np.append(np.array(bars["x"]) - bars["width"] / 2, bars["x"][-1] + bars["width"] / 2)
    edges[[0, -1]] += [-1e-8, 1e-8]
    counts = np.histogram(eigenvalues[eigenvalues != 0], edges)[0]
    np.testing.assert_allclose(bars["y"], counts / eigenvalues.size / bars["width"], rtol=1e-4)
    known = point.density_abscissa.notnull().values
    abscissa, density = point.density_abscissa.values[known], point.predicted_density.values[known]
    assert bool(traces(tab, "spectrum", name="limiting law")) == known.any()
    for law in traces(tab, "spectrum", name="limiting law"):
        inside = np.array(law["y"]) > 0.05 * np.median(density)
        np.testing.assert_allclose(
            np.array(law["y"])[inside], np.interp(law["x"], abscissa, density)[inside], rtol=0.05
        )
    trial = point.isel(repeat=0)
    [second] = traces(tab, "scatter", name="class index 1")
    expected = trial.eigenvectors.values[trial.labels.values == 1, :2]
    np.testing.assert_allclose([second["x"], second["y"]], expected.T, rtol=1e-3)


def test_the_mouse_and_the_keyboard_pick_points(tab, ds):
    choose(tab, p=96, trace_gap=0)
    click_point(tab, "linear", 3)
    fixed = {"p": 96, "trace_gap": 0}
    assert_picked(tab, ds, mean_gap=12, activation="linear", **fixed)
    for key, gap, activation in [("Left", 3, "linear"), ("Up", 3, "abs"), ("Up", 3, "abs"), ("Right", 12, "abs")]:
        tab.keyboard.press(f"Arrow{key}")
        assert_picked(tab, ds, mean_gap=gap, activation=activation, **fixed)

    tab.focus("#choose-colour")
    while tab.evaluate("document.activeElement.id") != "at-p":
        tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowUp")
    assert_picked(tab, ds, p=24, mean_gap=12, trace_gap=0, activation="abs")


def test_every_point_can_be_seen(tab, ds):
    axes = [name for name in GRID if name != "n"]
    for values in itertools.product(*(GRID[name] for name in axes)):
        point = dict(zip(axes, values, strict=True))
        for name, value in point.items():
            if tab.input_value(f"#at-{name}") != str(GRID[name].index(value)):
                choose(tab, **{name: value})
        assert_picked(tab, ds, **point)


def test_any_variable_is_drawn_along_any_axis_with_its_interval(tab, ds):
    choose(tab, variable="top_eigenvalues", x="p", colour="mean_gap", trace_gap=1, activation="abs")
    point = ds.sel(trace_gap=1, activation="abs", mean_gap=3, embedding_index=0)
    [marks], values = traces(tab, "curves", name="3"), point.top_eigenvalues.values
    reach = stats.t.ppf(0.975, 3) * stats.sem(values, axis=1)
    shown = [marks["x"], marks["y"], marks["error_y"]["array"], marks["error_y"]["arrayminus"]]
    np.testing.assert_allclose(shown, [[24, 96], values.mean(axis=1), reach, reach], rtol=1e-4)
    predicted = traces(tab, "curves", meta="predicted_top_eigenvalues", mode="lines")[2]
    np.testing.assert_allclose(np.array(predicted["y"], float), point.predicted_top_eigenvalues, rtol=1e-6)

    choose(tab, variable="eigenvector_alignment", x="eigenvector", colour="nothing", p=24, mean_gap=3)
    [marks] = traces(tab, "curves", name="measured")
    expected = point.sel(p=24).eigenvector_alignment.mean("repeat")
    np.testing.assert_allclose([marks["x"], marks["y"]], [[1, 2, 3, 4], expected], rtol=1e-6)
    for name in tab.locator("#choose-variable option").all_inner_texts():
        choose(tab, variable=name)
        assert tab.inner_text("#curves-note").startswith(f"{name}: ")


def test_the_prediction_bends_at_the_threshold(tab):
    choose(tab, p=96, trace_gap=0)
    line = traces(tab, "curves", meta="predicted_accuracy", mode="lines")[1]
    threshold = 2 * 2**0.25
    np.testing.assert_allclose([line["x"][:3], line["y"][:3]], [[0, 1, threshold], [50] * 3], rtol=1e-3)
    assert tab.evaluate("curves.layout.shapes.map(shape => shape.x0)") == pytest.approx([threshold], abs=1e-3)


def test_downloads_are_inside_the_page_and_ids_are_unique(tab, report):
    tab.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    for label, name in {
        "CSV": "tables/accuracy.csv",
        "PDF": "figures/accuracy-by-mean_gap.pdf",
        "YAML": "sweep-1.yaml",
    }.items():
        with tab.expect_download() as saved:
            tab.get_by_role("link", name=label).first.click()
        assert saved.value.suggested_filename == name.rpartition("/")[2]
        assert saved.value.path().read_bytes() == (report[1].parent / name).read_bytes()
    ids = tab.evaluate("[...document.querySelectorAll('[id]:not(svg *)')].map(one => one.id)")
    assert len(ids) == len(set(ids))
    links = tab.evaluate("[...document.links].map(link => link.getAttribute('href').slice(0, 40))")
    assert all(link.startswith("data:") or link[1:] in ids for link in links)


@pytest.mark.parametrize("width", [390, 1280])
def test_labels_and_headings_stay_in_sight_and_text_can_be_read(browser, report, tmp_path, width):
    with opened(browser, report[1], tmp_path, width) as tab:
        tab.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert tab.evaluate("[...document.images].every(image => image.width > 0.49 * image.naturalWidth)")
        assert tab.locator("#curves .xtick text").first.bounding_box()["height"] >= 11
        table = tab.locator("#table-eigenvector_alignment .scroll")
        frame, first = table.bounding_box(), table.locator("tbody td").first.bounding_box()
        assert first["x"] + first["width"] < width
        table.evaluate("one => one.scrollTo(10000, 10000)")
        assert table.evaluate("one => one.scrollTop > 0")
        assert table.locator("thead").bounding_box()["y"] == pytest.approx(frame["y"], abs=1)
        wide = tab.locator("#table-accuracy .scroll")
        wide.evaluate("one => one.scrollTo(10000, 0)")
        assert wide.evaluate("one => one.scrollLeft > 0") == (width == 390)
        assert wide.locator("tbody th").first.bounding_box()["x"] == pytest.approx(frame["x"], abs=1)


def test_markup_stays_text(browser, tmp_path):
    def broken(x):
        # The trial before the run must pass, or nothing would be written.
        if "rmtsweep-check" not in sys.argv:
            raise ValueError(MESSAGE)
        return 0

    labels = np.array([*LABELS, "c"] * 10)
    np.savez(tmp_path / "data.npz", X=np.random.default_rng(0).standard_normal((30, 5)), y=labels)
    classes = [f"{label}+c" for label in LABELS]
    with pytest.warns(UserWarning, match="failed"):
        sweep(
            tmp_path / "<b>.zarr",
            data={"name": "file", "path": tmp_path / "data.npz"},
            grid={"n": [8, 12], "classes": classes},
            repeats=2,
            measures=["clustering", "eigenvectors", broken],
        )
    with opened(browser, write_report(str(tmp_path / "<b>.zarr")), tmp_path) as tab:
        choose(tab, x="classes")
        assert tab.locator("#curves .xtick text").all_text_contents() == classes
        choose(tab, x="n", colour="classes")
        assert tab.locator("#curves .legendtext").all_text_contents() == classes
        for index, label in enumerate(LABELS):
            tab.select_option("#at-classes", index=index)
            assert f"class {label}" in tab.locator("#scatter .legendtext").all_text_contents()
            assert classes[index] in tab.inner_text("#picked")
        tab.evaluate("Plotly.Fx.hover('curves', [{curveNumber: 3, pointNumber: 0}])")
        assert classes[1] in tab.text_content("#curves .hovertext")
        assert MESSAGE in tab.inner_text("#numbers-note")
        assert "<b>.zarr" in tab.inner_text("h1")
        assert (tab.locator("script").count(), tab.locator("b, img[src=x]").count()) == (3, 0)


def test_a_page_that_thins_says_so_and_names_the_command_for_the_rest(browser, report, tmp_path, monkeypatch, cli, ds):
    monkeypatch.setattr(explorer, "MAX_MEANS", 480)
    monkeypatch.setattr(explorer, "MAX_CLOSEUPS", 16)
    archive = report[1].parents[1] / "a.zarr"
    with opened(browser, write_report(str(archive), str(tmp_path / "thin")), tmp_path) as tab:
        assert "at most 480 means, so this one has 3 of the 4 values of mean_gap" in tab.inner_text("#thinning")
        choose(tab, p=96, mean_gap=12, trace_gap=1, activation="linear")
        assert_picked(tab, ds, p=96, mean_gap=12, trace_gap=1, activation="linear")
        choose(tab, mean_gap=3)
        assert not tab.is_visible("#spectrum")
        command = shlex.split(tab.inner_text("#numbers-note code"))
    assert command[:3] == ["rmtsweep", "report", "a.zarr"]
    assert cli("report", archive, *command[3:], "-o", "part").code == 0
    with opened(browser, tmp_path / "part" / "index.html", tmp_path) as tab:
        assert not tab.locator("#thinning").count()
        assert "mean_gap 3 " in Page(tmp_path / "part" / "index.html").text
        assert_picked(tab, ds.sel(p=96, mean_gap=3, trace_gap=1, activation="linear"))


def test_print_has_the_last_row_of_each_table_and_every_figure(tab, report, tmp_path):
    tab.pdf(path=tmp_path / "a.pdf", format="A4")
    text, images = (
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
        for command in (["pdftotext", "-layout", "a.pdf", "-"], ["pdfimages", "-list", "a.pdf"])
    )
    page = Page(report[1])
    for name in ("accuracy", "eigenvector_alignment"):
        assert " ".join(page.rows(f"table-{name}")[-1][-2:]) in " ".join(text.split())
    assert len(images.splitlines()[2:]) == len(page.figures) > 1


def test_a_long_legend_and_long_numbers_leave_a_narrow_page_its_plot(browser, tmp_path):
    def tiny_and_with_a_long_name(x):
        return 1e-7 * x.std()

    grid = {"n": 64, "p": 64, "mean_gap": {"linspace": [0.001, 3.7, 14]}, "trace_gap": [0, 1]}
    sweep(tmp_path / "a.zarr", grid=grid, repeats=2, measures=["spectrum", "equivalent", tiny_and_with_a_long_name])
    with opened(browser, write_report(str(tmp_path / "a.zarr")), tmp_path, 390) as tab:
        choose(tab, x="trace_gap", colour="mean_gap")
        assert tab.evaluate("document.documentElement.scrollWidth") == 390
        tab.wait_for_function("document.querySelector('#curves .nsewdrag').getBoundingClientRect().height > 270")
        boxes = [one.bounding_box() for one in tab.locator("#equivalent .ytick text").all()]
        assert len(boxes) > 1 and all(low["y"] >= high["y"] + high["height"] for low, high in itertools.pairwise(boxes))
