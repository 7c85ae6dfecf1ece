import numpy as np
import pytest
from scipy import stats

import rmtsweep
from rmtsweep.report.build import write_report
from tests.report.pages import Page
from tests.support import sweep

# Matplotlib warns of a layout that has collapsed, and NumPy of a mean of nothing.
pytestmark = pytest.mark.filterwarnings("error")


def report(tmp_path, **settings):
    ds = sweep(tmp_path / "a.zarr", **settings)
    return ds, Page(write_report(str(tmp_path / "a.zarr")))


def test_six_axes_are_faceted_or_named_and_never_averaged(tmp_path):
    grid = {
        "n": [12, 16],
        "p": [4, 8],
        "mean_gap": [0, 2, 4],
        "trace_gap": [0, 1],
        "activation": ["abs", "relu"],
        "clustering": ["kmeans", "kmeans_oracle"],
    }
    ds, page = report(tmp_path, grid=grid, repeats=2, measures=["clustering"])
    assert {f"accuracy-by-{name}" for name in ("n", "p", "mean_gap", "trace_gap")} < page.figures.keys()
    assert "Fixed: trace_gap=1." in page.figures["accuracy-by-mean_gap"]
    assert "Not shown: trace_gap = 0." in page.figures["accuracy-by-mean_gap"]
    for name, caption in page.figures.items():
        assert ("uses the true labels" in caption) == name.startswith(("accuracy", "ari")), name
        assert (page.folder / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (page.folder / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    header, *rows = page.rows("table-accuracy")
    assert len(rows) == 48
    for row in rows:
        point = {
            name: word if name == "clustering" else float(word) for name, word in zip(header[:5], row, strict=False)
        }
        values = 100 * ds.accuracy.sel(point).sel(activation="relu").values
        shown = [float(part) for part in row[header.index("activation=relu")].split(" ± ")]
        assert shown == pytest.approx([values.mean(), stats.sem(values)], abs=0.0501)
    assert "uses the true labels" in (page.folder / "tables" / "accuracy.tex").read_text()


def test_a_partial_archive_shows_what_is_done_and_why_the_rest_is_not(tmp_path):
    def fragile(x):
        if x.shape[1] == 4 and x[0, 0] > 0:
            raise ValueError("no luck")
        return x.std()

    path = tmp_path / "a.zarr"
    with pytest.warns(UserWarning, match="no luck"):
        sweep(path, grid={"n": 12, "p": [4, 8, 16], "k": 1}, repeats=8, measures=[fragile, "clustering"])
    sweep(path, grid={"n": 20, "p": 8, "k": 1}, repeats=2, measures=["spectrum"])
    page = Page(write_report(str(path)))
    failed = int(rmtsweep.open(path).fragile.sel(n=12).isnull().sum().compute())
    assert 0 < failed < 7
    assert page.rows("failures")[1][:3] == ["fragile", str(failed), "ValueError: no luck"]
    assert page.rows("not-applicable")[1][:3] == ["clustering", "24", "clustering needs at least two classes"]
    assert [row[1].split()[-1] for row in page.rows("table-fragile")[1:]] == [f"({8 - failed})", "(8)", "(8)"]
    assert list(page.figures) == ["spectra", "fragile-by-p"]
    assert "Fixed: n=20, p=8." in page.figures["spectra"]
    assert "Fixed: n=12." in page.figures["fragile-by-p"]


def test_an_archive_with_nothing_done_has_a_report(tmp_path):
    def stop(x):
        raise KeyboardInterrupt

    measures = ["spectrum", "clustering", "eigenvectors", "equivalent", stop]
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path / "a.zarr", grid={"n": [8, 12], "p": 4, "twin": [False, True]}, repeats=2, measures=measures)
    page = Page(write_report(str(tmp_path / "a.zarr")))
    assert not page.figures
    assert "8 pending" in page.text
    assert "There is no result to show" in page.text


def test_predictions_alone_with_the_reason_where_there_are_none(tmp_path):
    grid = {"n": 64, "p": 64, "mean_gap": [0, 4], "width": [16, "inf"], "activation": "linear"}
    _, page = report(tmp_path, grid=grid, repeats=0, measures=["theory", "spectrum", "eigenvectors"])
    assert {"predicted_accuracy-by-mean_gap", "spectra"} <= page.figures.keys()
    assert "Fixed: width=inf." in page.figures["spectra"]
    assert [row[-1] for row in page.rows("table-trace_gap_threshold")[1:]] == ["inf", "0"]
    assert not any(name.startswith("trace_gap_threshold") for name in page.figures)
    assert "infinite width only" in page.rows("not-applicable")[1][2]


def test_one_point_of_all_the_data_has_no_error(tmp_path):
    ds, page = report(tmp_path, data="digits", grid={"classes": "3+8"}, repeats=3)
    assert page.rows("table-accuracy") == [["accuracy"], [f"{100 * ds.accuracy.values[0]:.1f}"]]
    assert list(page.figures) == ["spectra"]
    assert "n=all is one draw" in page.text


def test_twin_equivalent_and_width_have_their_figures(tmp_path):
    grid = {"n": 16, "p": [8, 16, 32], "twin": [False, True], "noise": "uniform", "width": [8, 32, "inf"]}
    ds, page = report(tmp_path, grid=grid, repeats=2, measures=["spectrum", "equivalent", "width"])
    assert list(page.figures) == [
        "spectra",
        "equivalent_error-by-p",
        "kernel-and-equivalent",
        "spectra-and-twin",
        "width_error-by-width",
    ]
    assert "error is zero, to rounding, are left out" in page.figures["width_error-by-width"]
    assert np.isnan(ds.equivalent_error.sel(width=8)).all()
    assert "Fixed: width=inf." in page.figures["equivalent_error-by-p"]


@pytest.mark.parametrize("measures", [["eigenvectors"], ["eigenvectors", "clustering"]])
def test_a_better_aligned_eigenvector_outside_the_embedding_is_pointed_out(tmp_path, measures):
    # Where classes differ in shape alone, the top eigenvector of abs follows the norms and the second the classes.
    grid = {"n": 512, "p": 256, "activation": "abs", "correlation": 0.8, "embedding": [1, 2]}
    ds, page = report(tmp_path, grid=grid, repeats=3, measures=measures)
    first, second = ds.eigenvector_alignment.sel(embedding=1).mean("repeat").values[:2]
    assert page.rows("missed")[1:] == [["1", f"{first:.2f}", "2", f"{second:.2f}"]]


def test_chance_alignment_is_not_pointed_out(tmp_path):
    _, page = report(tmp_path, grid={"n": 64, "p": 32, "embedding": 1}, repeats=3, measures=["eigenvectors"])
    assert list(page.figures) == ["eigenvectors"]
    assert "outside the embedding" not in page.text
