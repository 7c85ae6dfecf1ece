"""The package as a user installs it: from a wheel, outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import rmtsweep

ROOT = Path(__file__).parents[1]

EXPERIMENT = """\
data:
  name: file
  path: flowers.csv
grid:
  n: [20, 40]
  activation: [relu, own.py:swish]
  beta: [0.5, 2]
repeats: 5
cluster:
  workers: 2
"""
FUNCTION = """\
import numpy as np
def swish(t, beta=1.0):
    return t / (1 + np.exp(-beta * t))
"""


@pytest.mark.slow
def test_ten_lines_and_three_sweep_a_new_activation_over_a_csv_and_report(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "study"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    folder.mkdir()
    x = np.random.default_rng(0).standard_normal((60, 8)) + np.repeat([0, 3], 30)[:, None]
    rows = [",".join([*map(str, row), "iris" if index < 30 else "rose"]) for index, row in enumerate(x)]
    (folder / "flowers.csv").write_text("\n".join(["a,b,c,d,e,f,g,h,label", *rows]))
    (folder / "mine.yaml").write_text(EXPERIMENT)
    (folder / "own.py").write_text(FUNCTION)

    def python(*words):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *words], cwd=folder, env=environment, text=True)

    assert python("-c", "from rmtsweep.config.packaged import CONF; print(CONF)").startswith(str(site))
    python("-m", "rmtsweep", "run", "mine.yaml")
    python("-m", "rmtsweep", "report", "results/mine.zarr")
    assert "swish" in (folder / "results" / "mine-report" / "index.html").read_text(encoding="utf-8")
    accuracy = rmtsweep.open(folder / "results" / "mine.zarr").accuracy
    assert accuracy.shape == (2, 2, 2, 5) and (accuracy.values > 0.9).all()
