"""Hold the theory against simulation, and exit 1 if a bound is broken for any reason but finite size.

    python scripts/validate_theory.py [--n 2048] [--draws 20] [--parts closed_form law clustering] [--data FOLDER]

The simulation shares no kernel, eigensolver or k-means with the package: it is tests/reference.py, SciPy and
scikit-learn, in single precision. A case that breaks a bound is run again at 2n and 4n, where its error must fall.
With --data, a folder that holds mnist/ and EEG.mat, it also checks `advise` and tabulates the errors on both.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans

import rmtsweep
from rmtsweep.core.parameters import defaults
from rmtsweep.data.gmm import Gmm
from rmtsweep.measures.measure import Point
from rmtsweep.measures.theory import gap_threshold, predict_clustering
from rmtsweep.models.activations import ACTIVATIONS
from rmtsweep.models.distance_kernel import DistanceKernel
from rmtsweep.models.random_features import RandomFeatures
from rmtsweep.theory.prediction import CentredKernel, SampleCovariance

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import reference

RATIOS = (0.5, 2)
SEE_MEANS = ("linear", "relu", "sign", "distance")
SEE_TRACE = ("relu", "distance")
BOUNDS = {
    "law, ratio 0.5": {"distance": 0.035, "mass": 1e-3},
    "law, ratio 2": {"distance": 0.015, "mass": 1e-3},
    "two classes": {"eigenvalue": 0.03, "alignment": 0.05, "accuracy": 0.025},
    "3 to 1": {"eigenvalue": 0.08, "alignment": 0.05, "accuracy": 0.04},
    "below the threshold": {"eigenvalue": 0.03, "alignment": 0.03},
    "shape alone": {"eigenvalue": 0.03, "accuracy": 0.025},
    "three and four classes": {"accuracy": 0.04},
}


@dataclass(frozen=True)
class Check:
    """One comparison. `times` = (gap, factor) sets that gap to a multiple of its threshold."""

    group: str
    kernel: str
    ratio: float
    times: tuple[str, float] | None = None
    mean_gap: float = 0
    trace_gap: float = 0
    correlation: float = 0
    imbalance: float = 1
    k: int = 2
    embedding: int | str = "auto"

    def __str__(self):
        blank = Check(self.group, "", 0)
        shown = [f"{key}={value}" for key, value in vars(self).items() if value != vars(blank)[key] and key != "times"]
        return " ".join(shown + (["{}={}×threshold".format(*self.times)] if self.times else []))

    def case(self, n):
        if self.times:
            gap, factor = self.times
            plain = replace(self, times=None)
            return replace(plain, **{gap: factor * gap_threshold(plain.case(n), gap, self.embedding)}).case(n)
        source, model = Gmm({}, 0), DistanceKernel({}) if self.kernel == "distance" else RandomFeatures({})
        point = defaults(source.parameters) | {"n": n, "ratio": self.ratio}
        point |= {name: getattr(self, name) for name in ("mean_gap", "trace_gap", "correlation", "imbalance", "k")}
        return Point(source.population(point), model, defaults(model.parameters) | {"activation": self.kernel}, False)


def law_checks():
    for ratio, imbalance, kernel in product(
        RATIOS, (1, 3), ("covariance", "linear", "relu", "sign", "erf", "distance")
    ):
        yield Check(f"law, ratio {ratio}", kernel, ratio, correlation=0.8, imbalance=imbalance)


def gap_checks(group, factors, **shared):
    """Classes that differ in means, in trace and in both, for each kernel that has a finite threshold there."""
    for factor in factors:
        for kernel, trace_gap in product(SEE_MEANS, (3,) if group == "3 to 1" else (0, 3)):
            yield Check(group, kernel, times=("mean_gap", factor), trace_gap=trace_gap, **shared)
        for kernel in SEE_TRACE:
            yield Check(group, kernel, times=("trace_gap", factor), **shared)
    if min(factors) > 1:
        for mean_gap, trace_gap in product((0, 2), (2, 6)):
            yield Check(group, "abs", mean_gap=mean_gap, trace_gap=trace_gap, **shared)


def clustering_checks():
    for ratio in RATIOS:
        for correlation in (0, 0.5):
            yield from gap_checks("two classes", (1.2, 2), ratio=ratio, correlation=correlation)
            yield from gap_checks("below the threshold", (0.79,), ratio=ratio, correlation=correlation)
        yield from gap_checks("3 to 1", (1.5, 2), ratio=ratio, imbalance=3)
        yield Check("shape alone", "abs", ratio, correlation=0.8, embedding=2)
        for k in (3, 4):
            many = {"group": "three and four classes", "ratio": ratio, "k": k}
            for kernel in SEE_MEANS:
                yield Check(kernel=kernel, times=("mean_gap", 1.5), **many)
                yield Check(kernel=kernel, times=("mean_gap", 2), trace_gap=2, correlation=0.5, **many)
            yield Check(kernel="abs", trace_gap=4, **many)


def matrices(cases, seed):
    """The matrix of each case on one draw. Cases of one shape share their noise, and with it the costly product."""
    shapes = defaultdict(list)
    for check in cases:
        shapes[check.ratio, check.k, check.imbalance, check.correlation].append(check)
    for checks in shapes.values():
        population = cases[checks[0]].population
        n, p, k, labels = population.n, population.p, population.k, population.labels
        noise = np.random.default_rng([seed, n, p]).standard_normal((n, p)) / np.sqrt(p)
        for rows, covariance in zip(
            np.split(noise, np.cumsum(population.sizes)), population.mixture.covariances, strict=False
        ):
            replace(covariance, scale=1).colour(rows)
        # The means lie in the first k coordinates.
        head, tail = noise[:, :k], noise[:, k:].astype(np.float32)
        shared = tail @ tail.T
        for check in checks:
            mixture = cases[check].population.mixture
            scales = np.sqrt(mixture.traces / p)[labels, None].astype(np.float32)
            first = (scales * head + mixture.means[labels, :k] / np.sqrt(p)).astype(np.float32)
            gram = shared * scales * scales.T + first @ first.T
            if check.kernel == "covariance":
                yield check, gram * (p / n)
            elif check.kernel == "distance":
                yield check, reference.centre(np.exp(gram - np.diag(gram) / 2 - np.diag(gram)[:, None] / 2))
            else:
                yield check, reference.centre(reference.kernel(check.kernel, gram))


def law_errors(checks, n, draws):
    cases = {check: check.case(n) for check in checks}
    laws, distances = {}, defaultdict(list)
    for check, case in cases.items():
        mixture, sizes = case.population.mixture, case.population.sizes
        if check.kernel == "covariance":
            laws[check] = SampleCovariance(mixture, sizes).law
        else:
            laws[check] = CentredKernel(mixture, sizes, case.model.coefficients(mixture.tau(sizes), case.setting)).law
    for seed in range(draws):
        for check, matrix in matrices(cases, seed):
            values = linalg.eigvalsh(matrix, overwrite_a=True, check_finite=False)
            if check.kernel == "covariance":
                # XXᵀ has the eigenvalues of XᵀX, give or take zeros.
                p = cases[check].population.p
                values = np.append(np.zeros(p), values)[-p:]
            distances[check].append(laws[check].distance(values) / laws[check].standard_deviation)
    return {check: {"distance": np.mean(distances[check]), "mass": laws[check].mass - 1} for check in checks}


def measure_clustering(cases, dimensions, draws):
    """The means over the draws of the top eigenvalues, their alignment and the accuracy."""
    measured = defaultdict(list)
    for seed in range(draws):
        for check, matrix in matrices(cases, seed):
            labels = cases[check].population.labels
            values, vectors = eigsh(matrix, dimensions[check], which="LA", tol=1e-5, ncv=32, rng=seed)
            vectors = vectors[:, ::-1].astype(float)
            alignment = sum(np.sum(labels == a) * vectors[labels == a].mean(axis=0) ** 2 for a in range(check.k))
            clusters = KMeans(check.k, n_init=10, tol=0, random_state=seed).fit_predict(vectors)
            measured[check].append((values[::-1], alignment, reference.accuracy(labels, clusters)))
    return {check: [np.mean(column, axis=0) for column in zip(*rows, strict=True)] for check, rows in measured.items()}


def clustering_errors(checks, n, draws):
    cases = {check: check.case(n) for check in checks}
    predicted = {check: list(predict_clustering(cases[check], check.embedding, "kmeans").values()) for check in checks}
    measured = measure_clustering(cases, {check: len(predicted[check][0]) for check in checks}, draws)
    errors = {}
    for check in checks:
        (values, alignment, accuracy), seen = predicted[check], measured[check]
        errors[check] = {
            "eigenvalue": max(seen[0] / values - 1, key=abs),
            "alignment": max(seen[1] - alignment, key=abs),
            "accuracy": seen[2] - accuracy,
        }
    return errors


def closed_form_error():
    """The largest difference from the two-class closed form, on both sides of the threshold."""
    worst = 0
    for ratio, factor in product((0.125, 0.5, 1, 2, 8), (0, 0.5, 0.99, 0.9999, 1.0001, 1.01, 1.2, 2, 5)):
        gap = factor * 2 * ratio**0.25
        predicted = predict_clustering(Check("", "linear", ratio, mean_gap=gap).case(2048), 1, "kmeans")
        worst = max(worst, np.abs(np.hstack(list(predicted.values())) - reference.two_class_limits(gap, ratio)).max())
    return worst


def broken(check, errors):
    return [name for name, bound in BOUNDS[check.group].items() if not abs(errors[name]) <= bound]


def report(find_errors, checks, n, draws):
    """Print each error (measured less predicted) and the worst of each group; return whether all is well."""
    errors = find_errors(checks, n, draws)
    for check, row in errors.items():
        figures = " ".join(f"{name} {row[name]:+.4f}" for name in BOUNDS[check.group])
        print(f"{'MISS' if broken(check, row) else 'ok  '} {figures}  {check.group}: {check}")
    for group in dict.fromkeys(check.group for check in checks):
        rows = [row for check, row in errors.items() if check.group == group]
        for name, bound in BOUNDS[group].items():
            sizes = np.abs([row[name] for row in rows])
            print(f"{group}, {name}: worst {sizes.max():.2g}, {np.sum(sizes <= bound)} of {len(rows)} within {bound}")
    sys.stdout.flush()
    missed = [check for check in checks if broken(check, errors[check])]
    ladder = [errors, find_errors(missed, 2 * n, draws), find_errors(missed, 4 * n, draws)]
    well = True
    for check in missed:
        for name in broken(check, errors[check]):
            small, middle, large = (step[check][name] for step in ladder)
            falls = abs(large) < abs(middle) < abs(small)
            well &= falls
            trend = f"{small:+.4f}, {middle:+.4f}, {large:+.4f} at n = {n}, {2 * n}, {4 * n}"
            print(f"{'falls' if falls else 'STAYS'} {name} {trend}  {check.group}: {check}", flush=True)
    return well


def real_data(name, path, sees, draws):
    """Print the advice, and prediction beside measurement; return whether the first choice sees what it should."""
    words = [f"data={name}", f"data.path={path}"]
    advice = rmtsweep.advise(*words)
    print(f"\n{name}\n{advice}\n")
    grid = {"n": 256, "activation": ["linear", "sign", "relu", "abs"], "embedding": [1, 2]}
    settings = {"grid": grid, "repeats": draws, "measures": ["clustering", "theory"], "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        found = rmtsweep.run(*words, "cluster=serial", output=f"{folder}/a.zarr", **settings).load()
    print("| data | activation | top eigenvalue | its alignment | accuracy, one vector | accuracy, two |")
    for activation in grid["activation"]:
        one, two = (found.sel(activation=activation, embedding=size).isel(embedding_index=0) for size in (1, 2))
        columns = (
            (one, "top_eigenvalues", 1, 1),
            (one, "alignment", 1, 2),
            (one, "accuracy", 100, 1),
            (two, "accuracy", 100, 1),
        )
        cells = [
            " / ".join(f"{unit * point[kind + variable].mean().item():.{digits}f}" for kind in ("predicted_", ""))
            for point, variable, unit, digits in columns
        ]
        print("|", " | ".join([name, activation, *cells]), "|")
    first = advice.partition("grid.activation=")[2].split()[0]
    return ACTIVATIONS[first].sees(1, {}) in (sees, "both")


def main():
    parts = ("closed_form", "law", "clustering")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--n", type=int, default=2048)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    well = True
    if "closed_form" in args.parts:
        error = closed_form_error()
        print(f"two-class closed form: worst difference {error:.2g}, bound 0.001")
        well &= error < 1e-3
    if "law" in args.parts:
        well &= report(law_errors, list(law_checks()), args.n, args.draws)
    if "clustering" in args.parts:
        well &= report(clustering_errors, list(clustering_checks()), args.n, args.draws)
    if args.data:
        well &= real_data("mnist", args.data / "mnist", "means", args.draws)
        well &= real_data("eeg", args.data / "EEG.mat", "covariances", args.draws)
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
