"""A limiting spectral law: its density on a grid, its support and its atoms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.theory.fixed_point import ConvergenceError, Edge, Solution
from rmtsweep.theory.support import Gap, Interval, Node

GRID_POINTS = 2048
_MASS_TOLERANCE = 3e-4
# An interval that holds no more eigenvalues than this, nor a tenth of them all, is no bulk.
FEW = 4


@dataclass(frozen=True, eq=False)
class Law:
    """A limiting spectral law, made of a bulk and of atoms.

    Attributes
    ----------
    abscissa, density : ndarray of shape (points,)
        Ascending places and the bulk's density at them, which is linear between them.
    support : ndarray of shape (intervals, 2)
        The lower and the upper edge of each interval of the bulk.
    atoms, atom_masses : ndarray of shape (atoms,)
        The places of the atoms, and their masses.

    Examples
    --------
    >>> from rmtsweep.data.mixture import Mixture, Toeplitz
    >>> law = rmtsweep.theory.SampleCovariance(Mixture(np.zeros((1, 200)), (Toeplitz(200),)), [400]).law
    >>> law.support.round(3)
    array([[0.086, 2.914]])
    """

    abscissa: Array
    density: Array
    support: Array
    atoms: Array
    atom_masses: Array

    def scaled(self, factor: float) -> "Law":
        """Return the law of the eigenvalues times a factor.

        Parameters
        ----------
        factor : float
            Any number but zero.

        Returns
        -------
        Law
            The new law.

        Examples
        --------
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> law = rmtsweep.theory.SampleCovariance(Mixture(np.zeros((1, 200)), (Toeplitz(200),)), [400]).law
        >>> law.scaled(-1).support.round(3)
        array([[-2.914, -0.086]])
        """
        step = 1 if factor > 0 else -1
        places, support = factor * self.abscissa[::step], factor * self.support[::step, ::step]
        return Law(places, self.density[::step] / abs(factor), support, factor * self.atoms, self.atom_masses)

    def split(self, size: int, held: Callable[[int], int] | None = None) -> tuple["Law", Array]:
        """Take the intervals that hold only a few eigenvalues out of the law.

        At a finite p an isolated eigenvalue of the population has such an interval, over which it fluctuates.

        Parameters
        ----------
        size : int
            The number of eigenvalues in all.
        held : callable, optional
            Given an interval's index, it returns its count, where a perturbation may have moved some in or out.

        Returns
        -------
        law : Law
            The law without those intervals.
        places : ndarray
            The places of their eigenvalues.

        Examples
        --------
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> law = rmtsweep.theory.SampleCovariance(Mixture(np.zeros((1, 200)), (Toeplitz(200),)), [400]).law
        >>> law.split(200)[1]
        array([], dtype=float64)
        """
        if not len(self.abscissa):
            return self, np.empty(0)
        below = self.bulk_cdf()
        ends = np.interp(self.support, self.abscissa, below)
        counts = np.round(size * (ends[:, 1] - ends[:, 0])).astype(int)
        lone = counts <= min(FEW, counts.sum() / 10)
        kept, places = np.ones(len(below), bool), list[float]()
        for index in np.flatnonzero(lone).tolist():
            inside = (self.abscissa >= self.support[index, 0]) & (self.abscissa <= self.support[index, 1])
            count = held(index) if held else counts[index]
            middles = ends[index, 0] + np.ptp(ends[index]) * (np.arange(count) + 0.5) / max(count, 1)
            places.extend(np.interp(middles, below[inside], self.abscissa[inside]).tolist())
            kept &= ~inside
        rest = replace(self, abscissa=self.abscissa[kept], density=self.density[kept], support=self.support[~lone])
        return rest, np.array(places)

    def bulk_cdf(self) -> Array:
        """Integrate the density, without the atoms.

        Returns
        -------
        ndarray
            The mass of the bulk below each place of the abscissa.

        Examples
        --------
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> law = rmtsweep.theory.SampleCovariance(Mixture(np.zeros((1, 200)), (Toeplitz(200),)), [400]).law
        >>> law.bulk_cdf()[[0, -1]].round(6)
        array([0., 1.])
        """
        masses = np.diff(self.abscissa) * (self.density[1:] + self.density[:-1]) / 2
        return np.append(0, np.cumsum(masses))

    def cdf(self, x: Array) -> Array:
        """Evaluate the distribution function.

        Parameters
        ----------
        x : array_like
            The places.

        Returns
        -------
        ndarray
            The mass at or below each place, atoms included.

        Examples
        --------
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> law = rmtsweep.theory.SampleCovariance(Mixture(np.zeros((1, 200)), (Toeplitz(200),)), [400]).law
        >>> law.cdf([0, 1, 3]).round(2)
        array([0.  , 0.58, 1.  ])
        """
        bulk = np.interp(x, self.abscissa, self.bulk_cdf()) if len(self.abscissa) else 0
        return bulk + (np.asarray(x)[..., None] >= self.atoms) @ self.atom_masses

    def distance(self, eigenvalues: Array) -> float:
        """Return the Wasserstein-1 distance between this law and a spectrum.

        Parameters
        ----------
        eigenvalues : ndarray of shape (size,)
            The spectrum, in any order.

        Returns
        -------
        float
            The distance, in the units of the eigenvalues.

        Examples
        --------
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> law = rmtsweep.theory.SampleCovariance(Mixture(np.zeros((1, 200)), (Toeplitz(200),)), [400]).law
        >>> x = np.random.default_rng(0).standard_normal((400, 200))
        >>> law.distance(np.linalg.eigvalsh(x.T @ x / 400)) < 0.02
        True
        """
        knots = np.sort(np.concatenate([eigenvalues, self.abscissa, self.atoms]))
        middles = (knots[1:] + knots[:-1]) / 2
        measured = np.searchsorted(np.sort(eigenvalues), middles, side="right") / len(eigenvalues)
        return float(np.abs(self.cdf(middles) - measured) @ np.diff(knots))


class _Density:
    """The density of one interval, in eigenvalues for each unit of log x, as a function of the angle θ.

    log x = middle − half·cos θ turns the square roots at the edges into smooth functions, so that cubic pieces through
    a few dozen solutions give the density everywhere. That matters where each solution costs a p × p inverse.
    """

    def __init__(self, interval: Interval) -> None:
        self.equation = interval.equation
        self.ends = interval.nodes[-1].x, interval.nodes[0].x
        self.half = np.log(self.ends[1] / self.ends[0]) / 2
        self.count = interval.count
        nodes = interval.nodes[::-1]
        self.knots = [self._knot(nodes[0])]
        for lower, upper in pairwise(nodes):
            self._refine(lower, upper, 2e-5 * self.count)
        self.mass = self._integral()
        # Where the bulk reaches zero the density is unbounded. The mass under the floor is then this function there
        # times 2 for x^(−1/2), and 3 or 4 for the rarer powers; at an edge it is 0.
        self.tail = float(np.clip(self.count - self.mass, 0, 4 * self.knots[0][1]))
        self.mass += self.tail

    def place(self, angle: Array) -> Array:
        return self.ends[0] * np.exp(self.half * (1 - np.cos(angle)))

    def _knot(self, node: Node) -> tuple[float, float, float]:
        """Return a solution's angle θ, and the density and its derivative there."""
        angle = 2 * np.arctan2(np.log(node.x / self.ends[0]) ** 0.5, np.log(self.ends[1] / node.x) ** 0.5)
        weights = self.equation.sizes * node.x / np.pi
        if isinstance(node, Edge):
            return angle, 0, -node.side * (weights @ (node.spread / node.h**2)) * (node.x * self.half / 2) ** 0.5
        value = weights @ (1 / node.h).imag
        slope = value - node.x * weights @ (node.slope / node.h**2).imag
        return angle, float(value), slope * self.half * np.sin(angle)

    def _refine(self, lower: Node, upper: Node, tolerance: float) -> None:
        """Add the knots after `lower` up to `upper`, halving until the mass between them is known."""
        ends = np.array([self._knot(lower), self._knot(upper)])
        angle = ends[:, 0].mean()
        x = float(self.place(angle))
        middle = self._solve(x, lower, upper)
        knot = self._knot(middle)
        error = abs(_cubic(ends, np.array([angle]))[0] - knot[1]) * np.log(upper.x / lower.x)
        if error > tolerance and upper.x > lower.x * (1 + 1e-6):
            self._refine(lower, middle, tolerance)
            self._refine(middle, upper, tolerance)
        else:
            self.knots += [knot, self._knot(upper)]

    def _solve(self, x: float, lower: Node, upper: Node) -> Solution:
        guesses = [node.guess(x) for node in (lower, upper) if isinstance(node, Edge)]
        guess = guesses[0] if guesses else (lower.guess(x) + upper.guess(x)) / 2
        return self.equation.inside(x, guess) or self.equation.descend(x)

    def _integral(self) -> float:
        knots = np.array(self.knots)
        places, weights = np.polynomial.legendre.leggauss(4)
        widths = np.diff(knots[:, 0])[:, None]
        angle = (knots[:-1, :1] + widths * (places + 1) / 2).ravel()
        return float((_cubic(knots, angle) * self.half * np.sin(angle)) @ (widths * weights / 2).ravel())

    def grid(self, points: int) -> tuple[Array, Array]:
        """Return places and the eigenvalues for each unit of x, closer together where the trapezoid rule needs them."""
        knots = np.array(self.knots)
        angle = np.interp(np.arange(8 * len(knots) - 7) / 8, np.arange(len(knots)), knots[:, 0])
        x = self.place(angle)
        slopes = np.diff(_cubic(knots, angle) / x) / np.diff(x)
        # The error of a trapezoid is the second derivative times the cube of its width.
        need = np.cbrt(np.abs(np.gradient(slopes)) * np.diff(x) ** 2)
        share = np.append(0, np.cumsum(need / need.sum() + np.diff(angle) / (4 * np.pi)))
        angle = np.interp(np.linspace(0, share[-1], points - (self.tail > 0)), share, angle)
        x = self.place(angle)
        x[[0, -1]] = self.ends
        density = np.maximum(_cubic(knots, angle), 0) / x
        if self.tail:
            x, density = np.append(0, x), np.append(max(2 * self.tail / x[0] - density[0], 0), density)
        # Chords cut the corners of an arch, which shows where a hundred intervals share the grid.
        return x, density * self.count / np.trapezoid(density, x)


def _cubic(knots: Array, at: Array) -> Array:
    """Interpolate by Hermite's cubics through rows of (place, value, derivative)."""
    index = np.clip(np.searchsorted(knots[:, 0], at), 1, len(knots) - 1)
    (start, first, first_slope), (end, second, second_slope) = knots[index - 1].T, knots[index].T
    t = (at - start) / (end - start)
    width = end - start
    bend = (1 - t) * (first_slope * width - second + first) - t * (second_slope * width - second + first)
    return (1 - t) * first + t * second + t * (1 - t) * bend


@dataclass(frozen=True, eq=False)
class Bulk:
    """The non-zero eigenvalues of ZᵀZ: `count` in all, and `density` of them for each unit of `abscissa`."""

    abscissa: Array
    density: Array
    support: Array
    count: int

    def law(self, size: int, scale: float, shift: float) -> Law:
        """Return the law of a size × size matrix with the eigenvalues shift + scale·x, and all its others at shift."""
        zeros = size - self.count
        return Law(
            abscissa=shift + scale * self.abscissa,
            density=self.density / (size * scale),
            support=shift + scale * self.support,
            atoms=np.array([shift] if zeros else [], dtype=float),
            atom_masses=np.array([zeros / size] if zeros else [], dtype=float),
        )


@lru_cache(maxsize=2)
def bulk(top: Gap) -> Bulk:
    """Compute the whole bulk on `GRID_POINTS` points, and check its mass against the exact count of its eigenvalues."""
    intervals = [gap.below for gap in top.chain() if gap.below][::-1]
    if not intervals:
        return Bulk(np.empty(0), np.empty(0), np.empty((0, 2)), 0)
    counts = np.array([interval.count for interval in intervals])
    spare = GRID_POINTS - 3 * len(intervals)
    if spare < 0 or counts.min() < 1:
        raise ConvergenceError(f"the {len(intervals)} intervals of the limiting spectrum were not resolved")
    shares = np.cumsum(np.append(0, np.cbrt(counts)))
    points = 3 + np.diff(np.round(spare * shares / shares[-1])).astype(int)
    pieces = [_Density(interval) for interval in intervals]
    error = sum(abs(piece.mass - piece.count) for piece in pieces) / counts.sum()
    if not error < _MASS_TOLERANCE:
        raise ConvergenceError(f"the mass of the limiting density is off by {error:.2g}")
    support = np.array([[i.nodes[-1].x if i.below else 0, i.nodes[0].x] for i in intervals])
    abscissa, density = np.concatenate(list(map(_Density.grid, pieces, points)), axis=1)
    return Bulk(abscissa, density, support, int(counts.sum()))


def point_masses(law: Law) -> tuple[Array, Array]:
    """Return a law as places and their masses: the middle of each step of its grid, and then its atoms."""
    places = np.append((law.abscissa[1:] + law.abscissa[:-1]) / 2, law.atoms)
    return places, np.append(np.diff(law.bulk_cdf()), law.atom_masses)


def upper_edge(law: Law) -> float:
    """Return the largest place that has mass, or minus infinity if none has."""
    return float(np.append(law.support, law.atoms).max(initial=-np.inf))
