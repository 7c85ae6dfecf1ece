"""The test of the theory where its assumptions are in doubt, against a few real matrices of the point.

The equations rest on samples, inner products and features being nearly Gaussian, and no one statistic of the data says
whether that is near enough. The probe only decides whether a prediction is given, and never changes one.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rmtsweep.clustering import batched
from rmtsweep.core.arrays import Array
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.models.model import Model
from rmtsweep.theory.accuracy import scores
from rmtsweep.theory.bounds import TOLERANCE
from rmtsweep.theory.law import Law, upper_edge

# A probe of more samples would take longer than the prediction, so a larger point is tested at this size.
MOST_SAMPLES = 1024
# A probe has about this many samples over all its draws, since larger draws vary less.
_ROWS = 2**11
# A probe that cannot decide on an accuracy gives way to one of this many times its draws.
LONGER = 4
# An accuracy's range is half as long as an alignment's.
ACCURACY_RANGE = 0.5
CONTRADICTED = "the theory's assumptions are in doubt here, and a few draws contradict its {}"


def probe_draws(draws: Draws, times: int = 1) -> Iterator[Draws]:
    """Yield the draws of a point's probe. No trial has a negative repeat."""
    for number in range(times * int(np.clip(_ROWS // draws.population.n, 3, 12))):
        yield Draws(draws.population, draws.seed, [-1 - number])


def contradicts(seen: Array, predicted: Array | float, unit: Array | float | None = None) -> Array:
    """Mark the predictions that lie beyond the tolerance and a standard error from the mean of the rows `seen`.

    The tolerance is a share of the `unit`, which is that mean unless it is given. The error counts up to twice the
    tolerance, since with heavy tails it is as large as the mean, and would let any smaller prediction pass.
    """
    mean, error = seen.mean(axis=0), seen.std(axis=0, ddof=1) / np.sqrt(len(seen))
    tolerance = TOLERANCE * (np.abs(mean) if unit is None else unit)
    return np.abs(predicted - mean) > tolerance + np.minimum(error, 2 * tolerance)


def is_undecided(accuracies: Array, predicted: Array | float) -> bool:
    """Say whether a predicted accuracy is beyond the tolerance, and passes only because the draws vary so much."""
    is_far = abs(predicted - accuracies.mean()) > TOLERANCE * ACCURACY_RANGE
    return bool(is_far and not contradicts(accuracies, predicted, ACCURACY_RANGE))


def law_miss(law: Law, isolated: Array, spectra: Array, k: int) -> float:
    """Return the Wasserstein distance of a law from descending spectra, as a share of their mean eigenvalue."""
    edge, mass = upper_edge(law), law.cdf(np.array(np.finfo(float).max))
    # The isolated eigenvalues have taken a little of the law's mass.
    law = replace(law, density=law.density / mass, atom_masses=law.atom_masses / mass)
    # Where those are not listed, a mixture may still have one for each class, the constant and the norms.
    apart = max(np.sum(isolated > edge), min(np.sum(spectra.mean(axis=0) > edge), k + 2))
    bulk = spectra[:, apart:].ravel()
    return float(law.distance(bulk) / (np.abs(bulk).mean() or 1.0))


class Probe:
    """The `spectra` of a point's probe, and so many top eigenvectors of each of its matrices."""

    def __init__(self, model: Model, setting: Values, draws: Draws, vectors: int, times: int = 1) -> None:
        self._labels, spectra, tops = draws.population.labels, [], []
        for one in probe_draws(draws, times):
            matrices = model.matrices(one, setting)
            spectra.append(matrices.spectrum()[0])
            if vectors:
                tops.append(matrices.top(vectors, lambda index: np.random.default_rng(0), spectrum=True).vectors[0])
        self.spectra, self._vectors = np.array(spectra), np.array(tops)

    def alignments(self, count: int) -> Array:
        return batched.alignment(self._vectors[:, :count], self._labels)

    def accuracies(self, count: int, method: str) -> Array:
        samples = self._vectors[:, :count] * np.sqrt(len(self._labels))
        return scores(samples, self._labels, method, np.random.default_rng(0))
