"""How many workers one driver keeps busy: python -m scripts.benchmark_driver

The scheduler runs in the driver's process, as with cluster=local and cluster=slurm, and its cost is counted.
"""

import argparse
import logging
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import psutil
from distributed import Client, LocalCluster

import rmtsweep
from rmtsweep.clusters.private import DASK_SETTINGS
from scripts.benchmark_speed import overrides

SLOTS = 64
TINY = {"n": 8, "p": 4}


def wait(wait_seconds=0.25):
    """Stands for a trial, and gives the time at which it began."""
    began = time.time()
    time.sleep(wait_seconds)
    return began


@contextmanager
def workers(processes, threads):
    with (
        dask.config.set(DASK_SETTINGS),
        LocalCluster(
            n_workers=processes,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # Imports are not part of what is measured.
        timed(client, grid=TINY, repeats=1)
        yield client


def timed(client, **settings):
    """A sweep's results, the seconds that it took, and the processor seconds of this process."""
    with tempfile.TemporaryDirectory() as folder:
        wall, processor = time.perf_counter(), time.process_time()
        results = rmtsweep.run(output=Path(folder, "a.zarr"), client=client, progress=False, **settings)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        assert (results.status == 1).all()
        return results.load(), wall, processor


def occupancy(processes, wait_seconds, seconds):
    repeats = round(SLOTS * seconds / wait_seconds)
    with workers(processes, SLOTS // processes) as client:
        grid = TINY | {"wait_seconds": wait_seconds}
        results, wall, _ = timed(client, grid=grid, measures=[wait], repeats=repeats)
    span = float(results.wait.max() - results.wait.min()) + wait_seconds
    ideal = repeats * wait_seconds / SLOTS
    print(
        f"{SLOTS} slots in {processes} processes, {repeats} waits of {wait_seconds:g} s: busy {ideal / span:.1%} "
        f"from the first trial to the last, and {ideal / wall:.1%} of the whole call"
    )


def processor_seconds(*words):
    """The processor time of this process and of its workers in one run."""

    def used():
        # The fork server outlives a run, and is told the time of each worker that ends.
        workers = sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))
        return np.array([time.process_time(), workers])

    with tempfile.TemporaryDirectory() as folder:
        before = used()
        rmtsweep.run(*words, "cluster.workers=2", output=Path(folder, "a.zarr"), progress=False)
        return used() - before


def ceilings():
    """Each workload less a shorter run, so that the cluster's start does not count."""
    tiny, theory = ["grid.n=8", "repeats=2"], ["measures=[theory]", "repeats=0"]
    processor_seconds(*tiny)
    for name, longer, shorter in (
        ("small", [*overrides("small"), "repeats=6800"], overrides("small")),
        ("spectra", [*overrides("spectra"), "repeats=60"], overrides("spectra")),
        (
            "one shared kernel",
            ["grid.n=24000", "grid.p=96", "grid.mean_gap=3", "repeats=1", "measures=clustering"],
            tiny,
        ),
        ("theory", [*theory, "grid.mean_gap={linspace:[1,6,600]}"], [*theory, "grid.mean_gap={linspace:[1,6,40]}"]),
    ):
        driver, busy = processor_seconds(*longer) - processor_seconds(*shorter)
        print(f"{name}: driver {driver:.2f} s, workers {busy:.1f} s, {busy / driver:.0f} times as much")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=8, choices=[1, 2, 4, 8, 16, 32, 64], help="hosting the slots")
    parser.add_argument("--wait", type=float, default=0.25, help="seconds of a trial")
    parser.add_argument("--seconds", type=float, default=60, help="of waiting for each slot")
    options = parser.parse_args()
    ceilings()
    occupancy(options.processes, options.wait, options.seconds)
