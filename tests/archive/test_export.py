import csv
import io
import os
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from rmtsweep.analysis import export
from tests.archive import plain
from tests.archive.support import SMALL, files, forge, load, run
from tests.support import assert_same_bits, sweep

pytestmark = pytest.mark.filterwarnings("error")

GRIDS = {
    "ragged": [
        ["grid.n=[8,12]", "grid.ratio=0.5", "grid.k=[1,3]", "repeats=2", "measures=[spectrum,clustering,eigenvectors]"],
        ["grid.n=10", "grid.k=3", "grid.activation=abs", "repeats=1", "measures=[clustering,theory]"],
    ],
    "cases": [
        ["cases=[{n:8,p:4},{name:b,n:10,ratio:0.5}]", "model=[sample_covariance,random_features]", "repeats=2"],
        ["cases=[{name:a,data:digits,n:20,p:3}]", "repeats=1"],
    ],
    "no axes": [[*SMALL, "grid.n=6", "repeats=1"]],
    "no repeats": [["grid.n=16", "grid.p=8", "grid.mean_gap=[0,3]", "repeats=0", "measures=[theory]"]],
}


@pytest.fixture(scope="module", params=GRIDS)
def archive(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "a.zarr"
    for words in GRIDS[request.param]:
        run(path, *words)
    return path, load(path)


def test_plain_xarray_reads_the_same(archive):
    path, dataset = archive
    opened = xr.open_zarr(path).load()
    assert_same_bits(opened, dataset)
    assert set(opened.coords) == set(dataset.coords)
    for name, variable in opened.variables.items():
        assert variable.attrs["long_name"], name
        assert variable.dtype == dataset[name].dtype or variable.dtype.kind in "OT", name
    for name, index in opened.indexes.items():
        assert index.is_unique and (index.is_monotonic_increasing or name in ("case", "model"))


def test_the_documented_format_gives_every_value_and_digest(archive):
    path, dataset = archive
    for name in dataset.variables:
        np.testing.assert_array_equal(plain.array(path, name), dataset[name].values, err_msg=name)
    document = plain.manifest(path)
    for _, parameters, status, note, digest, values in plain.cells(path):
        assert plain.digest(document, parameters, status, note, values) == digest


def test_csv_has_a_row_for_each_trial(archive, cli, monkeypatch):
    path, dataset = archive
    monkeypatch.setattr(export, "ROWS", 5)
    assert cli("export", path, "-o", "a.csv").code == 0
    table = pd.read_csv("a.csv", dtype=str, keep_default_na=False)
    if not dataset.sizes["repeat"]:
        dataset = dataset.drop_dims("repeat")
    trial = dataset.status if "status" in dataset else dataset.theory_status
    # Every run here has finished, so a trial that is pending was never asked for.
    asked = trial.values.ravel() != 0
    assert len(table) == asked.sum()
    expected = {}
    for name, variable in dataset.variables.items():
        inner = set(variable.dims) - set(trial.dims)
        if not inner and not name.endswith("_digest"):
            expected[name] = dataset[name]
        elif inner in ({"embedding_index"}, {"vector_index"}) and name not in inner:
            [dim] = inner
            expected |= {f"{name}_{at}": dataset[name].isel({dim: at}) for at in range(dataset.sizes[dim])}
    if "eigenvalues" in dataset:
        expected["largest_eigenvalue"] = dataset.eigenvalues.isel(eigen_index=0)
    assert set(table) == set(expected)
    for name, variable in expected.items():
        values = variable.broadcast_like(trial).transpose(*trial.dims).values.ravel()[asked]
        if name.endswith("status"):
            values = np.array(["pending", "done", "failed", "not_applicable"])[values]
        # Python writes the shortest text that reads back as the same float.
        assert table[name].tolist() == ["" if value != value else str(value) for value in values.tolist()], name


def test_netcdf_holds_everything(archive, cli):
    path, dataset = archive
    assert cli("export", path, "-o", "a.nc").code == 0
    with xr.open_dataset("a.nc", engine="h5netcdf") as opened:
        xr.testing.assert_equal(opened.load(), dataset)
        assert opened.attrs["provenance"] == dataset.attrs["provenance"]
        assert all(variable.attrs["long_name"] for variable in opened.variables.values())


def test_matlab_holds_every_value_and_its_dimensions(archive, cli):
    path, dataset = archive
    assert cli("export", path, "-o", "a.mat").code == 0
    contents = loadmat("a.mat")
    for name, variable in dataset.variables.items():
        if name.endswith("_digest") or not variable.size:
            continue
        assert ["".join(dim) for dim in contents["dims_"][name].item().ravel()] == list(variable.dims)
        if variable.dtype == object:
            assert ["".join(text) for text in contents[name].ravel()] == variable.values.ravel().tolist(), name
        else:
            np.testing.assert_array_equal(contents[name].reshape(variable.shape), variable.values, err_msg=name)


def test_a_zip_is_the_archive_without_the_users_files(archive, cli, tmp_path):
    path, dataset = archive
    own = files(path)
    for name in ("private.txt", "status/private.txt"):
        (path / name).write_text("mine")
    assert cli("export", path, "-o", "a.ZIP").code == 0
    xr.testing.assert_identical(load("a.ZIP"), dataset)
    assert cli("verify", "a.ZIP").code == cli("show", "a.ZIP").code == 0
    with zipfile.ZipFile("a.ZIP") as zipped:
        assert {name: zipped.read(name) for name in zipped.namelist()} == own
    assert cli("run", "cluster=serial", "-o", "a.ZIP").code == 2


def test_text_stays_text_in_csv(cli, tmp_path):
    note = '=HYPERLINK("x"),\n"y"'
    forge(run(tmp_path / "a.zarr", *SMALL, "grid.n=6", "repeats=1"), cells=lambda name, cells: cells.notes.fill(note))
    cli("export", "a.zarr", "-o", "a.csv")
    with open("a.csv", newline="", encoding="utf-8") as file:
        [row] = csv.DictReader(file)
    assert row["bayes_note"] == f"'{note}"


def test_a_derived_column_never_takes_a_users_name(cli):
    def own(x, alignment_0=7):
        return {"m": [1.0, 2.0], "m_1": 3.0, "largest_eigenvalue": -4.0}

    dataset = sweep("a.zarr", "grid.n=8", "repeats=1", measures=["spectrum", "clustering", own])
    assert cli("export", "a.zarr", "-o", "a.csv").code == 0
    [row] = pd.read_csv("a.csv").to_dict("records")
    expected = {"m_0": 1, "m[1]": 2, "m_1": 3, "largest_eigenvalue": -4, "alignment_0": 7}
    expected |= {"eigenvalues[0]": dataset.eigenvalues.values.flat[0], "alignment[0]": dataset.alignment.values.flat[0]}
    assert {name: row.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("suffix", "share"), [*((suffix, 0.5) for suffix in export.WRITERS), (".nc", 0), (".nc", 0.999)]
)
def test_a_full_disk_gives_one_line_and_leaves_no_file(cli, tmp_path, suffix, share):
    run("a.zarr", *SMALL, "grid.n=6", "repeats=20")
    assert cli("export", "a.zarr", "-o", f"whole{suffix}").code == 0
    # A limit on the size of files fails a write as a full disk does.
    room = int(share * os.path.getsize(f"whole{suffix}"))
    code = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); import rmtsweep.__main__"
    words = [sys.executable, "-B", "-c", code, "export", "a.zarr", "-o", f"a{suffix}"]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (1, f"rmtsweep: cannot export to a{suffix}: File too large\n")
    assert sorted(os.listdir(tmp_path)) == ["a.zarr", f"whole{suffix}"]


def test_a_refused_or_failed_export_leaves_no_file(cli, tmp_path, monkeypatch):
    run("a.zarr", *SMALL, "grid.n=6", "repeats=1")
    (tmp_path / "taken.csv").write_text("mine")
    for target, message in {"taken.csv": "exists already", "a.xlsx": ".csv", "no/a.csv": "no folder"}.items():
        result = cli("export", "a.zarr", "-o", target)
        assert result.code == 2 and message in result.err

    def full(archive, path):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setitem(export.WRITERS, ".csv", full)
    assert cli("export", "a.zarr", "-o", "a.csv").code == 1
    assert sorted(os.listdir(tmp_path)) == ["a.zarr", "taken.csv"]
    assert (tmp_path / "taken.csv").read_text() == "mine"


@given(st.lists(st.tuples(st.floats(allow_nan=False), st.integers(-9, 9), st.booleans(), st.text('a,"\n\r é'))))
def test_cells_are_those_of_the_csv_module(rows):
    rows = [(0.0, 1, True, ""), (-0.0, 1, False, "a"), *((*row[:3], f"a{row[3]}") for row in rows)]
    columns = [export._column(np.array(column)) for column in zip(*rows, strict=True)]
    csv.writer(expected := io.StringIO()).writerows(rows)
    assert "".join(",".join(row) + "\r\n" for row in zip(*columns, strict=True)) == expected.getvalue()
