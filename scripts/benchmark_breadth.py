"""Every model, measure and kind of user's function against a plain loop, on one core (Linux).

python -m scripts.benchmark_breadth [NAME ...] [--seed 1] [--command] [--seconds 3] [--core 0]

Each sweep runs at a small and at a large size, drawn from the seed, with as many repeats as keep its loop busy for that
many seconds. The ratios are the loop's time over ours. Without --command the imports are left out on both sides.
Each loop has a process of its own, since a run changes how the C library keeps freed memory in the one that it uses.
The name `archives` times what is done with results, and the theory, against xarray and a simulation.
"""

import argparse
import json
import os
import sys
import tempfile
import time
import zlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import xarray as xr
import yaml
from threadpoolctl import threadpool_info, threadpool_limits

import rmtsweep
from rmtsweep.data.draws import Draws
from rmtsweep.sweep.resolve import fresh_sweep, parse
from scripts import plain_loops as plain
from scripts.processes import RMTSWEEP, measure

SMALL, SMALL_P, LARGE_P = (48, 160), (32, 256), (128, 1024)
# The large sizes for trials that take n³ steps, and for those that take about n².
CUBIC, QUADRATIC = (700, 1400), (1800, 4096)
# Clusterings start from other seeds. All else agrees to six digits.
LOOSE = {"accuracy": 0.1}


@dataclass
class Sweep:
    """The config that does what the plain trial of the same name does. Its grid may follow n, and n is a `multiple`."""

    measure: object
    grid: dict = field(default_factory=dict)
    config: dict = field(default_factory=dict)
    large: tuple = CUBIC
    multiple: int = 2

    def settings(self, n, p):
        grid = at_size({"n": n, "p": p} | self.grid, n)
        return {"measures": self.measure, "grid": grid, "cluster": "serial"} | at_size(self.config, n)


@dataclass
class OfSize:
    value: object


def at_size(settings, n):
    return {key: one.value(n) if isinstance(one, OfSize) else one for key, one in settings.items() if one is not None}


APART = {"mean_gap": plain.GAP}
NARROW = APART | {"width": OfSize(lambda n: n // 2)}
TALL, COVARIANCE = {"n": OfSize(lambda n: 2 * n), "p": OfSize(int), "k": 1}, {"model": "sample_covariance"}
TOEPLITZ = {"correlation": plain.CORRELATION}
LOGISTIC = Sweep("logistic", NARROW | {"ridge": plain.PENALTIES.tolist()})
FLOW = Sweep("gradient_flow", APART | {"time": plain.TIMES.tolist()})
SEMI_SUPERVISED = Sweep("semi_supervised", APART | {"unlabelled_weight": plain.WEIGHTS.tolist()}, multiple=20)
# The loops that solve anew for each value of a path are not the fastest, and stay out of the summary.
SWEEPS = {
    "kernel_spectrum": Sweep("spectrum", APART),
    "kernel_clustering": Sweep("clustering", APART, large=QUADRATIC),
    "narrow_features": Sweep("spectrum", NARROW),
    "deep_features": Sweep("spectrum", APART | {"width": OfSize(int), "activation": "tanh", "depth": 3}),
    "numerical_kernel": Sweep("spectrum", APART | {"activation": "tanh"}),
    "ten_classes": Sweep(
        "clustering", {"k": 10, "mean_gap": 4 * plain.GAP}, {"model": "distance_kernel"}, QUADRATIC, multiple=10
    ),
    "em": Sweep("clustering", {"k": 4, "mean_gap": 2 * plain.GAP, "clustering": "em"}, large=QUADRATIC, multiple=4),
    "inner_product": Sweep("spectrum", APART | {"activation": "sign"}, {"model": "inner_product"}),
    "sample_covariance": Sweep("spectrum", TALL, COVARIANCE),
    "tracy_widom": Sweep("tracy_widom", TALL, COVARIANCE),
    "overlap": Sweep("overlap", TALL | {"spike": plain.SPIKE}, COVARIANCE),
    "toeplitz": Sweep("spectrum", TOEPLITZ),
    "eigenvectors": Sweep("eigenvectors", APART, large=QUADRATIC),
    "bayes": Sweep("bayes", TOEPLITZ),
    "distances": Sweep("distances", APART, large=QUADRATIC),
    "equivalent": Sweep("equivalent", APART),
    "width": Sweep("width", NARROW),
    "ridge": Sweep("ridge", APART | {"ridge": plain.RIDGE}, large=QUADRATIC),
    "ridge_on_features": Sweep("ridge", NARROW | {"ridge": plain.RIDGE}, large=QUADRATIC),
    "ridge_path": Sweep("ridge", APART | {"ridge": plain.RIDGES.tolist()}),
    "logistic": LOGISTIC,
    "logistic_by_value": LOGISTIC,
    "gradient_flow": FLOW,
    "gradient_flow_by_value": FLOW,
    "semi_supervised": SEMI_SUPERVISED,
    "semi_supervised_by_value": SEMI_SUPERVISED,
    "precomputed": Sweep("spectrum", {"p": None}, {"model": "precomputed", "data": OfSize(plain.graph)}),
    "statistics": Sweep(["spectrum", "statistics"], APART),
    "own_activation": Sweep("spectrum", NARROW | {"activation": plain.swish}),
    "own_profile": Sweep("spectrum", APART | {"profile": plain.laplace}, {"model": "distance_kernel"}),
    "own_matrix": Sweep("spectrum", config={"model": plain.wigner}),
    "own_measure": Sweep(plain.effective_rank, APART),
    "own_source": Sweep("spectrum", config={"data": {"name": "function", "function": plain.shells}}),
    "own_covariance": Sweep("spectrum", TALL, COVARIANCE | {"data": {"name": "gmm", "covariance": plain.power_law}}),
    "own_target": Sweep("ridge", APART | {"ridge": plain.RIDGE, "target": plain.wave}),
    "own_kernel": Sweep("ridge", APART | {"ridge": plain.RIDGE, "normalize": "center"}, {"model": plain.arc_cosine}),
    "own_generator": Sweep("spectrum", config={"data": {"name": "generator", "function": plain.squashed}}),
}


def sizes_of(name, seed):
    """A small and a large n, each with a p."""
    rng, sweep = np.random.default_rng([seed, zlib.crc32(name.encode())]), SWEEPS[name]
    for ranges in ((SMALL, SMALL_P), (sweep.large, LARGE_P)):
        n, p = (low * (high / low) ** rng.random() for low, high in ranges)
        yield {"n": sweep.multiple * round(n / sweep.multiple), "p": round(p)}


def seconds_of(function, *arguments, **keywords):
    began = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - began


def check(name, sizes, settings, path):
    """Give the plain trial the random streams of repeat 0, and hold its results against the stored ones."""
    study = fresh_sweep(parse([], settings)).studies[0]
    draws = Draws(study.population(0), study.seed, [0])

    def rng(purpose, layer=None, fan_in=None):
        keys = {"weights": {"layer": layer, "fan_in": fan_in}, "calibration": {}}
        key = keys.get(purpose, draws.population.stream_key)
        return draws.stream(0, purpose, **key)

    stored = rmtsweep.open(path).isel(repeat=0)
    # L-BFGS, which is timed, stops up to 1e-6 from the optimum.
    exact = {"solver": "newton-cholesky"} if name.startswith("logistic") else {}
    for variable, theirs in getattr(plain, name)(rng, **sizes, **exact).items():
        theirs = np.ravel(theirs)
        difference = np.abs(stored[variable].values.ravel()[: len(theirs)] - theirs).max()
        if not difference <= LOOSE.get(variable, 1e-6 * max(np.abs(theirs).max(), 1)):
            sys.exit(f"{name} at {sizes}: {variable} is {difference:.2g} from the loop's, so the times mean nothing")


def as_text(value):
    """A config in which each function is named by its file."""
    if isinstance(value, dict):
        return {key: as_text(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(as_text, value))
    return f"{plain.__file__}:{value.__name__}" if callable(value) else value


def compare(name, sizes, options):
    def loop(length):
        return measure(sys.executable, "-m", "scripts.plain_loops", name, length, json.dumps(sizes))

    settings, printed = SWEEPS[name].settings(**sizes), loop(f"{options.seconds}s").output.split()
    repeats, theirs = int(printed[-2]), float(printed[-1])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.zarr")
        if options.command:
            if isinstance(settings.get("data"), tuple):
                np.savez(Path(folder, "data.npz"), X=settings["data"][0], y=settings["data"][1])
                settings["data"] = {"name": "file", "path": str(Path(folder, "data.npz"))}
            Path(folder, "sweep.yaml").write_text(yaml.safe_dump(as_text(settings) | {"repeats": repeats}))
            theirs = loop(repeats).seconds
            ours = measure(*RMTSWEEP, "run", Path(folder, "sweep.yaml"), "-o", path).seconds
        else:
            ours = seconds_of(rmtsweep.run, **settings, repeats=repeats, output=path, progress=False)
        check(name, sizes, settings, path)
    print(
        f"{name:18} n={sizes['n']:<5} p={sizes['p']:<5} {repeats:6} repeats"
        f"  loop {theirs:5.2f} s  ours {ours:5.2f} s  {theirs / ours:5.2f}",
        flush=True,
    )
    return theirs / ours


def archive_operations(seed):
    rng, scalars = np.random.default_rng(seed), ["accuracy", "ari"]

    def moments(variable):
        return variable.mean("repeat").compute(), variable.std("repeat", ddof=1).compute()

    for repeats in (round(30 * 3 ** rng.random()), round(2000 * 3 ** rng.random())):
        with tempfile.TemporaryDirectory() as folder:
            path, grid = Path(folder, "a.zarr"), {"n": [32, 48], "p": 16, "width": 8, "mean_gap": list(range(10))}
            rmtsweep.run(grid=grid, repeats=repeats, cluster="serial", output=path, progress=False)

            def table(path=path):
                stored = xr.open_zarr(path)
                return stored[scalars].assign(largest=stored.eigenvalues.isel(eigen_index=0, drop=True))

            pairs = {
                "show": (lambda: moments(table().load()), partial(rmtsweep.show, path)),
                "verify": (lambda path=path: xr.open_zarr(path).load(), partial(rmtsweep.verify, path)),
                "export": (
                    lambda folder=folder: table().to_dataframe().to_csv(Path(folder, "a.csv")),
                    lambda path=path: rmtsweep.export(path, Path(tempfile.mkdtemp(dir=path.parent), "b.csv")),
                ),
                "ds.rmt.summary": (
                    lambda path=path: moments(xr.open_zarr(path).accuracy.load()),
                    lambda path=path: rmtsweep.open(path).rmt.summary("accuracy").load(),
                ),
            }
            for name, both in pairs.items():
                theirs, ours = (min(seconds_of(one) for _ in range(3)) for one in both)
                print(
                    f"{name:18} {20 * repeats:7} trials  xarray {theirs:.3f} s  ours {ours:.3f} s  {theirs / ours:5.2f}"
                )
    for sizes in sizes_of("kernel_spectrum", seed):
        grid, config = sizes | {"mean_gap": np.linspace(3, 8, 10)}, {"cluster": "serial", "progress": False}
        with tempfile.TemporaryDirectory() as folder:
            ours = seconds_of(rmtsweep.run, grid=grid, measures="theory", output=folder, **config) / 10
        repeats, seconds = plain.timed(plain.kernel_clustering, 1, sizes)
        theirs = 20 * seconds / repeats
        print(
            f"{'theory':18} n={sizes['n']:<5}  20 trials {theirs:6.3f} s  a point {ours:6.3f} s  {theirs / ours:5.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SWEEPS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--command", action="store_true", help="time whole processes")
    parser.add_argument("--seconds", type=float, default=3, help="the least time of a loop")
    parser.add_argument("--core", type=int, default=0)
    parser.add_argument("--sizes", nargs="+", help="sizes such as 64x256, for n × p, in place of the drawn ones")
    parser.add_argument("--size", choices=["small", "large"], help="only this one")
    options = parser.parse_args()
    os.sched_setaffinity(0, [options.core])
    with tempfile.TemporaryDirectory() as folder:
        rmtsweep.run(grid={"n": 8}, repeats=2, cluster="serial", output=folder, progress=False)
    threadpool_limits(1)
    print("BLAS kernels:", *{one["architecture"] for one in threadpool_info() if "architecture" in one})
    if options.names == ["archives"]:
        archive_operations(options.seed)
        return
    ratios = {}
    for name in options.names:
        drawn = dict(zip(("small", "large"), sizes_of(name, options.seed), strict=True))
        given = {size: dict(zip("np", map(int, size.split("x")), strict=True)) for size in options.sizes or ()}
        for size, sizes in (given or drawn).items():
            if options.size in (None, size):
                ratios[name, size] = compare(name, sizes, options)
    ratios = {key: ratio for key, ratio in ratios.items() if not key[0].endswith("_by_value")} or ratios
    print(f"geometric mean {geometric_mean(ratios.values()):.2f}, best {max(ratios.values()):.2f}")
    for kind, is_users in (("built-in", False), ("user's", True)):
        if own := {key: ratio for key, ratio in ratios.items() if key[0].startswith("own_") == is_users}:
            print(f"worst {kind}: {min(own.values()):.2f},", *min(own, key=own.get))


if __name__ == "__main__":
    main()
