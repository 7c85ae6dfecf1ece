"""One trial of each feature, as a careful researcher would write it: the baselines of `benchmark_breadth`.

Each takes `rng(purpose)`, which gives a generator, and returns the variables that rmtsweep stores. As a script it runs
one loop: python -m scripts.plain_loops NAME LENGTH SIZES_AS_JSON, for a length such as 100 (repeats) or 3s.
"""

import json
import math
import sys
import time
from functools import cache, partial

import numpy as np
import scipy

GAP = 5.0
RIDGE = 0.1
RIDGES = np.geomspace(1e-3, 10, 25).round(6)
PATH = 20
PENALTIES, TIMES = np.geomspace(1e-2, 10, PATH).round(6), np.geomspace(0.1, 100, PATH).round(6)
WEIGHTS = np.linspace(0, 0.95, PATH).round(6)
CORRELATION, SPIKE = 0.5, 4.0
# Above this order ARPACK finds a few eigenvectors faster than LAPACK does.
ITERATE_FROM = 300


@cache
def classes(n, p, k=2, gap=GAP):
    """The labels, and the means on the scale of the noise."""
    means = np.eye(k, p) * gap / np.sqrt(2)
    return np.repeat(np.arange(k), n // k), means - means.mean(axis=0)


def mixture(rng, n, p, k=2, gap=GAP):
    labels, means = classes(n, p, k, gap)
    x = rng.standard_normal((n, p))
    x[:, :k] += means[labels, :k]
    x /= np.sqrt(p)
    return x, labels


def relu_kernel(x):
    return arc_cosine(x, x)


def arc_cosine(x, z):
    norms = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(z, axis=1))
    cosine = np.clip(x @ z.T / norms, -1, 1)
    return norms / (2 * np.pi) * (np.sqrt(1 - cosine * cosine) + cosine * np.arccos(-cosine))


def squared_distances(x):
    squares = x @ x.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return np.maximum(squares, 0, out=squares)


def centred(matrix):
    means = matrix.mean(axis=0)
    matrix -= means
    matrix -= (means - means.mean())[:, None]
    return matrix


def eigenvalues(matrix):
    return {"eigenvalues": np.linalg.eigvalsh(matrix)[::-1]}


def top(matrix, count, vectors=True):
    n = len(matrix)
    if n > ITERATE_FROM:
        return scipy.sparse.linalg.eigsh(matrix, count, which="LA", tol=1e-8, return_eigenvectors=vectors)
    return scipy.linalg.eigh(matrix, subset_by_index=(n - count, n - 1), eigvals_only=not vectors, check_finite=False)


def clustered(matrix, labels, k, em=False):
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    values, vectors = top(matrix, k - 1)
    vectors *= np.sqrt(len(labels))
    found = KMeans(k, n_init=10, random_state=0).fit(vectors)
    clusters = found.labels_
    if em:
        clusters = GaussianMixture(k, means_init=found.cluster_centers_, init_params="random").fit_predict(vectors)
    counts = np.bincount(labels * k + clusters, minlength=k * k).reshape(k, k)
    accuracy = counts[scipy.optimize.linear_sum_assignment(-counts)].sum() / len(labels)
    return {"accuracy": accuracy, "top_eigenvalues": values[::-1]}


def kernel_spectrum(rng, n, p):
    return eigenvalues(centred(relu_kernel(mixture(rng("data"), n, p)[0])))


def kernel_clustering(rng, n, p):
    x, labels = mixture(rng("data"), n, p)
    return clustered(centred(relu_kernel(x)), labels, 2)


def features(rng, x, width, function, depth=1):
    hidden = x.T
    for layer in range(depth):
        hidden = function(rng("weights", layer, len(hidden)).standard_normal((width, len(hidden))) @ hidden)
        hidden /= np.sqrt(width)
    return hidden


def feature_spectrum(hidden):
    hidden -= hidden.mean(axis=1, keepdims=True)
    return eigenvalues(hidden @ hidden.T)


def relu(t):
    return np.maximum(t, 0)


def narrow_features(rng, n, p):
    return feature_spectrum(features(rng, mixture(rng("data"), n, p)[0], n // 2, relu))


def deep_features(rng, n, p):
    return feature_spectrum(features(rng, mixture(rng("data"), n, p)[0], n, np.tanh, depth=3))


@cache
def hermite_rule(degrees):
    nodes, weights = scipy.special.roots_hermitenorm(96)
    weights /= weights.sum()
    degrees = np.array(degrees)[:, None]
    return nodes, weights, scipy.special.eval_hermitenorm(degrees, nodes) / np.sqrt(scipy.special.factorial(degrees))


def numerical_kernel(rng, n, p):
    """Mehler's series for tanh, to the eight digits that rmtsweep keeps."""
    x, _ = mixture(rng("data"), n, p)
    norms, (nodes, weights, hermite) = np.linalg.norm(x, axis=1), hermite_rule((1, 3, 5, 7, 9, 11, 13))
    x /= norms[:, None]
    values, power = np.tanh(np.outer(norms, nodes)), x @ x.T
    square, kernel = power * power, np.zeros((n, n))
    np.fill_diagonal(square, 0)
    largest = square.max()
    for degree, coefficients in enumerate((hermite * weights) @ values.T):
        kernel += np.outer(coefficients, coefficients) * power
        if largest ** (degree + 1.5) < 1e-6:
            break
        power *= square
    np.fill_diagonal(kernel, values**2 @ weights)
    return eigenvalues(centred(kernel))


def ten_classes(rng, n, p):
    x, labels = mixture(rng("data"), n, p, 10, 4 * GAP)
    return clustered(centred(np.exp(-squared_distances(x) / 2)), labels, 10)


def em(rng, n, p):
    x, labels = mixture(rng("data"), n, p, 4, 2 * GAP)
    return clustered(centred(relu_kernel(x)), labels, 4, em=True)


def inner_product(rng, n, p):
    x, _ = mixture(rng("data"), n, p)
    kernel = np.sign(x @ x.T) / np.sqrt(p)
    np.fill_diagonal(kernel, 0)
    return eigenvalues(centred(kernel))


def covariance(rng, n, p, scales=None):
    """The sample covariance of 2n samples in the dimension p = n."""
    x = rng("data").standard_normal((2 * n, n))
    if scales is not None:
        x *= scales
    return x.T @ x / (2 * n)


def sample_covariance(rng, n, p):
    return eigenvalues(covariance(rng, n, p))


def tracy_widom(rng, n, p):
    [largest] = top(covariance(rng, n, p), 1, vectors=False)
    roots = np.sqrt([2 * n - 0.5, n - 0.5])
    return {"scaled_top_eigenvalue": (2 * n * largest - roots.sum() ** 2) / roots.sum() / np.cbrt(np.sum(1 / roots))}


def overlap(rng, n, p):
    _, vectors = top(covariance(rng, n, p, np.r_[np.ones(n - 1), np.sqrt(1 + SPIKE)]), 1)
    return {"overlap": vectors[-1, 0] ** 2}


@cache
def toeplitz_root(p):
    return np.linalg.cholesky(scipy.linalg.toeplitz(CORRELATION ** np.arange(p)))


def correlated(rng, n, p):
    x = rng.standard_normal((n, p))
    x[n // 2 :] = x[n // 2 :] @ toeplitz_root(p).T
    return x


def toeplitz(rng, n, p):
    return eigenvalues(centred(relu_kernel(correlated(rng("data"), n, p) / np.sqrt(p))))


def eigenvectors(rng, n, p):
    x, labels = mixture(rng("data"), n, p)
    _, vectors = top(centred(relu_kernel(x)), 4)
    return {"eigenvector_alignment": ((2 * labels - 1) @ vectors[:, ::-1]) ** 2 / n}


def bayes(rng, n, p):
    x, root = correlated(rng("data"), n, p), toeplitz_root(p)
    white = scipy.linalg.solve_triangular(root, x.T, lower=True, check_finite=False)
    second = np.vecdot(white.T, white.T) + 2 * np.log(root.diagonal()).sum() < np.vecdot(x, x)
    return {"bayes_accuracy": np.mean(second == classes(n, p)[0])}


def distances(rng, n, p):
    squares, half = squared_distances(mixture(rng("data"), n, p)[0]), n // 2
    np.fill_diagonal(squares, 2)
    spread = max(squares.max() - 2, 2 - squares.min())
    np.fill_diagonal(squares, 0)
    within = np.sqrt(squares[:half, :half]).sum() + np.sqrt(squares[half:, half:]).sum()
    return {
        "distance_spread": spread,
        "distance_within": within / (n * (half - 1)),
        "distance_between": np.sqrt(squares[:half, half:]).mean(),
    }


def norm(matrix):
    if len(matrix) > ITERATE_FROM:
        return abs(scipy.sparse.linalg.eigsh(matrix, 1, tol=1e-8, return_eigenvectors=False)[0])
    return np.abs(np.linalg.eigvalsh(matrix)).max()


def equivalent(rng, n, p):
    x, labels = mixture(rng("data"), n, p)
    noise = x - classes(n, p)[1][labels] / np.sqrt(p)
    phi, kernel = np.vecdot(noise, noise) - 1, centred(relu_kernel(x))
    near = x @ x.T / 4 + np.outer(phi, phi / (8 * np.pi))
    near.flat[:: n + 1] += 1 / 4 - 1 / (2 * np.pi)
    near = centred(near)
    error = norm(kernel - near) / top(kernel, 1, vectors=False)[0]
    return {"equivalent_error": error, "equivalent_eigenvalues": np.linalg.eigvalsh(near)[::-1]}


def width(rng, n, p):
    x, _ = mixture(rng("data"), n, p)
    hidden, limit = features(rng, x, n // 2, relu), centred(relu_kernel(x))
    hidden -= hidden.mean(axis=1, keepdims=True)
    return {"width_error": np.linalg.norm(hidden.T @ hidden - limit) / np.linalg.norm(limit)}


def learning(rng, n, p, target=None):
    """The samples and targets for training and for the test."""
    (x, labels), (z, _) = mixture(rng("data"), n, p), mixture(rng("test"), n, p)
    return (x, z, target(x), target(z)) if target else (x, z, 2.0 * labels - 1, 2.0 * labels - 1)


def centred_kernels(x, z):
    kernel, cross = relu_kernel(x), arc_cosine(z, x)
    cross -= kernel.mean(axis=0)
    cross -= cross.mean(axis=1, keepdims=True)
    return centred(kernel), cross


def solved(matrix, right):
    matrix.flat[:: len(matrix) + 1] += RIDGE
    factor = scipy.linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, right, check_finite=False)


def errors(residuals, scores, y_test, prefix=""):
    return {
        f"{prefix}train_error": np.mean(residuals**2, axis=-1),
        f"{prefix}test_error": np.mean((scores - y_test) ** 2, axis=-1),
        f"{prefix}test_accuracy": np.mean(scores * y_test > 0, axis=-1),
    }


def ridge(rng, n, p, target=None):
    x, z, y, y_test = learning(rng, n, p, target)
    kernel, cross = centred_kernels(x, z)
    weights = solved(kernel, y - y.mean())
    return errors(RIDGE * weights, cross @ weights + y.mean(), y_test)


def ridge_on_features(rng, n, p):
    x, z, y, y_test = learning(rng, n, p)
    hidden = features(rng, np.concatenate([x, z]), n // 2, relu)
    hidden -= hidden[:, :n].mean(axis=1, keepdims=True)
    scores = solved(hidden[:, :n] @ hidden[:, :n].T, hidden[:, :n] @ y) @ hidden
    return errors(scores[:n] - y, scores[n:], y_test)


def ridge_path(rng, n, p):
    x, z, y, y_test = learning(rng, n, p)
    kernel, cross = centred_kernels(x, z)
    values, vectors = np.linalg.eigh(kernel)
    weights = y @ vectors / (values + RIDGES[:, None]) @ vectors.T
    return errors(RIDGES[:, None] * weights, weights @ cross.T, y_test)


def logistic(rng, n, p, warm=True, solver="lbfgs"):
    from sklearn.linear_model import LogisticRegression

    x, z, y, y_test = learning(rng, n, p)
    hidden = features(rng, np.concatenate([x, z]), n // 2, relu)
    hidden = (hidden - hidden[:, :n].mean(axis=1, keepdims=True)).T
    model = LogisticRegression(solver=solver, warm_start=warm, tol=1e-8, max_iter=1000)
    fits = (model.set_params(C=1 / penalty).fit(hidden[:n], y).decision_function(hidden) for penalty in PENALTIES[::-1])
    margins = np.array([*fits])[::-1] * np.r_[y, y_test]
    losses = np.logaddexp(0, -margins)
    return {"logistic_train_loss": losses[:, :n].mean(axis=1), "logistic_test_loss": losses[:, n:].mean(axis=1)}


logistic_by_value = partial(logistic, warm=False)


def gradient_flow(rng, n, p, paths=(TIMES,)):
    x, z, y, y_test = learning(rng, n, p)
    kernel, cross = centred_kernels(x, z)
    weights = []
    for times in paths:
        values, vectors = np.linalg.eigh(kernel)
        weights += [*(times[:, None] * scipy.special.exprel(-np.outer(times, values)) * (y @ vectors)) @ vectors.T]
    return errors(weights @ kernel - y, weights @ cross.T, y_test, "flow_")


def gradient_flow_by_value(rng, n, p):
    return gradient_flow(rng, n, p, TIMES[:, None])


def partly_labelled(rng, n, p):
    """The unlabelled samples' block of the centred kernel, the pull of the labelled ones on them, and their targets."""
    x, labels = mixture(rng("data"), n, p)
    order, known, y = rng("labelled").permutation(n), np.zeros(n, bool), 2.0 * labels - 1
    for label in (0, 1):
        known[order[labels[order] == label][: n // 20]] = True
    rows = centred(relu_kernel(x))[~known]
    return rows[:, ~known], rows[:, known] @ y[known], y[~known]


def semi_supervised(rng, n, p):
    block, pull, y = partly_labelled(rng, n, p)
    values, vectors = np.linalg.eigh(block)
    scores = pull @ vectors / (1 - np.outer(WEIGHTS, values / values[-1])) @ vectors.T
    return {"semi_supervised_accuracy": np.mean(scores * y > 0, axis=1)}


def semi_supervised_by_value(rng, n, p):
    block, pull, y = partly_labelled(rng, n, p)
    scores = [np.linalg.solve(np.eye(len(y)) - w / np.linalg.eigvalsh(block)[-1] * block, pull) for w in WEIGHTS]
    return {"semi_supervised_accuracy": np.mean(scores * y > 0, axis=1)}


@cache
def graph(n):
    """A stored block model of 2n nodes, and their labels."""
    labels = np.repeat([0, 1], n)
    edges = np.triu(np.random.default_rng(0).random((2 * n, 2 * n)) < np.where(labels[:, None] == labels, 0.5, 0.1), 1)
    return (edges + edges.T).astype(float), labels


def precomputed(rng, n, p):
    generator = rng("data")
    rows = np.concatenate([start + generator.choice(n, n // 2, replace=False) for start in (0, n)])
    return eigenvalues(graph(n)[0][np.ix_(rows, rows)])


def statistics(rng, n, p):
    """They do not depend on the draw, so a loop over the repeats would compute them once. This has a spectrum too."""
    return kernel_spectrum(rng, n, p) | {"tau": 1, "mean_information": GAP**2 / 2, "d2": 1 / (8 * np.pi)}


def swish(t):
    return t / (1 + np.exp(-t))


def own_activation(rng, n, p):
    return feature_spectrum(features(rng, mixture(rng("data"), n, p)[0], n // 2, swish))


def laplace(s):
    return np.exp(-np.sqrt(s))


def own_profile(rng, n, p):
    squares = squared_distances(mixture(rng("data"), n, p)[0])
    np.fill_diagonal(squares, 0)
    return eigenvalues(centred(laplace(squares)))


def wigner(n, rng):
    entries = rng.standard_normal((n, n))
    return (entries + entries.T) / np.sqrt(2 * n)


def own_matrix(rng, n, p):
    return eigenvalues(wigner(n, rng("matrix")))


def effective_rank(eigenvalues):
    return eigenvalues.sum() ** 2 / (eigenvalues @ eigenvalues)


def own_measure(rng, n, p):
    return {"effective_rank": effective_rank(**kernel_spectrum(rng, n, p))}


def shells(rng, n, p, label):
    x = rng.standard_normal((n, p))
    return x / np.linalg.norm(x, axis=1, keepdims=True) * 1.2**label


def own_source(rng, n, p):
    generator = rng("data")
    return eigenvalues(centred(relu_kernel(np.concatenate([shells(generator, n // 2, p, label) for label in (0, 1)]))))


def power_law(p):
    return 1 / np.sqrt(np.arange(1, p + 1))


def own_covariance(rng, n, p):
    return eigenvalues(covariance(rng, n, p, np.sqrt(power_law(n))))


def wave(x):
    return np.sin(x.sum(axis=1))


def own_target(rng, n, p):
    return {name: value for name, value in ridge(rng, n, p, wave).items() if name.endswith("error")}


own_kernel = ridge


def squashed(latents):
    return np.tanh(latents)


@cache
def standard(generator, p):
    sample = squashed(generator.standard_normal((8192, p)))
    return sample.mean(axis=0), np.sqrt(sample.var(axis=0).sum())


def own_generator(rng, n, p):
    mean, spread = standard(rng("calibration"), p)
    return eigenvalues(centred(relu_kernel((squashed(rng("data").standard_normal((n, p))) - mean) / spread)))


def loop(trial, repeats, sizes):
    generator = np.random.default_rng(0)
    return [trial(lambda *purpose: generator, **sizes) for _ in range(repeats)]


def timed(trial, seconds, sizes):
    """As many repeats as take so many seconds, and their time. The first trial pays for the imports."""
    loop(trial, 1, sizes)
    repeats = 1
    while True:
        began = time.perf_counter()
        loop(trial, repeats, sizes)
        if (spent := time.perf_counter() - began) >= seconds:
            return repeats, spent
        repeats = math.ceil(repeats * min(1.1 * seconds / spent, 4 if spent < 0.1 else math.inf))


if __name__ == "__main__":
    name, length, sizes = sys.argv[1:]
    if length.endswith("s"):
        print(*timed(globals()[name], float(length[:-1]), json.loads(sizes)))
    else:
        loop(globals()[name], int(length), json.loads(sizes))
