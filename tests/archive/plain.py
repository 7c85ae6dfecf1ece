"""A reader written from docs/format.md alone, with nothing of rmtsweep, Zarr or xarray."""

import hashlib
import itertools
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
    metadata = json.loads((path / name / "zarr.json").read_bytes())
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
    grid = document["grid"] | {
        name: [number] if isinstance(document["grid"][name], list) else number
        for name, number in document["automatic"].items()
    }
    for measure, stored in document["measures"].items():
        values = grid if stored["per_point"] else grid | {"repeat": list(range(document["repeats"]))}
        axes = {name: held for name, held in values.items() if isinstance(held, list)}
        parts = [array(path, f"{measure}_{part}") for part in ("status", "note", "digest")]
        variables = {one["name"]: array(path, one["name"]) for one in stored["variables"]}
        for index, point in zip(np.ndindex(parts[0].shape), itertools.product(*axes.values()), strict=True):
            own = {name: np.asarray(held[index]) for name, held in variables.items()}
            yield measure, values | dict(zip(axes, point, strict=True)), *(part[index] for part in parts), own


def entries(values):
    """The positions and values that are no padding."""
    present = ~np.isnan(values) if values.dtype.kind == "f" else values != -1
    return [(tuple(index), values[tuple(index)].item()) for index in np.argwhere(present).tolist()]


def key(measure, parameters):
    return measure, frozenset(parameters.items())


def finished(path):
    """The values of every finished cell, by a key that is the same in any grid."""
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


def digest(identity, parameters, status, note, values):
    def crc(text):
        return zlib.crc32(text.encode())

    def bits(number):
        return int.from_bytes(struct.pack("<d", number), "little")

    total = mix(int(status) + (crc(note) << 8))
    if status:
        address = int.from_bytes(hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).digest()[:8], "little")
        for name, value in parameters.items():
            address += mix(mix(crc(name)) ^ bits(crc(value) if isinstance(value, str) else value))
        total += mix(address)
    for name, held in values.items():
        for index, value in entries(held):
            word = mix(crc(name))
            for position in index:
                word = mix(word + position + 1)
            total += mix(word ^ (bits(value) if isinstance(value, float) else value % 2**64))
    return total % 2**64
