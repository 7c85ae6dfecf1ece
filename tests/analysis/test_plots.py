import io
import itertools
import json

import matplotlib
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from scipy import stats

from rmtsweep import InputError
from rmtsweep.analysis.plots.labels import _mathematics, number_label
from rmtsweep.analysis.points import spell
from rmtsweep.trial.catalogue import built_in
from tests import reference
from tests.support import sweep


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def line(ax, label):
    return next(one for one in ax.lines if one.get_label() == label)


def title(ax):
    return " ".join(ax.get_title().split())


def test_curves_show_means_bands_and_the_prediction(ds, ax):
    ds.sel(p=96).rmt.plot_curves(x="mean_gap", hue="activation", ax=ax)
    values = ds.accuracy.sel(p=96, activation="linear").values
    np.testing.assert_allclose(line(ax, "$σ$ = linear").get_xydata().T, [[0, 3, 12], values.mean(axis=1)])
    band = ax.collections[0].get_paths()[0].vertices
    interval = stats.t.interval(0.95, 4, values[0].mean(), stats.sem(values[0]))
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 0, 1]), interval)
    dashed = next(one for one in ax.lines if one.get_linestyle() == "--")
    threshold = 2 * 2**0.25
    limits = [reference.two_class_limits(gap, 2)[2] for gap in (0, threshold, 3, 12)]
    np.testing.assert_allclose(dashed.get_xydata().T, [[0, threshold, 3, 12], limits], atol=1e-3)
    upright = next(one for one in ax.lines if one.get_linestyle() == "-.")
    np.testing.assert_allclose(upright.get_xdata(), threshold, atol=1e-3)
    assert title(ax).startswith("data = gmm, model = random_features, $n$ = 48, $p$ = 96 ")


def test_no_line_crosses_a_prediction_that_is_left_out(ds, ax):
    curve = ds.sel(p=96, activation="linear")
    curve["predicted_accuracy"].values[1] = np.nan
    curve.rmt.plot_curves(x="mean_gap", ax=ax)
    dashed = next(one for one in ax.lines if one.get_linestyle() == "--")
    np.testing.assert_allclose(dashed.get_xydata().T, [[0, 3, 12], [0.5, np.nan, 1]], atol=1e-3)
    assert next(one for one in ax.lines if one.get_marker() == "x").get_xdata().tolist() == [0, 12]


def test_a_spectrum_takes_its_bins_and_scales(ds, ax):
    point = ds.sel(p=96, mean_gap=3, activation="linear")
    values = point.eigenvalues.values
    point.rmt.plot_spectrum(bins=[0.1, 0.5, 2], yscale="log", ax=ax)
    np.testing.assert_allclose(ax.patches[0].get_data().values, point.rmt.histogram(bins=[0.1, 0.5, 2]))
    assert (ax.get_xlim(), ax.get_xscale(), ax.get_yscale()) == ((0.1, 2), "linear", "log")
    other = point.rmt.plot_spectrum(bins=9, xscale="log", ax=ax.figure.add_subplot())
    edges = other.patches[0].get_data().edges
    np.testing.assert_allclose(edges, np.geomspace(values[values > 0].min(), edges[-1], 10))
    assert other.get_xscale() == "log" and other.get_xlim()[1] > values[:, 0].mean()
    with pytest.raises(InputError, match="unknown scale 'logarithmic'"):
        point.rmt.plot_spectrum(xscale="logarithmic", ax=ax)


def test_the_threshold_lies_on_the_heat_map_either_way_round(ds, ax):
    linear = ds.sel(activation="linear")
    expected = [2 * (np.array([24, 96]) / 48) ** 0.25, [24, 96]]
    linear.rmt.plot_heat_map(x="mean_gap", y="p", ax=ax)
    np.testing.assert_allclose(ax.collections[-1].get_array(), linear.accuracy.mean("repeat"))
    np.testing.assert_allclose(line(ax, "predicted threshold").get_xydata().T, expected, rtol=1e-3)
    turned = linear.rmt.plot_heat_map(x="p", y="mean_gap", ax=ax.figure.add_subplot())
    np.testing.assert_allclose(line(turned, "predicted threshold").get_xydata().T[::-1], expected, rtol=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda rmt, ax: rmt.plot_curves(x="mean_gap", hue="p", ax=ax),
        lambda rmt, ax: rmt.plot_heat_map(x="mean_gap", y="p", ax=ax),
        lambda rmt, ax: rmt.plot_spectrum(ax=ax),
        lambda rmt, ax: rmt.plot_equivalent(ax=ax),
        lambda rmt, ax: rmt.plot_eigenvector(ax=ax),
        lambda rmt, ax: rmt.plot_scatter(ax=ax),
    ],
)
def test_an_axis_that_is_not_shown_is_never_averaged(ds, ax, call):
    with pytest.raises(InputError, match=r"select one value of .*activation"):
        call(ds.rmt, ax)


def test_a_huge_eigenvalue_is_marked_and_leaves_the_bulk_its_room(ds, ax):
    point = ds.sel(p=24, mean_gap=12, activation="linear")
    point.rmt.plot_spectrum(ax=ax)
    values = point.eigenvalues.values
    marks = {one.get_marker(): one.get_xdata() for one in ax.lines if len(one.get_xdata())}
    np.testing.assert_allclose(marks["^"], [values[:, 0].mean()])
    np.testing.assert_allclose(marks["v"], [reference.two_class_limits(12, 0.5)[0]], rtol=1e-3)
    edge, top = (ax.transData + ax.transAxes.inverted()).transform([(values[:, 1].max(), 1), (marks["^"][0], 1)])[:, 0]
    assert values[:, 0].mean() > 10 * values[:, 1].max()
    assert 0.6 < edge < top < 1
    # Of 48 eigenvalues, 24 are zero and one is isolated.
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(23 / 48)
    assert [text.get_text() for text in ax.texts] == ["50.0% are 0", "law: 50.0% at 0"]


def test_noise_alone_has_no_isolated_eigenvalue(ds, ax):
    ds.sel(p=96, mean_gap=0, activation="linear").rmt.plot_spectrum(ax=ax)
    assert ax.get_legend_handles_labels()[1] == ["measured", "limiting law"]


def test_the_equivalent_is_compared_on_repeats_that_have_both(ds, ax):
    point = ds.sel(p=96, mean_gap=3, activation="relu")
    point["equivalent_eigenvalues"].values[2:] = np.nan
    point.rmt.plot_equivalent(ax=ax)
    for label, name in (("kernel", "eigenvalues"), ("equivalent", "equivalent_eigenvalues")):
        np.testing.assert_allclose(line(ax, label).get_ydata()[:47], point[name].values[:2, :47].mean(axis=0))


def test_eigenvectors_are_drawn_by_class(ds, ax):
    trial = ds.sel(p=96, mean_gap=3, activation="relu", repeat=2)
    second = trial.eigenvectors.values[trial.labels.values == 1]
    trial.rmt.plot_scatter((1, 3), ax=ax)
    np.testing.assert_array_equal(line(ax, "class index 1").get_xydata(), second[:, [0, 2]])
    other = trial.rmt.plot_eigenvector(2, ax=ax.figure.add_subplot())
    np.testing.assert_array_equal(line(other, "class index 1").get_ydata(), second[:, 1])
    assert "repeat = 2" in title(other)
    with pytest.raises(InputError, match="no eigenvector of rank 0"):
        trial.rmt.plot_eigenvector(0, ax=ax)


def test_where_no_theory_applies_the_plot_says_why_and_predicts_nothing(tmp_path, ax):
    grid = {"n": 24, "p": 24, "mean_gap": 4, "width": [8, 32, 128, "inf"]}
    ds = sweep(tmp_path / "a.zarr", grid=grid, repeats=2, measures=["clustering", "theory"])
    ds["predicted_accuracy"].values[:3], ds["theory_note"].values[:3] = np.nan, "no limit here"
    ds.rmt.plot_curves(x="width", ax=ax)
    assert "no limit here" in title(ax)
    [predicted] = [one for one in ax.lines if one.get_marker() == "x"]
    ticks = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert list(ticks) == ["8", "16", "32", "64", "128", "∞"]
    assert predicted.get_xydata().tolist() == [[ticks["∞"], ds.predicted_accuracy.sel(width=np.inf).item()]]
    assert not any(np.isfinite(one.get_ydata()).any() for one in ax.lines if one.get_linestyle() == "--")


def test_markup_stays_text(ds, ax):
    labels = ["_a<b>", r"$\nonsense{$"]
    ds = ds.assign_coords(activation=labels).rename(activation="_kind").sel(p=24)
    ds.rmt.plot_curves(x="mean_gap", hue="_kind", ax=ax)
    ds.rmt.plot_curves(x="_kind", hue="mean_gap", ax=ax.figure.add_subplot())
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    for text in ("kind =  _a&lt;b&gt;<", r"kind = $\nonsense{$<", r">$\nonsense{$<"):
        assert text in file.getvalue()


def test_a_plainly_opened_archive_plots_alike(archive, ds, ax):
    point = {"p": 96, "mean_gap": 3}
    xr.open_zarr(archive).sel(point).rmt.plot_spectrum(hue="activation", ax=ax)
    expected = ds.sel(point).rmt.plot_spectrum(hue="activation", ax=ax.figure.add_subplot())
    assert title(ax) == title(expected)
    np.testing.assert_array_equal(ax.patches[1].get_data().values, expected.patches[1].get_data().values)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_new_figure_is_ready_for_a_column_of_a_paper(ds):
    with matplotlib.rc_context({"pdf.fonttype": 3}):
        ax = ds.sel(p=96).rmt.plot_curves(x="mean_gap", hue="activation", title=False, labels={"relu": "ReLU"})
        ax.figure.savefig(file := io.BytesIO(), format="pdf")
    assert b"/CIDFontType2" in file.getvalue() and b"/Type3" not in file.getvalue()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mean gap $‖μ_{1} − μ_{2}‖$", "accuracy (%)")
    assert legend(ax.figure)[:3] == ["$σ$ = linear", "$σ$ = ReLU", "predicted"]
    assert not ax.get_title() and not ax.figure.get_suptitle()
    assert ax.figure.get_figwidth() * 2.54 == pytest.approx(8.5)
    ticks = {label.get_text(): label for label in ax.get_yticklabels()}
    assert ticks["100"].get_position()[1] == pytest.approx(1) and ticks["100"].get_fontsize() == 8
    box = ax.figure.get_tightbbox()
    assert box.x0 >= 0 and box.x1 <= ax.figure.get_figwidth()


def test_labels_come_from_the_archive_and_not_from_names(ds, ax):
    manifest = json.loads(ds.attrs["manifest"])
    manifest["labels"] |= {"p": {"label": "size $", "symbol": r"\bad{"}}
    del manifest["labels"]["mean_gap"]
    ds.attrs["manifest"] = json.dumps(manifest)
    ds.sel(activation="relu").rmt.plot_heat_map(x="mean_gap", y="p", ax=ax, labels={"accuracy": "$A$"})
    ax.figure.draw_without_rendering()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.figure.axes[1].get_ylabel()) == ("mean gap", r"size \$ \bad{", "$A$")


def test_every_declared_symbol_can_be_set():
    for parameter, _ in built_in().values():
        if parameter.symbol:
            assert MathTextParser("path").parse(text := _mathematics(parameter.symbol)).width and text[0] == "$"


@given(st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False))
def test_the_label_of_a_number_is_that_number(value):
    word = spell("", value)
    text = number_label(word).strip("$}").replace("−", "-").replace(r"\times10^{", "e").replace("10^{", "1e")
    assert float(text) == float(word)


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    grid = {"n": 16, "p": 8, "mean_gap": 3, "width": [4, 16, 64], "ridge": [1e-4, 0.01, 1], "embedding": 2}
    grid |= {"clustering": "kmeans_oracle", "activation": ["relu", "abs"], "n_test": 20}
    return sweep(tmp_path_factory.mktemp("learnt") / "a.zarr", grid=grid, repeats=2, measures=["clustering", "ridge"])


def test_a_title_has_the_settings_that_bear_on_the_plot_and_the_legend_else_its_caveat(learnt):
    point = learnt.sel(activation="relu", ridge=1e-4)
    clustered, errors = (title(point.rmt.plot_curves(name, x="width")) for name in ("accuracy", "test_error"))
    assert "embedding size = 2" in clustered and "uses the true labels" in clustered
    assert "$r$ = $10^{-4}$" in errors and "test samples = 20" in errors
    assert not any(word in clustered for word in ("$r$", "target", "test samples")) and "kmeans" not in errors
    bare = point.rmt.plot_curves(x="width", title=False, ax=Figure().add_subplot())
    assert not bare.get_title() and bare.get_legend().get_title().get_text() == "kmeans_oracle uses the true labels."
    assert "true labels" in point.rmt.plot_curves(x="width", title=False).figure.legends[0].get_title().get_text()


def test_panels_of_several_variables_share_a_scale_that_holds_them_all(learnt):
    names = ["train_error", "test_error"]
    figure = learnt.rmt.plot_curves(names, x="width", row="ridge", col="activation")
    assert legend(figure) == ["training error", "test error"]
    for ax, (ridge, activation) in zip(figure.axes, itertools.product([1e-4, 0.01, 1], ["abs", "relu"]), strict=True):
        assert ax.get_title().endswith(activation)
        low, high = ax.get_ylim()
        for name, label in zip(names, legend(figure), strict=True):
            means = learnt[name].sel(ridge=ridge, activation=activation).mean("repeat")
            np.testing.assert_allclose(line(ax, label).get_ydata(), means)
            assert low < means.min() and means.max() < high
    ax = learnt.sel(activation="abs").rmt.plot_curves(names, x="ridge", hue="width")
    assert legend(ax.figure)[:5] == ["$N$ = 4", "$N$ = 16", "$N$ = 64", "training error", "test error"]
    assert r"$\mathdefault{10^{-3}}$" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": ["accuracy", "ari"]}, "of the same unit"),
        ({"variable": []}, "one or more variables"),
        ({"col": "mean_gap"}, "other axes than x and hue"),
        ({"col": "p", "ax": Figure().add_subplot()}, "without ax"),
        ({"col": "p", "row": "p"}, "along one axis"),
        ({"col": "q"}, "unknown axis 'q'"),
        ({"hue": "p", "xscale": "log"}, "needs positive values"),
    ],
)
def test_curves_refuse_what_they_cannot_draw(ds, options, message):
    with pytest.raises(InputError, match=message):
        ds.sel(activation="relu").rmt.plot_curves(x="mean_gap", **options)
