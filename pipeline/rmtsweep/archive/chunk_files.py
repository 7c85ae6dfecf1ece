"""An array's chunks as files, through the codecs that `Spec.metadata` names.

Zarr's own arrays take about a millisecond of Python for each chunk, which would be most of the driver's time.
Workers encode chunks too, so this module does not import Zarr.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numcodecs import VLenUTF8, Zstd
from numcodecs.checksum32 import CRC32C

from rmtsweep.archive.schema import Region, Spec, extent
from rmtsweep.core.arrays import Array

# It returns the content of each file, or None for one that is absent.
Get = Callable[[Sequence[str]], Sequence[bytes | None]]

_TEXT, _ZSTD, _CRC = VLenUTF8(), Zstd(level=1, checksum=False), CRC32C(location="end")


class _Overlap(NamedTuple):
    """What a chunk shares with a region. If it `is_whole`, the region has all of the chunk that is in the array."""

    key: str
    in_chunk: Region
    in_region: Region
    is_whole: bool


def _overlaps(name: str, spec: Spec, region: Region) -> Iterator[_Overlap]:
    edges: list[list[tuple[str, slice, slice, bool]]] = []
    for part, size, length in zip(region, spec.chunks, spec.shape, strict=True):
        edges.append([])
        for first in range(part.start - part.start % size, part.stop if part.stop > part.start else 0, size):
            start, stop = max(part.start, first), min(part.stop, first + size)
            in_chunk, in_region = slice(start - first, stop - first), slice(start - part.start, stop - part.start)
            edges[-1].append((f".{first // size}", in_chunk, in_region, stop - start == min(size, length - first)))
    for along in itertools.product(*edges):
        numbers, chunk, within, whole = zip(*along, strict=True) if along else ((), (), (), ())
        yield _Overlap(f"{name}/c{''.join(numbers)}", chunk, within, all(whole))


def _encoded(spec: Spec, chunk: Array) -> bytes | None:
    """Return a chunk's file, or None if it holds only the fill. A coordinate is stored, so that its loss is seen."""
    if spec.data is None and (np.isnan(chunk) if spec.dtype == "float64" else chunk == spec.blank(())).all():
        return None
    flat = chunk.ravel()
    plain = _TEXT.encode(flat.astype(object)) if spec.dtype == "string" else flat.astype(_stored(spec), copy=False)
    return bytes(_CRC.encode(_ZSTD.encode(plain)))


def _stored(spec: Spec) -> np.dtype:
    return np.dtype(spec.dtype).newbyteorder("<")


def _decoded(spec: Spec, content: bytes) -> Array:
    plain = _ZSTD.decode(_CRC.decode(content))
    flat = _TEXT.decode(plain) if spec.dtype == "string" else np.frombuffer(plain, _stored(spec))
    return flat.reshape(spec.chunks)


def is_whole(spec: Spec, region: Region) -> bool:
    """Say whether a region of an array's first dimensions cuts no chunk."""
    edges = zip(region, spec.chunks, spec.shape, strict=False)
    return all(part.start % size == 0 and (part.stop % size == 0 or part.stop == end) for part, size, end in edges)


def read(get: Get, name: str, spec: Spec, region: Region) -> Array:
    """Return a region of an array. A corrupt chunk raises one of `files.CORRUPT`."""
    overlaps, values = list(_overlaps(name, spec, region)), spec.blank(extent(region))
    for overlap, content in zip(overlaps, get([one.key for one in overlaps]), strict=True):
        if content is not None:
            values[overlap.in_region] = _decoded(spec, content)[overlap.in_chunk]
    return values


def changes(get: Get, name: str, spec: Spec, region: Region, values: Array) -> dict[str, bytes | None]:
    """Return the files that set a region of an array. What its chunks hold beyond it stays."""
    overlaps, contents = list(_overlaps(name, spec, region)), {}
    partial = [one.key for one in overlaps if not one.is_whole]
    held = dict(zip(partial, get(partial), strict=True))
    for key, in_chunk, in_region, _ in overlaps:
        chunk = values[in_region]
        if np.shape(chunk) != spec.chunks or not spec.chunks:
            content = held.get(key)
            chunk = spec.blank(spec.chunks) if content is None else _decoded(spec, content).copy()
            chunk[in_chunk] = values[in_region]
        contents[key] = _encoded(spec, chunk)
    return contents
