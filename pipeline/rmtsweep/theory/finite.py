"""Predictions for clustering at the real size, and which of them can be trusted.

The limit is held against the cavity equations, which have the terms that it leaves out. Where the two agree the limit
stands, exactly. Where they differ the cavity equations are taken. They are themselves approximate, so half of their
draws make those terms a little stronger and half a little weaker, and a value that turns on this is left out.
"""

from dataclasses import dataclass

import numpy as np

from rmtsweep.clustering import batched
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.data.mixture import Mixture
from rmtsweep.theory import cavity
from rmtsweep.theory.accuracy import accuracy_with_error, scores
from rmtsweep.theory.bounds import TOLERANCE, chance, luck
from rmtsweep.theory.kernel import Kernel
from rmtsweep.theory.law import point_masses
from rmtsweep.theory.prediction import Embedding
from rmtsweep.theory.terms import WEIGHTS, Terms

# The first draws have about this many rows in all. Three times as many follow unless the accuracy's standard error is
# well under the distance at which the limit stands.
_ROWS = 2**12
# The terms come from a Gaussian law of the inner products, which leaves the rest's variance uncertain by this factor.
_REST_BOOST = 1.15
# The limit stands within this of the draws: a share of an eigenvalue, a difference in alignment, or twice one in
# accuracy, whose range is half as long. That is about the standard error of the mean of a few trials.
_CLOSE = 0.03
# The equations put an eigenvalue at an edge too high, by this many times n^(−2/3) of its height: they lack the
# repulsion that gives the Tracy–Widom law its negative mean. The factor is fitted; see docs/theory.md.
_EDGE_SHIFT = 2
# The equations take the rest for Gaussian, which is in doubt once one entry is this share of an eigenvalue's height.
_LARGE_ENTRY = 0.25

_UNSTABLE = (
    "the answer turns on terms that are known only roughly at this size: an eigenvalue is about to overtake another"
)
_OUTLIERS = (
    "the kernel is far from its expansion at this size: it is nearly diagonal, or a few single entries are as large as "
    "its top eigenvalues"
)
_AT_THE_EDGE = "the top eigenvalue is so close to the bulk's edge that the limit is over 10 points off at this size"


class OutsideTheoryError(NotApplicableError):
    """An assumption fails on which every prediction at the point rests."""


# A value and its standard error, which is 0 if it rests on no random draws.
Estimate = tuple[Array | float, Array | float]


@dataclass(frozen=True)
class Prediction:
    """The top eigenvalues, their alignment and the accuracy. What is None is left out, for the `reason`.

    `seen` is the accuracy that the draws may reach, even where it is left out. It `needs_probe` if single entries
    of the kernel may move the eigenvectors, and `is_contradicted` if a probe has refuted a part of it.
    """

    eigenvalues: Estimate | None
    alignment: Estimate | None
    accuracy: Estimate | None
    reason: str = ""
    seen: float = 0.0
    needs_probe: bool = False
    is_contradicted: bool = False


@dataclass(frozen=True)
class _Outcomes:
    """Draws of the cavity equations, along the first axis. Even rows have the stronger rest."""

    values: Array

    @property
    def mean(self) -> Array:
        return self.values.mean(axis=0)

    @property
    def error(self) -> Array:
        variance = (self.values[::2].var(axis=0, ddof=1) + self.values[1::2].var(axis=0, ddof=1)) / 2
        return np.sqrt(variance / len(self.values))

    def swings(self, tolerance: float) -> bool:
        change = self.values[::2].mean(axis=0) - self.values[1::2].mean(axis=0)
        return bool(np.any(np.abs(change) > tolerance + 2 * self.error))

    def choose(self, limit: Estimate, tolerance: Array | float) -> Estimate:
        """Return the limit if it is close enough to the mean of the draws, and otherwise that mean."""
        return limit if np.all(np.abs(limit[0] - self.mean) <= tolerance + 2 * self.error) else (self.mean, self.error)


def _solve(mixture: Mixture, sizes: Array, parts: Terms, normalize: str, count: int, method: str) -> list[_Outcomes]:
    """Draw the accuracy, the alignment, the eigenvalues and how far those are above the kernel's diagonal."""
    # One seed for all settings, so that a predicted curve is not roughened by independent noise.
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(mixture.k), sizes)
    pairs = int(np.clip(_ROWS // (2 * len(labels)), 3, 12))
    rounds = []
    for _ in range(2):
        boosts = np.tile([_REST_BOOST, 1 / _REST_BOOST], pairs)[:, None]
        vectors, values, heights = cavity.eigenvectors(mixture, sizes, parts, normalize, count, boosts, rng)
        right = scores(vectors * np.sqrt(len(labels)), labels, method, rng)
        rounds.append((right, batched.alignment(vectors, labels), values, heights))
        if _Outcomes(right).error < _CLOSE / 5:
            break
        pairs *= 3
    return [_Outcomes(np.concatenate(part)) for part in zip(*rounds, strict=True)]


def _has_closed_form(mixture: Mixture, parts: Terms, top: Embedding, method: str) -> bool:
    """Return whether this is k-means on one vector of the linear kernel, for two classes of one white covariance."""
    multiples = {covariance.multiple for covariance in mixture.covariances}
    linear = not parts.rest.any() and parts.stages[0].units is None
    return linear and method == "kmeans" and top.means.shape == (2, 1) and len(multiples) == 1 and None not in multiples


def law_error(kernel: Kernel, parts: Terms, sizes: Array, tau: float) -> float:
    """Estimate how far the terms at the real size move the limit's bulk, as a share of its mean eigenvalue.

    They shift it, scale its linear part, and smear it by the rest and by the spread of the diagonal.
    """
    n, law, weights = sizes.sum(), kernel.law.scaled(kernel.divisor), np.outer(sizes / sizes.sum(), WEIGHTS).ravel()
    places, masses = point_masses(law)
    centre, slope, diagonal = tau, 1.0, parts.stages[-1].diagonal
    for stage in parts.stages:
        centre, slope = weights @ (stage.gain**2 * centre + stage.diagonal), slope * (weights @ stage.gain**2)
    variance = masses @ (places - masses @ places) ** 2
    more = n * weights @ parts.rest @ weights - kernel.expansion.rest + weights @ (diagonal - weights @ diagonal) ** 2
    moved = max(abs(centre - masses @ places), tau * abs(slope - max(kernel.expansion.d1, 0)))
    smeared = abs(np.sqrt(max(variance + more, 0)) - np.sqrt(variance))
    degrees = 0 if kernel.divisor == 1 else abs(((n - 1) * parts.level + parts.height) / kernel.divisor - 1)
    return float((moved + smeared) / (masses @ np.abs(places) or 1.0) + degrees)


def _eigenvalues(top: Embedding, parts: Terms, values: _Outcomes, loose: Array) -> Estimate:
    """Choose each eigenvalue. `loose` is the part of it that stands above the diagonal and that no class holds."""
    inverse = 1 / top.sizes.sum() + sum(1 / len(stage.units) for stage in parts.stages if stage.units is not None)
    shift, isolated = _EDGE_SHIFT * inverse ** (2 / 3) * loose, ~np.isin(np.arange(len(loose)), top.noise)
    # An isolated eigenvalue may be too far from the edge to be shifted.
    drawn = values.mean - shift
    stands = (
        np.abs(top.eigenvalues - drawn - isolated * shift / 2) <= _CLOSE * drawn + isolated * shift / 2 + values.error
    )
    chosen = np.where(stands, top.eigenvalues, drawn)
    order = np.argsort(-chosen, kind="stable")
    return chosen[order], np.where(stands, 0, values.error)[order]


def predict(mixture: Mixture, parts: Terms, normalize: str, top: Embedding, method: str) -> Prediction:
    """Predict the top eigenvectors, and the accuracy of clustering them, at the size of their limit `top`."""
    sizes, exact = top.sizes, np.zeros(len(top.eigenvalues))
    if not len(exact):
        return Prediction((top.eigenvalues, exact), (top.alignment, exact), (np.nan, np.nan))
    accuracies, alignments, values, heights = _solve(mixture, sizes, parts, normalize, len(exact), method)
    # Where the limit's accuracy has no formula, its draws would say no more than those at the real size.
    has_formula = method == "kmeans" and top.means.shape == (2, 1)
    limit = accuracy_with_error(top, method) if has_formula else (np.nan, np.nan)
    seen = float(accuracies.mean + 2 * accuracies.error)
    if _has_closed_form(mixture, parts, top, method):
        # Only the rounding of its transition separates the closed form from a finite size.
        off = bool(abs(limit[0] - accuracies.mean) > TOLERANCE + 2 * accuracies.error)
        return Prediction((top.eigenvalues, exact), (top.alignment, exact), None if off else limit, _AT_THE_EDGE * off)
    if parts.outlier > max(heights.mean[-1], 0):
        raise OutsideTheoryError(_OUTLIERS)
    needs_probe = bool(parts.outlier > _LARGE_ENTRY * max(heights.mean[-1], 0))

    unit = (sizes.sum() - 1) * parts.level + parts.height if normalize == "laplacian" else 1
    eigenvalues = _eigenvalues(top, parts, values, np.clip(heights.mean / unit, 0, None) * (1 - alignments.mean))
    # The halves vary the low rank by less than this, so they cannot vouch for what is lost by lowering it so far.
    lowered = (values.mean < (1 - TOLERANCE) * top.eigenvalues) & (top.alignment > alignments.mean + 2 * TOLERANCE)
    steady = not (alignments.swings(3 * TOLERANCE) or lowered.any())
    alignment = alignments.choose((top.alignment, exact), _CLOSE) if steady else None
    if mixture.k == 1:
        return Prediction(eigenvalues, alignment, limit, needs_probe=needs_probe)
    # EM can part classes by differences far below any alignment, which the equations do not resolve.
    is_blind = alignments.mean.sum() < _CLOSE and accuracies.mean > chance(sizes) + TOLERANCE
    unfounded = is_blind and accuracies.mean > accuracy_with_error(top, method)[0] + TOLERANCE
    if not steady or unfounded or accuracies.swings(3 * TOLERANCE / 2):
        return Prediction(eigenvalues, alignment, None, _UNSTABLE, seen, needs_probe)
    # A limit of one half is not at fault for what matching clusters to classes gains.
    tolerance = _CLOSE / 2 + (luck(sizes) / 2 if abs(limit[0] - 0.5) < 1e-6 else 0)
    if parts.stages[0].units is not None:
        # A finite width rounds a transition over a wide range, so there the limit gets no benefit of the doubt.
        tolerance = _CLOSE / 2 - 2 * accuracies.error
    found = accuracies.choose(limit, tolerance)
    return Prediction(eigenvalues, alignment, found, seen=max(seen, float(found[0])), needs_probe=needs_probe)
