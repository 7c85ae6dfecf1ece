"""cluster=slurm, against a real Slurm that scripts/one-node-slurm starts in a network namespace of its own."""

import contextlib
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import rmtsweep
from rmtsweep.linalg.tiled import UNTILED
from tests.clusters.rig import (
    LARGE,
    MANY,
    POOLS,
    VISIT,
    Gate,
    assert_ends_on_sigterm,
    children,
    hurried,
    is_alive,
    running,
    until,
)
from tests.support import COMMAND, assert_same_bits, sweep

pytestmark = pytest.mark.slow
LAUNCHER = Path(__file__).parents[2] / "scripts" / "one-node-slurm"
TIMED_OUT = 'echo "error: Socket timed out on send/recv operation" >&2; exit 1'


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

    def jobs(self, states="PENDING,RUNNING,SUSPENDED"):
        return self.call("squeue", "--noheader", "--format=%i", f"--states={states}").split()

    def run(self, *words, environment=(), command=COMMAND):
        environment = [f"HOME={self.home}", f"TMPDIR={self.scratch}", *environment]
        words = [*self.inside, *environment, *command, "run", "cluster=slurm", *words, "-o", self.archive]
        return self.stack.enter_context(running(*words, cwd=self.work, stderr=subprocess.PIPE))

    def wrap(self, **scripts):
        """Put shell scripts ahead of Slurm's commands. Each logs its call, and has the real command in $real."""
        folder = self.archive.with_name("bin")
        folder.mkdir()
        for name in ("sbatch", "squeue", "scancel"):
            head = f'#!/bin/bash\nreal={shutil.which(name)}\necho "$*" >>"$0.calls"\ncount=$(wc -l <"$0.calls")\n'
            (folder / name).write_text(f'{head}{scripts.get(name, "")}\nexec "$real" "$@"\n')
            (folder / name).chmod(0o755)
            (folder / f"{name}.calls").touch()
        return [f"PATH={folder}:{os.environ['PATH']}"]

    def calls(self, name):
        return (self.archive.with_name("bin") / f"{name}.calls").read_text().splitlines()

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


def test_pools_work_and_their_processes_end_with_the_job(site, tmp_path):
    (tmp_path / "pools.py").write_text(POOLS)
    measures = ",".join(f"'{tmp_path}/pools.py:{name}'" for name in ("plain", "pooled", "lingering"))
    run = site.run(f"measures=[{measures}]", "grid.n=8", "grid.p=4", "repeats=2", "cluster.cores=1", "cluster.jobs=1")
    assert run.wait() == 0, run.stderr.read()
    found = rmtsweep.open(site.archive).load()
    assert (found.pooled == found.plain).all() and (found.lingering == found.plain).all()
    site.assert_clean()
    until(lambda: not any(map(is_alive, children(tmp_path))), 20)


@pytest.mark.parametrize("key", ["JOB_EXTRA_DIRECTIVES", "JOB_EXTRA"])
def test_a_sites_directives_count_and_cannot_hide_the_jobs(site, key):
    directives = ["--job-name=theirs", "--hold  # it's the site's", "--comment='a # b'"]
    run = site.run("grid.n=8", "cluster.jobs=1", environment=[f"DASK_JOBQUEUE__SLURM__{key}={directives!r}"])
    until(lambda: site.jobs() or run.poll() is not None)
    assert site.call("squeue", "--noheader", "--format=%k,%r") in ("a # b,JobHeldUser\n", "a # b,JobHeldAdmin\n")
    assert_ends_on_sigterm(run)
    site.assert_clean()


def test_a_worker_with_two_cores_uses_both_and_moves_no_bit(site, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os, threading\n\n"
        "def noted(t):\n"
        "    if t.size > 10_000 and 'SLURM_JOB_ID' in os.environ:\n"
        "        name = f\"{os.environ['SLURM_CPUS_PER_TASK']}-{os.getpid()}-{threading.get_ident()}\"\n"
        f"        open(os.path.join({str(tmp_path / 'seen')!r}, name), 'w').close()\n"
        "    return abs(t)\n"
    )
    (tmp_path / "seen").mkdir()
    sizes = [f"grid.n={UNTILED + 64}", "grid.p=32", f"grid.width={UNTILED + 164}"]
    words = [f"grid.activation={tmp_path}/mine.py:noted", *sizes, "repeats=2"]
    assert site.run(*words, "cluster.worker_cores=2", "cluster.jobs=1").wait(180) == 0
    cpus, workers, threads = map(set, zip(*(name.split("-") for name in os.listdir(tmp_path / "seen")), strict=True))
    assert cpus == {"2"} and len(workers) == 1 and len(threads) > 1
    assert_same_bits(rmtsweep.open(site.archive), sweep(tmp_path / "serial", *words))


def test_jobs_that_cannot_hold_a_kernel_share_it(site, tmp_path):
    run = site.run(*LARGE, "cluster.jobs=2", "cluster.cores=1", "cluster.memory=500MB")
    until(lambda: len(site.jobs("RUNNING")) == 2)
    assert run.wait() == 0, run.stderr.read()
    site.assert_clean()
    assert_same_bits(rmtsweep.open(site.archive).load(), sweep(tmp_path / "serial", *LARGE))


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
    folders = [*site.scratch.glob("tmp.*"), *site.home.glob(".rmtsweep*")]
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in folders] == [0o700, 0o700]
    # The namespace holds only Slurm and the sweep.
    sockets = [line.split() for line in site.call("ss", "-Hltnp").splitlines()]
    addresses = [words[3] for words in sockets if not re.search('"slurm', words[-1])]
    answers = site.call(sys.executable, "-c", VISIT, *addresses).splitlines()
    # A scheduler, two workers and two nannies.
    assert len(answers) >= 5
    assert set(answers) == {"nothing"}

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


@pytest.mark.parametrize("whole_job", [True, False], ids=["suspended job", "stopped worker"])
def test_what_is_frozen_is_replaced(site, tmp_path, whole_job):
    gate = Gate(tmp_path / "gate")
    run = site.run(gate.measures, *MANY, "cluster.jobs=1", "cluster.cores=1", command=hurried())
    until(gate.reached)
    worker = gate.calls()[-1]
    job = job_of(worker)
    if whole_job:
        site.call("scontrol", "suspend", job)
    else:
        os.kill(worker, signal.SIGSTOP)
    until(lambda: psutil.Process(worker).status() == psutil.STATUS_STOPPED)
    until(lambda: gate.calls()[-1] != worker)
    assert (job_of(gate.calls()[-1]) != job) == whole_job
    gate.allow()
    assert run.wait() == 0, run.stderr.read()
    site.assert_clean()
    gate.assert_as_serial(site.archive, *MANY)


def test_sigterm_cancels_a_suspended_job_though_the_first_scancel_fails(site, tmp_path):
    gate = Gate(tmp_path / "gate")
    environment = site.wrap(scancel=f'[ "$count" = 1 ] && {{ {TIMED_OUT}; }}')
    run = site.run(gate.measures, *MANY, "cluster.jobs=1", "cluster.cores=1", environment=environment)
    until(gate.reached)
    worker = psutil.Process(gate.calls()[-1])
    site.call("scontrol", "suspend", job_of(worker.pid))
    until(lambda: worker.status() == psutil.STATUS_STOPPED)
    assert_ends_on_sigterm(run)
    site.assert_clean()


def test_sigterm_ends_a_run_whose_controller_hangs(site):
    environment = site.wrap(sbatch='"$real" "$@"; exec sleep 600', scancel='"$real" "$@"; exec sleep 600')
    run = site.run(*MANY, "cluster.partition=closed", environment=environment)
    until(site.jobs)
    assert_ends_on_sigterm(run)
    assert "run scancel --name=rmtsweep-" in run.stderr.read()
    site.assert_clean()


@pytest.mark.parametrize("before", ["", '"$real" "$@" >/dev/null;'], ids=["not queued", "queued all the same"])
def test_a_submission_that_times_out_gives_one_job(site, tmp_path, before):
    gate = Gate(tmp_path / "gate")
    environment = site.wrap(sbatch=f'[ "$count" = 1 ] && {{ {before} {TIMED_OUT}; }}')
    run = site.run(gate.measures, *MANY, "cluster.jobs=1", "cluster.cores=1", environment=environment)
    until(gate.reached)
    # While every job has its workers, Slurm is left in peace.
    time.sleep(3)
    looks = len(site.calls("squeue"))
    time.sleep(8)
    assert len(site.calls("squeue")) == looks
    assert len(site.jobs()) == 1
    assert len(site.calls("sbatch")) == (1 if before else 2)
    gate.allow()
    assert run.wait() == 0, run.stderr.read()
    site.assert_clean()


@pytest.mark.parametrize(
    "setting", ["SBATCH_CLUSTERS=far", "DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES=['-M far']"], ids=["variable", "-M"]
)
def test_jobs_on_another_cluster_are_found_and_cancelled(site, setting):
    """Several clusters need Slurm's database, so the commands pretend that the one node is the cluster "far"."""
    only_far = '[[ "$*" = *--clusters=far* ]] || exit 0; set -- ${*/--clusters=far}'
    environment = site.wrap(
        sbatch='unset SBATCH_CLUSTERS; all="$*"; echo "$(grep -v -- "-M far" | "$real" ${all/-M far});far"; exit',
        squeue='[[ "$*" = *--clusters=far* ]] || exit 0; echo "CLUSTER: far"; set -- "${@:1:$#-1}"',
        scancel=only_far,
    )
    run = site.run(*MANY, "cluster.partition=closed", "cluster.timeout=9", environment=[*environment, setting])
    assert run.wait() == 2
    assert "the jobs are queued (PartitionDown" in run.stderr.read()
    site.assert_clean()


def test_a_sites_ports_are_used_and_its_options_open_nothing(site, tmp_path):
    gate = Gate(tmp_path / "gate", allowed=0)
    environment = [
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS={'host': '127.0.0.1', 'port': 9100, 'dashboard_address': ':9101'}",
        "DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS=['--worker-port', '9200']",
    ]
    run = site.run(gate.measures, *MANY, "cluster.jobs=1", "cluster.cores=1", environment=environment)
    until(lambda: gate.calls() or run.poll())
    assert set(re.findall(r":(9[12]0\d) ", site.call("ss", "-Hltn"))) == {"9100", "9200"}
    gate.allow()
    assert run.wait() == 0, run.stderr.read()
