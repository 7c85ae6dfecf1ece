"""Time and error of the numerical kernel, beside the plain closed form for relu.

    OPENBLAS_NUM_THREADS=1 python -m scripts.benchmark_numerical_kernel

A time is CPU time for the whole matrix, by strips of its lower triangle, construction and mirroring included.
"""

import time

import numpy as np
from scipy import special

from rmtsweep.models.numerical import NumericalKernel
from tests import reference

STRIP = 64
FUNCTIONS = reference.ACTIVATIONS | {"tanh": np.tanh, "gelu": lambda t: t * special.ndtr(t)}
SHOWN = ["relu", "sign", "erf", "tanh", "gelu"]


def numerical(function, gram):
    kernel, result = NumericalKernel(function, np.diag(gram)), np.empty_like(gram)
    for start in range(0, len(gram), STRIP):
        stop = min(start + STRIP, len(gram))
        rows, columns = slice(start, stop), slice(0, stop)
        block = kernel.block(gram[rows, columns], rows, columns)
        result[rows, columns], result[columns, rows] = block, block.T
    return result


def best_time(function, *arguments):
    """The shortest of the runs that fit in a third of a second, and of two at least."""
    times = []
    while len(times) < 2 or sum(times) < 0.3:
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def cases():
    """(label, Gram matrix, activations) for each row of the table."""
    rng = np.random.default_rng(0)
    for n in (64, 128, 256, 1024, 2048):
        x = rng.standard_normal((512, n)) / np.sqrt(512)
        yield f"Gaussian, p = 512, n = {n}", x.T @ x, list(FUNCTIONS)
    x = x[:, :256]
    twice = np.hstack([x[:, :128], x[:, :128]])
    yield "every sample twice, n = 256", twice.T @ twice, SHOWN
    spread = rng.standard_normal((4, 256)) * np.geomspace(0.1, 2, 256)
    yield "p = 4, norms over two decades, n = 256", spread.T @ spread, SHOWN
    yield "cosines near 0.95, norms near 10, n = 256", 95 + 5 * x.T @ x, SHOWN
    yield "cosines near 0.999, norms near 10, n = 64", 99.9 + 0.1 * x[:, :64].T @ x[:, :64], SHOWN


def main():
    print("| data | closed relu, ms |", " | ".join(SHOWN), "| slowest | largest error |")
    print("|---" * (len(SHOWN) + 4) + "|")
    for label, gram, names in cases():
        times = {name: 1e3 * best_time(numerical, FUNCTIONS[name], gram) for name in names}
        baseline = 1e3 * best_time(reference.kernel, "relu", gram)
        errors = []
        for name in set(names) & set(reference.ACTIVATIONS):
            expected = reference.kernel(name, gram)
            root = np.sqrt(np.diag(expected))
            errors.append(np.abs((numerical(FUNCTIONS[name], gram) - expected) / np.outer(root, root)).max())
        cells = [f"{value:.2f}" if value < 10 else f"{value:.0f}" for value in (baseline, *map(times.get, SHOWN))]
        print(f"| {label} |", " | ".join(cells), f"| {max(times.values()) / baseline:.1f}× | {max(errors):.0e} |")


if __name__ == "__main__":
    main()
