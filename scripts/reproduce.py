"""Run every claim of the method at full size, and print the tables of docs/published.md.

    python -m scripts.reproduce [CLAIM ...] [--mnist FOLDER] [--eeg FILE] [--cluster serial] [-o FOLDER]

Finished trials are kept, so a second run only prints. The exit status is 1 if a claim misses its target.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rmtsweep
from rmtsweep.models.activations import ACTIVATIONS
from rmtsweep.theory import marchenko_pastur as law

# Liao and Couillet (2019). Accuracy in % at n = 64 and 128, then ‖MᵀM‖ and ‖ttᵀ + 2S‖.
PUBLISHED_ACCURACY = {
    "mnist": {
        "linear": (88.94, 87.30),
        "step": (82.94, 85.56),
        "sign": (83.34, 85.22),
        "sin": (87.81, 87.50),
        "abs": (60.41, 57.81),
        "cos": (59.56, 57.72),
        "gauss": (60.44, 58.67),
        "relu": (85.72, 82.27),
    },
    "eeg": {
        "linear": (70.31, 69.58),
        "step": (65.87, 63.47),
        "sign": (64.63, 63.03),
        "sin": (70.34, 68.22),
        "abs": (99.69, 99.50),
        "cos": (99.38, 99.36),
        "gauss": (99.81, 99.77),
        "relu": (87.91, 90.97),
    },
}
PUBLISHED_STATISTICS = {"mnist": (172.4, 86.0), "eeg": (1.2, 182.7)}


@dataclass(frozen=True)
class Runner:
    folder: Path
    cluster: str
    paths: dict[str, Path | None]

    def __call__(self, archive, *overrides, **settings):
        output = self.folder / f"{archive}.zarr"
        results = rmtsweep.run(*overrides, output=output, cluster=self.cluster, **settings).load()
        if (results.status != 1).any():
            sys.exit(f"some trials have no result: see rmtsweep show {output}")
        return results

    def data(self, name):
        return {"name": name, "path": self.paths.get(name)}


def table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def percent(values):
    return f"{100 * values.mean():.1f} ± {100 * values.std(ddof=1) / np.sqrt(values.size):.1f}"


def kolmogorov(eigenvalues, c):
    """The largest gap between the two distribution functions, on either side of every jump."""
    values = np.sort(np.where(eigenvalues < 1e-10, 0, eigenvalues))
    above, below = (np.searchsorted(values, values, side) / len(values) for side in ("right", "left"))
    expected = law.cdf(values, c)
    return max(np.abs(above - expected).max(), np.abs(below - expected * (values > 0)).max())


def marchenko_pastur(run):
    results = run("marchenko_pastur", experiment="marchenko_pastur")
    rows, worst = [], 0
    for n in results.n.values[::-1]:
        c, spectra = int(results.p) / n, results.eigenvalues.sel(n=n).values
        distance = max(kolmogorov(spectrum, c) for spectrum in spectra)
        zeros = f"{(spectra < 1e-10).mean():.2f}"
        edges = f"{law.edges(c)[1]:.3f}", f"{spectra[:, 0].mean():.3f}"
        rows.append([n, f"{c:g}", *edges, f"{law.atom(c):.2f}", zeros, f"{distance:.4f}"])
        worst = max(worst, distance)
    table(["n", "c", "upper edge", "largest eigenvalue", "atom", "share of zeros", "Kolmogorov distance"], rows)
    return worst < 0.02


def distance_concentration(run):
    results = run("distance_concentration", experiment="distance_concentration")
    rows = []
    for p in results.p.values:
        one = results.sel(p=p)
        distances = [f"{one[f'distance_{name}'].mean():.3f}" for name in ("spread", "within", "between")]
        rows.append([p, *distances, percent(one.accuracy), percent(one.bayes_accuracy)])
    table(["p", "spread", "within classes", "between classes", "accuracy", "Bayes accuracy"], rows)
    means = results.mean("repeat")
    return (means.distance_spread.diff("p") < 0).all() and (means.accuracy > 0.9).all()


def equivalent(run):
    layouts = {"correlation": {"mean_gap": 0, "trace_gap": 0, "correlation": 0.7}, "gaps": {}}
    models = {"random_features": [name for name in ACTIVATIONS if name != "linear"], "distance_kernel": None}
    rows, worst = {}, 0
    for model, activations in models.items():
        for layout, grid in layouts.items():
            small, large = (
                run(
                    f"equivalent-{model}-{layout}-{n}",
                    experiment="equivalent",
                    model=model,
                    grid=grid | {"n": n, "activation": activations},
                    repeats=repeats,
                    measures=["equivalent"],
                ).equivalent_error.mean("repeat")
                for n, repeats in ((256, 20), (2048, 5))
            )
            for name in activations or [model]:
                before, after = (float(one.sel(activation=name) if activations else one) for one in (small, large))
                rows.setdefault(name, [name]).extend([f"{before:.4f}", f"{after:.4f}", f"{after / before:.2f}"])
                worst = max(worst, after / before)
    header = [f"{layout}, {column}" for layout in layouts for column in ("n = 256", "n = 2048", "ratio")]
    table(["kernel", *header], rows.values())
    return worst <= 0.5


def four_classes(run):
    results = run("four_classes", experiment="four_classes")
    names = sorted(results.activation.values, key=rmtsweep.kernels.sees)
    rows = [[name, rmtsweep.kernels.sees(name), percent(results.accuracy.sel(activation=name))] for name in names]
    table(["σ", "sees", "accuracy"], rows)
    means = results.accuracy.mean("repeat")
    return means.sel(activation="relu") > 0.9 and (means.sel(activation=["linear", "abs"]) < 0.62).all()


def statistics(run):
    rows, holds = [], True
    for name, tolerance in (("mnist", 0.1), ("eeg", 0.02)):
        results = run(f"statistics-{name}", data=run.data(name), measures=["statistics"], repeats=1)
        measured = [results[f"{part}_information"].item() for part in ("mean", "covariance")]
        published = PUBLISHED_STATISTICS[name]
        figures = [published[0], f"{measured[0]:.4g}", published[1], f"{measured[1]:.4g}"]
        rows.append([name, *figures, f"{results.covariance_contrast.item():.4g}"])
        holds &= np.allclose(measured, published, rtol=tolerance, atol=0)
    table(["data", "‖MᵀM‖, published", "measured", "‖ttᵀ + 2S‖, published", "measured", "contrast"], rows)
    return holds


def accuracies(run):
    rows, gaps = [], []
    for data, published in PUBLISHED_ACCURACY.items():
        results = run(f"{data}_table", experiment=f"{data}_table", data=run.data(data), grid={"twin": [False, True]})
        means = 100 * results.accuracy.mean("repeat")
        for name, figures in published.items():
            for n, figure in zip((64, 128), figures, strict=True):
                cell = means.sel(activation=name, n=n).sel(clustering=["kmeans_oracle", "kmeans"])
                measured = cell.transpose("twin", "clustering").values.ravel()
                rows.append([data, name, n, f"{figure:.2f}", *(f"{value:.1f}" for value in measured)])
                gaps.append(abs(measured[0] - figure))
    table(["data", "σ", "n", "published", "labels used", "label-free", "twin, labels used", "twin, label-free"], rows)
    print(f"With the labels used, the gap to the published figure is {np.mean(gaps):.2f} points on average", end=" ")
    print(f"and {max(gaps):.2f} at most.\n")
    return max(gaps) < 4 and np.mean(gaps) < 1.5


def universality(run):
    """No target: how far data is from its twin is the finding."""
    gaps = {"mean_gap": 3, "trace_gap": 2}
    variants = {
        **{noise: ("gmm", gaps | {"noise": noise}) for noise in ("rademacher", "uniform", "student", "sphere")},
        "generator": ("generator", gaps | {"mean_gap": 6}),
        **{name: (name, {}) for name in ("digits", "mnist", "eeg")},
    }
    rows = []
    for name, (data, grid) in variants.items():
        results = run(f"universality-{name}", experiment="universality", data=run.data(data), grid=grid)
        for activation in results.activation.values:
            pair = [results.sel(activation=activation, twin=twin) for twin in (False, True)]
            own, twin = (one.eigenvalues.mean("repeat").values for one in pair)
            spectra = f"{own[0]:.3g}", f"{twin[0]:.3g}", f"{np.abs(own - twin).sum() / twin.sum():.3f}"
            rows.append([name, activation, *(percent(one.accuracy) for one in pair), *spectra])
    table(["data", "σ", "accuracy", "twin", "top eigenvalue", "twin", "distance of spectra"], rows)
    return True


def depth(run):
    """No target: the talk leaves depth open."""
    results = run("depth", experiment="depth")
    widths, rows = [256, np.inf], []
    for name in results.activation.values:
        for width in widths:
            accuracy = results.accuracy.sel(activation=name, width=width)
            rows.append([name, f"{width:g}", *(percent(accuracy.sel(depth=one)) for one in results.depth.values)])
    table(["σ", "width", *(f"depth {one}" for one in results.depth.values)], rows)
    return True


def width(run):
    grid = {"n": 32, "p": 256, "activation": ["relu", "sign", "erf"], "depth": [1, 3], "width": 2 ** np.arange(6, 13)}
    errors = run("width", grid=grid, repeats=20, measures=["width"]).width_error.mean("repeat")
    slopes = {
        name: [
            np.polyfit(np.log(grid["width"]), np.log(errors.sel(activation=name, depth=one)), 1)[0]
            for one in grid["depth"]
        ]
        for name in grid["activation"]
    }
    table(["σ", "depth 1", "depth 3"], [[name, *(f"{one:.3f}" for one in pair)] for name, pair in slopes.items()])
    return all(-0.57 < slope < -0.45 for pair in slopes.values() for slope in pair)


CLAIMS = {
    claim.__name__: claim
    for claim in (
        statistics,
        accuracies,
        marchenko_pastur,
        distance_concentration,
        equivalent,
        four_classes,
        universality,
        depth,
        width,
    )
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claims", nargs="*", metavar="CLAIM", help=f"by default all of: {', '.join(CLAIMS)}")
    parser.add_argument("--mnist", type=Path, help="the folder of MNIST; downloaded if left out")
    parser.add_argument("--eeg", type=Path, help="EEG.mat; downloaded if left out")
    parser.add_argument("--cluster", default="local")
    parser.add_argument("-o", "--output", type=Path, default=Path("results/published"), help="where the archives go")
    options = parser.parse_args(arguments)
    for name in set(options.claims) - CLAIMS.keys():
        parser.error(f"unknown claim {name!r}. Choose from: {', '.join(CLAIMS)}")
    run = Runner(options.output, options.cluster, {"mnist": options.mnist, "eeg": options.eeg})
    missed = []
    for name in options.claims or CLAIMS:
        print(f"## {name}\n", flush=True)
        try:
            if not CLAIMS[name](run):
                missed.append(name)
        except rmtsweep.InputError as error:
            parser.exit(2, f"{error}\n")
    if missed:
        sys.exit(f"missed the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
