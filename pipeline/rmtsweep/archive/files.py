"""The files of a Zarr store.

This is the one module that uses private parts of Zarr: those that run a store's coroutines on its event loop,
and the zip file within `ZipStore`. The bound on zarr in pyproject.toml is for them.
"""

import posixpath
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import BadZipFile

from zarr.abc.store import Store
from zarr.core.buffer import cpu
from zarr.core.common import concurrent_map
from zarr.core.sync import sync
from zarr.storage import LocalStore, ZipStore

# What a file raises when its checksum or its framing is wrong. An OSError is no damage, and is never caught as such.
CORRUPT = (ValueError, RuntimeError, BadZipFile, EOFError, zlib.error)
# So many requests are under way at a time.
AT_ONCE = 10


def get_each(store: Store, keys: Sequence[str]) -> list[bytes | None]:
    """Return the content of each file, or None if it is absent. A damaged member of a zip is empty."""
    # On a disk, the way through the event loop and its threads would take longer than the reading or writing.
    if isinstance(store, LocalStore):
        return [None if (buffer := store.get_sync(key)) is None else buffer.to_bytes() for key in keys]

    async def content(key: str) -> bytes | None:
        try:
            buffer = await store.get(key, cpu.buffer_prototype)
        except CORRUPT:
            return b""
        return None if buffer is None else buffer.to_bytes()

    return sync(concurrent_map([(key,) for key in keys], content, AT_ONCE)) if keys else []


def get(store: Store, key: str) -> bytes | None:
    return get_each(store, [key])[0]


def put_each(store: Store, contents: Mapping[str, bytes | None]) -> None:
    """Write these files in any order, and delete those whose content is None."""
    if isinstance(store, LocalStore):
        for key, content in contents.items():
            if content is None:
                store.delete_sync(key)
            else:
                store.set_sync(key, cpu.Buffer.from_bytes(content))
        return

    async def change(key: str, content: bytes | None) -> None:
        await (store.delete(key) if content is None else store.set(key, cpu.Buffer.from_bytes(content)))

    sync(concurrent_map(list(contents.items()), change, AT_ONCE))


def put(store: Store, key: str, content: bytes) -> None:
    put_each(store, {key: content})


def exists(store: Store, key: str) -> bool:
    return sync(store.exists(key))


def remove(store: Store, key: str) -> None:
    if exists(store, key):
        sync(store.delete(key))


def is_empty(store: Store) -> bool:
    return sync(store.is_empty(""))


def keys(store: Store) -> list[str]:
    async def listed() -> list[str]:
        return [key async for key in store.list()]

    return sorted(sync(listed()))


def open_zip(path: Path) -> Store:
    """Open a zip of an archive, or of its folder. Its keys are the files in the folder that holds Zarr's metadata."""
    store = sync(ZipStore.open(path, mode="r"))
    members = [member for member in store._zf.infolist() if not member.is_dir()]
    paths = [posixpath.split(member.filename.lstrip("/")) for member in members]
    top = posixpath.commonpath([folder for folder, name in paths if name == "zarr.json"] or [""])
    store._zf.filelist = [member for member in members if member.filename.startswith(f"{top}/" if top else "")]
    # A member is found by its offset, so it can be given another name.
    for member in store._zf.filelist:
        member.filename = member.filename.removeprefix(f"{top}/")
    store._zf.NameToInfo = {member.filename: member for member in store._zf.filelist}
    return store
