"""Archives on S3, as moto serves it on loopback, and their lease."""

import logging
import os
import signal
import subprocess
import time
import uuid

import fsspec
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from zarr.core.sync import sync

import rmtsweep
from rmtsweep.archive import lease
from rmtsweep.archive.location import Location
from rmtsweep.core.errors import InputError, SweepError
from tests.archive.support import unpack
from tests.clusters.rig import MANY, Gate, running, until
from tests.support import COMMAND, assert_same_bits, sweep

SMALL = ["grid.n=[16,24]", "grid.p=8", "repeats=10"]
SECRET = "dummy-secret"


@pytest.fixture(scope="module")
def s3():
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield s3fs.S3FileSystem(use_listings_cache=False)
        # s3fs leaves the sessions of Zarr's file systems open, and one that is collected warns in whichever test runs.
        for system in list(s3fs.S3FileSystem._cache.values()):
            if system.asynchronous and system._s3:
                sync(system._s3.close())
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def url(s3):
    bucket = uuid.uuid4().hex
    s3.mkdir(bucket)
    return f"s3://{bucket}/a.zarr"


def done(url):
    """How many trials a reader sees finished, while a run may be writing."""
    try:
        return int((xr.open_zarr(url, chunks=None).status == 1).sum())
    except (OSError, ValueError):
        return 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_an_interrupted_run_is_resumed_and_equals_the_serial_one(s3, url, cli, tmp_path, monkeypatch, number):
    gate = Gate(tmp_path / "gate")
    words = ["run", gate.measures, *MANY, "cluster=serial", "-o", url]
    with running(*COMMAND, *words, stderr=subprocess.DEVNULL) as run:
        until(lambda: gate.reached() and done(url))
        run.send_signal(number)
        assert run.wait() == (130 if number == signal.SIGINT else -number)
    kept, before = done(url), len(gate.calls())
    assert 0 < kept < 400
    gate.allow()
    # Only a killed run leaves its lease to expire.
    monkeypatch.setattr(lease, "PERIOD", 6.0)
    resumed = cli(*words)
    assert resumed.code == 0
    assert ("Waiting" in resumed.err) == (number == signal.SIGKILL)
    assert len(gate.calls()) - before <= 400 - kept
    gate.assert_as_serial(url, *MANY)
    assert cli("verify", url).code == 0
    for secret in (SECRET, "127.0.0.1"):
        assert secret.encode() not in s3.cat_file(f"{url}/zarr.json")


@pytest.mark.slow
def test_growth_writes_a_new_archive_with_the_finished_trials(s3, url, cli, tmp_path):
    gate, grown = Gate(tmp_path / "gate", allowed=100), url.replace("a.zarr", "b.zarr")
    sweep(url, gate.measures, *SMALL)
    before = s3.cat(s3.find(url))
    wider = ["grid.n=[16,20,24]", *SMALL[1:]]
    refused = cli("run", gate.measures, *wider, "cluster=serial", "-o", url)
    assert refused.code == 2
    assert f"--from {url}" in refused.err
    assert cli("run", gate.measures, *wider, "cluster=serial", "-o", grown, "--from", url).code == 0
    assert len(gate.calls()) == 30
    assert s3.cat(s3.find(url)) == before
    gate.assert_as_serial(grown, *wider)


@pytest.mark.slow
def test_repeats_and_measures_are_appended_to_an_archive_of_format_1(s3, url, cli, tmp_path):
    s3.put(f"{unpack('version-1-small.zip', tmp_path / 'a.zarr')}/", url, recursive=True)
    stale, plain = rmtsweep.open(url), xr.open_zarr(url)
    before, more = stale.compute(), ["repeats=4", "measures=[spectrum,distances]"]
    assert cli("verify", url).code == 0
    assert_same_bits(sweep(url, *more), sweep(tmp_path / "a.zarr", *more))
    assert cli("verify", url, "--recompute", 8).code == 0
    for dataset in (stale, plain):
        assert_same_bits(dataset.compute(), before)


@pytest.mark.slow
def test_verify_finds_a_deleted_object_and_a_run_restores_it(s3, url, cli):
    whole = sweep(url, *SMALL)
    s3.rm_file(s3.glob(f"{url}/eigenvalues/c*")[0])
    assert cli("verify", url).code == 1
    assert_same_bits(sweep(url, *SMALL), whole)
    assert cli("verify", url).code == 0


@pytest.mark.slow
def test_a_second_run_is_refused_while_the_lease_is_renewed(s3, url, cli):
    with lease.leased(Location.of(url)) as hold:
        result = cli("run", *SMALL, "cluster=serial", "-o", url)
        hold()
    assert result.code == 2
    assert "another run is writing" in result.err
    assert not s3.exists(url)
    assert len(s3.find(url.removesuffix("a.zarr"))) == 1


@pytest.mark.slow
def test_a_run_that_stalled_and_lost_its_lease_writes_no_more(s3, url, tmp_path, monkeypatch):
    gate = Gate(tmp_path / "gate")
    code = "from rmtsweep.archive import lease; lease.PERIOD = 6; import rmtsweep.__main__"
    monkeypatch.setattr(lease, "PERIOD", 6.0)
    words = [COMMAND[0], "-c", code, "run", gate.measures, *MANY, "cluster=serial", "-o", url]
    with running(*words, stderr=subprocess.PIPE) as run:
        until(lambda: gate.reached() and done(url))
        run.send_signal(signal.SIGSTOP)
        gate.allow()
        sweep(url, gate.measures, *MANY)
        before = s3.cat(s3.find(url))
        run.send_signal(signal.SIGCONT)
        assert run.wait() == 1
        assert "another run has taken it" in run.stderr.read()
    assert s3.cat(s3.find(url)) == before
    gate.assert_as_serial(url, *MANY)


@pytest.mark.parametrize(("suffix", "cause"), [("", "is a whole bucket"), ("-absent/a.zarr", "bucket")])
def test_a_place_that_can_hold_no_lease(s3, url, cli, suffix, cause):
    buckets = s3.ls("")
    result = cli("run", *SMALL, "cluster=serial", "-o", url.removesuffix("/a.zarr") + suffix)
    assert result.code == 2
    assert cause in result.err
    assert s3.ls("") == buckets


def test_a_put_whose_answer_was_lost_still_takes_the_lease(s3, url, monkeypatch):
    put = type(s3)._pipe_file

    async def twice(self, *arguments, **options):
        await put(self, *arguments, **options)
        await put(self, *arguments, **options)

    monkeypatch.setattr(type(s3), "_pipe_file", twice)
    with lease.leased(Location.of(url)) as hold:
        hold()
    assert list(s3.cat(s3.find(url.removesuffix("a.zarr"))).values()) == [lease.FREE]


def in_memory():
    return Location.of(f"memory://{uuid.uuid4().hex}/a.zarr")


def test_another_kind_of_url(tmp_path):
    assert_same_bits(sweep(in_memory().text, *SMALL), sweep(tmp_path / "a.zarr", *SMALL))


def test_a_store_that_ignores_the_condition_is_refused(monkeypatch):
    memory = fsspec.get_filesystem_class("memory")
    put = memory.pipe_file
    monkeypatch.setattr(memory, "pipe_file", lambda self, path, value, mode: put(self, path, value))
    with pytest.raises(InputError, match="ignores conditional puts"), lease.leased(in_memory()):
        pass


def test_writing_stops_while_the_store_is_out_of_reach(monkeypatch):
    def unreachable(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(lease, "PERIOD", 1.0)
    with lease.leased(in_memory()) as hold:
        with monkeypatch.context() as patch:
            patch.setattr(fsspec.get_filesystem_class("memory"), "pipe_file", unreachable)
            time.sleep(0.6)
            with pytest.raises(SweepError, match="no route"):
                hold()
        hold()


class Clock:
    def __init__(self):
        self.now = 0.0
        self.monotonic = self.time = lambda: self.now

    def sleep(self, seconds):
        self.now += seconds


@given(
    st.lists(st.tuples(st.sampled_from(["take", "hold", "hold", "wait", "release"]), st.integers(0, 2)), min_size=30)
)
def test_only_the_run_that_took_the_lease_last_may_write(steps):
    """No run renews in the background here, so each may stall for as long as another waits."""
    location, clock, runs, holder = in_memory(), Clock(), {}, None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lease, "time", clock)
        for step, run in steps:
            if step == "take":
                runs[run], holder = lease.Lease(location), run
                runs[run].take()
            elif step == "wait":
                clock.sleep(lease.PERIOD * 3 ** (run - 1))
            elif run in runs and step == "release":
                runs.pop(run).release()
            elif run in runs and run == holder:
                runs[run].hold()
            elif run in runs:
                with pytest.raises(SweepError, match="another run has taken it"):
                    runs[run].hold()
