"""What adaptive repeats save, and what a further repeat writes: python -m scripts.benchmark_growth [until | append]"""

import sys
import tempfile
from pathlib import Path

import rmtsweep

ERROR = 0.005


def until(folder):
    """The intervals are held against a long run from another seed, so that the two share no trial."""

    def summary(name, **settings):
        words = ["experiment=phase_transition", "measures=clustering"]
        return rmtsweep.run(*words, output=folder / name, **settings).rmt.summary("accuracy").compute()

    adaptive = summary("adaptive.zarr", repeats={"until": "accuracy", "error": ERROR})
    counts = adaptive["count"]
    common, met = int(counts.max()) * counts.size, int((adaptive.standard_error <= ERROR).sum())
    print(
        f"{met} of {counts.size} points meet {ERROR} with {int(counts.sum()):,} "
        f"trials; one common count of {int(counts.max())} takes {common:,} ({int(counts.sum()) / common:.0%})",
        flush=True,
    )
    long = summary("long.zarr", seed=1, repeats={"until": "accuracy", "error": ERROR / 3, "min": 100})
    covered = (adaptive.lower <= long["mean"]) & (long["mean"] <= adaptive.upper)
    print(
        f"The 95 % intervals cover the mean of {int(long['count'].sum()):,} other trials at {float(covered.mean()):.1%}"
    )


def append(folder):
    path, grid = folder / "deep.zarr", {"n": 16, "p": 8, "mean_gap": {"linspace": [0, 4, 100]}}

    def files():
        return {file: file.stat() for file in path.rglob("*") if file.is_file()}

    rmtsweep.run(grid=grid, repeats=1000, output=path)
    before = {file: (found.st_ino, found.st_mtime_ns) for file, found in files().items()}
    rmtsweep.run(repeats=1001, output=path)
    after = files()
    written = sum(one.st_size for file, one in after.items() if before.get(file) != (one.st_ino, one.st_mtime_ns))
    whole = sum(one.st_size for one in after.values())
    print(f"One more repeat of 100 points replaces {written / 1e6:.2f} MB of {whole / 1e6:.1f} ({written / whole:.1%})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or ["until", "append"]:
            {"until": until, "append": append}[name](Path(temporary))
