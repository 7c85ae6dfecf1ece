"""An archive as the first release wrote it. The zip is never written again."""

import zipfile
from pathlib import Path

import numpy as np
import xarray as xr

from rmtsweep.sweep import definition
from tests.archive import plain
from tests.archive.support import load, run
from tests.support import assert_same_bits

ZIP = Path(__file__).with_name("version-1.zip")


def test_it_opens_whole_and_verifies(cli, tmp_path):
    dataset = load(ZIP)
    assert dataset.status.dims == ("n", "k", "mean_gap", "activation", "repeat")
    assert np.bincount(dataset.status.values.ravel()).tolist() == [23, 8, 0, 1]
    trial = dataset.sel(n=6, k=2, mean_gap=3, activation="relu", repeat=1)
    spectrum = [1.7251851713099682, 0.5641078217348018, 0.29027794903209914, 0.1049042766804786, 0.07591646711485288, 0]
    np.testing.assert_array_equal(trial.eigenvalues, spectrum + [np.nan] * 4)
    assert trial.labels.values.tolist() == [0, 0, 0, 1, 1, 1, -1, -1, -1, -1]
    assert (trial.accuracy, trial.alignment[0]) == (4 / 6, 0.6005334708576894)
    assert trial.spectrum_digest.item() == 11091581558962607409
    assert set(dataset.clustering_note.values.ravel()) == {"", "clustering needs at least two classes"}
    result = cli("verify", ZIP)
    assert result.code == 0 and "27 results" in result.out
    with zipfile.ZipFile(ZIP) as zipped:
        zipped.extractall(tmp_path / "a.zarr")
    assert_same_bits(xr.open_zarr(tmp_path / "a.zarr").load(), dataset)


def test_it_is_extended(cli, tmp_path, computed, monkeypatch):
    # Later numerics are refused for their numbers. The format must be no obstacle.
    monkeypatch.setattr(definition, "NUMERICS_VERSION", 1)
    path = tmp_path / "a.zarr"
    with zipfile.ZipFile(ZIP) as zipped:
        zipped.extractall(path)
    before = plain.finished(path)
    run(path, "grid.n=[6,8]", "repeats=2")
    assert len(computed) == 9
    assert plain.finished(path).items() > before.items()
    assert cli("verify", path).code == 0
