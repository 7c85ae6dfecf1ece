"""The method written the plain way: the oracle for tests and the baseline for benchmarks.

As a module it gives slow, obviously right versions of the kernels, the coefficients and the laws.
As a script it runs a benchmark workload as a careful researcher would without this project:
one function per trial (NumPy, SciPy, scikit-learn), joblib over the cores, one Zarr write at the end.

    python -m tests.reference {small,spectra,large,big_spectra,ridge} OUT.zarr [--workers 2] [--fraction 1]

Needs numpy and scipy; the script also needs scikit-learn, joblib, xarray and zarr.
Samples are columns here: X has shape (p, n).
"""

import argparse
import itertools

import numpy as np
from scipy import integrate, linalg, optimize, special, stats
from scipy.sparse.linalg import eigsh

ACTIVATIONS = {
    "linear": lambda t: t,
    "relu": lambda t: np.maximum(t, 0),
    "abs": np.abs,
    "leaky_relu": lambda t: np.where(t > 0, t, 0.1 * t),
    "step": lambda t: (t > 0) * 1.0,
    "sign": np.sign,
    "quadratic": lambda t: t * t + t + 1,
    "cos": np.cos,
    "sin": np.sin,
    "erf": special.erf,
    "gauss": lambda t: np.exp(-t * t / 2),
}
EIGHT = ["linear", "step", "sign", "sin", "abs", "cos", "gauss", "relu"]

# Two balanced Gaussian classes with identity covariance, mean_gap apart.
WORKLOADS = {
    "small": {
        "n": [64, 128],
        "p": 256,
        "mean_gap": [2, 4, 6, 8],
        "activation": EIGHT,
        "width": 32,
        "repeats": 400,
        "spectrum": True,
    },
    "spectra": {
        "n": [512, 1024],
        "p": 512,
        "mean_gap": [2, 4],
        "activation": EIGHT,
        "width": np.inf,
        "repeats": 20,
        "spectrum": True,
    },
    "large": {
        "n": [4096],
        "p": 1024,
        "mean_gap": [3],
        "activation": EIGHT,
        "width": np.inf,
        "repeats": 8,
        "spectrum": False,
    },
    "big_spectra": {
        "n": [4096],
        "p": 1024,
        "mean_gap": [3],
        "activation": ["relu", "sign"],
        "width": np.inf,
        "repeats": 4,
        "spectrum": True,
    },
}
# The same classes, learnt from their labels. Each trial solves for every ridge.
RIDGE = {
    "n": 512,
    "n_test": 512,
    "p": 256,
    "mean_gap": 3,
    "activation": ["relu", "erf"],
    "repeats": 40,
    "width": [64, 128, 256, 384, 512, 640, 1024, 2048],
    "ridge": np.geomspace(1e-4, 1e2, 25),
}


def kernel(activation, gram):
    """E_w[s(w.x_i) s(w.x_j)] for w ~ N(0, I), from the Gram matrix.

    For non-zero samples of moderate norm; good to about 1e-8 where columns coincide.
    """
    d = np.diag(gram)
    if activation == "linear":
        return gram
    if activation in ("cos", "sin"):
        e = np.exp(-d / 2)
        return np.outer(e, e) * (np.cosh(gram) if activation == "cos" else np.sinh(gram))
    if activation == "gauss":
        return 1 / np.sqrt(np.outer(1 + d, 1 + d) - gram**2)
    if activation == "erf":
        return 2 / np.pi * np.arcsin(2 * gram / np.sqrt(np.outer(1 + 2 * d, 1 + 2 * d)))
    if activation == "quadratic":
        return 2 * gram**2 + np.outer(d, d) + gram + d[:, None] + d[None] + 1
    norms = np.sqrt(np.outer(d, d))
    cosine = np.clip(gram / norms, -1, 1)
    if activation == "sign":
        return 2 / np.pi * np.arcsin(cosine)
    if activation == "step":
        return 0.5 - np.arccos(cosine) / (2 * np.pi)
    # a max(t, 0) + b max(-t, 0)
    a, b = {"relu": (1, 0), "abs": (1, 1), "leaky_relu": (1, -0.1)}[activation]
    bend = np.sqrt(1 - cosine**2) - cosine * np.arccos(cosine)
    return (a * a + b * b) / 2 * gram + (a + b) ** 2 / (2 * np.pi) * norms * bend


def centre(matrix):
    """P M P with P = I - 11'/n."""
    mean = matrix.mean(0)
    return matrix - mean[None] - mean[:, None] + mean.mean()


def coefficients(function, tau):
    """(d0, d1, d2) of any activation, by adaptive quadrature split at zero."""

    def expect(h):
        halves = ((-12, 0), (0, 12))
        return sum(integrate.quad(lambda x: h(x) * stats.norm.pdf(x), a, b, epsabs=1e-13)[0] for a, b in halves)

    root = np.sqrt(tau)
    mean = expect(lambda x: function(root * x))
    slope = expect(lambda x: x * function(root * x)) / root
    curvature = expect(lambda x: (x * x - 1) * function(root * x)) / tau
    return expect(lambda x: function(root * x) ** 2) - mean**2 - tau * slope**2, slope**2, curvature**2 / 4


def marchenko_pastur_cdf(x, c):
    """Distribution function of the law for c = p/n, with its atom of max(0, 1 - 1/c) at zero."""
    a, b = (1 - np.sqrt(c)) ** 2, (1 + np.sqrt(c)) ** 2
    bulk = 0.0
    if x > a:
        bulk = integrate.quad(lambda t: np.sqrt(max((t - a) * (b - t), 0)) / (2 * np.pi * c * t), a, min(x, b))[0]
    return (x >= 0) * max(0, 1 - 1 / c) + bulk


def two_class_limits(mean_gap, c):
    """(top eigenvalue, alignment, accuracy) of the centred linear kernel: two balanced classes, identity covariance."""
    m = (mean_gap / 2) ** 2
    if m * m <= c:
        return (1 + 1 / np.sqrt(c)) ** 2, 0.0, 0.5
    alignment = (m * m - c) / (m * (m + 1))
    return (1 + m) * (m + c) / (m * c), alignment, stats.norm.cdf(np.sqrt(alignment / (1 - alignment)))


def ridge_scores(train, cross, targets, ridge, *, intercept):
    """Scores at the rows of `cross`, the kernel between new and training samples. With an intercept, the LS-SVM's."""
    n = len(train)
    if not intercept:
        return cross @ np.linalg.solve(train + ridge * np.eye(n), targets)
    bordered = np.block([[train + ridge * np.eye(n), np.ones((n, 1))], [np.ones((1, n)), np.zeros((1, 1))]])
    solution = np.linalg.solve(bordered, np.append(targets, 0))
    return cross @ solution[:n] + solution[n]


def learning_curve(eigenvalues, powers, n, width, ridge, *, tail=0.0, unlearnt=0.0):
    """(train, test) mean squared error of ridge regression, for ridge > 0.

    `eigenvalues` are those of the kernel's operator, and `powers` the target's squared coefficients on its
    eigenfunctions. `tail` is the sum of further, negligible eigenvalues; `unlearnt` the noise and the power there.
    """

    def first(kappa):
        return np.sum(eigenvalues / (eigenvalues + kappa)) + tail / kappa

    def balance(log_kappa):
        kappa = np.exp(log_kappa)
        return kappa * max(n - first(kappa), 0) * max(1 - first(kappa) / width, 0) - ridge

    kappa = np.exp(optimize.brentq(balance, -60, 30))
    left = kappa / (eigenvalues + kappa)
    df1, df2 = first(kappa), np.sum((1 - left) ** 2)
    share = 1 / (1 + (df1 - df2) / (width - df1))
    bias = share * (powers @ left**2) + (1 - share) * (powers @ left) + unlearnt
    test = bias / (1 - (share * df2 + (1 - share) * df1) / n)
    return test * (1 - df1 / n) ** 2, test


def _sums(kappa, eigenvalues, powers, width, tail):
    """(df1, the filter's second moment, sum b^2 e, sum b^2 e^2), the second and last with the width's variance."""
    left = kappa / (eigenvalues + kappa)
    df1, df2 = np.sum(1 - left) + tail / kappa, np.sum((1 - left) ** 2)
    share = 1 / (1 + (df1 - df2) / (width - df1))
    missed = powers @ left
    return df1, share * df2 + (1 - share) * df1, missed, share * (powers @ left**2) + (1 - share) * missed


def flow_scores(train, cross, targets, time):
    """Scores at the rows of `cross` after gradient flow from zero on half the summed squared error."""
    values, vectors = np.linalg.eigh(train)
    return cross @ vectors @ (time * special.exprel(-time * values) * (vectors.T @ targets))


def flow_curve(eigenvalues, powers, n, width, time, *, tail=0.0, unlearnt=0.0):
    """(train, test) mean squared error of gradient flow, by inverse Laplace transforms of ridge regression's."""

    def contour(count, time):
        angle = (np.arange(count) + 0.5) * 2 * np.pi / count - np.pi
        node = count / time * (0.5017 * angle / np.tan(0.6407 * angle) - 0.6122 + 0.2645j * angle)
        slope = 0.5017 * (1 / np.tan(0.6407 * angle) - 0.6407 * angle / np.sin(0.6407 * angle) ** 2) + 0.2645j
        # Newton's method follows kappa from far above the real axis, where it is ridge / n.
        far = 1j * np.sign(angle) * 100 * (n * (eigenvalues.sum() + tail) + np.abs(node))
        kappa = far / n
        for shrink in [*np.geomspace(1, 1e-14, 120), 0, 0, 0]:
            for _ in range(3):
                ratio = eigenvalues / (eigenvalues + kappa[:, None])
                df1 = ratio.sum(1) + tail / kappa
                rate = (ratio * (1 - ratio)).sum(1) + tail / kappa
                a, b = n - df1, 1 - df1 / width
                kappa = kappa - (kappa * a * b - node - far * shrink) / (a * b + rate * (b + a / width))
        missed = kappa * (powers / (eigenvalues + kappa[:, None])).sum(1) + unlearnt
        return node, np.exp(node * time) * slope / (1j * time), kappa * b, missed

    (s, u, nu, missed), (z, v, mu, lost) = contour(20, time), contour(28, time)
    both = n * (np.outer(missed, mu) - np.outer(nu, lost)) / (z - s[:, None])
    _, w, nu2, missed2 = contour(24, 2 * time)
    return (w @ (missed2 / nu2)).real / n, ((u / s) @ both @ (v / z)).real


def given_the_data(train, cross, test_diagonal, targets, wanted, width, ridge):
    """(train error, test error, test accuracy) at a finite width, from the expected kernel of these very samples."""
    values, vectors = np.linalg.eigh(train)
    values = np.maximum(values, 0)

    def balance(log):
        return np.exp(log) * (1 - np.sum(values / (values + np.exp(log))) / width) - ridge

    effective = np.exp(optimize.brentq(balance, np.log(ridge) - 1, np.log(ridge + values.sum()) + 1))
    y, rows, inverse = vectors.T @ targets, cross @ vectors, 1 / (values + effective)
    spread = np.sum(values * (y * inverse) ** 2) / (width - np.sum((values * inverse) ** 2))
    means = rows @ (inverse * y)
    variances = spread * (test_diagonal - rows**2 @ (inverse + effective * inverse**2))
    fitted = effective**2 * (np.sum((y * inverse) ** 2) + spread * np.sum(values * inverse**2)) / len(y)
    right = stats.norm.cdf(np.sign(wanted) * means / np.sqrt(variances))
    return fitted, np.mean((means - wanted) ** 2 + variances), right.mean()


def logistic_limits(eigenvalues, powers, n, width, ridge, *, tail=0.0):
    """(train loss, test loss, test accuracy) of logistic regression on two balanced classes with one covariance.

    `eigenvalues` are those of that covariance in feature space, and `powers` the squared coordinates of half the
    difference between the means, each over its eigenvalue.
    """
    nodes, weights = special.roots_hermitenorm(101)
    weights, mean, variance, freedom = weights / weights.sum(), 0.0, 1.0, 1.0
    for _ in range(20000):
        margin = mean + np.sqrt(variance) * nodes
        low, high = margin, margin + freedom
        for _ in range(60):
            fitted = (low + high) / 2
            above = fitted - freedom * special.expit(-fitted) > margin
            low, high = np.where(above, low, fitted), np.where(above, fitted, high)
        pull = special.expit(-fitted)
        bend = n * weights @ (pull * (1 - pull) / (1 + freedom * pull * (1 - pull)))

        def balance(log, bend=bend):
            kappa = np.exp(log)
            return kappa * (1 - (np.sum(eigenvalues / (eigenvalues + kappa)) + tail / kappa) / width) - ridge / bend

        df1, df2, missed, missed2 = _sums(np.exp(optimize.brentq(balance, -60, 30)), eigenvalues, powers, width, tail)
        gain, total = n * (weights @ pull) / bend, powers.sum()
        second = gain**2 * (total - 2 * missed + missed2) + n * (weights @ pull**2) * df2 / bend**2
        old, new = np.array([mean, variance, freedom]), np.array([gain * (total - missed), second, df1 / bend])
        if np.allclose(old, new, rtol=1e-7, atol=1e-10):
            return (
                weights @ np.logaddexp(0, -fitted),
                weights @ np.logaddexp(0, -margin),
                stats.norm.cdf(mean / np.sqrt(variance)),
            )
        mean, variance, freedom = old + 0.2 * (new - old) / max(1, (np.abs(new - old) / (1 + np.abs(old))).max())
    raise RuntimeError("the fixed point did not converge")


def semi_supervised_scores(centred, known, targets, weight):
    """Scores of the samples that are not `known`, by centred regularisation. `weight` is from 0 to below 1."""
    block, pull = centred[~known][:, ~known], centred[~known][:, known] @ (targets - targets.mean())
    return np.linalg.solve(np.eye(len(block)) - weight / np.linalg.eigvalsh(block)[-1] * block, pull)


def semi_supervised_limit(eigenvalues, powers, labelled, unlabelled, alpha, *, tail=0.0):
    """Its accuracy at infinite width, for classes as in `logistic_limits`; alpha is the top eigenvalue / weight."""
    freedom = 0.0
    for _ in range(20000):
        inverse = 1 / (alpha - unlabelled / (1 - freedom) * eigenvalues)
        freedom = eigenvalues @ inverse + tail / alpha
    signal, spread, noise = (
        powers @ (eigenvalues * inverse),
        powers @ (eigenvalues * inverse) ** 2,
        np.sum((eigenvalues * inverse) ** 2),
    )
    mean = labelled * signal / (1 - unlabelled * signal / (1 - freedom))
    echo = unlabelled * noise / (1 - freedom) ** 2
    return stats.norm.cdf(mean / np.sqrt((mean**2 * (spread / signal**2 + echo) + labelled * noise) / (1 - echo)))


def accuracy(labels, clusters):
    """Share of samples placed right under the best matching of clusters to classes."""
    counts = np.zeros((labels.max() + 1, clusters.max() + 1))
    np.add.at(counts, (labels, clusters), 1)
    return counts[optimize.linear_sum_assignment(-counts)].sum() / len(labels)


def trial(n, mean_gap, activation, repeat, *, p, width, spectrum):
    """One draw, its centred matrix, its eigenvalues and k-means on the top two eigenvectors."""
    from sklearn.cluster import KMeans

    rng = np.random.default_rng([n, int(mean_gap), repeat])
    labels = np.repeat([0, 1], n // 2)
    x = rng.standard_normal((p, n))
    x[0] += (labels - 0.5) * mean_gap
    x /= np.sqrt(p)
    if np.isfinite(width):
        features = ACTIVATIONS[activation](rng.standard_normal((width, p)) @ x)
        matrix = centre(features.T @ features / width)
    else:
        matrix = centre(kernel(activation, x.T @ x))
    values, vectors = np.linalg.eigh(matrix) if spectrum else eigsh(matrix, 2, which="LA", tol=1e-8)
    clusters = KMeans(2, n_init=10, random_state=repeat).fit_predict(vectors[:, -2:])
    return accuracy(labels, clusters), values[::-1]


def ridge_trial(activation, width, repeat, *, n, n_test, p, mean_gap, ridge):
    """The test error and accuracy at each ridge, solved on the smaller side."""
    rng = np.random.default_rng([width, repeat])
    targets = np.concatenate([np.repeat([-1.0, 1.0], size // 2) for size in (n, n_test)])
    x = rng.standard_normal((p, n + n_test))
    x[0] += targets * mean_gap / 2
    features = ACTIVATIONS[activation](rng.standard_normal((width, p)) @ x / np.sqrt(p)) / np.sqrt(width)
    features -= features[:, :n].mean(1, keepdims=True)
    train, test, y = features[:, :n], features[:, n:], targets[:n]
    square, right = (train @ train.T, train @ y) if width < n else (train.T @ train, y)
    results = []
    for value in ridge:
        solution = linalg.solve(square + value * np.eye(len(square)), right, assume_a="pos")
        scores = (solution if width < n else train @ solution) @ test
        results.append((np.mean((scores - targets[n:]) ** 2), np.mean(np.sign(scores) == targets[n:])))
    return results


def ridge_workload(output, workers, fraction):
    import xarray as xr
    from joblib import Parallel, delayed

    axes = {name: RIDGE[name] for name in ("activation", "width")}
    axes["repeat"] = list(range(max(1, round(RIDGE["repeats"] * fraction))))
    fixed = {name: RIDGE[name] for name in ("n", "n_test", "p", "mean_gap", "ridge")}
    results = Parallel(workers)(delayed(ridge_trial)(*point, **fixed) for point in itertools.product(*axes.values()))
    axes |= {"activation": np.array(axes["activation"], dtype=object), "ridge": RIDGE["ridge"]}
    results = np.reshape(results, [*map(len, axes.values()), 2])
    variables = {"test_error": (list(axes), results[..., 0]), "test_accuracy": (list(axes), results[..., 1])}
    xr.Dataset(variables, axes).to_zarr(output, mode="w", consolidated=False)


def main():
    import xarray as xr
    from joblib import Parallel, delayed

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=[*WORKLOADS, "ridge"])
    parser.add_argument("output")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--fraction", type=float, default=1, help="share of the repeats to run")
    args = parser.parse_args()
    if args.workload == "ridge":
        ridge_workload(args.output, args.workers, args.fraction)
        return
    work = WORKLOADS[args.workload]
    axes = {name: work[name] for name in ("n", "mean_gap", "activation")}
    axes["repeat"] = list(range(max(1, round(work["repeats"] * args.fraction))))
    fixed = {name: work[name] for name in ("p", "width", "spectrum")}
    results = Parallel(args.workers)(delayed(trial)(*point, **fixed) for point in itertools.product(*axes.values()))
    shape = [len(values) for values in axes.values()]
    eigenvalues = np.full((len(results), max(len(values) for _, values in results)), np.nan)
    for row, (_, values) in zip(eigenvalues, results, strict=True):
        row[: len(values)] = values
    variables = {
        "accuracy": (list(axes), np.reshape([score for score, _ in results], shape)),
        "eigenvalues": ([*axes, "index"], eigenvalues.reshape(*shape, -1)),
    }
    axes["activation"] = np.array(axes["activation"], dtype=object)
    xr.Dataset(variables, axes).to_zarr(args.output, mode="w", consolidated=False)


if __name__ == "__main__":
    main()
