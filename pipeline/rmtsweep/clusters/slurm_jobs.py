"""Keeping the right number of jobs in Slurm's queue.

dask-jobqueue's own scaling does not ask Slurm: it misses a job that ends before its workers connect, and only logs
a refusal by sbatch. It also scales by the tasks that the scheduler holds, which here are just a window.
"""

import math
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path

from distributed import Client

from rmtsweep.clusters.interrupts import uninterrupted
from rmtsweep.clusters.staffing import Staffing
from rmtsweep.core.errors import InputError, SweepError

# Slurm's controller serves everyone, so it is asked no more often than this unless a worker has died.
LOOK_SECONDS = 5.0
LONGEST_PAUSE_SECONDS = 300.0
# An adaptive cluster asks for a core for each this much work.
CORE_SECONDS = 60.0
LIVE = "PENDING,CONFIGURING,RUNNING,SUSPENDED"


class SlurmError(Exception):
    """One of Slurm's commands failed."""


def _call(*words: str, text: str = "") -> str:
    # These variables are filters and prompts for the user's own typing, and would hide jobs.
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        # In a session of its own, since Ctrl-C must not stop scancel, nor sbatch halfway.
        done = subprocess.run(
            words, input=text, env=environment, capture_output=True, text=True, start_new_session=True, check=False
        )
    except OSError as error:
        raise SlurmError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode:
        raise SlurmError(" ".join(done.stderr.split())[-500:] or f"{words[0]} exited with {done.returncode}")
    return done.stdout


def _job(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]


def wanted_jobs(seconds_left: float, tasks_left: float, cores: int, fewest: int, most: int) -> int:
    return min(max(math.ceil(min(seconds_left / CORE_SECONDS, tasks_left) / cores), fewest, 1), most)


class Jobs(Staffing):
    """Between `fewest` and `most` jobs of one script, which all bear the same unique `name`."""

    def __init__(
        self, client: Client, name: str, script: str, logs: Path, *, cores: int, fewest: int, most: int
    ) -> None:
        self._client, self._script, self._logs = client, script, logs
        self._cores, self._fewest, self._most = cores, fewest, most
        self._ours = (f"--name={name}", f"--user={os.getuid()}")
        # The reason that squeue gives for each job that has not ended, oldest first.
        self._live: dict[str, str] = {}
        self._served: set[str] = set()
        self._barren: list[str] = []
        self._next_look = self._next_submission = self._pause = 0.0
        self._submitted = False

    def __enter__(self) -> "Jobs":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._submitted:
            with uninterrupted():
                try:
                    _call("scancel", *self._ours)
                except SlurmError as error:
                    print(f"rmtsweep: jobs may be left ({error}); run scancel {self._ours[0]}", file=sys.stderr)

    def _submit(self) -> None:
        # Given as arguments too, since SBATCH_ variables override a script's directives.
        directives = [line for line in self._script.splitlines() if line.startswith("#SBATCH ")]
        options = [word for line in directives for word in shlex.split(line, comments=False)[1:]]
        with uninterrupted():
            self._submitted = True
            answer = _call("sbatch", "--parsable", *options, text=self._script)
            self._live[answer.strip().rpartition("\n")[2].partition(";")[0]] = "None"

    def _hold_back(self) -> None:
        """Jobs that fail at once, as on a broken node, are not submitted as fast as they fail."""
        self._pause = min(2 * self._pause or LOOK_SECONDS, LONGEST_PAUSE_SECONDS)
        self._next_submission = time.monotonic() + self._pause

    def _look(self) -> None:
        """Forget the jobs that have ended."""
        lines = _call("squeue", "--noheader", "--all", f"--states={LIVE}", "--format=%i %r", *self._ours).splitlines()
        listed = {job: reason for job, _, reason in (line.strip().partition(" ") for line in lines)}
        barren = [job for job in self._live if job not in listed and job not in self._served]
        self._live = dict(sorted(listed.items(), key=lambda item: (len(item[0]), item[0])))
        if barren:
            self._barren += barren
            self._hold_back()

    def tend(self, seconds_left: float, tasks_left: float) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + LOOK_SECONDS
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        jobs = {address: _job(worker["name"]) for address, worker in workers.items()}
        if not self._served.issuperset(jobs.values()):
            self._served.update(jobs.values())
            self._next_submission = self._pause = 0.0
        wanted = wanted_jobs(seconds_left, tasks_left, self._cores, self._fewest, self._most)
        try:
            if self._live:
                self._look()
            if len(self._live) > wanted:
                busy = {jobs.get(address) for address, tasks in self._client.processing().items() if tasks}
                self._release([job for job in reversed(self._live) if job not in busy][: len(self._live) - wanted])
        except SlurmError:
            # A busy controller is no reason to stop the workers that there are.
            return
        if not self._served and len(self._barren) >= wanted:
            raise InputError(f"the Slurm jobs end before their workers connect; {self.explain()}")
        try:
            while len(self._live) < wanted and time.monotonic() >= self._next_submission:
                self._submit()
        except SlurmError as error:
            # A limit on a user's jobs leaves the run with those that it has.
            if not self._live:
                raise (SweepError if self._served else InputError)(f"Slurm refuses the job: {error}") from error
            self._hold_back()

    def _release(self, jobs: Collection[str]) -> None:
        if jobs:
            _call("scancel", *jobs)
            self._live = {job: reason for job, reason in self._live.items() if job not in jobs}

    def dismissed(self, names: Collection[str]) -> Collection[str]:
        """A worker that a trial kills is started again within its job. At the wall time the job itself is gone."""
        self._served.update(map(_job, names))
        self._next_look = 0.0
        try:
            self._look()
        except SlurmError:
            return names
        return {name for name in names if _job(name) not in self._live}

    def explain(self) -> str:
        if self._barren:
            log = self._logs / self._barren[-1]
            lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
            # Dask's farewells follow the cause.
            causes = [line for line in lines if " - INFO - " not in line]
            return f"job {log.name} ended with " + (causes[-1].strip()[:300] if causes else "nothing in its log")
        reasons = sorted(set(self._live.values()) - {"None"})
        if reasons:
            return f"the jobs are queued ({', '.join(reasons)}), and cluster.timeout sets the wait"
        return "the jobs are starting, or their nodes cannot reach this machine and cluster.interface must be set"
