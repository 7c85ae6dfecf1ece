"""Locks and stores of other kinds than a plain folder and S3."""

import errno
import fcntl
import os
import shutil
import zipfile

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

import rmtsweep
from rmtsweep.archive import lease
from rmtsweep.archive.location import Location
from rmtsweep.archive.lock import locked
from tests.support import assert_same_bits, sweep

SMALL = ["grid.n=[12,16]", "grid.p=4", "repeats=3"]


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def no_flock(monkeypatch, request):
    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lease, "PERIOD", 2.0)


def test_without_flock_a_live_run_keeps_others_out_and_a_dead_one_does_not(no_flock, cli, monkeypatch):
    words = ["run", *SMALL, "cluster=serial", "-o", "new/a.zarr"]
    with locked(Location.of("new/a.zarr")):
        refused = cli(*words)
    assert refused.code == 2 and "another run is writing" in refused.err
    # It is neither renewed nor released.
    lease.Lease(Location.of("new/a.zarr")).take()
    result = cli(*words)
    assert result.code == 0 and "Waiting up to 2 s" in result.err


class Folders(LocalFileSystem):
    """As SFTP or SMB: a file cannot be written before its folder is made."""

    protocol = "folders"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("folders://"))


@pytest.mark.parametrize("protocol", ["local", "folders"])
def test_a_store_with_real_folders(tmp_path, protocol):
    fsspec.register_implementation("folders", Folders, clobber=True)
    url = f"{protocol}://{tmp_path}/new/a.zarr"
    assert_same_bits(sweep(url, *SMALL), sweep(tmp_path / "b.zarr", *SMALL))
    assert_same_bits(rmtsweep.open(tmp_path / "new" / "a.zarr").load(), sweep(url, *SMALL))


def test_a_folder_has_one_lock_by_any_name(cli, tmp_path):
    with locked(Location.of(tmp_path / "a.zarr")):
        assert "another run is writing" in cli("run", *SMALL, "-o", f"local://{tmp_path}/a.zarr").err


@pytest.mark.parametrize("top", [".", "a.zarr", "results/a.zarr"])
def test_a_zip_of_the_folder_is_an_archive(cli, tmp_path, top):
    whole = sweep(tmp_path / "packed" / top, *SMALL)
    shutil.make_archive("a", "zip", tmp_path / "packed", top)
    with zipfile.ZipFile("a.zip", "a") as zipped:
        zipped.writestr(f"__MACOSX/{top}/._zarr.json", b"\0")
    assert_same_bits(rmtsweep.open("a.zip").load(), whole)
    assert cli("verify", "a.zip").code == 0


def test_a_zip_of_two_archives_is_neither(cli, tmp_path):
    for name in "ab":
        sweep(tmp_path / "packed" / name, *SMALL)
    shutil.make_archive("both", "zip", tmp_path, "packed")
    assert cli("show", "both.zip").code == 2
