"""Checking every file of an archive, to learn which cells can be trusted."""

from dataclasses import dataclass, field

import numpy as np

from rmtsweep.archive import chunk_files, files, path_cells, root, schema, status
from rmtsweep.archive.files import CORRUPT
from rmtsweep.archive.reader import Archive
from rmtsweep.archive.schema import Region
from rmtsweep.core.arrays import Array
from rmtsweep.core.variables import PENDING, finished


@dataclass
class Findings:
    """What an audit has found.

    `statuses` are flat, with every cell that cannot be trusted pending, and `summary` is the array `status` as it was
    read. `damaged` has the cells that were lost, by measure, or under None for the status of trials; `files` names what
    is corrupt or missing. `untidy` lists the blocks to rewrite, which includes what a killed writer left half written.
    `held` has, for a measure whose inner dimension has values, a mask of its cells by the values that can be trusted.
    """

    summary: Array
    statuses: dict[str, Array] = field(default_factory=dict)
    damaged: dict[str | None, Array] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    untidy: list[tuple[str, Region]] = field(default_factory=list)
    held: dict[str, Array] = field(default_factory=dict)

    def has_result(self, measure: str, cells: Array | slice) -> Array:
        """Mark those of these flat cells that are not blank."""
        tried = self.statuses[measure][cells] != PENDING
        return tried | self.held[measure][cells].any(axis=1) if measure in self.held else tried

    @property
    def sound(self) -> bool:
        return not self.files and not any(len(cells) for cells in self.damaged.values())


def _damaged_root(archive: Archive) -> list[str]:
    copies = {key: files.get(archive.store, key) for key in (root.ROOT, root.SPARE)}
    broken = [key for key, content in copies.items() if not root.is_intact(content)]
    if not broken and archive.manifest.closed and copies[root.ROOT] != copies[root.SPARE]:
        return [root.SPARE]
    return broken


def _damaged_structure(archive: Archive) -> list[str]:
    """Name the files of metadata and coordinates that are not what the manifest implies."""
    store, damaged = archive.store, []
    for name, spec in archive.specs.items():
        if files.get(store, f"{name}/zarr.json") != root.encode(spec.metadata()):
            damaged.append(f"{name}/zarr.json")
        if spec.data is None:
            continue
        for region in schema.regions(spec.shape, spec.chunks):
            numbers = (str(part.start // size) for part, size in zip(region, spec.chunks, strict=True))
            key, expected = ".".join([f"{name}/c", *numbers]), spec.data[region]
            try:
                found = chunk_files.read(archive.get, name, spec, region)
                intact = files.exists(store, key) and np.array_equal(found, expected, spec.dtype == "float64")
            except CORRUPT:
                intact = False
            if not intact:
                damaged.append(key)
    return damaged


def audit(archive: Archive) -> Findings:
    manifest, unreadable = archive.manifest, list[str]()
    findings = Findings(archive.whole("status", unreadable), files=_damaged_root(archive))
    # While it appends, a writer brings the structure ahead of the manifest.
    if not manifest.appending:
        findings.files += _damaged_structure(archive)
    claimed, asked = status.blank(manifest), status.asked(manifest)
    for name in manifest.measures:
        bad, gone = np.zeros((2, len(claimed[name])), bool)
        if manifest.path_dims([name]):
            findings.held[name] = path_cells.none_held(manifest, name)
        for block in archive.blocks(name):
            if name in findings.held:
                findings.held[name][block.indices] = path_cells.held(block.trusted(), findings.held[name].shape[1])
            claimed[name][block.indices], bad[block.indices] = block.cells.status, block.bad
            gone[block.indices] = block.short
            unreadable += block.unreadable + [f"{name}_status"] * block.short
            if block.bad.any() or block.unreadable or block.restored:
                findings.untidy.append((name, block.region))
        # Until a writer closes the archive, a cell that is not finished may be half written.
        lost = bad if manifest.closed else bad & finished(claimed[name])
        findings.statuses[name] = np.where(bad, np.uint8(PENDING), claimed[name])
        findings.damaged[name] = np.flatnonzero(lost | (gone & asked[name] & (claimed[name] == PENDING)))

    untimed = np.isnan(archive.whole("seconds", unreadable))
    for name, stored in manifest.measures.items():
        if not stored.per_point and (lost := untimed & finished(findings.statuses[name])).any():
            findings.statuses[name][lost] = PENDING
            if name in findings.held:
                findings.held[name][lost] = False
            findings.damaged[name] = np.union1d(findings.damaged[name], np.flatnonzero(lost))
            findings.untidy += [(name, region) for region in archive.regions(name)]

    expected = status.combine(manifest, claimed, asked)
    wrong = findings.summary != expected if manifest.closed else finished(findings.summary) & ~finished(expected)
    findings.damaged[None] = np.flatnonzero(wrong)
    findings.files += [f"a chunk of {name}" for name in dict.fromkeys(unreadable)]
    if not manifest.finished and manifest.closed and not any(cells.any() for cells in claimed.values()):
        # Format 1 has no record of what was finished.
        findings.files.append("every chunk of results, unless the run was stopped before its first trial")
    return findings
