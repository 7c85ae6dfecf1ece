"""The bounds that every prediction keeps, whatever formula gave it. A breach is a fault of the theory."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.data.gaps import GAPS
from rmtsweep.data.population import Population

BREACH = "breaks a bound"
# What the theory promises: no value is off by more than this share, and no accuracy by more than so many points.
TOLERANCE = 0.1
_ROUNDING = 1e-6


def luck(sizes: Array) -> float:
    """Return about the most that the best matching of clusters to classes gains, on labels that mean nothing."""
    return float(np.sqrt(np.log(len(sizes)) / sizes.sum()))


def chance(sizes: Array) -> float:
    """Return the accuracy that needs no knowledge of the classes: that of one large cluster, with luck."""
    return float(sizes.max() / sizes.sum()) + luck(sizes)


def bayes_limit(population: Population) -> float:
    """Return a bound on the Bayes rule's accuracy, which is 1 unless the classes are Gaussians that share C.

    It is exact for two. A class's error is at least the mean of its errors against each other class alone.
    """
    source, values = population.source, population.values
    is_gaussian = source.is_plain_gaussian(values) or (values["twin"] and source.structure(values) != "dense")
    if not is_gaussian or len(set(population.mixture.covariances)) > 1:
        return 1.0
    mixture, shares, error = population.mixture, population.sizes / population.n, 0.0
    white = mixture.covariances[0].whiten(mixture.means.copy(), np.full(mixture.p, 1e-300))[0]
    for a, b in combinations(range(mixture.k), 2):
        distance = max(float(np.linalg.norm(white[a] - white[b])), 1e-9)
        shift = np.log(shares[a] / shares[b]) / distance
        error += shares[[a, b]] @ scipy.special.ndtr([-distance / 2 - shift, -distance / 2 + shift])
    return 1 - error / max(mixture.k - 1, 1)


def checked(
    results: Mapping[str, Array],
    population: Population,
    *,
    largest: float = np.inf,
    target: str = "classes",
    definite: bool = True,
) -> tuple[dict[str, Array], list[str]]:
    """Return the predictions that keep their bounds, and a reason for each that does not.

    `largest` bounds the eigenvalues, or for a learner the training error. A path's values ascend. Unless its
    kernel is `definite`, a learner may do worse than chance, and its training error may fall as the ridge grows.
    """
    sizes, broken, accuracies = population.sizes, {}, (0.0, 1.0)
    if target == "classes" and any(name.endswith("accuracy") for name in results):
        # Clusters are matched to the classes after the fact, and an oracle also starts from them.
        accuracies = (1 / len(sizes) - luck(sizes)) * definite, min(bayes_limit(population) + 2 * luck(sizes), 1)
    ranges = {
        ("eigenvalues", "eigenvalue"): (-np.inf, largest),
        ("alignment", "overlap"): (0, 1),
        ("accuracy",): accuracies,
        ("train_error",): (0, largest),
        ("error", "loss"): (0, np.inf),
    }
    for name, values in results.items():
        least, most = next((pair for endings, pair in ranges.items() if name.endswith(endings)), (-np.inf, np.inf))
        if np.any(values < least - _ROUNDING) or np.any(values > most + _ROUNDING * abs(most)):
            broken[name] = f"it lies outside [{least:.3g}, {most:.3g}]"
    rising = results.get("predicted_train_error", np.zeros(1))
    if definite and np.any(np.fmax.accumulate(rising, axis=-1) > rising * (1 + TOLERANCE) + _ROUNDING):
        # Neighbouring ridges may be predicted by different formulas, each of which has the tolerance.
        broken["predicted_train_error"] = "it falls as the ridge grows"
    if results.get("predicted_accuracy", 0) > chance(sizes) + TOLERANCE:
        for gap in GAPS:
            if abs(population.values.get(gap.name, 0)) < results.get(f"{gap.name}_threshold", 0):
                broken[f"{gap.name}_threshold"] = "the classes are found below it"
    kept = {name: values for name, values in results.items() if name not in broken}
    return kept, [f"{name} {BREACH}, since {why}" for name, why in broken.items()]
