"""The record of a run that wrote. It holds no credentials, no environment values and no absolute paths."""

import platform
import re
import shlex
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import threadpoolctl

from rmtsweep.archive.location import Location

LIBRARIES = ("rmtsweep", "numpy", "scipy", "zarr", "xarray", "dask", "distributed", "hydra-core")
_ABSOLUTE = re.compile(r"(?<![^=\[,'\"])/[^\[\],'\":]*")
_SECRETS = re.compile(r"(?<=://)[^/]*@|\?.*")


def _commit(folder: Path) -> str | None:
    """The commit of the repository that a folder is in, marked if tracked files have changed."""
    try:
        result = subprocess.run(
            ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
    except OSError:
        return None
    return result.stdout.strip() or None


def _scrubbed(argument: str, location: Location) -> str:
    key = argument.partition("=")[0]
    if key.lstrip("+").startswith("cluster.") or argument.lstrip("+").startswith("cluster={"):
        return f"{key}=…"
    if "://" in argument:
        return _SECRETS.sub("", argument)
    return _ABSOLUTE.sub(lambda match: location.portable(match[0]), re.sub(r"^(-o)(?=/)", r"\1=", argument))


def record(command: Sequence[str], location: Location, **details: Any) -> dict[str, Any]:
    package = Path(__file__).parents[1]
    blas = [
        {key: library.get(key) for key in ("internal_api", "version", "architecture")}
        for library in threadpoolctl.threadpool_info()
        if library["user_api"] == "blas"
    ]
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(_scrubbed(argument, location) for argument in command),
        **details,
        "versions": {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()}",
        "blas": blas,
        "git_commit": _commit(Path.cwd()),
        "rmtsweep_commit": _commit(package) if (package.parents[1] / ".git").exists() else None,
    }
