import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rmtsweep
from rmtsweep.report import page as limits
from rmtsweep.report.build import write_report
from tests.analysis.typesetting import typeset
from tests.report.pages import Page, reported
from tests.support import sweep

# Matplotlib warns of a layout that has collapsed, and NumPy of a mean of nothing.
pytestmark = pytest.mark.filterwarnings("error")


def test_six_axes_are_faceted_or_named_and_never_averaged(tmp_path):
    grid = {
        "n": [12, 16],
        "p": [4, 8],
        "mean_gap": [0, 2, 4],
        "trace_gap": [0, 1],
        "activation": ["abs", "relu"],
        "clustering": ["kmeans", "kmeans_oracle"],
    }
    ds, page = reported(tmp_path, grid=grid, repeats=2, measures=["clustering"])
    assert list(page.figures) == ["accuracy-by-mean_gap"]
    assert "At data=gmm, model=random_features, seed=0, trace_gap=1." in page.figures["accuracy-by-mean_gap"]
    assert "Not shown: trace_gap = 0." in page.figures["accuracy-by-mean_gap"]
    for name, caption in page.figures.items():
        assert "uses the true labels" in caption
        assert (page.folder / "figures" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (page.folder / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    across, header, *rows = page.rows("table-accuracy")
    assert across == ["activation"]
    assert len(rows) == 48
    for row in rows:
        point = {
            name: word if name == "clustering" else float(word) for name, word in zip(header[:5], row, strict=False)
        }
        values = 100 * ds.accuracy.sel(point).sel(activation="relu").values
        shown = [float(part) for part in row[header.index("relu")].split(" ± ")]
        assert shown == pytest.approx([values.mean(), stats.sem(values)], abs=0.0501)
    assert "uses the true labels" in (page.folder / "tables" / "accuracy.tex").read_text()


def test_a_partial_archive_shows_what_is_done_and_why_the_rest_is_not(tmp_path):
    def fragile(x):
        if x.shape[1] == 4 and x[0, 0] < 0:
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
    assert [row[1].split()[-1] for row in page.rows("table-fragile")[2:]] == [f"({8 - failed})", "(8)", "(8)"]
    assert list(page.figures) == ["fragile-by-p", "spectra"]
    assert "n=20, p=8," in page.figures["spectra"]
    assert "n=12," in page.figures["fragile-by-p"]


def test_a_trial_that_one_measure_does_not_apply_to_is_finished(tmp_path):
    grid = {"n": 12, "p": 4, "width": [4, "inf"]}
    _, page = reported(tmp_path, grid=grid, repeats=2, measures=["clustering", "equivalent"])
    assert "Trials: 4 finished. Some results of equivalent are not applicable" in page.text
    assert "theory" not in page.text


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
    grid = {"n": 64, "p": 64, "mean_gap": [0, 4], "normalize": ["center", "laplacian"], "activation": "linear"}
    ds, page = reported(tmp_path, grid=grid, repeats=0, measures=["theory", "spectrum", "eigenvectors"])
    assert list(page.figures) == ["predicted_accuracy-by-mean_gap", "spectra"]
    assert "normalize=center" in page.figures["spectra"]
    assert [row[1] for row in page.rows("table-trace_gap_threshold")[2:]] == ["inf", "0"]
    assert page.rows("not-applicable")[1][2] == ds.theory_note.sel(normalize="laplacian").values[0]
    assert [closeup["spectrum"]["repeats"] for closeup in page.explorer["closeups"].values()] == [0, 0]


def test_a_table_is_whole_in_its_files_and_the_page_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    monkeypatch.setattr(limits, "MAX_DOWNLOADS", 9000)
    grid = {"n": 8, "p": 4, "mean_gap": {"linspace": [0, 4, 130]}}
    ds, page = reported(tmp_path, grid=grid, repeats=1, measures=["bayes"])
    assert len(page.rows("table-bayes_accuracy")) == 6
    assert "the first 5 of 130 rows" in page.text
    assert "CSV is too large for this page" in page.text
    frame = pd.read_csv(page.folder / "tables" / "bayes_accuracy.csv")
    np.testing.assert_array_equal(frame.bayes_accuracy, ds.bayes_accuracy.values[:, 0])
    assert (page.folder / "tables" / "bayes_accuracy.tex").read_text().count(" & ") == 130 + 4


def test_the_mnist_table_fits_a_plain_article(tmp_path, shared_data):
    arguments = ["experiment=mnist_table", f"data.path={shared_data / 'mnist'}"]
    ds, page = reported(tmp_path, *arguments, repeats=2, measures=["clustering"])
    tables = [path.read_text() for path in sorted(page.folder.glob("tables/*.tex"))]
    tables.append(ds.rmt.table(columns="activation").latex())
    assert all("data=mnist" in table and "classes=6+8" in table and "width=32" in table for table in tables)
    floats = [f"\\begin{{table}}\\centering\n{table}\\end{{table}}" for table in (tables[0], tables[-1])]
    assert "Overfull" not in typeset(tmp_path, "\n".join([*tables, *floats]))


def test_one_point_of_all_the_data_has_no_error(tmp_path):
    ds, page = reported(tmp_path, data="digits", grid={"classes": "3+8"}, repeats=3)
    assert page.rows("table-accuracy") == [["accuracy"], [f"{100 * ds.accuracy.values[0]:.1f}"]]
    assert list(page.figures) == ["spectra"]
    assert "n=all is one draw" in page.text


def test_twin_equivalent_and_width_have_their_figures(tmp_path):
    grid = {"n": 16, "p": [8, 16, 32], "twin": [False, True], "noise": "uniform", "width": [8, 32, "inf"]}
    ds, page = reported(tmp_path, grid=grid, repeats=2, measures=["spectrum", "equivalent", "width"])
    assert list(page.figures) == ["width_error-by-width", "equivalent_error-by-p", "spectra", "kernel-and-equivalent"]
    assert "error is zero, to rounding, are left out" in page.figures["width_error-by-width"]
    assert np.isnan(ds.equivalent_error.sel(width=8)).all()
    assert "width=inf" in page.figures["equivalent_error-by-p"]


@pytest.mark.parametrize("measures", [["eigenvectors"], ["eigenvectors", "clustering"]])
def test_a_better_aligned_eigenvector_outside_the_embedding_is_pointed_out(tmp_path, measures):
    # Where classes differ in shape alone, the top eigenvector of abs follows the norms and the second the classes.
    grid = {"n": 512, "p": 256, "activation": "abs", "correlation": 0.8, "embedding": [1, 2]}
    ds, page = reported(tmp_path, grid=grid, repeats=3, measures=measures)
    first, second = ds.eigenvector_alignment.sel(embedding=1).mean("repeat").values[:2]
    assert page.rows("missed")[1:] == [["embedding=1", f"{first:.2f}", "2", f"{second:.2f}"]]


def test_chance_alignment_is_not_pointed_out(tmp_path):
    _, page = reported(tmp_path, grid={"n": 64, "p": 32, "embedding": 1}, repeats=3, measures=["eigenvectors"])
    assert "eigenvectors" in page.figures
    assert "outside the embedding" not in page.text


def test_one_point_with_a_prediction_has_a_report(tmp_path):
    grid = {"n": 64, "p": 64, "mean_gap": 4, "activation": "linear"}
    ds, page = reported(tmp_path, grid=grid, repeats=2, measures=["clustering", "theory"])
    assert page.rows("table-accuracy")[1][1] == f"{100 * ds.predicted_accuracy.item():.1f}"


@pytest.mark.parametrize("gaps", [[9], [0, 9]])
def test_predictions_alone_of_which_some_laws_are_withheld(tmp_path, gaps):
    grid = {"n": 95, "p": [40, 400][: len(gaps)], "mean_gap": gaps, "activation": "sign"}
    _, page = reported(tmp_path, grid=grid, repeats=0, measures=["theory"])
    assert ("spectra" in page.figures) == (0 in gaps)
    assert "move the law" in page.text
