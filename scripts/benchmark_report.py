"""The report of an archive of 100,000 points: its processor time, and the size of its page.

python -m scripts.benchmark_report
"""

import tempfile
import time
from pathlib import Path

import rmtsweep

GRID = {
    "n": [8, 10, 12, 14, 16],
    "p": [4, 5, 6, 8],
    "mean_gap": {"linspace": [0, 5, 100]},
    "trace_gap": {"linspace": [0, 1, 10]},
    "activation": ["linear", "relu", "abs", "sign", "erf"],
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "a.zarr")
        rmtsweep.run(grid=GRID, repeats=2, measures=["spectrum", "clustering", "eigenvectors"], output=archive)
        began = time.process_time()
        page = rmtsweep.report(archive)
        print(
            f"{time.process_time() - began:.0f} s of processor time, and a page of {page.stat().st_size / 1e6:.0f} MB"
        )
