"""`rmtsweep verify`: every file against its checksum, and some trials computed again."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rmtsweep.archive import status
from rmtsweep.archive.audit import Findings, audit
from rmtsweep.archive.compatibility import is_changed
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive, read
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.interface import either, step
from rmtsweep.core.text import printable
from rmtsweep.core.variables import PENDING, finished
from rmtsweep.operations.recompute import AGREE, DIFFER, TIPPED, judge, measures_with, shown_values
from rmtsweep.sweep.recreate import Recreator
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.user.library import Library

NAMED = 20


@dataclass(frozen=True)
class Verdict:
    """The outcome of `rmtsweep.verify`. It is true if the archive is sound, and prints as the command does.

    Attributes
    ----------
    sound : bool
        Whether every file is intact, and no trial that was computed again differs.
    results : int
        The number of finished cells that match their digests.
    trials : dict
        How many of the trials that were computed again "agree", "differ" or are "tipped".
    skipped : list of str
        The measures whose definition is no longer the stored one.
    lines : list of str
        The text that says why.
    """

    sound: bool
    results: int
    trials: dict[str, int]
    skipped: list[str]
    lines: list[str]

    def __bool__(self) -> bool:
        return self.sound

    def __str__(self) -> str:
        return "\n".join(map(printable, self.lines))


def _damage(archive: Archive, findings: Findings) -> list[str]:
    lines = [f"damaged or missing: {file}" for file in findings.files]
    for measure, cells in findings.damaged.items():
        if len(cells):
            lines.append(f"{measure or 'status'} is damaged in {len(cells):,} cells:")
            lines += [f"  {archive.manifest.label(measure, cell)}" for cell in cells[:NAMED].tolist()]
            if len(cells) > NAMED:
                lines.append(f"  … and on to {archive.manifest.label(measure, int(cells[-1]))}")
    return [*lines, f"To heal it: {step('run', output=str(archive.location))}"]


def _redefined(manifest: Manifest, library: Library) -> list[str]:
    versions = {name: one.version for name, one in MEASURES.items()}
    versions |= {name: one.fingerprint for name, one in library.functions.items()}
    held = {name: stored.version for name, stored in manifest.measures.items() if name in versions}
    return [name for name, version in held.items() if is_changed(version, versions[name])]


def _sample(manifest: Manifest, findings: Findings, names: Collection[str], count: int) -> list[tuple[int, int]]:
    """Return the points and repeats of random trials that have one of these measures.

    Each call draws a fresh sample.
    """
    held = np.zeros((manifest.grid.size, max(manifest.repeats, 1)), bool)
    for name in names:
        columns = manifest.columns(name)
        held[:, :columns] |= finished(findings.statuses[name]).reshape(len(held), columns)
    candidates = np.flatnonzero(held)
    chosen = np.random.default_rng().choice(candidates, min(count, len(candidates)), replace=False)
    return [divmod(trial, held.shape[1]) for trial in np.sort(chosen).tolist()]


def _recompute(
    archive: Archive, findings: Findings, recreator: Recreator, names: Collection[str], count: int
) -> tuple[Counter[str], list[str]]:
    manifest, tally, lines = archive.manifest, Counter[str](), []
    for point, repeat in _sample(manifest, findings, names, count):
        verdicts = {}
        for name in names:
            column = 0 if manifest.measures[name].per_point else repeat
            cell = point * manifest.columns(name) + column
            if column < manifest.columns(name) and finished(findings.statuses[name][cell]):
                measures = measures_with(manifest, name, point, column)
                [study] = recreator.at(shown_values(manifest, point), measures).studies
                verdicts[name] = judge(study, name, column, archive.take(name, np.array([cell])))
        tally[next(verdict for verdict in (DIFFER, TIPPED, AGREE) if verdict in verdicts.values())] += 1
        where = f"{manifest.grid.label(point)} repeat={repeat}".strip()
        said = {DIFFER: "differs", TIPPED: "is tipped"}
        lines += [f"{name} {said[verdict]} at {where}" for name, verdict in verdicts.items() if verdict != AGREE]
    lines.append(
        f"Computed {tally.total():,} trials again: {tally[AGREE]:,} agree, {tally[DIFFER]:,} differ, "
        f"and {tally[TIPPED]:,} have a clustering tipped by a near-tie."
    )
    return tally, lines


def verify_archive(path: Where, recompute: int, arguments: Arguments) -> Verdict:
    """Check an archive, and compute so many of its trials again. It writes nothing."""
    if recompute < 0 or ((arguments.keys or arguments.file) and not recompute):
        raise InputError(
            f"{either('--recompute', 'recompute')} takes a positive number of trials, and only it takes settings"
        )
    archive = read(Location.of(path))
    manifest, findings = archive.manifest, audit(archive)
    sound = findings.sound
    if not sound and archive.current() != manifest:
        raise SweepError(f"a run changed {path} while it was checked; verify it again")
    results = sum(int(finished(statuses).sum()) for statuses in findings.statuses.values())
    lines = [f"{path} is intact: {results:,} results match their digests."] if sound else _damage(archive, findings)
    pending = sum(
        int((mask & (findings.statuses[name] == PENDING)).sum()) for name, mask in status.asked(manifest).items()
    )
    if not manifest.closed:
        lines.append("A run is writing it, or was cut short; its unfinished trials are not checked.")
    elif sound and pending:
        lines.append(f"{pending:,} more were asked for, and are still to be computed.")
    tally, skipped = Counter[str](), list[str]()
    if recompute:
        recreator = Recreator(manifest, archive.location, arguments)
        skipped = _redefined(manifest, recreator.sources.library)
        names = [name for name in manifest.measures if name not in skipped]
        tally, compared = _recompute(archive, findings, recreator, names, recompute)
        lines += compared + [f"Skipped {name}: its definition has changed since it was stored." for name in skipped]
        # A check that could check nothing has not passed.
        sound = sound and not tally[DIFFER] and bool(tally or not skipped)
    return Verdict(sound, results, dict(tally), skipped, lines)
