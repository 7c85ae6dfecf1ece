"""The record of a run that wrote. It holds no credentials, no environment values and no absolute paths."""

import platform
import re
import shlex
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import threadpoolctl

from rmtsweep.archive.location import Location
from rmtsweep.linalg import lapack

LIBRARIES = ("rmtsweep", "numpy", "scipy", "zarr", "xarray", "dask", "distributed", "hydra-core")
_ABSOLUTE = re.compile(r"(?<![^=\[,'\":\s])/[^\[\]{},'\":]*")
# A password may hold a slash, so all up to the last @ goes.
_SECRETS = re.compile(r"(?<=://).*@|\?.*")


def _commit(folder: Path) -> str | None:
    """Return the commit of the repository that a folder is in, marked if tracked files have changed."""
    # Unlike git describe, this takes no lock that a commit of the user's could meet.
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        output = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
    except OSError:
        return None
    commit = re.search(rb"^# branch.oid (\w+)$", output, re.MULTILINE)
    dirty = any(not line.startswith(b"#") for line in output.splitlines())
    return commit[1].decode() + "-dirty" * dirty if commit else None


def _scrubbed(argument: str, location: Location) -> str:
    if re.match(r"\W*cluster(\.|\s*=\s*\{)", argument):
        return f"{argument.partition('=')[0]}=…"
    argument = argument.replace("file://", "")
    if "://" in argument:
        return _SECRETS.sub("", argument)
    argument = _ABSOLUTE.sub(lambda match: location.portable(match[0]), re.sub(r"^(-o)(?=/)", r"\1=", argument))
    # A relative path may climb to the root and pass through the home directory.
    return re.sub(rf"(\.\./)*\.\.{re.escape(Path.home().as_posix())}/", "~/", argument)


@cache
def _versions() -> dict[str, str]:
    """Return the libraries' versions. A process keeps those that it has loaded, whatever is installed later."""
    return {name: metadata.version(name) for name in LIBRARIES}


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
        "versions": {"python": platform.python_version()} | _versions(),
        "platform": f"{platform.system()} {platform.machine()}",
        "blas": blas,
        "scipy_blas": {key: lapack.build().get(key) for key in ("name", "version")},
        "git_commit": _commit(Path.cwd()),
        "rmtsweep_commit": _commit(package) if (package.parents[1] / ".git").exists() else None,
    }
