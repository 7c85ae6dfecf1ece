"""The effect of a finite width on a spectrum.

Given the samples, the matrix of N features is a sample covariance whose population matrix is the expected kernel
(Louart, Liao and Couillet, 2018). With γ = n/N and G the Stieltjes transform of that kernel, a place ℓ moves to

    x = ℓ·(1 − γ + γℓG(ℓ)),

and the new transform is ℓG(ℓ)/x. The new bulk is the image of the curve on which x is real and ℓ is not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.theory.law import GRID_POINTS, Law

# A law is cut in about this many bins, and a curve is followed at twice as many places.
_BINS = 128
# No bin is narrower than this share of its place, an atom's included.
_THIN = 1e-10


@dataclass(frozen=True)
class Widening:
    """One finite layer: the spectrum is multiplied by `scale`, moved by `shift`, and sampled by n/`ratio` features."""

    ratio: float
    scale: float = 1.0
    shift: float = 0.0


def widened_spike(widenings: Sequence[Widening], place: float, transform: float, slope: float) -> tuple[float, float]:
    """Return an isolated eigenvalue's new place and the share of its vector that is kept, given G and G′ there.

    A share that is not positive says that it is lost in the bulk.
    """
    kept = 1.0
    for step in widenings:
        place, transform, slope = step.shift + step.scale * place, transform / step.scale, slope / step.scale**2
        moment, growth = place * transform, transform + place * slope
        stretch = 1 - step.ratio + step.ratio * moment
        speed = stretch + step.ratio * place * growth
        if min(speed, stretch) <= 0:
            return np.nan, max(kept * min(speed, stretch), -1)
        place, kept = place * stretch, kept * speed / stretch
        transform, slope = moment / place, (growth / speed - moment / place) / place
    return place, kept


class Bins:
    """A law without its zeros, as bins in each of which γt² times the density is constant, with the sum `weights`."""

    def __init__(self, law: Law, step: Widening) -> None:
        masses = np.diff(law.bulk_cdf())
        lowers, uppers, held = [], [], []
        for lower, upper in law.support:
            inside = np.flatnonzero((law.abscissa >= lower) & (law.abscissa <= upper))
            count = max(_BINS * len(inside) // len(law.abscissa), 2)
            cuts = np.unique(np.linspace(inside[0], inside[-1], count + 1).round().astype(int))
            lowers += list(law.abscissa[cuts[:-1]])
            uppers += list(law.abscissa[cuts[1:]])
            held += [masses[start:end].sum() for start, end in pairwise(cuts)]
        lower, upper = (step.shift + step.scale * np.append(ends, law.atoms) for ends in (lowers, uppers))
        kept = np.flatnonzero(upper > _THIN * upper.max(initial=0))
        kept = kept[np.argsort(lower[kept], kind="stable")]
        self.upper = upper[kept]
        self.lower = np.clip(lower[kept], 0, self.upper * (1 - _THIN))
        self.masses = np.append(held, law.atom_masses)[kept]
        middles = (self.lower + self.upper) / 2
        self.weights = step.ratio * self.masses * middles**2
        self.drift = step.ratio * self.masses @ middles

    def crowding(self, real: Array | float, imaginary: Array | None = None) -> Array:
        """Return γ∫t²/|ℓ − t|², which is 1 on the curve. Without an imaginary part, ℓ must be outside the bins."""
        ends = (np.asarray(real)[..., None] - self.lower) * (np.asarray(real)[..., None] - self.upper)
        if imaginary is None:
            return (1 / ends) @ self.weights
        areas = imaginary[:, None] * (self.upper - self.lower)
        return (np.arctan2(areas, ends + imaginary[:, None] ** 2) / areas) @ self.weights

    def image(self, real: Array, imaginary: Array) -> Array:
        """Return the real part of x, which is ℓ + γ∫t + γ∫t²/(ℓ − t)."""
        widths, above = self.upper - self.lower, real[:, None] - self.upper
        logs = np.log1p(widths * (2 * above + widths) / (above**2 + imaginary[:, None] ** 2))
        return real + self.drift + (logs / (2 * widths)) @ self.weights

    def spans(self) -> Array:
        """Return a row for each stretch of the real axis over which the curve runs."""
        reach = 2 * self.weights.sum() ** 0.5

        def edge(near: float, far: float) -> float:
            near += np.sign(far - near) * _THIN * self.upper[-1] / 1000
            if self.crowding(near) <= 1:
                return near
            return scipy.optimize.brentq(lambda real: 1 / self.crowding(real) - 1, near, far, xtol=1e-13 * reach)

        edges = [edge(self.lower[0], self.lower[0] - reach)]
        for below, above in zip(np.maximum.accumulate(self.upper), self.lower[1:], strict=False):
            if above - below > 10 * _THIN * self.upper[-1]:
                # It is convex between two bins.
                places = below + (above - below) * (1 - np.cos(np.linspace(0, np.pi, 66)[1:-1])) / 2
                crowding = self.crowding(places)
                if crowding.min() < 1:
                    edges += [edge(below, places[crowding.argmin()]), edge(above, places[crowding.argmin()])]
        return np.reshape([*edges, edge(self.upper.max(), self.upper.max() + reach)], (-1, 2))

    def curve(self, real: Array) -> Array:
        """Find the imaginary part of ℓ on the curve, by bisection of its logarithm."""
        logs = np.full(len(real), np.log(self.weights.sum()) / 2 - 12)
        for halving in range(1, 22):
            logs += np.sign(self.crowding(real, np.exp(logs)) - 1) * 12 / 2**halving
        return np.exp(logs)

    def _trace(self, span: Array, share: float, spans: int) -> tuple[Array, Array]:
        """Return the real and imaginary parts of ℓ along one of so many spans, which holds this share of the mass."""
        lower, upper = span
        count = int(np.clip(_BINS * np.cbrt(share), 3, GRID_POINTS // (2 * spans)))
        real = lower + (upper - lower) * (1 - np.cos(np.linspace(0, np.pi, count + 2))) / 2
        # The bins follow the law, which may spread over many decades.
        real = np.union1d(real, self.upper[(self.upper > lower) & (self.upper < upper)])
        return real, np.concatenate([[0], self.curve(real[1:-1]), [0]])

    def law(self, density: Callable[[Array, Array], tuple[Array, Array]], most: float = np.inf) -> Law:
        """Return the new law, whose bulk has at most the mass `most`. What it lacks of 1 is an atom at zero.

        `density(real, imaginary)` maps a stretch of the curve to places x and to their density, up to a factor.
        """
        spans = self.spans()
        masses = np.array([self.masses[(self.upper > lower) & (self.lower < upper)].sum() for lower, upper in spans])
        masses[0] -= max(masses.sum() - most, 0)
        places, densities = [], []
        for span, mass in zip(spans, masses, strict=True):
            x, heights = density(*self._trace(span, mass / masses.sum(), len(spans)))
            places.append(x)
            densities.append(heights * mass / (np.trapezoid(heights, x) or np.inf))
        zeros = [1 - masses.sum()] if masses.sum() < 1 - 1e-6 else []
        support = np.array([x[[0, -1]] for x in places])
        return Law(np.concatenate(places), np.concatenate(densities), support, np.zeros(len(zeros)), np.array(zeros))


def widen(law: Law, step: Widening) -> Law:
    """Return the law after one finite layer."""
    bins = Bins(law, step)
    if not len(bins.masses):
        return Law(np.empty(0), np.empty(0), np.empty((0, 2)), np.zeros(1), np.ones(1))

    def density(real: Array, imaginary: Array) -> tuple[Array, Array]:
        x = np.maximum.accumulate(np.maximum(bins.image(real, imaginary), 0))
        heights = np.concatenate([[0], imaginary[1:-1] / (real**2 + imaginary**2)[1:-1], [0]])
        if x[0] < 1e-3 * x[1]:
            # At zero the density is a multiple of x^(−1/2), and this gives the first trapezoid its mass.
            heights[0] = 3 * heights[1]
        return x, heights

    # N features have no more than N eigenvalues, and the lowest interval gives up the others.
    return bins.law(density, most=1 / step.ratio)


def wigner_spike(variance: float, place: float, transform: float, slope: float) -> tuple[float, float]:
    """Return an isolated eigenvalue's new place and the share of its vector that is kept, given G and G′ there."""
    kept = 1 + variance * slope
    return (place + variance * transform, kept) if kept > 0 else (np.nan, max(kept, -1))


def add_wigner(law: Law, variance: float) -> Law:
    """Return the law after a Wigner matrix is added whose rows have the squared norm `variance` (Biane, 1997).

    With s² that norm and G the Stieltjes transform of the spectrum, a place ℓ moves to x = ℓ + s²G(ℓ). The new bulk is
    the image of the curve on which x is real and ℓ is not, and its density is Im ℓ/(πs²).
    """
    # Bins hold positive places only.
    lift = 2 * np.abs(np.append(law.support, law.atoms)).max() + variance**0.5
    bins = Bins(law, Widening(0, shift=lift))
    bins.weights, bins.drift = variance * bins.masses, -lift
    return bins.law(lambda real, imaginary: (np.maximum.accumulate(bins.image(real, imaginary)), imaginary))
