"""Which cells were asked for, and the `status` that sums up each trial's measures."""

from collections.abc import Mapping

import numpy as np

from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.core.arrays import Array
from rmtsweep.core.variables import DONE, FAILED, NOT_APPLICABLE, PENDING

# A trial's status is the last of these that one of its measures has.
PRECEDENCE = np.array([DONE, NOT_APPLICABLE, PENDING, FAILED], np.uint8)
_RANK = np.argsort(PRECEDENCE).astype(np.int8)


def blank(manifest: Manifest) -> dict[str, Array]:
    """Flat statuses for each measure, all pending."""
    return {name: np.zeros(manifest.grid.size * manifest.columns(name), np.uint8) for name in manifest.measures}


def requested(manifest: Manifest, request: Request, measure: str | None) -> Array:
    """A flat mask of one request's cells."""
    mask = np.zeros((manifest.grid.size, manifest.columns(measure)), bool)
    mask[manifest.grid.offsets(request.placed), : request.repeats if "repeat" in manifest.dims(measure) else 1] = True
    return mask.ravel()


def asked(manifest: Manifest) -> dict[str, Array]:
    """For each measure, a flat mask of the cells that some request asked for."""
    return {
        name: np.logical_or.reduce(
            [requested(manifest, request, name) for request in manifest.requests if name in request.measures]
        )
        for name in manifest.measures
    }


def combine(
    manifest: Manifest, statuses: Mapping[str, Array], masks: Mapping[str, Array], cells: Array | slice = slice(None)
) -> Array:
    """The status of trials, from the measures that have repeats and were asked of each."""
    count = manifest.grid.size * manifest.repeats if isinstance(cells, slice) else len(cells)
    rank = np.full(count, -1, np.int8)
    for name, mask in masks.items():
        if not manifest.measures[name].per_point:
            np.maximum(rank, _RANK[statuses[name][cells]], out=rank, where=mask[cells])
    return np.where(rank < 0, np.uint8(PENDING), PRECEDENCE[rank])
