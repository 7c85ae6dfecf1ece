"""cluster=slurm, against a real Slurm that scripts/one-node-slurm starts in a network namespace of its own."""

import contextlib
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import rmtsweep
from tests.clusters.rig import MANY, Gate, running, until
from tests.support import COMMAND

LAUNCHER = Path(__file__).parents[3] / "scripts" / "one-node-slurm"
# Whether a port of the cluster serves a page, or says anything at all, to one who has no credentials.
VISIT = """
import socket, ssl, sys
for address in sys.argv[1:]:
    host, port = address.rsplit(":", 1)
    host = "127.0.0.1" if host in ("*", "0.0.0.0", "[::]") else host
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    answers = []
    for wrap in (lambda plain: plain, context.wrap_socket):
        try:
            with wrap(socket.create_connection((host, int(port)), timeout=20)) as connection:
                connection.sendall(b"GET /health HTTP/1.0\\r\\n\\r\\n")
                answers.append(connection.recv(12))
        except OSError:
            pass
        if answers and answers[0].startswith(b"HTTP"):
            break
    # A TLS alert starts with 21.
    print(b"".join(answer for answer in answers if answer[:1] != b"\\x15").decode(errors="replace") or "nothing")
"""


@pytest.fixture(scope="module")
def inside():
    """The words that run a command beside Slurm."""
    if os.geteuid() or not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged", "ip", "nsenter"])):
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
    if subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("needs the right to make a network namespace")
    holder = ["sh", "-c", 'echo "$$ $SLURM_CONF"; cat']
    with subprocess.Popen([LAUNCHER, *holder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as slurm:
        pid, conf = slurm.stdout.readline().split()
        yield ["nsenter", f"--net=/proc/{pid}/ns/net", "env", f"SLURM_CONF={conf}"]


class Site:
    def __init__(self, inside, folder, stack):
        self.inside, self.stack = inside, stack
        self.home, self.work, self.scratch = (folder / name for name in ("my 'home' $x", "work", "scratch"))
        for path in (self.home, self.work, self.scratch):
            path.mkdir()
        self.archive = folder / "a.zarr"

    def call(self, *words):
        return subprocess.run([*self.inside, *words], capture_output=True, text=True, check=True).stdout

    def jobs(self, states="PENDING,RUNNING"):
        return self.call("squeue", "--noheader", "--format=%i", f"--states={states}").split()

    def run(self, *words, environment=()):
        environment = [f"HOME={self.home}", f"TMPDIR={self.scratch}", *environment]
        words = [*self.inside, *environment, *COMMAND, "run", "cluster=slurm", *words, "-o", self.archive]
        return self.stack.enter_context(running(*words, cwd=self.work, stderr=subprocess.PIPE))

    def assert_clean(self):
        assert self.jobs() == []
        until(lambda: not self.jobs("COMPLETING"))
        assert list(self.work.iterdir()) == list(self.home.glob(".rmtsweep*")) == []
        assert list(self.scratch.rglob("*.pem")) == []


def job_of(pid):
    return psutil.Process(pid).environ()["SLURM_JOB_ID"]


@pytest.fixture
def site(inside, tmp_path):
    with contextlib.ExitStack() as stack:
        site = Site(inside, tmp_path, stack)
        yield site
    site.call("scancel", "--user=root")


def test_a_job_cancelled_midway_is_replaced_and_the_archive_is_the_serial_one(site, tmp_path):
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY, "cluster.jobs=2", "cluster.cores=1", "cluster.partition=main")
    until(lambda: gate.reached() and len(site.jobs("RUNNING")) == 2)
    before = site.jobs()
    site.call("scancel", job_of(gate.calls()[-1]))
    until(lambda: len(set(site.jobs("RUNNING")) - set(before)) == 1)
    assert len(site.jobs()) == 2
    gate.allow()
    assert run.wait() == 0, run.stderr.read()
    assert "Traceback" not in run.stderr.read()
    site.assert_clean()
    gate.assert_as_serial(site.archive, *MANY)


def test_a_trial_cut_off_by_the_wall_time_is_redone(site, tmp_path):
    """Three deaths would mark it failed, if they were its fault."""
    gate, single = Gate(tmp_path / "gate", allowed=0), ["grid.n=16", "repeats=1"]
    run = site.run(gate.measures, *single, "cluster.cores=1")
    until(gate.calls)
    first = job_of(gate.calls()[-1])
    site.call("scontrol", "update", f"JobId={first}", "EndTime=now+1")
    for attempt in (2, 3):
        until(lambda attempt=attempt: len(gate.calls()) == attempt)
        assert len(site.jobs()) == 1
        site.call("scancel", job_of(gate.calls()[-1]))
    until(lambda: len(gate.calls()) == 4)
    assert site.jobs("TIMEOUT") == [first]
    gate.allow()
    assert run.wait() == 0, run.stderr.read()
    gate.assert_as_serial(site.archive, *single)


def test_a_trial_that_kills_its_worker_fails_alone(site, tmp_path):
    (tmp_path / "fatal.py").write_text("import os\ndef fatal(x):\n    return os._exit(1) if len(x) == 16 else 0\n")
    run = site.run(f"measures=['{tmp_path}/fatal.py:fatal']", "grid.n=[16,24]", "repeats=1", "cluster.jobs=1")
    assert run.wait() == 1
    assert rmtsweep.open(site.archive).status.values.ravel().tolist() == [2, 1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_cluster_is_private_and_a_signal_cancels_it(site, tmp_path, number):
    gate = Gate(tmp_path / "gate", allowed=0)
    run = site.run(gate.measures, *MANY, "cluster.jobs=1", environment=["SBATCH_JOB_NAME=x", "SQUEUE_PARTITION=closed"])
    until(lambda: len(set(gate.calls())) == 2)

    workers = [psutil.Process(pid) for pid in set(gate.calls())]
    assert not any("MALLOC_TRIM_THRESHOLD_" in worker.environ() for worker in workers)
    keys = list(site.scratch.rglob("key.pem"))
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (*keys, keys[0].parent, *site.home.glob(".rmtsweep*"))]
    assert modes == [0o600, 0o700, 0o700]
    # The namespace holds only Slurm and the sweep.
    sockets = [line.split() for line in site.call("ss", "-Hltnp").splitlines()]
    addresses = [words[3] for words in sockets if not re.search('"slurm', words[-1])]
    answers = site.call(sys.executable, "-c", VISIT, *addresses).splitlines()
    # A scheduler and two workers have a port for TLS and one for HTTP; two nannies have the first alone.
    assert sorted(answers) == ["HTTP/1.1 404"] * 3 + ["nothing"] * (len(answers) - 3)
    assert len(answers) >= 8
    assert {one.rpartition(":")[0] for one, answer in zip(addresses, answers, strict=True) if "HTTP" in answer} == {
        "127.0.0.1"
    }

    assert len(site.jobs()) == 1
    run.send_signal(number)
    assert run.wait() == 130
    assert "Traceback" not in run.stderr.read()
    site.assert_clean()
    assert "tls:" not in (site.archive / "zarr.json").read_text()


def test_an_adaptive_cluster_follows_the_work(site, tmp_path):
    """Trials of a second make minutes of work of a sweep that looked short. Its last trial needs one job."""
    source = f"""
def slow(x):
    import pathlib, time
    folder = pathlib.Path({str(tmp_path)!r})
    time.sleep(0 if (folder / "hurry").exists() else 1)
    while len(x) == 16 and x[0, 0] == float((folder / "last").read_text()):
        time.sleep(0.1)
    return x[0, 0]
"""
    (tmp_path / "slow.py").write_text(source)
    arguments = [f"measures=['{tmp_path}/slow.py:slow']", "grid.n=16", "repeats=400"]
    (tmp_path / "hurry").touch()
    (tmp_path / "last").write_text("nan")
    expected = rmtsweep.run(*arguments, cluster="serial", output=tmp_path / "b.zarr", progress=False).slow.values
    (tmp_path / "hurry").unlink()
    (tmp_path / "last").write_text(str(expected[-1]))

    run = site.run(*arguments, "cluster.cores=1", "cluster.min_jobs=0", "cluster.jobs=2")
    assert len(until(site.jobs)) == 1
    until(lambda: len(site.jobs("RUNNING")) == 2)
    (tmp_path / "hurry").touch()
    until(lambda: len(site.jobs()) == 1)
    (tmp_path / "next").write_text("nan")
    (tmp_path / "next").replace(tmp_path / "last")
    assert run.wait() == 0, run.stderr.read()
    np.testing.assert_array_equal(rmtsweep.open(site.archive).slow, expected)
    site.assert_clean()


@pytest.mark.parametrize(
    ("words", "environment", "cause"),
    [
        (["cluster.partition=absent"], [], "Slurm refuses the job: .*nvalid partition"),
        (["cluster.partition=closed", "cluster.timeout=7"], [], r"no workers after 7 seconds.*queued \(PartitionDown"),
        ([], ["DASK_JOBQUEUE__SLURM__PYTHON=/absent/python"], "end before their workers.*/absent/python: No such"),
        (["cluster.interface=absent0"], [], "cannot start the scheduler.*absent0"),
    ],
)
def test_a_cluster_that_cannot_start_says_why_in_a_line(site, words, environment, cause):
    run = site.run(*MANY, *words, environment=environment)
    assert run.wait() == 2
    (message,) = run.stderr.read().splitlines()
    assert re.search(cause, message)
    assert not site.archive.exists()
    site.assert_clean()
