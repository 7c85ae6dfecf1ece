import shutil
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest
import scipy

from rmtsweep.archive.location import Location
from rmtsweep.archive.provenance import record
from tests.archive import plain
from tests.archive.support import SMALL, files, provenance, run

pytestmark = pytest.mark.usefixtures("no_fsync")


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "home" / "lovelace"
    home.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    return home


@pytest.mark.parametrize("where", ["home/lovelace/work", "scratch"])
def test_a_run_is_recorded_without_the_home_or_the_environment(where, home, tmp_path, monkeypatch):
    np.savez(home / "data.npz", X=np.random.default_rng(0).normal(size=(8, 3)), y=np.arange(8) % 2)
    (home / "mine.py").write_text("def total(x):\n    return x.sum()\n")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setenv("DATA", str(home / "data.npz"))
    path, began = tmp_path / where / "a.zarr", datetime.now(UTC).replace(microsecond=0)
    run(path, "data=file", "data.path=${oc.env:DATA}", f"measures=[spectrum, {home}/mine.py:total]", "repeats=1")
    monkeypatch.chdir(tmp_path)
    run(path, "repeats=2", f"functions={home}/mine.py:total")
    run(path, "repeats=2", f"functions={home}/mine.py:total")
    for content in files(path).values():
        assert not any(secret in content for secret in (b"hunter2", b"lovelace", str(tmp_path).encode()))
    first, second = provenance(path)
    assert first["config"]["data"]["path"] == ("~/data.npz" if where == "scratch" else "../../data.npz")
    assert (first["config"]["repeats"], second["config"]["repeats"]) == (1, 2)
    assert second["command"].startswith("rmtsweep run cluster=serial repeats=2")
    assert began <= datetime.fromisoformat(first["time"]) <= datetime.now(UTC)
    assert (first["versions"]["numpy"], first["versions"]["scipy"]) == (np.__version__, scipy.__version__)
    assert first["blas"] and all(library["internal_api"] for library in first["blas"])
    assert first["scipy_blas"]["name"] == scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]["name"]
    assert first["data_checksum"] == plain.manifest(path)["sources"]["file"]["identity"]["checksum"]
    assert first["functions"].keys() == {"total"} and first["git_commit"] is None


@pytest.mark.parametrize(
    ("argument", "recorded"),
    [
        ("s3://KEY:se/cret@bucket/a.zarr", "s3://bucket/a.zarr"),
        ("--output=https://host/a.zarr?token=secret", "--output=https://host/a.zarr"),
        ("cluster.address=tls://user:secret@host:1", "cluster.address=…"),
        ("++cluster={name:remote,address:secret}", "++cluster=…"),
        ("file://HOME/b.zarr", "~/b.zarr"),
        ("-oHOME/b.zarr", "-o=~/b.zarr"),
        ("functions={f:HOME/a.py:f, g: HOME/b.py:g}", "functions={f:~/a.py:f, g: ~/b.py:g}"),
        ("data.path=../../..HOME/x.npz", "data.path=~/x.npz"),
        ("grid.ratio=[1/2,3/4]", "grid.ratio=[1/2,3/4]"),
    ],
)
def test_commands_are_recorded_without_secrets(argument, recorded, home, tmp_path):
    command = record([argument.replace("HOME", str(home))], Location.of(tmp_path / "a.zarr"))["command"]
    assert command.strip("'") == recorded


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_commit_of_the_working_directory_is_recorded(home):
    def git(*words):
        settings = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        return subprocess.run(["git", *settings, *words], capture_output=True, text=True, check=True).stdout.strip()

    (home / "notes").write_text("one")
    git("init")
    assert record([], Location.of("a.zarr"))["git_commit"] is None
    git("add", "notes")
    git("commit", "-m", "one")
    run(home / "a.zarr", *SMALL, "grid.n=6", "repeats=1")
    (home / "notes").write_text("changed")
    run(home / "a.zarr", "repeats=2")
    commit = git("rev-parse", "HEAD")
    assert [one["git_commit"] for one in provenance(home / "a.zarr")] == [commit, f"{commit}-dirty"]
