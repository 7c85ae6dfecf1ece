"""What each Slurm job asks for, and the script that it runs."""

import math
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import dask
from distributed import Security

from rmtsweep.clusters import machine
from rmtsweep.clusters.private import DASK_SETTINGS, HTTP_ADDRESS
from rmtsweep.core.errors import InputError, missing_extra
from rmtsweep.core.parameters import whole

CORE_BYTES = 2 * 10**9
# The process of a job that starts and watches its workers.
NANNY_BYTES = 100 * 2**20


def _load_jobqueue() -> None:
    """Import dask-jobqueue, which adds the defaults of the site's jobqueue.yaml to Dask's configuration."""
    try:
        # As it is imported it has Ctrl-C raise SystemExit, which only the main thread may even ask for.
        # It has no option against that, so pyproject.toml bounds its version.
        with mock.patch("signal.signal"):
            import dask_jobqueue  # noqa: F401
    except ImportError as error:
        raise missing_extra("cluster=slurm", "slurm") from error


def site(key: str) -> Any:
    """Return a setting of dask-jobqueue, which may be written with hyphens or underscores."""
    return dask.config.get(f"jobqueue.slurm.{key}")


def _site_list(key: str, older: str) -> list[str]:
    """Return a list setting, or else that of its older name, which dask-jobqueue heeds only if it is given no other."""
    value = site(key) or site(older) or []
    if not isinstance(value, list | tuple) or not all(isinstance(item, str | int | None) for item in value):
        raise InputError(f"jobqueue.slurm.{key} in Dask's configuration must be a list of texts, not {value!r}")
    return [str(item) for item in value if item is not None]


def _name(key: str, raw: object) -> str | None:
    """Validate a name, which dask-jobqueue puts in the script unquoted."""
    if raw is None:
        return None
    if type(raw) not in (str, int) or not re.fullmatch(r"\w[\w.,:@+/-]*", str(raw), re.ASCII):
        raise InputError(f"cluster.{key} must be a name of letters, digits and . , : @ + / - _, not {raw!r}")
    return str(raw)


def _walltime(raw: object) -> str:
    # A number is refused: YAML reads an unquoted 12:00:00 as 43200, which Slurm would take for minutes.
    if not isinstance(raw, str) or not re.fullmatch(r"(\d+-)?\d+(:\d+){1,2}|\d+-\d+", raw, re.ASCII):
        raise InputError(f'cluster.walltime must be as in "12:00:00" or "2-00:00:00", quoted in YAML, not {raw!r}')
    return raw


class JobScript:
    def __init__(self, section: Mapping[str, Any]) -> None:
        _load_jobqueue()
        self.cores, memory = whole(1, most=machine.MAX_WORKERS)("cluster.cores", section["cores"]), section["memory"]
        self.worker_cores = whole(1)("cluster.worker_cores", section["worker_cores"])
        self.workers, spare = divmod(self.cores, self.worker_cores)
        if spare:
            raise InputError(f"cluster.worker_cores={self.worker_cores} must divide cluster.cores={self.cores}")
        self.gpus = whole(1)("cluster.gpus", section["gpus"]) if section["device"] == "cuda" else 0
        if self.gpus > self.cores:
            raise InputError(f"cluster.gpus={self.gpus} needs at least as many cluster.cores, not {self.cores}")
        if self.gpus:
            self.workers, self.worker_cores = self.gpus, self.cores // self.gpus
        self.partition = _name("partition", section["partition"])
        self.account = _name("account", section["account"])
        self.interface = _name("interface", section["interface"] or site("interface"))
        self.memory = self.cores * CORE_BYTES if memory is None else machine.parse_bytes("cluster.memory", memory)
        self.worker_memory = max(self.memory - NANNY_BYTES, 0) / self.workers
        self.walltime = _walltime(section["walltime"])

    def text(self, name: str, scheduler: str, security: Security, logs: Path) -> str:
        """Return a job's script. It carries the credentials, so that they need no shared disk.

        Workers are named after their job. A job logs to `logs` if its node can see that folder.
        """
        from dask_jobqueue.slurm import SLURMJob

        credentials = security.get_tls_config_for_role("worker")
        # In the environment the key is the user's alone, and goes with the job however that ends.
        settings = DASK_SETTINGS | {
            "distributed.comm.require-encryption": True,
            "distributed.comm.tls.ca-file": credentials["ca_file"],
            "distributed.comm.tls.worker.cert": credentials["cert"],
            "distributed.comm.tls.worker.key": credentials["key"],
        }
        prologue = [
            f'exec >{shlex.quote(str(logs))}/"$SLURM_JOB_ID" 2>&1',
            *_site_list("job-script-prologue", "env-extra"),
            "private=$(mktemp -d) || exit",
            """trap 'rm -rf "$private"' EXIT""",
            # The shell outlives its workers, so as to clear up after them.
            "trap : TERM",
            'cd "$private"',
            f"export DASK_INTERNAL_INHERIT_CONFIG={shlex.quote(dask.config.serialize(settings))}",
        ]
        # The last of two options counts, so the site's cannot open a dashboard.
        options = [*_site_list("worker-extra-args", "extra"), "--no-dashboard", "--dashboard-address", HTTP_ADDRESS]
        directives = [*_site_list("job-extra-directives", "job-extra"), "--output=/dev/null", "--no-requeue"]
        if self.gpus:
            directives.append(f"--gres=gpu:{self.gpus}")
        return SLURMJob(
            scheduler=shlex.quote(scheduler),
            name='"$SLURM_JOB_ID"',
            job_name=name,
            queue=self.partition,
            account=self.account,
            interface=self.interface,
            walltime=self.walltime,
            cores=self.workers,
            processes=self.workers,
            job_cpu=self.cores,
            memory=self.memory,
            job_mem=f"{math.ceil(self.memory / 2**20)}M",
            python=shlex.quote(site("python") or sys.executable),
            local_directory='"$private"',
            job_extra_directives=directives,
            job_script_prologue=prologue,
            worker_extra_args=options,
        ).job_script()
