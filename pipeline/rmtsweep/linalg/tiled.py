"""Products and Cholesky factors in tiles, which idle cores share. Symmetric matrices are held as in `triangle`.

The tiles follow from the sizes alone, and each is written by one call, so the number of threads moves no bit.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.linalg import device
from rmtsweep.linalg.lapack import Each, call, call_each, call_like, precision, window
from rmtsweep.linalg.threads import for_each

TILE = 256
# Up to this order a matrix is one tile, which BLAS multiplies up to a tenth faster.
UNTILED = 1536
# Up to this order NumPy multiplies a stack faster, and fills both triangles.
WHOLE = 64
# A solution is refined until a step is this share of it, in so many steps at most.
SETTLED, STEPS = 1e-9, 8


def spans(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def _tiles(order: int) -> list[slice]:
    return spans(0, order, TILE if order > UNTILED else UNTILED)


def _operand(view: Array) -> tuple[Any, ...]:
    """Return whether BLAS must transpose a matrix, and its window."""
    return (b"N", *window(view)) if view.strides[1] == view.itemsize else (b"T", *window(view.T))


def _add_product(total: Array, factor: float, left: Array, right: Array) -> None:
    if left.size and right.size:
        # Fortran sees every matrix transposed, and so multiplies them in the other order.
        (turn_left, *of_left), (turn_right, *of_right) = _operand(left), _operand(right)
        sizes = total.shape[1], len(total), len(right)
        call_like(total, "gemm", turn_right, turn_left, *sizes, factor, *of_right, *of_left, 1.0, *window(total))


def update(matrix: Array, factor: float, left: Array, right: Array) -> None:
    """Add factor·leftᵀ·right, which must be symmetric. Unless `right` is `left`, the other triangle is spoilt."""

    def add(rows: slice) -> None:
        start = rows.start
        if right is left:
            (turn, *own), start = _operand(left[:, rows]), rows.stop
            sizes = start - rows.start, len(left)
            call_like(matrix, "syrk", b"L", turn, *sizes, factor, *own, 1.0, *window(matrix[rows, rows]))
        _add_product(matrix[rows, start:], factor, left[:, rows].T, right[:, start:])

    # A general product computes both triangles of a tile, so its tiles stay small.
    for_each(add, _tiles(len(matrix)) if right is left else spans(0, len(matrix), TILE))


def copy(matrix: Array, out: Array) -> Array:
    """Copy a symmetric matrix, or a stack of them, to `out`, and return that."""
    for_each(lambda own: np.copyto(out[..., own, own.start :], matrix[..., own, own.start :]), _tiles(out.shape[-1]))
    return out


def squares(factors: Array, weight: float = 1.0) -> Array:
    """Return weight·FᵀF for each of a stack of matrices F."""
    count, _, order = factors.shape
    if device.takes(order) and not device.holds(factors):
        return device.host(squares(device.put(factors), weight))
    if order <= WHOLE or device.holds(factors):
        stack = factors.mT @ factors
        if weight != 1:
            stack *= weight
        return stack
    stack = np.zeros((count, order, order), factors.dtype)
    if order <= UNTILED and factors.dtype == float and factors.size:
        turn, _, stride = _operand(factors[0])
        each = Each(factors if turn == b"N" else factors.mT)
        call_each("dsyrk", b"L", turn, order, factors.shape[1], weight, each, stride, 0.0, Each(stack), order)
        return stack
    for matrix, factor in zip(stack, factors, strict=True):
        update(matrix, weight, factor, factor)
    return stack


def times_symmetric(rows: Array, matrix: Array) -> Array:
    """Return rows·K."""
    result = np.zeros(rows.shape)

    def add(own: slice) -> None:
        part, sizes = result[:, own], (own.stop - own.start, len(rows))
        call("dsymm", b"L", b"L", *sizes, 1.0, *window(matrix[own, own]), *window(rows[:, own]), 0.0, *window(part))
        _add_product(part, 1.0, rows[:, : own.start], matrix[: own.start, own])
        _add_product(part, 1.0, rows[:, own.stop :], matrix[own, own.stop :].T)

    for_each(add, _tiles(len(matrix)))
    return result


def product(left: Array, right: Array, out: Array) -> Array:
    """Write left·right to `out`, and return that. They may be stacks."""
    if max(out.shape[-2:]) <= UNTILED:
        return np.matmul(left, right, out=out)

    def multiply(tile: tuple[slice, ...]) -> None:
        rows, columns = tile
        np.matmul(left[..., rows, :], right[..., columns], out=out[..., rows, columns])

    for_each(multiply, list(itertools.product(*(spans(0, size, 4 * TILE) for size in out.shape[-2:]))))
    return out


def entrywise(function: Callable[[Array], Array], stack: Array) -> Array:
    """Return the function of each entry of a stack of matrices."""
    if device.holds(stack) or stack[0].size <= UNTILED**2:
        return function(stack)
    result = np.empty(stack.shape)
    rows = spans(0, stack.shape[1], max(TILE**2 // stack.shape[2], 1))
    for_each(lambda own: np.copyto(result[:, own], function(stack[:, own])), rows)
    return result


def _divide(corner: Array, panel: Array, columns: slice) -> None:
    sizes = columns.stop - columns.start, len(corner)
    call_like(corner, "trsm", b"R", b"L", b"T", b"N", *sizes, 1.0, *window(corner), *window(panel[:, columns]))


def _factor(matrix: Array, info: Array) -> None:
    for own in _tiles(len(matrix)):
        corner, panel = matrix[own, own], matrix[own, own.stop :]
        call_like(corner, "potrf", b"L", len(corner), *window(corner), info)
        if info[0]:
            return
        for_each(partial(_divide, corner, panel), _tiles(len(matrix) - own.stop))
        update(matrix[own.stop :, own.stop :], -1.0, panel, panel)


def _substitute(factors: Array, rows: Array) -> None:
    """Solve with each Cholesky factor of a stack for its rows, in place. For one long row, BLAS is faster."""
    letter, (count, n) = precision(factors), rows.shape[1:]
    if count > 1 or n <= 2 * WHOLE:
        call_each(f"{letter}potrs", b"L", n, count, Each(factors), n, Each(rows), n, np.zeros(1, np.intc))
        return
    for turn in (b"N", b"T"):
        call_each(f"{letter}trsv", b"L", turn, b"N", n, Each(factors), n, Each(rows), 1)


def solve_definite(stack: Array, shift: float, rows: Array) -> Array:
    """Return (K + shift·I)⁻¹v for each matrix and each of its rows v, or NaN where that is not positive definite."""
    count, n = stack.shape[:2]
    if device.takes(n):
        return np.array(
            [device.solvers().solve_definite(matrix, shift, own) for matrix, own in zip(stack, rows, strict=True)]
        )
    factors, solutions = copy(stack, np.empty(stack.shape)), np.array(rows, order="C")
    info = np.zeros((count, 1), np.intc)
    factors.reshape(count, -1)[:, :: n + 1] += shift
    if n <= UNTILED:
        call_each("dpotrf", b"L", n, Each(factors), n, Each(info))
    else:
        for matrix, own in zip(factors, info, strict=True):
            _factor(matrix, own)
    _substitute(factors, solutions)
    solutions[info[:, 0] != 0] = np.nan
    return solutions


def solve_refined(rough: Array, times: Callable[[Array], Array], shift: float, rows: Array) -> Array:
    """Return (K + shift·I)⁻¹v for each row v, from a factor in single precision, which takes half the time.

    `rough` is K to that precision, and `times(rows)` its exact product, whose residuals correct the solution. That is
    NaN if it does not settle.
    """
    n, info = len(rough), np.zeros(1, np.intc)
    factor, solutions, rest = copy(rough, np.empty((n, n), np.float32)), np.zeros(rows.shape), rows
    factor.reshape(-1)[:: n + 1] += shift
    _factor(factor, info)
    for _ in range(0 if info[0] else STEPS):
        sizes = np.abs(rest).max(axis=1, keepdims=True) + np.finfo(float).tiny
        scaled = (rest / sizes).astype(np.float32, order="C")
        _substitute(factor[None], scaled[None])
        solutions += (steps := scaled * sizes)
        if (np.abs(steps).max(axis=1) <= SETTLED * np.abs(solutions).max(axis=1)).all():
            return solutions
        rest = rows - times(solutions) - shift * solutions
    return np.full(rows.shape, np.nan)
