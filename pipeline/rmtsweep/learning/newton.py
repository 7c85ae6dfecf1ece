"""Many logistic regressions on the same features at once, by Newton's method with conjugate gradients.

Each row is one problem, so every step of a whole path is two matrix products, and no Hessian is formed.
"""

import numpy as np

from rmtsweep.core.arrays import Array

STEPS, HALVINGS = 200, 40
# A fit has converged once a step moves no score by more than this share of the largest, or by more than rounding.
SETTLED, ROUNDING = 1e-6, 1e-14
# Where the problem is well conditioned, the error after a step is known, and may be this share of the largest score.
LEFT = 1e-7
# At ridge 0, the least curvature at a minimum, as a share of that at the start. With less, it lies at infinity.
FLAT = 1e-9
# Features of more entries than this take most of the time.
LARGE = 2**16
# The start in single precision ends after so many steps, or once one moves no score by this share of the largest.
ROUGH_STEPS, ROUGH_CHANGE = 40, 3e-6


def _pulls(margins: Array) -> Array:
    """Return minus the slope of the loss. SciPy's `expit` takes twice as long."""
    return 1 / (1 + np.exp(np.minimum(margins, 700 if margins.itemsize == 8 else 50)))


def losses(margins: Array) -> Array:
    return np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))


def _gathered(rows: Array, features: Array) -> Array:
    """Return rows·Fᵀ. In single precision, OpenBLAS takes up to half as long for the transpose of that."""
    return np.ascontiguousarray((features @ rows.T).T) if features.dtype == np.float32 else rows @ features.T


def _steps(features: Array, curvatures: Array, penalties: Array, scales: Array, rest: Array, shares: Array) -> Array:
    """Solve (F·diag(curvatures)·Fᵀ + diag(penalties))·step = rest, until the residuals have shrunk to these shares.

    It works in the precision of F. In single precision it gives NaN once an orthogonal F would have been cheaper.
    """
    found, rows, is_single = np.zeros(rest.shape), np.arange(len(rest)), features.dtype == np.float32
    norms, tiny = np.linalg.norm(rest, axis=1, keepdims=True), np.finfo(features.dtype).tiny
    arrays = curvatures, penalties, scales, rest / (norms + np.finfo(float).tiny)
    curvatures, penalties, scales, rest = (one.astype(features.dtype) for one in arrays)
    steps, direction = np.zeros_like(rest), rest / scales
    size = np.vecdot(rest, direction)
    goal = shares**2 * size
    for _ in range(len(features) // 8 if is_single else 20 + 4 * len(features)):
        product = _gathered(direction @ features * curvatures, features) + penalties * direction
        length = ((size > 1e-4 * goal) * size / (np.vecdot(direction, product) + tiny))[:, None]
        steps += length * direction
        rest = rest - length * product
        scaled = rest / scales
        size, before = np.vecdot(rest, scaled), size
        direction, going = scaled + (size / (before + tiny))[:, None] * direction, size > goal
        if not going.any():
            break
        # Leaving out rows takes a dozen copies, which pay only for large features.
        if features.size > LARGE and not going.all():
            found[rows] = steps
            state = rows, steps, direction, rest, size, goal, curvatures, penalties, scales
            rows, steps, direction, rest, size, goal, curvatures, penalties, scales = (one[going] for one in state)
    found[rows] = np.nan if is_single and going.any() else steps
    return found * norms


def _rough_minimum(features: Array, signs: Array, penalties: Array, squares: Array) -> Array:
    """Come near the minimum by nonlinear conjugate gradients in single precision, with half of Newton's products."""
    signs, penalties, squares = (one.astype(np.float32) for one in (signs, penalties, squares))
    found, rows, tiny = np.zeros(penalties.shape), np.arange(len(signs)), np.finfo(np.float32).tiny
    weights, direction, before = np.zeros((3, *penalties.shape), np.float32)
    margins, size = np.zeros_like(signs), np.ones(len(signs), np.float32)
    for _ in range(ROUGH_STEPS):
        pulls = _pulls(margins)
        curvatures, descent = pulls * (1 - pulls), _gathered(signs * pulls, features) - penalties * weights
        scaled = descent / (curvatures.mean(axis=1, keepdims=True) * squares + penalties)
        direction = scaled + np.maximum(np.vecdot(scaled, descent - before) / size, 0)[:, None] * direction
        before, size, moves = descent, np.vecdot(scaled, descent) + tiny, direction @ features * signs
        # Two steps of Newton's method along the direction.
        bend, gain = np.vecdot(penalties * direction, direction) + tiny, np.vecdot(descent, direction)
        length = gain / (np.vecdot(curvatures * moves, moves) + bend)
        further = _pulls(margins + length[:, None] * moves)
        gain += np.vecdot(further - pulls, moves) - length * bend
        length = (length + gain / (np.vecdot(further * (1 - further) * moves, moves) + bend))[:, None]
        weights, margins = weights + length * direction, margins + length * moves
        found[rows] = weights
        going = np.abs(length * moves).max(axis=1) > ROUGH_CHANGE * np.abs(margins).max(axis=1)
        if not going.any():
            break
        state = rows, weights, direction, before, margins, size, signs, penalties
        rows, weights, direction, before, margins, size, signs, penalties = (one[going] for one in state)
    return found


def _is_flat(features: Array, margins: Array) -> bool:
    scaled = features / np.linalg.norm(features, axis=1, keepdims=True) / np.cosh(margins / 2)
    return bool(np.linalg.eigvalsh(scaled @ scaled.T)[0] < FLAT)


def minimise(features: Array, signs: Array, penalties: Array, *, single: bool = False) -> Array:
    """Return the w that minimises Σ log(1 + exp(−signs·wF)) + Σ penalties·w²/2, for each row of the last two arguments.

    It is NaN where there is no minimum, or none was reached. The rows of F should be nearly orthogonal. With
    `single`, a start and the steps are found in single precision and judged in double, and all is NaN as soon as a step
    is slow to find.
    """
    rough = features.astype(np.float32) if single else features
    found, rows = np.full(penalties.shape, np.nan), np.arange(len(signs))
    squares = np.vecdot(features, features) if single else features**2
    weights, margins, shares = np.zeros(penalties.shape), np.zeros(signs.shape), np.full(len(signs), 0.3)
    if single:
        weights, shares = _rough_minimum(rough, signs, penalties, squares), shares / 10
        margins = weights @ features * signs
    objective = losses(margins).sum(axis=1) + np.vecdot(penalties * weights, weights) / 2
    for _ in range(STEPS):
        pulls = _pulls(margins)
        curvatures, descent = pulls * (1 - pulls), (signs * pulls) @ features.T - penalties * weights
        scales = curvatures.mean(axis=1, keepdims=True) * squares if single else curvatures @ squares.T
        steps = _steps(rough, curvatures, penalties, scales + penalties, descent, shares)
        if single and np.isnan(steps).any():
            break
        moves, gains = steps @ features * signs, np.vecdot(steps, descent)
        # The curvature falls as margins grow, so a whole step falls short. The slope at its end says by how much.
        slopes = np.vecdot(_pulls(margins + moves), moves) - np.vecdot(penalties * (weights + steps), steps)
        lengths = 1 / np.clip(1 - slopes / (gains + np.finfo(float).tiny), 0.5, 1)[:, None]
        for _ in range(HALVINGS):
            tried, moved = weights + lengths * steps, margins + lengths * moves
            reached = losses(moved).sum(axis=1) + np.vecdot(penalties * tried, tried) / 2
            is_long = reached > objective * (1 + 1e-12) - 0.01 * lengths[:, 0] * gains
            if not is_long.any():
                break
            lengths[is_long] /= 2
        changes = np.abs(moves).max(axis=1) / (np.abs(moved).max(axis=1) + ROUNDING / SETTLED)
        errors = changes * np.maximum(changes, shares)
        is_free, is_done = penalties.max(axis=1) == 0, errors <= LEFT if single else changes <= SETTLED
        for index in np.flatnonzero(is_done):
            if not (is_free[index] and _is_flat(features, moved[index])):
                found[rows[index]] = tried[index]
        going = np.isfinite(changes) & ~is_done & ~(is_free & (moved > 0).all(axis=1))
        if not going.any():
            break
        rows, signs, penalties, weights, margins = (one[going] for one in (rows, signs, penalties, tried, moved))
        shares = np.maximum(errors[going], LEFT / 3 / errors[going]) if single else changes[going]
        objective, shares = reached[going], np.clip(shares, 1e-3, 0.3)
    return found
