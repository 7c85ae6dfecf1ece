"""A trial's numbers depend on the seed, its parameters and its repeat, and on nothing else."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import rmtsweep
from rmtsweep.trial.evaluate import evaluate
from rmtsweep.trial.unit import Unit
from tests.support import COMMAND, assert_same_bits, defined, sweep

MEASURES = ["spectrum", "clustering", "eigenvectors", "statistics", "bayes", "distances", "equivalent", "width"]
GRID = {
    "n": [31, 64],
    "p": 37,
    "mean_gap": [0, 3],
    "correlation": 0.3,
    "activation": ["linear", "relu", "sin", "tanh"],
    "width": [9, "inf"],
    "embedding": [1, 3],
    "clustering": ["kmeans", "em"],
}


def assert_same_trial(alone, within):
    for name in alone.data_vars.keys() - {"seconds"}:
        leading = {dim: slice(size) for dim, size in alone[name].sizes.items()}
        np.testing.assert_array_equal(alone[name], within[name].isel(leading), err_msg=name)


def test_alone_in_a_grid_serially_and_on_two_workers(tmp_path, monkeypatch):
    serial = sweep(tmp_path / "serial", grid=GRID, repeats=5, measures=MEASURES)
    assert set(np.unique(serial.status)) == {1, 3}
    # An exported thread count overrides Dask's.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    workers = sweep(tmp_path / "workers", grid=GRID, repeats=5, measures=MEASURES, cluster={"workers": 2})
    assert_same_bits(serial, workers)
    for index, (activation, width) in enumerate([("sin", 9), ("tanh", np.inf), ("linear", np.inf)]):
        point = {"n": 64, "mean_gap": 3.0, "activation": activation, "width": width, "embedding": 1, "clustering": "em"}
        alone = sweep(tmp_path / str(index), grid=GRID | point, repeats=2, measures=MEASURES)
        assert_same_trial(alone, serial.sel(point))


def test_predictions_are_the_same_on_workers(tmp_path):
    # At p = 32 the predictions are probed, and some are withheld.
    settings = {"grid": {"n": 64, "p": [32, 64], "mean_gap": [1, 3]}, "measures": "theory", "repeats": 0}
    workers = sweep(tmp_path / "workers", cluster={"workers": 2}, **settings)
    assert np.isfinite(workers.mean_gap_threshold.sel(p=64)).all()
    assert np.isfinite(workers.mean_gap_threshold.sel(mean_gap=3)).all()
    assert_same_bits(workers, sweep(tmp_path / "serial", **settings))


def test_a_large_trial_spread_over_cores_and_under_other_blas_threads(tmp_path, monkeypatch):
    words = ["grid.n=700", "grid.p=300", "grid.mean_gap=2", "measures=[clustering,eigenvectors]", "repeats=1"]
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    subprocess.run([*COMMAND, "run", *words, "cluster.workers=2", "-o", tmp_path / "a"], check=True)
    assert_same_bits(rmtsweep.open(tmp_path / "a"), sweep(tmp_path / "b", *words))
    with threadpool_limits(2):
        assert_same_bits(rmtsweep.open(tmp_path / "a"), sweep(tmp_path / "c", *words))


@given(
    n=st.integers(4, 70),
    p=st.integers(3, 70),
    k=st.integers(2, 3),
    width=st.sampled_from([1, 5, 33, "inf"]),
    activation=st.sampled_from(["linear", "relu", "cos", "gauss", "erf", "gelu"]),
    normalize=st.sampled_from(["center", "none", "laplacian"]),
    batch=st.integers(2, 5),
)
def test_no_bit_depends_on_the_batch(batch, **grid):
    assert_same_in_batches(grid | {"mean_gap": 2, "embedding": 2}, MEASURES, batch)


@given(
    n=st.integers(12, 80),
    p=st.integers(3, 70),
    k=st.integers(2, 3),
    width=st.sampled_from([2, 9, 130, "inf"]),
    activation=st.sampled_from(["linear", "relu", "sin", "tanh"]),
    normalize=st.sampled_from(["center", "none"]),
    least=st.sampled_from([0, 1e-6, 1e-3]),
    batch=st.integers(2, 5),
)
def test_no_bit_of_a_learner_s_path_depends_on_the_batch(batch, least, **grid):
    paths = {"ridge": [least, *range(1, 40)], "time": [0.1, 30], "unlabelled_weight": [0, 0.5, 0.9]}
    assert_same_in_batches(grid | paths | {"mean_gap": 2}, ["ridge", "gradient_flow", "semi_supervised"], batch)


def assert_same_in_batches(grid, measures, batch):
    [study] = defined(grid=grid, measures=measures).studies
    unit = Unit(study.populations.point(0), [study.settings.point(0)], range(5), tuple(measures))
    single, batched = evaluate(study, unit), evaluate(study, replace(unit, batch=batch))
    for name, cells in single.cells.items():
        assert (cells.status != 2).all(), cells.notes
        np.testing.assert_array_equal(cells.status, batched.cells[name].status)
        for variable, values in cells.values.items():
            np.testing.assert_array_equal(values, batched.cells[name].values[variable], err_msg=variable)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"mean_gap": 2, "n": 20}, {"mean_gap": 2.0, "n": 20.0}),
        ({"p": 10}, {"ratio": "1/2"}),
        ({"width": 10}, {"width_ratio": 0.5}),
        ({}, {"trace_gap": -0.0, "noise": "gaussian", "dof": 9, "slope_neg": 0.7}),
    ],
)
def test_one_value_spelt_two_ways_is_one_trial(tmp_path, first, second):
    one, other = (sweep(tmp_path / str(i), grid={"n": 20} | grid, repeats=2) for i, grid in enumerate([first, second]))
    np.testing.assert_array_equal(one.eigenvalues, other.eigenvalues)


def test_seeds_and_repeats_differ_and_activations_are_paired(tmp_path):
    grid = {"n": 20, "p": 10, "width": 7, "activation": ["step", "sign"]}
    first, second = (sweep(tmp_path / str(seed), grid=grid, repeats=2, seed=seed).eigenvalues for seed in (0, 1))
    assert len(np.unique([first[0, :, 0], second[0, :, 0]])) == 4
    # sign = 2·step − 1, on the same data and weights.
    np.testing.assert_allclose(first.sel(activation="sign"), 4 * first.sel(activation="step"), atol=1e-12)


def test_large_kernels_that_share_their_draw_move_no_bit(tmp_path):
    words = ["grid.n=2100", "grid.p=8", "grid.mean_gap=3", "repeats=1", "measures=clustering"]
    together = sweep(tmp_path / "a", *words, "grid.activation=[abs,relu,sign]", "grid.depth=[1,2]")
    alone = sweep(tmp_path / "b", *words, "grid.activation=sign", "grid.depth=[1,2]")
    np.testing.assert_array_equal(together.top_eigenvalues.sel(activation="sign"), alone.top_eigenvalues)
