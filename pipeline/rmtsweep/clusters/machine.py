"""The cores and the memory that this process may really use."""

import psutil

from rmtsweep.core.errors import InputError

# Left to the driver and the system.
RESERVED_BYTES = 400 * 2**20


def cores() -> int:
    """Within the affinity mask and the cgroup's quota."""
    from dask.system import cpu_count

    return cpu_count()


def memory() -> float:
    """What is free just now, within the cgroup's limit, for all workers together."""
    from distributed.system import memory_limit

    return min(memory_limit() - RESERVED_BYTES, psutil.virtual_memory().available)


def process_memory() -> float:
    """What one process may address (ulimit -v), beyond the libraries that it maps."""
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    usage = process.memory_info()
    return limit - (usage.vms - usage.rss) if limit > 0 else float("inf")


def parse_bytes(key: str, raw: object) -> int:
    from dask.utils import parse_bytes as parse

    try:
        if isinstance(raw, str) and not raw.strip().isdigit() and parse(raw) > 0:
            return parse(raw)
    except ValueError:
        pass
    raise InputError(f"{key} must be a size with its unit, such as 8GB, not {raw!r}")
