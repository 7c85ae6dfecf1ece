"""Archives as the first release wrote them."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from tests.archive import plain
from tests.archive.support import files, load, results, run, unpack
from tests.support import assert_same_bits, sampled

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
    assert_same_bits(xr.open_zarr(unpack(ZIP.name, tmp_path / "a.zarr")).load(), dataset)


OWN = """
def bent(t, knee=0.5):
    return t * (t > 0) + knee * t * (t <= 0)


def moment(eigenvalues, power=2):
    return (eigenvalues**power).mean()
"""
FUNCTIONS = "functions=[mine.py:bent,mine.py:moment]"
# The archive, and what is added to it.
EXTENSIONS = {
    "a value": (ZIP.name, ["grid.n=[6,8]", "repeats=2", "measures=[spectrum,clustering]"]),
    "repeats": ("version-1-small.zip", ["repeats=5", "measures=spectrum"]),
    "a measure": ("version-1-small.zip", ["measures=[distances]"]),
    "a measure with parameters": ("version-1-small.zip", ["measures=[theory]"]),
    "a model": ("version-1-small.zip", ["model=[sample_covariance,random_features]", "measures=spectrum"]),
    "a source": ("version-1-small.zip", ["data=[gmm,generator]", "measures=spectrum"]),
    "repeats of your functions": ("version-1-own.zip", [FUNCTIONS, "repeats=3"]),
    "a value with rounding errors": ("version-1-own.zip", [FUNCTIONS, "grid.knee=[0.2,0.3]"]),
}


@pytest.mark.parametrize("kind", sampled(EXTENSIONS, 3))
def test_it_is_extended_with_no_stored_number_changed(kind, cli, tmp_path, computed):
    name, more = EXTENSIONS[kind]
    (tmp_path / "mine.py").write_text(OWN)
    path = unpack(name, tmp_path / "a.zarr")
    before = load(path)
    run(path, *more)
    assert computed
    after = load(path)
    for axis in set(after.dims) - set(before.dims) - {dim for dim in after.dims if dim.endswith("_index")}:
        after = after.isel({axis: 0})
    after = after.sel({dim: before[dim].values for dim in before.dims})
    for variable in (one for one in before.data_vars if not one.endswith(("_digest", "status"))):
        held = before[variable].notnull() & (before[variable] != -1) & (before[variable] != "")
        np.testing.assert_array_equal(after[variable].values[held], before[variable].values[held], err_msg=variable)
    assert plain.attributes(path)["rmtsweep_format"] == 4
    assert rmtsweep.verify(path, FUNCTIONS, recompute=1000).trials.keys() == {"agree"}
    document = plain.manifest(path)
    for _, parameters, status, note, digest, values in plain.cells(path):
        assert plain.digest(document, parameters, status, note, values) == digest


def test_appending_to_it_rewrites_no_result(tmp_path):
    path = unpack("version-1-small.zip", tmp_path / "a.zarr")
    before = files(path)
    assert files(run(path, "repeats=1")) == before
    after = files(run(path, "repeats=4", "measures=spectrum"))
    assert all(name.endswith(".json") for name in before if after[name] != before[name])


def test_a_trial_has_the_bits_that_it_had(tmp_path):
    old = load(unpack("version-1-small.zip", tmp_path / "old.zarr"))
    words = ["model=sample_covariance", "grid.p=3", "grid.mean_gap=1", "measures=spectrum", "repeats=2"]
    new = load(run(tmp_path / "new.zarr", *words, "cases=[{n:6},{n:8}]"))
    # The fixture may come from another BLAS.
    np.testing.assert_allclose(new.eigenvalues, old.eigenvalues, rtol=1e-13)


def test_it_is_merged_reused_and_selected_from(cli, tmp_path, computed):
    old, words = unpack("version-1-small.zip", tmp_path / "old.zarr"), ["measures=spectrum", "grid.n=[6,7]"]
    run(tmp_path / "new.zarr", *words, "--from", old)
    assert {dict(parameters)["n"] for _, parameters in computed} == {7}
    assert load("new.zarr").n.values.tolist() == [6, 7]
    merged = rmtsweep.merge(old, "new.zarr", output="both.zarr")
    assert merged.n.values.tolist() == [6, 7, 8] and (merged.spectrum_status == 1).all()
    for source in (old, "both.zarr"):
        rmtsweep.select(source, "grid.n=[6,8]", output=f"{source}.part")
    # The merged one also has the parameters that have come since, at their defaults.
    old, both = results(tmp_path / "old.zarr.part"), results(tmp_path / "both.zarr.part")
    assert old == {name: both[name] for name in old} and both.keys() - old.keys() == {"decay", "spike"}


def test_the_loss_of_all_its_results_is_found(cli, tmp_path):
    for file in unpack("version-1-small.zip", tmp_path / "a.zarr").glob("*/c.*.*"):
        file.unlink()
    assert cli("verify", "a.zarr").code == 1
