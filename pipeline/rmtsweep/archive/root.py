"""The group's `zarr.json`: the manifest and the consolidated metadata, under a checksum and with a spare copy."""

import hashlib
import json
from typing import Any

from zarr.abc.store import Store

from rmtsweep.archive import files, schema
from rmtsweep.archive.manifest import FORMAT, Manifest
from rmtsweep.core.errors import InputError

READABLE = range(1, FORMAT + 1)
ROOT = "zarr.json"
# Inside an array's folder, where Zarr does not take it for a member of the group.
SPARE = "status/group.json"


def encode(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


def _checksum(document: dict[str, Any]) -> str:
    attributes = {key: value for key, value in document["attributes"].items() if key != "checksum"}
    return hashlib.sha256(json.dumps(document | {"attributes": attributes}, sort_keys=True).encode()).hexdigest()


def document(manifest: Manifest) -> bytes:
    coordinates = schema.coordinates(manifest)
    auxiliary = [manifest.stored_names.get(name, name) for name, spec in coordinates.items() if spec.dims != (name,)]
    specs = schema.as_stored(manifest, coordinates | schema.results(manifest))
    arrays = {name: spec.metadata() for name, spec in specs.items()}
    group: dict[str, Any] = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": manifest.attributes() | {"coordinates": " ".join(auxiliary)},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
    }
    group["attributes"]["checksum"] = _checksum(group)
    return encode(group)


def save(store: Store, manifest: Manifest) -> None:
    """Write both copies, in the order that makes them equal whenever the root says that the archive is closed."""
    content = document(manifest)
    for key in (SPARE, ROOT) if manifest.closed else (ROOT, SPARE):
        files.put(store, key, content)


def _attributes(content: bytes | None) -> tuple[dict[str, Any], bool]:
    """Return the attributes that a copy holds, and whether its checksum vouches for them."""
    try:
        group = json.loads(content or b"")
        return dict(group["attributes"]), group["attributes"].get("checksum") == _checksum(group)
    except (ValueError, KeyError, TypeError, AttributeError):
        return {}, False


def is_intact(content: bytes | None) -> bool:
    return _attributes(content)[1]


def _only_version_differs(content: bytes, version: int) -> bool:
    copies = (content.replace(b'"rmtsweep_format":%d' % version, b'"rmtsweep_format":%d' % one) for one in READABLE)
    return any(map(is_intact, copies))


def load(store: Store, name: str) -> Manifest | None:
    """Return the manifest from whichever copy is intact; None if the store holds no archive."""
    versions = []
    for key in (ROOT, SPARE):
        content = files.get(store, key) or b""
        attributes, intact = _attributes(content)
        version = attributes.get("rmtsweep_format")
        if intact and version in READABLE:
            return Manifest.from_attributes(attributes)
        # A newer format may keep its checksum another way, so the number decides, unless it alone is damaged.
        if isinstance(version, int) and version > FORMAT and (intact or not _only_version_differs(content, version)):
            raise InputError(f"{name} has archive format {version}, and this rmtsweep reads up to {FORMAT}; upgrade it")
        versions.append(version)
    if versions != [None, None]:
        raise InputError(f"{name} is damaged: both copies of its manifest, {ROOT} and {SPARE}, fail their checksum")
    return None
