"""Time the whole `theory` measure against one trial, at n = p = 1024 on one core. Exits 1 if it ever takes three.

A trial is a draw, its kernel and the default measures. The prediction is the density, the isolated eigenvalues, the
accuracy and both thresholds, with nothing kept from an earlier call. Times are the least processor time of five calls.
"""

import sys
import time

from rmtsweep.core.parameters import defaults
from rmtsweep.data.draws import Draws
from rmtsweep.data.gmm import Gmm
from rmtsweep.measures.clustering import CLUSTERING
from rmtsweep.measures.measure import Trials
from rmtsweep.measures.spectrum import SPECTRUM
from rmtsweep.measures.theory import THEORY
from rmtsweep.models.random_features import RandomFeatures
from rmtsweep.trial.worker import one_blas_thread

SIZE = 1024
CASES = (
    ("linear", {"mean_gap": 3}),
    ("relu", {"mean_gap": 1}),
    ("relu", {"mean_gap": 3, "trace_gap": 4}),
    ("abs", {"trace_gap": 4}),
    ("linear", {"mean_gap": 1, "trace_gap": 4, "imbalance": 3}),
    ("relu", {"mean_gap": 5, "trace_gap": 2, "k": 3}),
    ("relu", {"mean_gap": 6, "trace_gap": 2, "k": 4}),
)


def seconds(measures, activation, data):
    source, model = Gmm({}, 0), RandomFeatures({})
    times = []
    for repeat in range(5):
        # A slightly different point each time, so that no cache helps.
        point = defaults(source.parameters) | {"n": SIZE, "p": SIZE} | data
        point |= {gap: point[gap] + 1e-9 * (repeat + 1) * (point[gap] > 0) for gap in ("mean_gap", "trace_gap")}
        population = source.population(point)
        setting = model.resolve(defaults(model.parameters) | {"activation": activation}, population)
        trials = Trials(population, model, setting, True, Draws(population, 0, [repeat]))
        start = time.process_time()
        for measure in measures:
            measure.compute(trials, **defaults(measure.parameters))
        times.append(time.process_time() - start)
    return min(times)


def main():
    print("| activation | data | prediction, ms | trial, ms |\n|---|---|---|---|")
    cheaper = True
    with one_blas_thread():
        for activation, data in CASES:
            prediction, trial = (seconds(measures, activation, data) for measures in ([THEORY], [SPECTRUM, CLUSTERING]))
            cheaper &= prediction < 3 * trial
            described = ", ".join(f"`{name}` {value}" for name, value in data.items())
            print(f"| {activation} | {described} | {1000 * prediction:.0f} | {1000 * trial:.0f} |")
    return 0 if cheaper else 1


if __name__ == "__main__":
    sys.exit(main())
