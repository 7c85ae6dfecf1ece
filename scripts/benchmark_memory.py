"""`plan` against real runs, and the memory of the largest trials.

python -m scripts.benchmark_memory [plan] [large]
"""

import re
import sys
import tempfile

import rmtsweep
from scripts.processes import RMTSWEEP, measure

# Enough repeats for the trials, and not the start of the cluster, to take most of the time.
REPEATS = {512: 400, 1024: 80, 2048: 16, 4096: 4, 8192: 2}
LARGE = [
    ["grid.n=20000", "grid.p=1000", "grid.mean_gap=3", "measures=clustering"],
    *(
        [f"grid.n={n}", "grid.mean_gap=3", model]
        for model in ("grid.width=64", "grid.activation=linear")
        for n in (50_000, 100_000, 200_000)
    ),
    *([f"grid.n={n}", "grid.p=500", "model=sample_covariance"] for n in (10_000, 100_000, 1_000_000)),
]


def planned_and_measured(words):
    with tempfile.TemporaryDirectory() as folder:
        planned = rmtsweep.plan(*words, output=f"{folder}/a")
        usage = measure(*RMTSWEEP, "run", *words, "-o", f"{folder}/a", memory=True)
    print(
        f"{re.sub(r'grid[.]', '', ' '.join(words))}: memory {planned.memory / 1e6:,.0f} MB planned, "
        f"{usage.worker_bytes / 1e6:,.0f} measured ({planned.memory / usage.worker_bytes:.2f}); "
        f"time {planned.seconds:.1f} s planned, {usage.seconds:.1f} measured ({planned.seconds / usage.seconds:.2f})",
        flush=True,
    )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["plan", "large"]
    if "plan" in parts:
        for measures in ("[spectrum,clustering]", "clustering"):
            for n, repeats in REPEATS.items():
                planned_and_measured([f"grid.n={n}", "grid.mean_gap=3", f"repeats={repeats}", f"measures={measures}"])
    if "large" in parts:
        for words in LARGE:
            planned_and_measured([*words, "repeats=1"])
