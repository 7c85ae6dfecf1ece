"""The folder of a report. Only files that an earlier report wrote, and that nobody has changed, are ever replaced."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Request
from rmtsweep.core.errors import InputError
from rmtsweep.core.interface import options

PAGE, FIGURES, TABLES = "index.html", "figures", "tables"
# One line for each file written: its SHA-256 and its name.
RECORD = ".rmtsweep-report"


def archive_name(location: Location) -> str:
    """Name an archive without the folders or credentials before it, since a report is passed on."""
    if location.path is not None:
        return location.path.name
    url = urlsplit(location.text)
    return PurePosixPath(url.path).name or url.hostname or "archive"


def _elsewhere() -> str:
    return f"name another folder with {options(output='DIR')}"


def folder_for(location: Location, output: str | None, part: Request | None = None) -> Path:
    """Return the report's folder: by default beside a local archive, or in the working directory for a remote one.

    Each `part` has a folder of its own, so that its report replaces neither that of the whole nor another part's.
    """
    if output is None:
        beside = location.path.parent if location.path else Path.cwd()
        folder = beside / f"{Path(archive_name(location)).stem}-report"
        if part:
            asked = json.dumps([part.grid.as_config(), part.repeats, part.measures, part.path_values])
            folder = folder.with_name(f"{folder.name}-part-{hashlib.sha256(asked.encode()).hexdigest()[:8]}")
    elif not output or "://" in output:
        raise InputError(f"a report goes to a local folder, not to {output!r}")
    else:
        folder = Path(output).expanduser()
    if location.path and folder.resolve().is_relative_to(location.path):
        raise InputError(f"{folder} is within the archive; {_elsewhere()}")
    for path in (*folder.parents, folder, folder / FIGURES, folder / TABLES):
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"{path} is not a folder; {_elsewhere()}")
    _check(folder, [PAGE], _written(folder))
    return folder


def _line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _written(folder: Path) -> dict[str, str]:
    """Return the files that are as a report left them, with their lines of the record."""
    record = folder / RECORD
    lines = set(record.read_text("utf-8", "replace").splitlines()) if record.is_file() else set()
    names = {line.partition("  ")[2] for line in lines}
    found = [folder / PAGE, *folder.glob("*.yaml"), *folder.glob(f"{FIGURES}/*"), *folder.glob(f"{TABLES}/*")]
    paths = {path.relative_to(folder).as_posix(): path for path in found if path.is_file() and not path.is_symlink()}
    current = {name: _line(name, path.read_bytes()) for name, path in paths.items() if name in names}
    return {name: line for name, line in current.items() if line in lines}


def _check(folder: Path, names: Iterable[str], written: Mapping[str, str]) -> None:
    for name in names:
        if os.path.lexists(folder / name) and name not in written:
            raise InputError(f"{folder / name} is not a report's file, or has been edited; move it, or {_elsewhere()}")


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def publish(folder: Path, files: Mapping[str, bytes]) -> None:
    written = _written(folder)
    _check(folder, files, written)
    lines = [_line(name, content) for name, content in files.items()]
    # While both reports are on record, an interruption leaves no file that the next report would take for the user's.
    _put(folder / RECORD, "\n".join([*written.values(), *lines, ""]).encode())
    for name, content in files.items():
        _put(folder / name, content)
    for name in written.keys() - files.keys():
        (folder / name).unlink()
    _put(folder / RECORD, "\n".join([*lines, ""]).encode())
