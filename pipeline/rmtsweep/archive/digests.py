"""A digest of each cell. Chunk checksums cannot tell that a chunk is missing, or belongs to another place."""

import hashlib
import json
import zlib
from collections.abc import Sequence

import numpy as np

from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells
from rmtsweep.core.parameters import Value
from rmtsweep.core.variables import PENDING


def _mix(words: Array) -> Array:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014): a bijection of 64-bit words that keeps zero."""
    words = words ^ (words >> np.uint64(30))
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


def _keys(name: str, inner: tuple[int, ...]) -> Array:
    """A word for each position within a cell, whatever the lengths of the dimensions."""
    keys = _mix(np.array([zlib.crc32(name.encode())], np.uint64))
    for length in inner:
        keys = _mix(keys[:, None] + np.arange(1, length + 1, dtype=np.uint64)).ravel()
    return keys


def _labels(name: str, values: Sequence[Value]) -> Array:
    """A word for each value of a parameter."""
    numbers = [zlib.crc32(value.encode()) if isinstance(value, str) else value for value in values]
    return _mix(np.array(numbers, np.float64).view(np.uint64) ^ _keys(name, ()))


class Addresses:
    """A word for each cell that says which trial it is, whatever the rest of the grid."""

    def __init__(self, manifest: Manifest) -> None:
        values = manifest.grid.values | {name: (number,) for name, number in manifest.automatic.items()}
        labels = {name: _labels(name, held) for name, held in values.items()}
        self._axes = [labels.pop(name) for name in manifest.grid.axes]
        self._axes.append(_labels("repeat", range(manifest.repeats)))
        identity = json.dumps(manifest.identity, sort_keys=True).encode()
        self._fixed = sum(labels.values(), np.frombuffer(hashlib.sha256(identity).digest()[:8], "<u8"))

    def of(self, region: tuple[slice, ...]) -> Array:
        words = self._fixed
        # A measure without repeats has one dimension less.
        for labels, part in zip(self._axes, region, strict=False):
            words = (words[:, None] + labels[part]).ravel()
        return _mix(words)


def digests(cells: Cells, addresses: Array) -> Array:
    """The sum modulo 2⁶⁴ of a mixed word for each value. Padding adds nothing, so a blank cell has digest zero."""
    words = cells.status.astype(np.uint64)
    for row in np.flatnonzero(cells.notes != ""):
        words[row] += np.uint64(zlib.crc32(cells.notes[row].encode()) << 8)
    total = _mix(words) + addresses * (cells.status != PENDING)
    for variable in cells.variables:
        values = cells.values[variable.name]
        keys = _keys(variable.name, values.shape[1:])
        values = values.reshape(len(total), len(keys))
        if variable.dtype == "float64":
            bits, present = values.view(np.uint64), ~np.isnan(values)
        else:
            bits, present = values.astype(np.uint64), values != variable.fill
        total += (_mix(bits ^ keys) * present).sum(axis=1, dtype=np.uint64)
    return total
