"""The measure `theory`, through whole sweeps."""

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from rmtsweep.core.variables import DONE, FAILED, NOT_APPLICABLE
from rmtsweep.measures import theory as measure
from rmtsweep.theory.fixed_point import ConvergenceError
from rmtsweep.theory.kernel import Kernel
from tests import reference


@pytest.fixture
def run(tmp_path):
    def run(*words, **grid):
        words = ("cluster=serial", "measures=[theory]", "repeats=0", *words)
        return rmtsweep.run(*words, grid=grid, output=tmp_path / "a.zarr", progress=False).load()

    return run


def listed(variable):
    return variable.values[~np.isnan(variable.values)]


def test_predictions_alone_give_the_closed_form(run, tmp_path):
    found = run(n=400, ratio=[0.5, 2], mean_gap=[1, 4], activation="linear")
    assert found.predicted_accuracy.dims == ("ratio", "mean_gap")
    for ratio in (0.5, 2):
        for gap in (1, 4):
            point = found.sel(ratio=ratio, mean_gap=gap)
            predicted = *point.predicted_top_eigenvalues, *point.predicted_alignment, point.predicted_accuracy
            assert np.array(predicted) == pytest.approx(reference.two_class_limits(gap, ratio), abs=1e-6)
            assert point.mean_gap_threshold == pytest.approx(2 * ratio**0.25)
            assert point.trace_gap_threshold == (np.inf if gap == 1 else 0)
            assert listed(point.predicted_support) == pytest.approx((1 + np.array([-1, 1]) / ratio**0.5) ** 2)
            assert len(listed(point.predicted_isolated_eigenvalues)) == (gap == 4)
            mass = np.trapezoid(point.predicted_density, point.density_abscissa)
            assert (mass, listed(point.predicted_atom_masses).sum()) == pytest.approx(
                (min(ratio, 1), max(1 - ratio, 0))
            )
    assert np.isinf(xr.open_zarr(tmp_path / "a.zarr").trace_gap_threshold).any()


def test_phase_transition_puts_measurement_beside_prediction(tmp_path):
    words = "experiment=phase_transition", "cluster=serial", "grid.ratio=[0.5]", "grid.mean_gap=[0,3,5]", "repeats=6"
    found = rmtsweep.run(*words, output=tmp_path / "a.zarr", progress=False)
    assert found.accuracy.mean("repeat").values == pytest.approx(found.predicted_accuracy.values, abs=0.03)


@pytest.mark.parametrize(
    ("words", "grid"),
    [
        ((), {"activation": "tanh", "weight_scale": 2, "mean_gap": 4}),
        ((), {"activation": "abs", "trace_gap": 1.5, "noise": "uniform"}),
        ((), {"activation": "relu", "mean_gap": 5, "imbalance": 9, "clustering": "em"}),
        (("model=distance_kernel",), {"bandwidth": 1.5, "mean_gap": 4, "trace_gap": 2}),
        (("data.layout=crossed",), {"mean_gap": 7, "trace_gap": 12}),
        (("data=generator",), {"activation": "linear", "mean_gap": 6, "p": 128}),
    ],
)
def test_prediction_is_for_the_model_and_data_asked_for(run, words, grid):
    found = run(*words, "measures=[clustering,theory]", "repeats=8", **{"n": 512, "p": 512} | grid)
    assert found.accuracy.mean().item() == pytest.approx(found.predicted_accuracy.item(), abs=0.025)
    assert found.top_eigenvalues.mean("repeat")[0].item() == pytest.approx(
        found.predicted_top_eigenvalues[0].item(), rel=0.08
    )


def test_sample_covariance_has_a_law_and_no_clustering(run):
    found = run("model=sample_covariance", n=100, p=200, k=1)
    assert (found.predicted_atoms.item(), found.predicted_atom_masses.item()) == (0, 0.5)
    assert listed(found.predicted_support) == pytest.approx([(1 - 2**0.5) ** 2, (1 + 2**0.5) ** 2])
    assert "predicted_accuracy" not in found


def test_too_few_dimensions_for_a_law_leave_the_largest_eigenvalue(run, tmp_path):
    found = run("model=sample_covariance", n=400, p=[2, 40], mean_gap=6)
    assert [len(listed(one)) for one in found.predicted_support] == [0, 2]
    assert [len(listed(one)) for one in found.predicted_isolated_eigenvalues] == [0, 1]
    assert "too few for a law" in str(rmtsweep.show(tmp_path / "a.zarr"))
    # The means add (6/2)² to one eigenvalue of the identity.
    assert found.predicted_largest_eigenvalue.values == pytest.approx(10 + found.p.values / 400 * 10 / 9, rel=0.01)


def test_an_odd_activation_has_no_laplacian(run):
    found = run(mean_gap=4, activation="sign", normalize="laplacian")
    assert found.theory_status == NOT_APPLICABLE
    assert "positive degrees" in found.theory_note.item()
    assert all(found[name].isnull().all() for name in found if "predicted" in name or "threshold" in name)


def test_noise_without_a_fourth_moment_has_a_density_only(run):
    found = run(noise="student", dof=3)
    assert found.theory_status == NOT_APPLICABLE
    assert found.predicted_density.notnull().all()
    assert found.predicted_top_eigenvalues.isnull().all()
    assert found.regime_departure == np.inf


def test_a_kernel_far_from_its_expansion_has_no_prediction(run):
    found = run(mean_gap=4, activation="sin", weight_scale=[1, 4.5])
    assert found.theory_status.values.tolist() == [DONE, NOT_APPLICABLE]
    assert "far from its expansion" in found.theory_note.values[1]
    for name in ("predicted_accuracy", "predicted_alignment", "predicted_top_eigenvalues", "mean_gap_threshold"):
        assert found[name].isnull().values.ravel().tolist() == [False, True]
    assert found.predicted_density.isnull().all("density_index").values.tolist() == [False, True]


def test_what_has_no_meaning_is_nan(run):
    found = run(k=[1, 3], p=2, n=900, activation="linear", embedding=3)
    assert (found.theory_status == DONE).all()
    assert found.predicted_accuracy.isnull().values.tolist() == [True, False]
    assert found.mean_gap_threshold.isnull().all()
    assert found.predicted_top_eigenvalues.isnull().sum("embedding_index").values.tolist() == [1, 1]


def test_stored_data_has_no_thresholds(run):
    found = run("data=digits", classes="0+1", n=100, activation="linear")
    assert found.theory_status == DONE
    assert found.mean_gap_threshold.isnull()


def test_a_support_too_long_to_store_is_left_out_whole(run, monkeypatch):
    monkeypatch.setattr(measure, "MAX_LISTED", 4)
    found = run("model=sample_covariance", k=1, p=4, n=10_000, correlation=0.8)
    assert found.theory_status == NOT_APPLICABLE
    assert found.predicted_support.isnull().all()
    assert found.predicted_density.notnull().all()


def test_a_solver_that_fails_leaves_a_failed_cell(run, monkeypatch):
    def fail(self, vectors):
        raise ConvergenceError("no root")

    monkeypatch.setattr(Kernel, "embedding", fail)
    with pytest.warns(UserWarning, match="no root"):
        found = run()
    assert found.theory_status == FAILED
    assert found.predicted_density.isnull().all()
