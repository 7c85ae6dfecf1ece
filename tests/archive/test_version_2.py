"""Archives as release 0.2.0 wrote them."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from tests.archive import plain
from tests.archive.support import command, files, load, run, unpack
from tests.support import assert_same_bits

ZIP = Path(__file__).with_name("version-2.zip")
OWN = "def total(eigenvalues, power=1):\n    return (eigenvalues**power).sum()\n"


def test_it_opens_whole_and_grows_with_no_stored_number_changed(cli, tmp_path):
    before, path = load(ZIP), unpack(ZIP.name, tmp_path / "a.zarr")
    assert_same_bits(xr.open_zarr(path).load(), before)
    assert before.test_error.dims == ("case", "width", "repeat", "ridge") and (before.status == 1).all()
    np.testing.assert_allclose(before.total, before.eigenvalues.sum("eigen_index"))
    Path("own.py").write_text(OWN)
    after = load(run(path, "functions=own.py:total", "repeats=4"))
    assert_same_bits(after.isel(repeat=slice(3)), before)
    assert plain.attributes(path)["rmtsweep_format"] == 4
    assert rmtsweep.verify(path, "functions=own.py:total", recompute=4).trials == {"agree": 4}


def test_a_merge_of_its_functions_waits_for_their_check(cli, tmp_path):
    Path("own.py").write_text(OWN)
    for name in "ab":
        unpack(ZIP.name, tmp_path / name)
    assert "rmtsweep run functions=FILE.py:total" in cli("merge", "a", "b", "-o", "c").err
    for name in "ab":
        run(name, "functions=own.py:total")
    assert cli("merge", "a", "b", "-o", "c").code == 0


@pytest.mark.parametrize("words", [[], ["repeats=3"]])
def test_an_accuracy_from_a_tie_is_neither_returned_nor_added_to(words, cli, tmp_path):
    path = unpack("version-2-tied.zip", tmp_path / "a.zarr")
    before, result = files(path), cli(*command(path, *words))
    assert result.code == 2 and "holds clustering under an earlier definition" in result.err and files(path) == before
    assert rmtsweep.verify(path, recompute=4).trials == {"agree": 2, "differ": 2}
