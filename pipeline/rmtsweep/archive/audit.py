"""Checking every file of an archive, to learn which cells can be trusted."""

from dataclasses import dataclass, field

import numpy as np
from zarr.core.sync import sync

from rmtsweep.archive import root, status
from rmtsweep.archive.reader import Archive
from rmtsweep.archive.root import CORRUPT
from rmtsweep.archive.schema import Region
from rmtsweep.core.arrays import Array
from rmtsweep.core.variables import PENDING, finished


@dataclass
class Findings:
    """`statuses` are flat, with every cell that cannot be trusted pending.

    `damaged` has the cells that were lost, by measure, or under None for the status of trials; `files` names what is
    corrupt or missing. `untidy` lists the blocks to rewrite, which includes what a killed writer left half written.
    """

    statuses: dict[str, Array] = field(default_factory=dict)
    damaged: dict[str | None, Array] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    untidy: list[tuple[str, Region]] = field(default_factory=list)

    @property
    def sound(self) -> bool:
        return not self.files and not any(len(cells) for cells in self.damaged.values())


def _damaged_structure(archive: Archive) -> list[str]:
    """The metadata and the coordinates, all of which follow from the manifest."""
    store, files = archive.store, []
    copies = {key: root.get(store, key) for key in (root.ROOT, root.SPARE)}
    if archive.manifest.closed and copies[root.ROOT] != copies[root.SPARE]:
        files += [key for key, content in copies.items() if content != root.document(archive.manifest)]
    elif not archive.manifest.closed:
        files += [key for key, content in copies.items() if not root.is_intact(content)]
    for name, spec in archive.specs.items():
        if root.get(store, f"{name}/zarr.json") != root.encode(spec.metadata()):
            files.append(f"{name}/zarr.json")
        if spec.data is not None and spec.data.size:
            key = ".".join([f"{name}/c", *["0"] * len(spec.shape)])
            try:
                intact = sync(store.exists(key)) and np.array_equal(archive.array(name)[...], spec.data)
            except CORRUPT:
                intact = False
            if not intact:
                files.append(key)
    return files


def audit(archive: Archive) -> Findings:
    manifest, unreadable = archive.manifest, list[str]()
    findings = Findings(files=_damaged_structure(archive))
    summary = archive.whole("status", unreadable)
    claimed = status.blank(manifest)
    for name in manifest.measures:
        bad = np.zeros(len(claimed[name]), bool)
        for block in archive.blocks(name):
            claimed[name][block.indices], bad[block.indices] = block.cells.status, block.bad
            unreadable += block.unreadable
            if block.bad.any() or block.unreadable:
                findings.untidy.append((name, block.region))
        # Until a writer closes the archive, a cell that is not finished may be half written.
        lost = bad if manifest.closed else bad & finished(claimed[name])
        findings.statuses[name] = np.where(bad, np.uint8(PENDING), claimed[name])
        findings.damaged[name] = np.flatnonzero(lost)

    untimed = np.isnan(archive.whole("seconds", unreadable))
    for name, stored in manifest.measures.items():
        if not stored.per_point and (lost := untimed & finished(findings.statuses[name])).any():
            findings.statuses[name][lost] = PENDING
            findings.damaged[name] = np.union1d(findings.damaged[name], np.flatnonzero(lost))
            findings.untidy += [(name, region) for region in archive.regions(name)]

    expected = status.combine(manifest, claimed, status.asked(manifest))
    wrong = summary != expected if manifest.closed else finished(summary) & ~finished(expected)
    findings.damaged[None] = np.flatnonzero(wrong)
    findings.files += [f"a chunk of {name}" for name in dict.fromkeys(unreadable)]
    return findings
