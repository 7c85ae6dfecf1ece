"""A reader written from docs/format.md alone, with nothing of rmtsweep, Zarr or xarray."""

import hashlib
import json
import struct
import zlib

import google_crc32c
import numcodecs
import numpy as np


def _decode(content, metadata, shape):
    assert google_crc32c.value(content[:-4]) == int.from_bytes(content[-4:], "little")
    content = numcodecs.Zstd().decode(content[:-4])
    if metadata["data_type"] == "string":
        return numcodecs.VLenUTF8().decode(content).reshape(shape)
    return np.frombuffer(content, metadata["data_type"]).reshape(shape)


def array(path, name):
    metadata = json.loads((path / "zarr.json").read_bytes())["consolidated_metadata"]["metadata"][name]
    shape, chunks = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
    counts = [-(-length // size) for length, size in zip(shape, chunks, strict=True)]
    dtype = object if metadata["data_type"] == "string" else metadata["data_type"]
    fill = np.nan if metadata["fill_value"] == "NaN" else metadata["fill_value"]
    padded = np.full([count * size for count, size in zip(counts, chunks, strict=True)], fill, dtype)
    for index in np.ndindex(*counts):
        file = path / name / ".".join(["c", *map(str, index)])
        if file.exists():
            where = (slice(at * size, (at + 1) * size) for at, size in zip(index, chunks, strict=True))
            padded[(*where, ...)] = _decode(file.read_bytes(), metadata, chunks)
    return padded[(*map(slice, shape), ...)]


def attributes(path):
    return json.loads((path / "zarr.json").read_bytes())["attributes"]


def manifest(path):
    return json.loads(attributes(path)["manifest"])


def cells(path):
    """(measure, parameters, status, note, digest, values by variable) of every cell."""
    document = manifest(path)
    for measure, stored in document["measures"].items():
        grid = document["grid"] | ({} if stored["per_point"] else {"repeat": list(range(document["repeats"]))})
        axes = [name for name, held in grid.items() if isinstance(held, list)]
        parts = [array(path, f"{measure}_{part}") for part in ("status", "note", "digest")]
        variables = {one["name"]: array(path, one["name"]) for one in stored["variables"]}
        for index in np.ndindex(parts[0].shape):
            at, parameters = dict(zip(axes, index, strict=True)), {}
            for name, held in grid.items():
                [(axis, held)] = held.items() if isinstance(held, dict) else [(name, held)]
                parameters[name] = held[at[axis]] if axis in at else held
            own = {name: np.asarray(held[index]) for name, held in variables.items()}
            yield measure, parameters, *(part[index] for part in parts), own


def entries(values):
    """The positions and values that are no padding."""
    present = ~np.isnan(values) if values.dtype.kind == "f" else values != -1
    return [(tuple(index), values[tuple(index)].item()) for index in np.argwhere(present).tolist()]


def key(measure, parameters):
    """The same for a trial in any grid or case. The tests that use it tell no two sources or models apart."""
    # Archives of format 1 lack the last two.
    ignored = ("case", "data", "model", "decay", "spike")
    kept = {name: value for name, value in parameters.items() if name not in ignored}
    return measure, frozenset((name, value) for name, value in kept.items() if value is not None)


def finished(path):
    """The values of every finished cell, by its key."""
    return {
        key(measure, parameters): {name: entries(one) for name, one in values.items()}
        for measure, parameters, status, _, _, values in cells(path)
        if status in (1, 3)
    }


def mix(word):
    word %= 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def digest(document, parameters, status, note, values):
    def crc(text):
        return zlib.crc32(text.encode())

    def bits(number):
        return int.from_bytes(struct.pack("<d", number), "little")

    def hashed(value):
        return int.from_bytes(hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()[:8], "little")

    def word(name, value):
        return 0 if value is None else mix(mix(crc(name)) ^ bits(crc(value) if isinstance(value, str) else value))

    total = mix(int(status) + (crc(note) << 8))
    if status:
        old, parameters = document["version_1_address"], dict(parameters)
        source, address = parameters.pop("data"), word("repeat", parameters.pop("repeat", None))
        if old:
            del parameters["model"]
            address += hashed(old["identity"])
            for name in old["parameters"]:
                address += word(name, document["automatic"].get(name, parameters[name]))
                del parameters[name]
        else:
            address += hashed(document["identity"]) + hashed(document["sources"][source]["identity"])
        for name, value in parameters.items():
            address += word(name, value) - word(name, document["declared"][name]["fill"])
        total += mix(address)
    for name, held in values.items():
        for index, value in entries(held):
            place = mix(crc(name))
            for position in index:
                place = mix(place + position + 1)
            total += mix(place ^ (bits(value) if isinstance(value, float) else value % 2**64))
    return total % 2**64
