"""Sweeps over data passed from Python, from the call to the archive."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

import rmtsweep
from rmtsweep.core.errors import InputError

X, Y = load_iris(return_X_y=True)
FRAME = load_iris(as_frame=True).frame


def run(data, output, *overrides, repeats=2, cluster="serial"):
    words = ("grid.n=30", "measures=[clustering]", f"cluster={cluster}", *overrides)
    return rmtsweep.run(*words, data=data, repeats=repeats, output=output, progress=False).load()


def test_a_sweep_grows_with_the_same_data_in_any_form_and_equals_that_of_the_file(tmp_path):
    FRAME.to_csv(tmp_path / "iris.csv.gz")
    expected = run({"name": "file", "path": tmp_path / "iris.csv.gz"}, tmp_path / "file.zarr", repeats=3)
    run((X, Y), tmp_path / "array.zarr")
    grown = run(FRAME, tmp_path / "array.zarr", repeats=3)
    assert (grown.status == 1).all()
    np.testing.assert_array_equal(grown.top_eigenvalues, expected.top_eigenvalues)
    assert rmtsweep.verify(tmp_path / "array.zarr", recompute=2, data=(X, Y)).sound


def test_other_data_or_none_is_refused(tmp_path):
    archive = tmp_path / "array.zarr"
    run((X, Y), archive)
    with pytest.raises(InputError, match="the data changed since"):
        run((X + 1e-9, Y), archive, repeats=3)
    with pytest.raises(InputError, match="pass data= again"):
        rmtsweep.run(output=archive, repeats=3, progress=False)
    with pytest.raises(InputError, match="pass data= again"):
        rmtsweep.verify(archive, recompute=1)
    assert rmtsweep.open(archive).sizes["repeat"] == 2


def test_settings_apply_to_a_dataframe(tmp_path):
    frame = FRAME.rename(columns={"target": "kind"}).reset_index()
    found = run({"samples": frame, "label_column": "kind", "ignore_columns": "index"}, tmp_path / "frame.zarr")
    np.testing.assert_array_equal(found.top_eigenvalues, run((X, Y), tmp_path / "array.zarr").top_eigenvalues)


@pytest.mark.slow
def test_workers_get_the_samples(tmp_path):
    found = run((X, Y), tmp_path / "local.zarr", "cluster.workers=2", cluster="local")
    np.testing.assert_array_equal(found.top_eigenvalues, run((X, Y), tmp_path / "serial.zarr").top_eigenvalues)
