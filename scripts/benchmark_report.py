"""The report of an archive of 100,000 points: its time, and the size of its page.

python -m scripts.benchmark_report [kernels] [theory]
"""

import sys
import tempfile
import time
from pathlib import Path

import rmtsweep

SIZES = {"n": [8, 10, 12, 14, 16], "p": [4, 5, 6, 8]}
KERNELS = {
    "mean_gap": {"linspace": [0, 5, 100]},
    "trace_gap": {"linspace": [0, 1, 10]},
    "activation": ["linear", "relu", "abs", "sign", "erf"],
}
SWEEPS = {
    "kernels": {"grid": SIZES | KERNELS, "measures": ["spectrum", "clustering", "eigenvectors"]},
    # The sample covariance, whose theory is the quickest to compute.
    "theory": {
        "model": "sample_covariance",
        "grid": SIZES | {"mean_gap": {"linspace": [0, 5, 100]}, "spike": {"linspace": [0, 3, 50]}},
        "measures": ["spectrum", "theory"],
    },
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SWEEPS:
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, "a.zarr")
            rmtsweep.run(**SWEEPS[name], repeats=2, output=archive)
            began = time.perf_counter()
            page = rmtsweep.report(archive)
            print(f"{name}: {time.perf_counter() - began:.0f} s, and a page of {page.stat().st_size / 1e6:.0f} MB")
