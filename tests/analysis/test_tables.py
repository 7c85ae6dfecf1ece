import io
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from tests.analysis.typesetting import typeset
from tests.support import sweep

ORIGIN = "data=gmm, model=random_features, seed=0"
MARKUP = st.text("ab$<>_*|&#%{}[]()\\`~^!", min_size=1, max_size=12)


def test_each_entry_is_under_its_own_labels(ds):
    table = ds.sel(p=96).rmt.table(columns="activation")
    assert table.header == ["mean_gap", "activation=linear", "activation=relu"]
    for gap, *entries in table.rows:
        for activation, entry in zip(("linear", "relu"), entries, strict=True):
            values = 100 * ds.accuracy.sel(p=96, mean_gap=float(gap), activation=activation).values
            assert entry == f"{values.mean():.1f} ± {stats.sem(values):.1f}"
    assert table.note == f"accuracy, in %. Mean ± one standard error of 5 repeats. At {ORIGIN}, n=48, p=96."


def test_unequal_counts_and_missing_results_are_shown(ds):
    point = ds.sel(p=96, activation="relu")
    nan = np.nan
    point["ari"].values[:] = [[-0.5, -0.3, nan, nan, nan], [0.25, nan, nan, nan, nan], [nan] * 5]
    assert point.rmt.table("ari").rows == [["0", "−0.40 ± 0.10 (2)"], ["3", "0.25 (1)"], ["12", "–"]]


def test_a_difference_says_which_way_it_goes(ds):
    estimates = ds.rmt.difference(activation=("relu", "linear")).sel(p=24)
    note = ds.rmt.table(estimates).note
    assert note.startswith("accuracy at activation=relu less that at activation=linear")
    assert "p=24." in note


def test_the_oracle_is_declared_wherever_its_figures_are(tmp_path, ax):
    grid = {"n": 20, "p": 8, "mean_gap": [1, 2], "clustering": ["kmeans", "kmeans_oracle"]}
    ds = sweep(tmp_path / "a.zarr", grid=grid, repeats=2)
    oracle, said = ds.sel(clustering="kmeans_oracle"), "uses the true labels"
    assert said in oracle.rmt.table().latex()
    assert said in ds.sel(clustering="kmeans_oracle", drop=True).rmt.table("ari").markdown()
    assert said in ds.rmt.table(ds.rmt.difference(clustering=("kmeans", "kmeans_oracle"))).note
    assert said in " ".join(oracle.rmt.plot_curves(x="mean_gap", ax=ax).get_title().split())
    assert said not in ds.sel(clustering="kmeans").rmt.table().note


def test_measured_stands_beside_predicted(ds):
    table = ds.sel(p=96).rmt.table(["accuracy", "predicted_accuracy"], columns="activation")
    assert table.header[1:3] == ["activation=linear accuracy", "activation=linear predicted"]
    predicted = 100 * ds.predicted_accuracy.sel(p=96, activation="relu").values
    assert [row[4] for row in table.rows] == [f"{value:.1f}" for value in predicted]
    assert "of 5 repeats" in table.note
    assert table.rows == ds.sel(p=96).rmt.table("accuracy", "predicted_accuracy", columns="activation").rows


def test_summaries_at_different_settings_each_name_their_own(ds):
    first, second = (ds.sel(p=p, activation="relu").rmt.summary() for p in (24, 96))
    table = ds.rmt.table([first, second])
    assert table.header == ["mean_gap", "accuracy at p=24", "accuracy at p=96"]
    assert table.note.endswith("n=48, activation=relu.")
    with pytest.raises(ValueError, match="different values of mean_gap"):
        ds.rmt.table([first, second.isel(mean_gap=[2, 1, 0])])


def test_eigenvectors_count_from_one(ds):
    point = ds.sel(p=96, mean_gap=3, activation="relu")
    table = point.rmt.table("eigenvector_alignment")
    assert [row[0] for row in [table.header, *table.rows]] == ["eigenvector", "1", "2", "3", "4"]
    assert "eigenvector=2" in point.sel(vector_index=1).rmt.table("eigenvector_alignment").note


def test_the_csv_has_every_digit_and_the_settings(ds):
    table = ds.sel(p=96).rmt.table(["accuracy", "alignment"], columns="activation")
    frame = pd.read_csv(io.StringIO(table.csv()))
    assert len(frame) == 6
    assert frame[["data", "n", "p", "eigenvector", "accuracy_count"]].drop_duplicates().values.tolist() == [
        ["gmm", 48, 96, 1, 5]
    ]
    for row in frame.itertuples():
        point = ds.sel(p=96, mean_gap=row.mean_gap, activation=row.activation)
        expected = [point.accuracy.mean(), stats.sem(point.accuracy), point.alignment.mean()]
        np.testing.assert_allclose([row.accuracy, row.accuracy_standard_error, row.alignment], expected, atol=1e-15)


def test_latex_takes_labels_digits_and_booktabs(ds, tmp_path):
    table = ds.sel(p=96).rmt.table(["accuracy", "predicted_accuracy"], columns="activation")
    labels = {"mean_gap": r"$\|\mu\|$", "relu": "ReLU", "predicted_accuracy": "theory", 12.0: "twelve"}
    source = table.latex(labels=labels, digits=2, booktabs=True)
    values = 100 * ds.accuracy.sel(p=96, mean_gap=3, activation="linear").values
    assert rf"3 & {values.mean():.2f} $\pm$ {stats.sem(values):.2f} & " in source
    assert r"$\|\mu\|$ & accuracy & theory & accuracy & theory \\" in source
    assert all(text in source for text in (r"\multicolumn{2}{c}{ReLU}", "twelve & ", r"\toprule"))
    assert "Overfull" not in typeset(tmp_path, source, r"\usepackage{booktabs}")


def test_tables_of_random_shapes_fit_a_plain_article_and_lose_no_entry(loaded, tmp_path):
    rng, sources = np.random.default_rng(0), []
    names = ["n", "p", "mean_gap", "trace_gap", "activation", "weight_scale", "clustering"]
    words = ["relu", "kmeans_oracle", "WMW", "3+8", "leaky_relu", "sin", "a&b", "[x]", "rademacher", "100%"]
    for _ in range(40):
        dims = rng.choice(names, rng.integers(1, 5), replace=False).tolist()
        sizes = rng.integers(1, [11, 7, 4, 3][: len(dims)])
        coords = {
            dim: rng.choice(words, size, replace=False) if rng.random() < 0.5 else np.arange(size) * rng.random()
            for dim, size in zip(dims, sizes, strict=True)
        }
        variables = ["accuracy", "predicted_accuracy", "covariance_information"][: rng.integers(1, 4)]
        values = {
            name: ([*dims, "repeat"], rng.random([*sizes, 3]) * 10.0 ** rng.integers(-3, 1)) for name in variables
        }
        table = xr.Dataset(values, coords | {"repeat": range(3)}, loaded.attrs).rmt.table(variables, columns=dims[0])
        sources.append(table.latex())
        assert sources[-1].count(r" $\pm$ ") == sizes.prod() * len(variables) + 1
    assert "Overfull" not in typeset(tmp_path, "\n".join(sources))


def labelled(loaded, text):
    return loaded[["accuracy"]].sel(p=96, mean_gap=3, activation=["relu"]).assign_coords(activation=[text]).rmt.table()


@given(MARKUP)
def test_markup_stays_text_in_markdown(loaded, text):
    table = labelled(loaded, text)
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(table.markdown())
    entries = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in entries for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in entries]
    assert texts == ["activation", "accuracy", text, table.rows[0][1], table.note]


@given(MARKUP)
def test_markup_stays_text_in_latex(loaded, text):
    entry = labelled(loaded, text).latex().splitlines()[5].rpartition(" & ")[0]
    words = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">", "bar": "|"}
    pieces = re.findall(r"\\text(\w+)\{\}|\\([&%$#_{}])|\{([][*])\}|([ab()`!])|(.)", entry)
    assert not any(piece[4] for piece in pieces)
    assert "".join(words.get(piece[0], "".join(piece)) for piece in pieces) == text


def test_a_formula_stays_text_in_csv(loaded):
    assert labelled(loaded, "=1+1").csv().splitlines()[1].startswith("'=1+1,")
