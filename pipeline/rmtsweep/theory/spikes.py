"""The isolated eigenvalues of the equivalent kernel, and what their eigenvectors look like in each class.

Less d₀ and over d₁, the kernel is ZᵀZ plus a part of finite rank. Eliminating ZᵀM leaves a small symmetric matrix,

    H(x) = [[Eᵀ(diag(h/w) + MᵀRM + 2r₃S)E,  √r·Eᵀt], [√r·tᵀE,  −1 − r·Σ_a n_a·Var φ_a/h_a]],

where r = d₂/d₁ and r₃ = d₃/d₁. The columns of E span the contrasts between classes, which is all that centring leaves.
H decreases with x throughout a gap of the bulk and is singular exactly at the isolated eigenvalues. So its signs at
the ends of a gap say how many there are, and each is the root of one sorted eigenvalue of H: none is missed, repeated
ones included.

A negative r enters by its size, and turns the sign of the last entry. H then has one more positive eigenvalue
everywhere, and isolated eigenvalues can lie under the whole bulk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, takewhile
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.data.mixture import Mixture
from rmtsweep.theory.fixed_point import ConvergenceError
from rmtsweep.theory.regime import neglected
from rmtsweep.theory.support import Gap, Node


@dataclass(frozen=True, eq=False)
class Spike:
    """An isolated eigenvalue, at `node.x`, with its null vector of H."""

    node: Node
    null: Array


def _root(gap: Gap, upper: Node, lower: Node, function: Callable[[Node], float]) -> Node:
    """Find the solution, between two solutions in a gap, at which a function changes sign."""
    known = {0.0: lower, 1.0: upper}

    def solve(share: float) -> Node:
        if share not in known:
            # Flat at both ends, so that the square root at an edge becomes a straight line.
            x = lower.x + (upper.x - lower.x) * np.sin(np.pi * share / 2) ** 2
            near = min(known.values(), key=lambda node: abs(node.x - x))
            known[share] = near if abs(near.x - x) <= 1e-13 * abs(x) else gap.follow(near, x)
        return known[share]

    share, result = scipy.optimize.brentq(
        lambda share: function(solve(share)), 0, 1, xtol=1e-10, full_output=True, disp=False
    )
    if not result.converged:
        raise ConvergenceError(f"the isolated eigenvalue near {upper.x:.6g} was not found")
    return solve(share)


class Perturbation:
    """The part of finite rank, beside the bulk under `top`. `ratio` is d₂/d₁, `shape` d₃/d₁ and `blocks` B/d₁."""

    def __init__(
        self, top: Gap, mixture: Mixture, ratio: float, shape: float, *, centred: bool, blocks: Array | None = None
    ) -> None:
        self.top, self._covariances = top, mixture.covariances
        self.equation = top.equation
        sizes, k = self.equation.sizes, mixture.k
        self.contrasts = scipy.linalg.helmert(k).T if centred else np.eye(k)
        gaps = self.contrasts.T @ mixture.trace_gaps(sizes)
        # Equal traces differ by rounding, which must not pass for class information.
        self.coupled = ratio != 0 and np.linalg.norm(gaps) > 1e-12 * mixture.tau(sizes) * mixture.p**0.5
        # The row and column of φ are scaled to the size of the others; that changes no sign and no root.
        self._balance = max(top.nodes[0].x, abs(ratio) * mixture.tau(sizes) ** 2)
        self._coupling = (abs(ratio) * self._balance) ** 0.5 * gaps * self.coupled
        self._shape = 2 * shape * mixture.products + (0 if blocks is None else mixture.p * blocks)
        self._phi = abs(ratio) * sizes * mixture.phi_variances
        self._turned, self._lowers = int(ratio < 0), min(ratio, shape) < 0 or blocks is not None
        self.hidden = abs(shape) * neglected(mixture, sizes) if shape else 0.0

    def matrix(self, node: Node) -> Array:
        """Return the matrix H at a solution outside the bulk."""
        weights = self.equation.weights
        classes = np.diag(node.h / weights) + self.equation.resolvent.mean_form(weights / node.h) + self._shape
        matrix = np.empty((len(self._coupling) + 1,) * 2)
        matrix[:-1, :-1] = self.contrasts.T @ classes @ self.contrasts
        matrix[-1, :-1] = matrix[:-1, -1] = self._coupling
        matrix[-1, -1] = -self._balance * ((-1) ** self._turned + self._phi @ (1 / node.h))
        return matrix

    def _levels(self, node: Node, index: int | slice = slice(None)) -> Any:
        """Return the eigenvalues of H in ascending order, or the one at this index."""
        return np.linalg.eigvalsh(self.matrix(node))[index]

    def count_above(self, gap: Gap, node: Node) -> int:
        """Count the eigenvalues of the whole matrix above a point of a gap."""
        positive = int(np.sum(self._levels(node) > 0))
        return gap.count - int(np.sum(node.h > 0)) + positive - self._turned

    def visible(self, gap: Gap) -> list[Node]:
        """Return solutions across the part of a gap where spikes can be seen, in descending order."""
        lowest = max(self.hidden, gap.floor)
        nodes = list(gap.nodes)
        if gap is self.top:
            while nodes[0].x <= lowest or np.sum(self._levels(nodes[0]) >= 0) > self._turned:
                nodes.insert(0, gap.follow(nodes[0], 4 * nodes[0].x))
        elif self._lowers and len(nodes) == 1:
            # The gap under a bulk of full rank has not been walked, since nothing positive puts an eigenvalue there.
            for share in (0.9, 0.5, 0.1, 1e-6):
                nodes.append(gap.follow(nodes[-1], share * nodes[0].x))
        kept = [node for node in nodes if node.x > lowest]
        if kept and len(kept) < len(nodes):
            kept.append(gap.follow(kept[-1], lowest))
        return kept

    def spikes(self, gap: Gap) -> list[Spike]:
        """Return the isolated eigenvalues in a gap, in descending order."""
        return self._between(gap, self.visible(gap))

    def negative_spikes(self) -> list[Spike]:
        """Return the isolated eigenvalues at x < 0, in descending order."""
        if not self._lowers:
            return []
        x, highest = -10 * (self.top.nodes[0].x + self.hidden), -max(self.hidden, 1e4 * self.top.floor)
        start = self.equation.outside(x, np.full(len(self.equation.sizes), -x))
        if start is None:
            raise ConvergenceError("the fixed solution did not converge under the limiting spectrum")
        nodes: list[Node] = [start]
        while np.sum(self._levels(nodes[-1]) <= 0) > 1 - self._turned:
            nodes.append(self.top.follow(nodes[-1], 4 * nodes[-1].x))
        while nodes[0].x < highest:
            nodes.insert(0, self.top.follow(nodes[0], min(nodes[0].x / 4, highest)))
        return self._between(self.top, nodes)

    def _between(self, gap: Gap, nodes: list[Node]) -> list[Spike]:
        if len(nodes) < 2:
            return []
        levels = np.array([self._levels(node) for node in nodes])
        found: list[Spike] = []
        for index in np.flatnonzero((levels[0] < 0) & (levels[-1] > 0))[::-1]:
            below = int(np.argmax(levels[:, index] > 0))
            node = _root(gap, nodes[below - 1], nodes[below], partial(self._levels, index=index))
            # The vectors of a repeated eigenvalue must come from one decomposition, or they may coincide.
            if found and found[-1].node.x - node.x < 1e-8 * abs(node.x):
                node = found[-1].node
            found.append(Spike(node, np.linalg.eigh(self.matrix(node))[1][:, index]))
        return found

    def _overlaps(self, first: Spike, second: Spike) -> Array:
        """Return the inner product of two eigenvectors over each class, up to their lengths.

        It is the response of H when that class's samples alone have x shifted.
        """
        weights, h1, h2 = self.equation.weights, first.node.h, second.node.h
        omega, forms = self.equation.resolvent.pair(weights / h1, weights / h2)
        left, right = self.contrasts @ first.null[:-1], self.contrasts @ second.null[:-1]
        sources = left * right * h1 * h2 / weights + weights * (left @ forms @ right)
        sources += self._balance * self._phi * first.null[-1] * second.null[-1]
        return np.linalg.solve((np.diag(h1 * h2) - omega * weights).T, sources)

    def moments(self, spikes: list[Spike]) -> tuple[Array, Array]:
        """Return the means (k, m) and second moments (k, m, m), by class, of √n times m unit eigenvectors."""
        sizes, m = self.equation.sizes, len(spikes)
        overlaps = np.zeros((len(sizes), m, m))
        for i, j in combinations_with_replacement(range(m), 2):
            overlaps[:, i, j] = overlaps[:, j, i] = self._overlaps(spikes[i], spikes[j])
        # Eigenvectors of distinct eigenvalues are orthogonal already; this also makes those of a repeated one so.
        total = overlaps.sum(axis=0)
        whiten = np.linalg.inv(np.linalg.cholesky(total)).T
        sums = self.contrasts @ np.array([spike.null[:-1] for spike in spikes]).T @ whiten
        n, p = sizes.sum(), self.equation.resolvent.p
        return (n * p) ** 0.5 * sums / sizes[:, None], whiten.T @ overlaps @ whiten * (n / sizes)[:, None, None]

    def detection(self, embedding: int, survival: Callable[[Node], float] | None = None) -> float:
        """Return a continuous number that is positive exactly when one of the top `embedding` vectors is aligned.

        An isolated eigenvalue counts only where `survival` is positive, which it is far above the bulk.
        """
        best = self._detection(self.top, embedding, survival)
        # Isolated eigenvalues of a covariance have intervals of their own, and the classes' may lie under those.
        rise = 1 + (self.equation.resolvent.p / self.equation.sizes.sum()) ** 0.5
        spectra = (np.sort(covariance.spectrum) for covariance in self._covariances)
        if best <= 0 and embedding > 1 and any(one[-1] > rise * one[-embedding:][0] for one in spectra):
            gaps = takewhile(lambda gap: gap.count < embedding, self.top.chain())
            return max(self._detection(gap, embedding - gap.count, survival) for gap in gaps)
        return best

    def _detection(self, gap: Gap, embedding: int, survival: Callable[[Node], float] | None) -> float:
        nodes = self.visible(gap)
        while survival and gap is self.top and survival(nodes[0]) <= 0:
            nodes.insert(0, gap.follow(nodes[0], 4 * nodes[0].x))
        kept = [index for index, node in enumerate(nodes) if not survival or survival(node) > 0]
        if not kept:
            return -np.inf
        lowest = nodes[kept[-1]]
        if survival and lowest is not nodes[-1]:
            lowest = _root(gap, lowest, nodes[kept[-1] + 1], survival)
        matrix = self.matrix(lowest)
        if self.coupled:
            return float(np.linalg.eigvalsh(matrix)[-1 - self._turned])
        if embedding == 1 and gap is self.top and not self._turned and matrix[-1, -1] > 0:
            # The spike of φ says nothing of the classes, and a lone eigenvector is of use only if it outranks that.
            matrix = self.matrix(max(self.spikes(self.top), key=lambda spike: abs(spike.null[-1])).node)
        return float(np.linalg.eigvalsh(matrix[:-1, :-1])[-1])
