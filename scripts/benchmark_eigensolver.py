"""Our Lanczos iteration against SciPy's eigsh, for the top two pairs to the same tolerance, on one core.

python -m scripts.benchmark_eigensolver
"""

import time

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from rmtsweep import kernels
from rmtsweep.linalg import lanczos, triangle
from rmtsweep.linalg.matrices import Whole
from rmtsweep.trial.worker import one_blas_thread
from tests import reference


def ours(matrix):
    return Whole(matrix[None]).top(2, np.random.default_rng, spectrum=False)[0][0]


def arpack(matrix):
    """It is given the same product as ours, which reads one triangle."""
    product = LinearOperator(matrix.shape, triangle.multiplier(matrix), dtype=float)
    return eigsh(product, 2, which="LA", tol=lanczos.TOLERANCE, rng=0)[0][::-1]


def seconds(solver, matrix):
    times = []
    for _ in range(3):
        began = time.perf_counter()
        solver(matrix)
        times.append(time.perf_counter() - began)
    return min(times)


def speed(n, rng):
    x = rng.standard_normal((n, n // 4))
    x[:, 0] += np.repeat([-1.5, 1.5], n // 2)
    matrices = [reference.centre(kernels.expected_kernel(x / np.sqrt(n // 4), one)) for one in ("relu", "abs", "sin")]
    mine, theirs = (sum(seconds(solver, matrix) for matrix in matrices) / 3 for solver in (ours, arpack))
    print(f"n = {n}: ours {1e3 * mine:.0f} ms, eigsh {1e3 * theirs:.0f} ms ({theirs / mine:.2f})")


def repeated(rng, count=40, n=600):
    misses = {ours: 0, arpack: 0}
    for _ in range(count):
        basis, top = np.linalg.qr(rng.standard_normal((n, n)))[0], rng.uniform(1, 1.2)
        matrix = basis * np.r_[top, top, rng.random(n - 2)] @ basis.T
        for solver in misses:
            misses[solver] += not np.allclose(solver(matrix), top, rtol=1e-8)
    print(f"a double top eigenvalue, in {count} matrices: ours misses {misses[ours]}, eigsh {misses[arpack]}")


if __name__ == "__main__":
    with one_blas_thread():
        for size in (1024, 2048, 4096):
            speed(size, np.random.default_rng(0))
        repeated(np.random.default_rng(0))
