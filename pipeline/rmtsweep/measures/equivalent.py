"""The kernel against its asymptotic equivalent (Liao and Couillet, 2018)."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.mixture import Mixture
from rmtsweep.linalg.gram import gram_cost
from rmtsweep.linalg.lanczos import Lanczos
from rmtsweep.linalg.matrices import Whole, iterates, reduction_cost, vectors_cost
from rmtsweep.linalg.operators import Streams
from rmtsweep.linalg.tridiagonal import Reduction
from rmtsweep.measures.measure import Measure, Point, Results, Trials, register
from rmtsweep.models.layers import Expansion, expand


def equivalent_kernel(x: Array, labels: Array, mixture: Mixture, expansion: Expansion) -> Array:
    """Return the equivalent K̃ of the kernel of x, which has shape (n, p), or of each draw in a stack.

    K̃ = d₁XᵀX + UBUᵀ + d₀I, with U = [J/√p, φ] and B = d₂[[ttᵀ, t], [tᵀ, 1]] + 2d₃S. It is close to K only once both
    are centred.
    """
    p, sizes = mixture.p, np.bincount(labels, minlength=mixture.k)
    z = x - mixture.means[labels] / np.sqrt(p)
    u = np.empty((*x.shape[:-1], mixture.k + 1))
    u[..., :-1], u[..., -1] = np.eye(mixture.k)[labels] / np.sqrt(p), np.vecdot(z, z) - mixture.traces[labels] / p
    gaps = np.append(mixture.trace_gaps(sizes), 1)
    b = expansion.d2 * np.outer(gaps, gaps)
    b[:-1, :-1] += 2 * expansion.d3 * mixture.products
    kernel = x @ x.mT
    kernel *= expansion.d1
    kernel += u @ b @ u.mT
    np.einsum("...ii->...i", kernel)[...] += expansion.d0
    return kernel


def _operator_norms(stack: Array, streams: Streams) -> Array:
    """Return the norm of each matrix of a stack that is held as in `triangle`."""
    if not iterates(stack.shape[1], 2):
        reduction = Reduction(stack)
        return np.maximum(reduction.ends(1, 1), -reduction.ends(-1, 1))[:, 0]
    iterations = (Lanczos(matrix, streams(index)) for index, matrix in enumerate(stack))
    return np.array([max(one.largest(1), one.largest(-1)) for one in iterations])


def _compute(trials: Trials) -> Results:
    population, normalize = trials.population, trials.setting["normalize"]
    layers, mixture, n = trials.model.layers(trials.setting), population.mixture, population.n
    if trials.model.is_random(trials.setting):
        raise NotApplicableError(
            "at a finite width the matrix is as random as it is large, so no equivalent is near it"
        )
    expansion = expand(layers, mixture.tau(population.sizes), n, normalize)
    matrices = trials.matrices
    values, vectors, tied = matrices.top(1 + expansion.leads, trials.streams, spectrum=trials.spectrum)
    norms = values[:, -1]
    if not matrices.definite:
        norms = np.maximum(norms, -matrices.bottom(1, trials.streams, spectrum=trials.spectrum)[0][:, 0])
    if (norms <= 0).any():
        raise NotApplicableError("the centred kernel is zero, so its relative error has no meaning")
    if expansion.leads and tied[:, 0].any():
        raise NotApplicableError("the top eigenvalue is repeated, so no nearly constant vector can be taken out")
    divisor = n * expansion.level if normalize == "laplacian" else 1
    stack = equivalent_kernel(trials.draws.x, population.labels, mixture, expansion)
    stack /= divisor
    equivalents = Whole(stack, definite=matrices.definite)
    if expansion.centred:
        equivalents.centre()
    differences = matrices.dense()
    differences -= stack
    eigenvalues = equivalents.spectrum()
    if expansion.leads:
        # The vector that is nearly constant is taken out of the matrix, and takes the place of centring's zero.
        differences -= values[:, :1, None] * vectors[:, 0, :, None] * vectors[:, :1]
        eigenvalues[np.arange(len(norms)), np.abs(eigenvalues).argmin(axis=1)] = n * expansion.level / divisor
        eigenvalues = np.sort(eigenvalues, axis=1)[:, ::-1]
    errors = _operator_norms(differences, trials.streams)
    return {"equivalent_error": errors / norms, "equivalent_eigenvalues": eigenvalues}


def _cost(point: Point) -> Cost:
    n, p = point.population.n, point.population.p
    solving = reduction_cost(n) + vectors_cost(n, 3, spectrum=False)
    return Cost(solving.seconds + gram_cost(n, p).seconds + 2e-8 * n**2, 4.3 * n**2 + 2 * n * p)


EQUIVALENT = Measure(
    name="equivalent",
    summary="distance from the asymptotic equivalent, and that matrix's eigenvalues",
    variables=lambda model: (
        Variable("equivalent_error", "‖P(K − K̃)P‖/‖PKP‖", label="‖P(K − K̃)P‖/‖PKP‖", tolerance=1e-8, floor=1),
        Variable("equivalent_eigenvalues", "eigenvalues of the equivalent, descending", ("eigen_index",)),
    ),
    compute=_compute,
    cost=_cost,
    lengths=lambda point: {"eigen_index": point.population.n},
    needs="kernel",
    position=7,
    version=2,
)
register(EQUIVALENT)
