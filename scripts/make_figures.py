"""Draw the figures of the README into results/figures/. Arguments are overrides, such as cluster=serial."""

import sys
import tempfile
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

import rmtsweep
from rmtsweep.report.figures import STYLE

FOLDER = Path(__file__).parents[1] / "results" / "figures"


def phase_transition(sweep):
    figure = Figure((9, 3.4), layout="constrained")
    curves, heat = figure.subplots(1, 2)
    sweep.sel(ratio=[0.25, 1, 4]).rmt.plot_curves(x="mean_gap", hue="ratio", ax=curves)
    sweep.rmt.plot_heat_map(x="mean_gap", y="ratio", ax=heat)
    heat.legend(loc="lower right", frameon=True)
    for ax in (curves, heat):
        ax.set_title("")
    figure.suptitle(f"Linear kernel, n = {sweep.n.item()}, {sweep.repeat.size} draws a point, 95 % bands; ratio is p/n")
    return figure


def spectrum(sweep):
    figure = Figure((9, 3), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    sweep.rmt.plot_spectrum(ax=left)
    sweep.sel(repeat=0).rmt.plot_scatter(ax=right)
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=2)
    left.set_title("all repeats")
    right.set_title("one repeat")
    figure.suptitle(f"ReLU kernel on four classes, n = {sweep.n.item()}, p = {sweep.p.item()}")
    return figure


def double_descent(sweep):
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    sweep.sel(ridge=[0.0001, 0.01, 0.1, 1]).rmt.plot_curves("test_error", x="width", hue="ridge", ax=left)
    sweep.sel(width=[96, 256, 1024]).rmt.plot_curves("test_error", x="ridge", hue="width", ax=right)
    left.set_title("")
    right.set_title("")
    left.set_xticks([16, 64, 256, 1024, 4096, left.get_xticks()[-1]], ["16", "64", "256", "1024", "4096", "inf"])
    sizes = f"n = {sweep.n.item()}, p = {sweep.p.item()}, {sweep.repeat.size} draws a point"
    figure.suptitle(f"Ridge regression on ReLU features of a noisy linear teacher, {sizes}")
    return figure


FIGURES = {
    phase_transition: ["experiment=phase_transition"],
    spectrum: ["experiment=four_classes", "grid.activation=relu", "measures=[spectrum,eigenvectors,theory]"],
    double_descent: ["experiment=double_descent"],
}


def main(overrides):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for draw, arguments in FIGURES.items():
        path = FOLDER / f"{draw.__name__}.png"
        with tempfile.TemporaryDirectory() as folder, style.context(["default", STYLE]):
            draw(rmtsweep.run(*arguments, *overrides, output=Path(folder) / "sweep.zarr")).savefig(path, dpi=110)
        print(path)


if __name__ == "__main__":
    main(sys.argv[1:])
