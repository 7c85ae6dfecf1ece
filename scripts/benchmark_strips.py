"""One kernel across workers: its memory, its bits, its speed on two workers, and n = 70,000.

python -m scripts.benchmark_strips [bits] [workers] [largest]
"""

import subprocess
import sys
import tempfile
import time
from statistics import median

import psutil

import rmtsweep
from scripts.processes import RMTSWEEP, measure
from tests.support import assert_same_bits

TRIAL = ["grid.n=24000", "grid.p=96", "grid.mean_gap=3", "repeats=1", "measures=[clustering,eigenvectors]"]
LARGEST = ["grid.n=70000", "grid.p=128", "grid.mean_gap=3", "repeats=1", "measures=[clustering,theory]"]
PAIRS = 5


def run(*words):
    """The results, after a line on what was planned and what was used."""
    with tempfile.TemporaryDirectory() as folder:
        planned = rmtsweep.plan(*words, output=f"{folder}/a")
        usage = measure(*RMTSWEEP, "run", *words, "-o", f"{folder}/a", memory=True)
        print(
            f"{' '.join(word for word in words if word.startswith(('cluster', 'grid.n=')))}: "
            f"{usage.seconds:.1f} s ({planned.seconds:.1f} planned); "
            f"worker {usage.worker_bytes / 1e6:,.0f} MB ({planned.memory / 1e6:,.0f} planned), "
            f"driver {usage.driver_bytes / 1e6:,.0f} MB",
            flush=True,
        )
        return rmtsweep.open(f"{folder}/a").load()


def with_a_death(*words, after):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        driver = subprocess.Popen([*RMTSWEEP, "run", *words, "-o", f"{folder}/a"], stdout=subprocess.DEVNULL)
        time.sleep(after)
        max(psutil.Process(driver.pid).children(recursive=True), key=lambda one: one.memory_info().rss).kill()
        assert driver.wait() == 0
        print(f"a worker killed after {after} s: {time.perf_counter() - began:.1f} s")
        return rmtsweep.open(f"{folder}/a").load()


def bits():
    ample, short = run(*TRIAL), [*TRIAL, "cluster.memory=1.5GB"]
    for other in (run(*short), run(*TRIAL, "cluster=serial"), with_a_death(*short, after=15)):
        assert_same_bits(other, ample)
    print("all four have the same bits")


def workers():
    times = []
    for count in [1, 2] * PAIRS:
        with tempfile.TemporaryDirectory() as folder:
            times.append(measure(*RMTSWEEP, "run", *TRIAL, f"cluster.workers={count}", "-o", f"{folder}/a").seconds)
    ratios = [one / two for one, two in zip(times[::2], times[1::2], strict=True)]
    print(
        f"{median(times[::2]):.1f} s on one worker and {median(times[1::2]):.1f} s on two, "
        f"{median(ratios):.2f} times faster (pairs: {', '.join(f'{ratio:.2f}' for ratio in ratios)})",
        flush=True,
    )


def largest():
    found = run(*LARGEST)
    print(f"accuracy {100 * found.accuracy.item():.2f} %, predicted {100 * found.predicted_accuracy.item():.2f} %")


if __name__ == "__main__":
    for part in (bits, workers, largest):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
