"""cluster=remote, against `dask scheduler` and `dask worker` processes on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, Security

import rmtsweep
from tests.clusters.rig import LARGE, MANY, Gate, assert_ends_on_sigterm, hurried, running, until
from tests.support import COMMAND, assert_same_bits, sweep

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Site:
    """A scheduler that cannot import rmtsweep, and the workers that a test adds."""

    def __init__(self, folder, stack, options=(), security=None):
        self.folder, self.stack, self.options = folder, stack, options
        self.file = folder / "scheduler.json"
        (folder / "bare").mkdir()
        (folder / "bare" / "rmtsweep.py").write_text("raise ModuleNotFoundError(\"No module named 'rmtsweep'\")")
        self.scheduler = self._dask("scheduler", "scheduler", "--port", "0", code=folder / "bare")
        until(self.file.exists)
        self.client = stack.enter_context(Client(scheduler_file=self.file, security=security, set_as_default=False))
        self.address = self.client.scheduler.address

    def _dask(self, name, *words, code=None):
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        environment |= {"PYTHONPATH": str(code)} if code else {}
        log = self.stack.enter_context((self.folder / f"{name}.log").open("w"))
        words = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", self.file, *self.options]
        return self.stack.enter_context(running(*words, env=environment, stderr=log))

    def worker(self, name, code=None, nanny="--no-nanny"):
        process = self._dask(name, "worker", "--name", name, nanny, "--nthreads", "1", code=code)
        until(lambda: name in self.names())
        return process

    def names(self):
        return {worker["name"] for worker in self.client.scheduler_info(n_workers=-1)["workers"].values()}

    def run(self, *words, command=COMMAND):
        words = [*command, "run", "cluster=remote", f"cluster.address={self.address}", *words, "-o", "a.zarr"]
        return self.stack.enter_context(running(*words, cwd=self.folder, stderr=subprocess.PIPE))

    def held(self):
        """The scheduler's tasks, and the plugins that it and the workers have of ours."""
        tasks, plugins = self.client.run_on_scheduler(
            lambda dask_scheduler: (list(dask_scheduler.tasks), list(dask_scheduler.worker_plugins))
        )
        for names in self.client.run(lambda dask_worker: list(dask_worker.plugins)).values():
            plugins = [*plugins, *names]
        return [*tasks, *(name for name in plugins if "rmtsweep" in name)]

    def faulty_code(self, kind):
        if kind == "none":
            return self.folder / "bare"
        copy = shutil.copytree(Path(rmtsweep.__file__).parent, self.folder / "other" / "rmtsweep")
        with (copy / "core" / "streams.py").open("a") as file:
            file.write("CHANGED = True\n")
        return copy.parent


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(tmp_path, stack)


@pytest.mark.slow
def test_workers_without_the_data_one_killed_and_one_late(site, tmp_path):
    rng = np.random.default_rng(0)
    data = tmp_path / "data.npz"
    np.savez(data, X=rng.normal(size=(200, 12)), y=np.arange(200) % 2)
    arguments = ["data=file", f"data.path={data}", "grid.n=[16,24]", "repeats=200"]
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *arguments)
    # The driver has read the file by the time it asks for workers, and no worker ever sees it.
    until(site.held)
    content = data.read_bytes()
    data.unlink()
    first = site.worker("first")
    until(gate.reached)
    late = site.worker("late")
    first.kill()
    until(lambda: late.pid in gate.calls())
    gate.allow()
    assert run.wait() == 0, run.stderr.read()

    data.write_bytes(content)
    gate.assert_as_serial(tmp_path / "a.zarr", *arguments)
    for name in ("first", "late"):
        assert (tmp_path / f"{name}.log").read_text().count("Starting Worker plugin rmtsweep") == 1
    assert site.names() == {"late"}
    until(lambda: not site.held())


@pytest.mark.slow
def test_a_late_worker_takes_over_the_strips_of_the_only_one(site, tmp_path):
    first, run = site.worker("first"), site.run(*LARGE)
    assert "over a kernel" in next(line for line in run.stderr if "trials" in line)
    first.kill()
    site.worker("late")
    assert run.wait() == 0, run.stderr.read()
    assert_same_bits(rmtsweep.open(tmp_path / "a.zarr").load(), sweep(tmp_path / "serial", *LARGE))
    until(lambda: not site.held())


@pytest.mark.slow
def test_an_interrupt_leaves_the_cluster_running_and_clean(site, tmp_path):
    site.worker("only")
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY)
    until(gate.reached)
    run.send_signal(signal.SIGINT)
    assert run.wait() == 130
    until(lambda: not site.held())
    gate.allow()
    assert site.run(gate.measures, *MANY).wait() == 0
    gate.assert_as_serial(tmp_path / "a.zarr", *MANY)


@pytest.mark.parametrize(("kind", "cause"), [("other", "its rmtsweep code is"), ("none", "No module named 'rmtsweep'")])
@pytest.mark.slow
def test_a_worker_with_other_code_is_refused_late_or_early(site, tmp_path, cli, kind, cause):
    good = site.worker("good")
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY)
    until(gate.reached)
    site.worker("bad", site.faulty_code(kind))
    good.kill()
    assert run.wait() == 1
    message = run.stderr.read().splitlines()[-1]
    assert "is refused" in message
    assert cause in message
    assert set(gate.calls()) == {good.pid}
    assert set(np.unique(rmtsweep.open(tmp_path / "a.zarr").status)) == {0, 1}
    assert site.names() == {"bad"}

    result = cli("run", "cluster=remote", f"cluster.scheduler_file={site.file}", *MANY, "-o", "b.zarr")
    assert result.code == 2
    assert cause in result.err
    assert not (tmp_path / "b.zarr").exists()


@pytest.mark.slow
def test_no_workers_at_first_or_later(site, tmp_path, cli):
    result = cli("run", "cluster=remote", f"cluster.address={site.address}", "cluster.timeout=2", "-o", "a.zarr")
    assert result.code == 2
    assert "no workers after 2 seconds" in result.err
    assert not (tmp_path / "a.zarr").exists()

    worker = site.worker("only")
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY, "cluster.timeout=3")
    until(gate.reached)
    worker.kill()
    assert run.wait() == 1
    assert "no workers for 3 seconds" in run.stderr.read()
    assert set(np.unique(rmtsweep.open(tmp_path / "a.zarr").status)) == {0, 1}


@pytest.mark.slow
def test_a_scheduler_that_dies_ends_the_run_and_keeps_its_work(site, tmp_path):
    site.worker("only")
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY, "cluster.timeout=3")
    until(gate.reached)
    site.client.close()
    site.scheduler.kill()
    assert run.wait() == 1
    error = run.stderr.read()
    assert "the cluster failed" in error
    assert "Traceback" not in error
    assert set(np.unique(rmtsweep.open(tmp_path / "a.zarr").status)) == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("nanny", ["--nanny", "--no-nanny"])
def test_a_frozen_worker_loses_its_tasks_and_is_left_to_its_owner(site, tmp_path, nanny):
    site.worker("first", nanny=nanny)
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY, command=hurried(late=600))
    until(gate.reached)
    os.kill(gate.calls()[-1], signal.SIGSTOP)
    site.worker("second", nanny=nanny)
    gate.allow()
    assert run.wait() == 0, run.stderr.read()
    assert site.names() == {"first", "second"}
    gate.assert_as_serial(tmp_path / "a.zarr", *MANY)


@pytest.mark.slow
def test_a_worker_that_is_frozen_from_the_start(site, tmp_path):
    site.worker("good")
    site.worker("frozen").send_signal(signal.SIGSTOP)
    run = site.run(*MANY, command=hurried())
    assert run.wait() == 0, run.stderr.read()
    assert_same_bits(rmtsweep.open(tmp_path / "a.zarr").load(), sweep(tmp_path / "serial.zarr", *MANY))


@pytest.mark.slow
@pytest.mark.parametrize("signalled", [True, False])
def test_a_frozen_scheduler_ends_the_run_by_its_timeout_or_a_signal(site, tmp_path, signalled):
    site.worker("only")
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY, f"cluster.timeout={300 if signalled else 5}")
    until(gate.reached)
    site.client.close()
    site.scheduler.send_signal(signal.SIGSTOP)
    if signalled:
        assert_ends_on_sigterm(run)
    else:
        assert run.wait() == 1
        assert "has not answered for 5 seconds" in run.stderr.read().splitlines()[-1]
    assert "Traceback" not in run.stderr.read()


@pytest.mark.slow
def test_a_timeout_ends_the_trial_and_not_the_owners_worker(site, tmp_path):
    worker = site.worker("only")
    gate = Gate(tmp_path / "gate", allowed=0)
    run = site.run(gate.measures, "grid.n=16", "repeats=1", "cluster.trial_timeout=1")
    assert run.wait() == 1
    assert rmtsweep.open(tmp_path / "a.zarr").status.values.item() == 2
    gate.allow()
    assert site.run(gate.measures, "grid.n=16", "repeats=1", "cluster.trial_timeout=60").wait() == 0
    assert site.names() == {"only"}
    until(lambda: not psutil.Process(worker.pid).children())


@pytest.mark.slow
def test_tls_and_nothing_of_it_in_the_archive(tmp_path, cli):
    security = Security.temporary()
    cert, key = tmp_path / "private-cert.pem", tmp_path / "private-key.pem"
    cert.write_text(security.tls_client_cert)
    key.write_text(security.tls_client_key)
    with contextlib.ExitStack() as stack:
        options = ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
        site = Site(tmp_path, stack, options, security)
        site.worker("only")
        remote = ["cluster=remote", f"cluster.address={site.address}", *MANY, "-o", "a.zarr"]
        refused = cli("run", *remote, "cluster.timeout=2")
        assert refused.code == 2
        assert "cluster.tls_ca_file" in refused.err
        tls = [f"cluster.tls_ca_file={cert}", f"cluster.tls_cert={cert}", f"cluster.tls_key={key}"]
        assert cli("run", *remote, *tls).code == 0
    assert_same_bits(rmtsweep.open(tmp_path / "a.zarr").load(), sweep(tmp_path / "serial.zarr", *MANY))
    recorded = json.dumps(dict(rmtsweep.open(tmp_path / "a.zarr").attrs), default=str)
    recorded += (tmp_path / "a.zarr" / "zarr.json").read_text()
    assert "remote" in recorded
    for secret in ("127.0.0.1", "private-", "PRIVATE KEY"):
        assert secret not in recorded


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "needs either cluster.address or cluster.scheduler_file"),
        (["address=127.0.0.1:1", "scheduler_file=s.json"], "needs either"),
        (["address=8786"], "cluster.address must be"),
        (["scheduler_file=absent.json", "timeout=0.2"], "no scheduler has written absent.json"),
        (["scheduler_file=s.json", "timeout=0"], "cluster.timeout must be above 0"),
        (["scheduler_file=s.json", "tls_key=k.pem"], "TLS needs"),
        (["scheduler_file=s.json", "tls_ca_file=a.pem", "tls_cert=a.pem"], "there is no file a.pem"),
        (["scheduler_file=s.json", "tls_ca_file=s.json", "tls_cert=s.json"], "is not encrypted"),
        (["scheduler_file=s.json", "timeout=0.5"], "cannot reach the scheduler"),
    ],
)
def test_bad_settings(cli, tmp_path, words, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        (tmp_path / "s.json").write_text(json.dumps({"address": f"tcp://127.0.0.1:{deaf.getsockname()[1]}"}))
        result = cli("run", "cluster=remote", *(f"cluster.{word}" for word in words), "-o", "a.zarr")
    assert result.code == 2
    assert cause in result.err
    assert not (tmp_path / "a.zarr").exists()
