"""A 64-bit word for each cell that says which trial it is, whatever the rest of the grid."""

import functools
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rmtsweep.archive import version_1
from rmtsweep.archive.digests import keys, mix
from rmtsweep.archive.manifest import Declared, Manifest
from rmtsweep.core.arrays import Array
from rmtsweep.core.grid import Grid


def _hashed(documents: Sequence[Any]) -> Array:
    hashes = (hashlib.sha256(json.dumps(document, sort_keys=True).encode()) for document in documents)
    return np.frombuffer(b"".join(one.digest()[:8] for one in hashes), "<u8")


def _words(name: str, values: Sequence[Any]) -> Array:
    """Return a word for each value of a parameter, and zero where it is unset."""
    numbers = [zlib.crc32(value.encode()) if isinstance(value, str) else value or 0 for value in values]
    is_set = np.array([value is not None for value in values], bool)
    return mix(np.array(numbers, np.float64).view(np.uint64) ^ keys(name, ())) * is_set


def _terms(manifest: Manifest, grid: Grid, declared: Mapping[str, Declared]) -> dict[str, Array]:
    """Return what each value of each parameter adds to an address.

    The fill adds nothing, so a new parameter moves none.
    """
    terms = {name: _words(name, values) - _words(name, [declared[name].fill]) for name, values in grid.values.items()}
    return terms | {"data": _hashed([manifest.sources[label]["identity"] for label in grid.values["data"]])}


def point_keys(manifest: Manifest, grid: Grid, declared: Mapping[str, Declared]) -> Array:
    """Return a word for each point of a grid. It is the same in any archive, and whatever case the point belongs to."""
    words = np.zeros(grid.shape or 1, np.uint64)
    for name, term in _terms(manifest, grid, declared).items():
        if not (name == "case" and manifest.is_labelled(name)):
            words += grid.spread(name, term)
    return words.ravel()


class Addresses:
    def __init__(self, manifest: Manifest) -> None:
        grid, terms = manifest.grid, _terms(manifest, manifest.grid, manifest.declared)
        sums = {axis: np.zeros(len(grid.values[axis]), np.uint64) for axis in grid.axes}
        self._fixed = _hashed([manifest.identity]).copy()
        if old := manifest.version_1_address:
            self._fixed = _hashed([old["identity"]]) - terms["data"][:1] - terms["model"][:1]
            for sign, name, value in version_1.address_terms(manifest):
                self._fixed += _words(name, [value]) if sign > 0 else -_words(name, [value])
        for name, term in terms.items():
            if axis := grid.dim(name):
                sums[axis] += term
            else:
                self._fixed += term
        self._axes = [*sums.values(), mix(np.arange(float(manifest.repeats)).view(np.uint64) ^ keys("repeat", ()))]

    def terms(self, region: tuple[slice, ...]) -> list[Array]:
        """Return the few words from which `summed` makes all addresses of a region."""
        # A measure without repeats has one dimension less.
        return [self._fixed, *(term[part] for term, part in zip(self._axes, region, strict=False))]

    def of(self, region: tuple[slice, ...]) -> Array:
        return summed(self.terms(region))


def summed(terms: Sequence[Array]) -> Array:
    return mix(functools.reduce(np.add.outer, terms).ravel())
