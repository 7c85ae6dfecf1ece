"""Choosing chunks: so that appending rewrites little, and a reader with old metadata never misreads."""

import itertools
import math
import uuid
from dataclasses import replace

from rmtsweep.archive import schema
from rmtsweep.archive.addresses import Addresses
from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.costs import BATCH_REPEATS

CHUNK_BYTES = 2**20
# A chunk of quick trials is a task of about a second. A large archive has larger ones, so that it is quick to read.
CHUNK_CELLS, MOST_FACTOR, ENOUGH_CHUNKS = 2**12, 4, 128
# A further repeat rewrites the last chunks along `repeat`: about a sixteenth of the archive, or this many cells.
PIECES = 16
APPENDED_CELLS = 2**12
LEAST_REPEATS = 32
COORDINATE_CHUNK = 1024


def _power_of_two(most: int) -> int:
    """Round down to a power of two. Chunks of such lengths lie within each other, whatever their measures."""
    return 1 << max(most, 1).bit_length() - 1


def _spanning(shape: tuple[int, ...], cells: int) -> tuple[int, ...]:
    """Choose chunks of at most this many cells that span the last dimension, and then the ones before it."""
    chunks = []
    for length in reversed(shape):
        chunks.append(length if length <= cells else _power_of_two(cells))
        cells //= length
    return tuple(reversed(chunks))


def _of_cells(manifest: Manifest, measure: str | None, width: int) -> tuple[int, ...]:
    """Choose the chunks of a measure whose widest array has so many values for each cell in a chunk."""
    grid, repeats = manifest.grid, manifest.repeats
    most = CHUNK_CELLS * min(_power_of_two(grid.size * repeats // (ENOUGH_CHUNKS * CHUNK_CELLS)), MOST_FACTOR)
    cells = min(max(CHUNK_BYTES // (8 * width), 1), most)
    if "repeat" not in manifest.dims(measure):
        return _spanning(grid.shape, cells)
    spread = max(math.ceil(1.5 * repeats / PIECES), min(cells, APPENDED_CELLS) // grid.size)
    along = max(_power_of_two(spread), min(repeats, LEAST_REPEATS))
    along = along if along <= cells else _power_of_two(cells)
    return *_spanning(grid.shape, min(cells // along, most // max(min(repeats, BATCH_REPEATS), 1))), along


def _lengthened(shape: tuple[int, ...], steps: int) -> tuple[int, ...]:
    """Lengthen a chunk's last dimension, in proportion if it is long, so that chunks still lie within each other."""
    return shape and (*shape[:-1], shape[-1] + steps * max(shape[-1] // LEAST_REPEATS, 1))


def _completed(manifest: Manifest) -> Manifest:
    """Choose chunks for all that has none.

    A measure's arrays chunk their cells alike, so that a block can be checked alone.
    """
    chunks = dict(manifest.chunks)
    for dim, (least, greatest) in manifest.lengths.items():
        # A dimension is cut at its shortest length, so that padding is mostly not stored.
        chunks.setdefault(dim, (min(max(greatest, 1), max(least, math.ceil(greatest / 16), 64), CHUNK_BYTES // 8),))
    new = {}
    for name in (None, *manifest.measures):
        variables = manifest.measures[name].variables if name else ()
        widths = {1, *(math.prod(chunks[dim][0] for dim in variable.dims) for variable in variables)}
        if schema.status_array(name) not in chunks:
            new[schema.status_array(name)] = _of_cells(manifest, name, max(widths)), widths
    for steps in itertools.count():
        chunks |= {name: _lengthened(shape, steps) for name, (shape, _) in new.items()}
        sizes = {math.prod(chunks[name]) * width for name, (shape, widths) in new.items() if shape for width in widths}
        # Zarr fails on a chunk of the wrong size, and would misread one of the right size whose cells have moved.
        if sizes.isdisjoint(manifest.retired):
            break
    growing = {"repeat": max(manifest.repeats, COORDINATE_CHUNK)}
    growing |= {dim: max(greatest, COORDINATE_CHUNK) for dim, (_, greatest) in manifest.lengths.items()}
    growing |= {axis: COORDINATE_CHUNK for axis in manifest.grid.axes if manifest.is_labelled(axis)}
    return replace(manifest, chunks=chunks, coordinate_chunks=growing | manifest.coordinate_chunks)


def laid_out(manifest: Manifest, replaced: Manifest | None) -> Manifest:
    """Lay out a new archive, which may take the place of another."""
    retired: set[int] = set()
    if replaced is not None:
        retired = {*replaced.retired, *(math.prod(spec.chunks) for spec in schema.results(replaced).values())}
    blank = replace(manifest, chunks={}, coordinate_chunks={}, version_1_address=None, finished={})
    return _completed(replace(blank, layout=uuid.uuid4().hex, retired=tuple(sorted(retired))))


def appended(manifest: Manifest, old: Manifest) -> Manifest:
    """Lay out an archive that grows in place from `old`."""
    kept = ("layout", "chunks", "coordinate_chunks", "retired", "version_1_address")
    return _completed(replace(manifest, **{name: getattr(old, name) for name in kept}))


def is_appendable(old: Manifest, new: Manifest) -> bool:
    """Say whether every cell of `old` has the same place and the same digest in `new`."""
    if new.grid.axes != old.grid.axes:
        return False
    if any(values != new.inner_values.get(dim) for dim, values in old.inner_values.items()):
        return False
    if any(name not in new.variables or new.variables[name].dims != one.dims for name, one in old.variables.items()):
        return False
    for name, held in old.grid.values.items():
        values = new.grid.values[name]
        if old.grid.dim(name) is None and new.grid.dim(name):
            held = held * len(old.grid.values[new.grid.tied[name]])
        if values != held and not (new.is_labelled(new.grid.dim(name) or "") and values[: len(held)] == held):
            return False
    points = tuple(slice(0, length) for length in old.grid.shape)
    before, after = (Addresses(replace(one, version_1_address=old.version_1_address)).of(points) for one in (old, new))
    return bool((before == after).all())
