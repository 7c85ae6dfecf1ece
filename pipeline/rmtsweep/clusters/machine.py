"""This machine: the cores and the memory that this process may really use, and ending other processes."""

import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from rmtsweep.core.errors import InputError

# Left to the driver and the system.
RESERVED_BYTES = 400 * 2**20
# Of any count of workers, cores or jobs. One driver can feed far fewer.
MAX_WORKERS = 10**5
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of all above it, in versions 1 and 2. Dask reads only one."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / folder for folder in (own, *own.parents))


def _limits(folder: Path, *names: str) -> list[int]:
    """Return the numbers in those of these files that exist. No limit is written as "max" or as -1."""
    words = [word for name in names if (folder / name).exists() for word in (folder / name).read_text().split()]
    return [int(word) for word in words if word.isdecimal()]


def cores() -> int:
    """Return the number of cores that the affinity mask and the cgroups' quotas allow."""
    from dask.system import cpu_count

    quotas = [_limits(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for folder in _cgroups("cpu")]
    return min([cpu_count(), *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def memory() -> float:
    """Return the bytes that are free just now for all workers together, within the cgroups' limits."""
    names, whole = ("memory.max", "memory.high", "memory.limit_in_bytes"), psutil.virtual_memory()
    limits = [limit for folder in _cgroups("memory") for limit in _limits(folder, *names)]
    # A scheduler without cgroups may state a job's memory in this way.
    limits += [psutil.Process().rlimit(psutil.RLIMIT_RSS)[1]] if hasattr(psutil, "RLIMIT_RSS") else []
    return min(min([whole.total, *(one for one in limits if one > 0)]) - RESERVED_BYTES, whole.available)


def process_memory() -> float:
    """Return the bytes that one process may address (ulimit -v), beyond the libraries that it maps."""
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    usage = process.memory_info()
    return limit - (usage.vms - usage.rss) if limit > 0 else float("inf")


def kill_tree(pid: int) -> None:
    """Kill a process and all that it has started, even if they are stopped."""
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(pid)
        for process in [*top.children(recursive=True), top]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def kill_children_on_exit() -> None:
    """Have all that this process starts from now on killed when it ends, even by a crash or a kill."""
    if os.name != "posix":
        return
    os.setpgid(0, 0)
    # The pipe closes with this process, provided that no forked child holds it open.
    reading, writing = os.pipe()
    subprocess.Popen(["/bin/sh", "-c", "read line; kill -s KILL 0"], stdin=reading)
    os.close(reading)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, writing, inheritable=False))


def parse_bytes(key: str, raw: object) -> int:
    from dask.utils import parse_bytes as parse

    try:
        if isinstance(raw, str) and not raw.strip().isdigit() and 0 < parse(raw) < 2**63:
            return parse(raw)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{key} must be a size with its unit, such as 8GB, not {raw!r}")
