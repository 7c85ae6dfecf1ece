"""PyTorch's solvers, with the methods of ours. A symmetric matrix on the device has both of its triangles."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.device import holds, host, put
from rmtsweep.linalg.gram import Entries
from rmtsweep.linalg.matrices import Whole
from rmtsweep.linalg.tiled import spans

# A formula's temporaries take a few times the square of this.
TILE = 4096


def _symmetric(stack: Any) -> Any:
    """Return matrices that are on the device, or that the host holds as in `triangle`."""
    if not holds(stack):
        stack = put(stack).triu()
        stack += stack.triu(1).mT
    if not stack.sum().isfinite():
        raise FloatingPointError("the matrix holds NaN or infinity")
    return stack


def kernels(x: Array, n: int, entries: Callable[[Any], Entries]) -> Any:
    """Return the kernels that `entries(squared_norms)` defines, between the first n samples of each draw and all."""
    samples = put(x)
    values = samples[:, :n] @ samples.mT
    kernel = entries(torch.cat([values.diagonal(0, 1, 2), (samples[:, n:] ** 2).sum(dim=2)], dim=1))
    for rows in spans(0, n, TILE):
        for columns in [*spans(0, n, TILE), *spans(n, x.shape[1], TILE)]:
            values[:, rows, columns] = kernel.block(values[:, rows, columns], rows, columns)
    return _symmetric(values)


class Full(Whole):
    """Matrices on the device, in an array that this object may overwrite."""

    def _scales(self) -> Array:
        traces = host(abs(self._stack.diagonal(0, 1, 2)).sum(axis=1))
        return traces if self.definite else np.maximum(traces, 2**0.5 * host(torch.linalg.matrix_norm(self._stack)))

    def dense(self) -> Array:
        return host(self._stack).copy()

    def _centre(self) -> None:
        means = self.degrees / self.size
        means = put(means - means.mean(axis=1, keepdims=True) / 2)
        self._stack -= means[:, None]
        self._stack -= means[..., None]

    def _row_sums(self) -> Array:
        return host(self._stack.sum(axis=2))

    def _scale(self, factors: Array) -> None:
        self._stack *= put(factors[:, None])
        self._stack *= put(factors[..., None])
        self.scales = self._scales()


class Reduction:
    def __init__(self, stack: Any) -> None:
        self._stack = _symmetric(stack)

    @cached_property
    def eigenvalues(self) -> Array:
        return host(torch.linalg.eigvalsh(self._stack))[:, ::-1]

    @cached_property
    def _vectors(self) -> Any:
        return torch.linalg.eigh(self._stack)[1].mT

    def ends(self, sign: int, count: int) -> Array:
        return self.eigenvalues[:, ::sign][:, :count]

    def vectors(self, sign: int, values: Array) -> Array:
        count = values.shape[1]
        return host(self._vectors[:, -count:] if sign > 0 else self._vectors[:, :count])[:, ::-sign].copy()


class ShiftedSolver:
    """An eigendecomposition, in which T is diagonal."""

    def __init__(self, matrix: Array) -> None:
        values, self._vectors = torch.linalg.eigh(_symmetric(matrix))
        self.eigenvalues = host(values)[::-1]
        self.norm, self.largest = float(torch.linalg.vector_norm(values)), float(self.eigenvalues[0])

    def rotate(self, rows: Array, *, back: bool = False) -> Array:
        return host(put(rows) @ (self._vectors.T if back else self._vectors))

    def solve(self, shifts: Array, rows: Array) -> Array:
        return rows / (self.eigenvalues[::-1] + shifts[:, None, None])

    def filtered(self, rows: Array, functions: Callable[[Array], Array]) -> tuple[Array, Array]:
        scaled = functions(self.eigenvalues[::-1])[:, None] * self.rotate(rows)
        return self.eigenvalues[::-1], self.rotate(scaled.reshape(-1, rows.shape[1]), back=True)

    def eigenpairs(self) -> tuple[Array, Array]:
        return self.eigenvalues[::-1], host(self._vectors).T


def solve_definite(matrix: Array, shift: float, rows: Array) -> Array:
    shifted = _symmetric(matrix)
    shifted.diagonal().add_(shift)
    factor, failure = torch.linalg.cholesky_ex(shifted)
    return np.full(rows.shape, np.nan) if failure else host(torch.cholesky_solve(put(rows).T, factor).T)
