import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy import stats

from rmtsweep.analysis import Table
from tests.support import sweep

MARKUP = st.text("ab$<>_*|&#%{}[]()\\`~^!", min_size=1, max_size=12)


def test_each_cell_is_under_its_own_labels(ds):
    table = ds.sel(p=96).rmt.table(columns="activation")
    assert table.header == ["mean_gap", "activation=linear", "activation=relu"]
    for gap, *cells in table.rows:
        for activation, cell in zip(("linear", "relu"), cells, strict=True):
            values = 100 * ds.accuracy.sel(p=96, mean_gap=float(gap), activation=activation).values
            assert cell == f"{values.mean():.1f} ± {stats.sem(values):.1f}"
    assert table.note == "accuracy, in %. Mean ± one standard error of 5 repeats. At p=96."


def test_unequal_counts_and_missing_results_are_shown(ds):
    point = ds.sel(p=96, activation="relu")
    nan = np.nan
    point["ari"].values[:] = [[-0.5, -0.3, nan, nan, nan], [0.25, nan, nan, nan, nan], [nan] * 5]
    assert point.rmt.table("ari").rows == [["0", "−0.40 ± 0.10 (2)"], ["3", "0.25 (1)"], ["12", "–"]]


def test_a_difference_says_which_way_it_goes(ds):
    estimates = ds.rmt.difference(activation=("relu", "linear")).sel(p=24)
    note = ds.rmt.table(estimates).note
    assert note.startswith("accuracy at activation=relu less that at activation=linear")
    assert "At p=24." in note


def test_the_oracle_is_declared_wherever_its_figures_are(tmp_path, ax):
    grid = {"n": 20, "p": 8, "mean_gap": [1, 2], "clustering": ["kmeans", "kmeans_oracle"]}
    ds = sweep(tmp_path / "a.zarr", grid=grid, repeats=2)
    oracle, said = ds.sel(clustering="kmeans_oracle"), "uses the true labels"
    assert said in oracle.rmt.table().latex()
    assert said in ds.sel(clustering="kmeans_oracle", drop=True).rmt.table("ari").markdown()
    assert said in ds.rmt.table(ds.rmt.difference(clustering=("kmeans", "kmeans_oracle"))).note
    assert said in " ".join(oracle.rmt.plot_curves(x="mean_gap", ax=ax).get_title().split())
    assert said not in ds.sel(clustering="kmeans").rmt.table().note


@given(MARKUP)
def test_markup_stays_text_in_markdown(text):
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(Table([text, "b"], [[text, "1"]], 1, text).markdown())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in cells for child in children} == {"text"}
    assert ["".join(child.content for child in children) for children in cells] == [text, "b", text, "1", text]


@given(MARKUP)
def test_markup_stays_text_in_latex(text):
    row = Table(["a", "b"], [[text, "1"]], 1, "").latex().splitlines()[4]
    cell = row.removesuffix(r" & 1 \\")
    words = {"backslash": "\\", "asciitilde": "~", "asciicircum": "^", "less": "<", "greater": ">", "bar": "|"}
    pieces = re.findall(r"\\text(\w+)\{\}|\\([&%$#_{}])|\{([][*])\}|([ab()`!])|(.)", cell)
    assert not any(piece[4] for piece in pieces)
    assert "".join(words.get(piece[0], "".join(piece)) for piece in pieces) == text
