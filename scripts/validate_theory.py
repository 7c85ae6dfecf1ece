"""Hold predicted accuracies against measured ones at points drawn at random. Exits 1 if a bound is broken.

    python scripts/validate_theory.py SEED [--family plain|layers] [--points 600] [--repeats 20] [--cache FILE]

`plain` draws mixtures and centred kernels of one infinite layer. `layers` draws the width, the depth and `normalize`
as well. A miss is the distance from the measured mean, less two of its standard errors.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import defaults
from rmtsweep.data.draws import Draws
from rmtsweep.data.gmm import Gmm
from rmtsweep.data.noise import NOISES
from rmtsweep.measures.clustering import CLUSTERING
from rmtsweep.measures.measure import PartlyApplicableError, Trials
from rmtsweep.measures.theory import THEORY
from rmtsweep.models.random_features import RandomFeatures

ODD = ("linear", "sign", "sin")
ACTIVATIONS = (*ODD, "abs", "cos", "relu")


def random_point(rng, family):
    def pick(*values):
        return values[rng.integers(len(values))]

    def between(low, high):
        return round(rng.uniform(low, high), 2)

    point = {
        "n": pick(256, 512),
        "p": int(rng.integers(128, 513)),
        "k": pick(2, 3),
        "mean_gap": pick(0, between(0, 7), between(0, 7)),
        "trace_gap": pick(0, between(0, 6)),
        "correlation": pick(0, between(0, 0.8)),
        "imbalance": pick(1, between(1, 3)),
        "noise": pick(*NOISES),
        "activation": pick(*ACTIVATIONS),
        "weight_scale": between(0.5, 4),
        "embedding": pick(1, 2),
    }
    if family == "layers":
        # An odd activation has no Laplacian, since its degrees are not positive.
        normalize = pick("center", "none") if point["activation"] in ODD else pick("center", "none", "laplacian")
        point |= {"width": pick(128, 256, 512, 1024, "inf"), "depth": pick(1, 2, 3, 4), "normalize": normalize}
        # Without centring, a first vector goes to the constant.
        point["embedding"] += normalize != "center" and point["activation"] not in ODD
    return point


def compute(measure, point, repeats, seed=0, source=None, model=None):
    """One measure at a point, which needs to name only what is not a default."""
    source, model = source or Gmm({}, 0), model or RandomFeatures({})
    population = source.population(
        {name: point.get(name, value) for name, value in defaults(source.parameters).items()}
    )
    setting = model.resolve(defaults(model.parameters) | point, population)
    trials = Trials(population, model, setting, False, Draws(population, seed, range(repeats)))
    with np.errstate(all="ignore"):
        return measure.compute(trials, **measure.arguments(defaults(measure.parameters) | point))


def measured(point, repeats, seed=0, **parts):
    """Each variable of `clustering` in each repeat, or nothing where the measure has no meaning."""
    try:
        return {name: values.tolist() for name, values in compute(CLUSTERING, point, repeats, seed, **parts).items()}
    except NotApplicableError:
        return {}


def predicted(point, **parts):
    """The variables of `theory`, and the reason for those that it leaves out."""
    try:
        results, reason = compute(THEORY, point, 1, **parts), ""
    except PartlyApplicableError as error:
        results, reason = error.results, str(error)
    except NotApplicableError as error:
        results, reason = {}, str(error)
    return {name: values[0] for name, values in results.items()}, reason


def miss(prediction, accuracies):
    """In points."""
    error = np.std(accuracies, ddof=1) / np.sqrt(len(accuracies))
    return 100 * max(abs(prediction - np.mean(accuracies)) - 2 * error, 0)


def measurements(seed, family, count, repeats, cache=None):
    """`count` random points that can be clustered, each with what was measured. `cache` keeps them, one on a line."""
    known = dict(map(json.loads, cache.read_text().splitlines())) if cache and cache.exists() else {}
    rng = np.random.default_rng([seed, family == "layers"])
    while count:
        point = random_point(rng, family)
        key = f"{seed} {repeats} {json.dumps(point)}"
        if key not in known:
            known[key] = measured(point, repeats, seed)
            if cache:
                with cache.open("a") as file:
                    print(json.dumps([key, known[key]]), file=file)
        if known[key]:
            count -= 1
            yield point, known[key]


def audit(points):
    """Print the figures, and return whether they meet the bounds."""
    misses, errors, eigenvalues, alignments, reasons = [], [], [], [], Counter()
    for point, seen in points:
        results, reason = predicted(point)
        if "predicted_top_eigenvalues" in results:
            eigenvalues.append(
                results["predicted_top_eigenvalues"][0] / np.mean(seen["top_eigenvalues"], axis=0)[0] - 1
            )
        if "predicted_alignment" in results:
            alignments.append(results["predicted_alignment"][0] - np.mean(seen["alignment"], axis=0)[0])
        if "predicted_accuracy" not in results:
            reasons[reason] += 1
            continue
        accuracy, mean = results["predicted_accuracy"], np.mean(seen["accuracy"])
        misses.append(miss(accuracy, seen["accuracy"]))
        errors.append(100 * (accuracy - mean))
        if misses[-1] > 10:
            print(f"predicted {accuracy:.3f}, measured {mean:.3f}:", *(f"{key}={point[key]}" for key in point))
    share, far = len(misses) / (len(misses) + reasons.total()), np.array(misses) > 10
    worst = max(misses, default=0)
    print(f"{len(misses)} accuracies predicted ({share:.1%}); {far.sum()} miss by over 10; the worst by {worst:.1f}")
    for name, values in {"accuracy, points": errors, "top eigenvalue": eigenvalues, "alignment": alignments}.items():
        median, most = np.quantile(np.abs(values), [0.5, 0.95])
        print(f"error in {name}, over {len(values)}: median {median:.2g}, 95th percentile {most:.2g}")
    for reason, count in reasons.most_common():
        print(f"{count} left out: {reason}")
    return share >= 0.75 and far.mean() <= 0.01 and worst <= 20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seed", type=int)
    parser.add_argument("--family", choices=("plain", "layers"), default="plain")
    parser.add_argument("--points", type=int, default=600)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--cache", type=Path, help="a file in which measurements are kept for the next audit")
    args = parser.parse_args()
    with threadpool_limits(1):
        return 0 if audit(measurements(args.seed, args.family, args.points, args.repeats, args.cache)) else 1


if __name__ == "__main__":
    sys.exit(main())
