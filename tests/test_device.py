"""The code for a GPU, on PyTorch's `cpu` device, against NumPy. RMTSWEEP_TEST_DEVICE=cuda runs it on a real one."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Security

import rmtsweep
from rmtsweep.archive.comparison import compare
from rmtsweep.clusters import devices
from rmtsweep.config import packaged
from rmtsweep.core.errors import InputError
from rmtsweep.core.variables import DONE, FAILED
from rmtsweep.linalg import device
from rmtsweep.models.activations import ACTIVATIONS
from rmtsweep.models.layers import NORMALIZATIONS
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units
from tests.support import defined, sweep

torch = pytest.importorskip("torch", reason="needs the gpu extra")
DEVICE = os.environ.get("RMTSWEEP_TEST_DEVICE", "cpu")
GRID = {"n": 60, "p": 24, "mean_gap": 5, "trace_gap": 1}
CLOSED = [name for name, one in ACTIVATIONS.items() if one.kernel]


@pytest.fixture
def uploads(monkeypatch):
    """Small matrices go to the device in several tiles, and NumPy refuses what lies there, as it does for a GPU."""
    counted, upload = [], torch.as_tensor
    monkeypatch.setattr(device, "FROM", 16)
    monkeypatch.setattr(device.solvers(), "TILE", 25)
    monkeypatch.delattr(torch.Tensor, "__array__")
    monkeypatch.setattr(torch.Tensor, "__iter__", lambda self: iter(self.unbind()))
    monkeypatch.setattr(torch, "as_tensor", lambda array, device: counted.append(1) or upload(array, device=device))
    return counted


def assert_agrees(uploads, grid, measures=("spectrum", "clustering"), **config):
    [costs] = defined(grid=GRID | grid, measures=list(measures), **config).costs
    study = costs.study
    unit = {"values": study.populations.point(0), "settings": costs.settings, "repeats": range(3), "batch": 2}
    names = tuple(name for name, one in study.measures.items() if not one.per_point)
    here, there = run_units([study], [Unit(**unit, measures=names, device=one) for one in (None, DEVICE)])
    assert uploads
    for name, cells in here.cells.items():
        assert FAILED not in cells.status
        assert cells.notes.tolist() == there.cells[name].notes.tolist()
        assert not compare(there.cells[name], cells)[0].any(), name
    assert any((cells.status == DONE).any() for cells in here.cells.values())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_normalisation_width_and_depth(uploads, activation):
    grid = {"activation": activation, "normalize": list(NORMALIZATIONS), "width": ["inf", 20, 90], "depth": [1, 2]}
    assert_agrees(uploads, grid | {"weight_scale": 1.3}, ["spectrum", "clustering", "ridge"])


@pytest.mark.parametrize("scale", [0.05, 30])
def test_the_formulas_for_tiny_and_for_huge_samples(uploads, scale):
    assert_agrees(uploads, {"activation": CLOSED, "weight_scale": scale}, ["spectrum"])


@pytest.mark.parametrize("width", ["inf", 20, 90])
def test_every_measure_of_a_kernel(uploads, width):
    names = [name for name, one in MEASURES.items() if not one.per_point and one.needs != "covariance"]
    assert_agrees(uploads, {"width": width, "ridge": [0.1, 1]}, names)


@pytest.mark.parametrize("width", ["inf", 20])
def test_a_long_path_of_ridges_down_to_zero(uploads, width):
    assert_agrees(uploads, {"width": width, "ridge": [0, 0.01, 0.1, 1, 10, 100]}, ["ridge"])


@pytest.mark.parametrize("p", [24, 80])
def test_every_measure_of_a_covariance(uploads, p):
    assert_agrees(uploads, {"p": p, "spike": 4}, ["spectrum", "overlap", "tracy_widom"], model="sample_covariance")


def only_numpy(t):
    assert isinstance(t, np.ndarray)
    return 1 / (2 + t * t)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        ("distance_kernel", {"profile": ["gaussian", "cauchy", only_numpy], "normalize": list(NORMALIZATIONS)}),
        ("inner_product", {"activation": ["sign", "tanh", only_numpy]}),
        ("random_features", {"activation": only_numpy, "width": ["inf", 20]}),
    ],
)
def test_the_other_models_and_users_functions(uploads, model, grid):
    assert_agrees(uploads, grid, ["spectrum", "clustering", "ridge"], model=model)


@pytest.mark.parametrize("config", [{}, {"model": "inner_product"}])
def test_iteration_on_a_kernel_that_would_be_in_strips(uploads, monkeypatch, config):
    monkeypatch.setattr("rmtsweep.measures.measure.LARGEST_WHOLE", 512)
    monkeypatch.setattr(device.solvers(), "TILE", 300)
    assert_agrees(uploads, {"n": 520}, ["clustering"], **config)


def test_an_archive_is_extended_and_verified_on_either(tmp_path):
    config = {"grid": GRID | {"n": 1024}, "measures": ["spectrum", "clustering"]}
    sweep(tmp_path / "a", repeats=2, cluster={"workers": 1, "device": DEVICE}, **config)
    stored = sweep(tmp_path / "a", repeats=3, **config)
    first, second = (run["device"] for run in json.loads(stored.attrs["provenance"]))
    assert f"PyTorch {torch.__version__}" in first and second is None
    assert rmtsweep.verify(tmp_path / "a", recompute=3)
    plain = sweep(tmp_path / "b", repeats=1, **config).eigenvalues[0]
    assert 0 < abs(stored.eigenvalues[0] - plain).max() < 1e-12 * plain[0]


def test_running_out_of_memory_fails_that_trial_alone(uploads, tmp_path, monkeypatch):
    solve = torch.linalg.eigvalsh

    def limited(stack):
        if stack.shape[1] > 40:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return solve(stack)

    monkeypatch.setattr(torch.linalg, "eigvalsh", limited)
    with pytest.warns(UserWarning, match="out of memory"):
        cluster = {"name": "serial", "device": DEVICE}
        stored = sweep(tmp_path / "a", grid={"n": [30, 60], "p": 8}, measures="spectrum", repeats=2, cluster=cluster)
    assert stored.status.values.tolist() == [[DONE] * 2, [FAILED] * 2]


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="X", total_memory=10**9))


def test_plan_foresees_the_memory_of_the_device(two_gpus, tmp_path):
    config = {"cluster": {"device": "cuda", "workers": 4}, "measures": "spectrum", "output": tmp_path / "a"}
    plan = rmtsweep.plan(grid={"n": 2000}, **config)
    assert plan.workers == 2 and 48 < plan.device_memory / 2000**2 < 64 and "Device:" in str(plan)
    with pytest.raises(InputError, match=r"n = 5,000, p = 256 needs about 1\.\d GB on the device, which has 1\.0 GB"):
        rmtsweep.run(grid={"n": 5000}, **config)
    assert not list(tmp_path.iterdir())


def test_each_worker_has_a_gpu_of_its_own(two_gpus):
    assert [devices.of_worker("cuda", name) for name in (0, 1, "77-0", "77-1")] == ["cuda:0", "cuda:1"] * 2


def test_a_slurm_job_asks_for_its_gpus(tmp_path):
    from rmtsweep.clusters.slurm_script import JobScript

    def script(**changes):
        job = JobScript(packaged.section("cluster", "slurm") | {"cores": 8} | changes)
        return job.text("name", "tls://127.0.0.1:1", Security.temporary(), tmp_path)

    assert all(part in script(device="cuda", gpus=2) for part in ("--gres=gpu:2", "--nworkers 2", "per-task=8"))
    assert "--gres=gpu:1" in script(device="cuda") and "gpu" not in script().replace(str(tmp_path), "").split("exec")[0]


def test_what_is_missing_is_named_in_one_line(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    results = [cli("run", "cluster.device=cuda", "-o", "a")]
    monkeypatch.setitem(sys.modules, "torch", None)
    results.append(cli("run", "cluster=serial", "cluster.device=cpu", "-o", "a"))
    for result, cause in zip(results, ("finds none; install", 'pip install ".[gpu]"'), strict=True):
        assert result.code == 2 and cause in result.err and result.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_without_the_setting_nothing_imports_it(tmp_path):
    code = "import rmtsweep, sys; rmtsweep.run(grid={'n': 1024}, repeats=1, cluster='serial')"
    code += "; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"
