"""`rmtsweep verify`: every file against its checksum, and some trials computed again."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rmtsweep.archive.audit import Findings, audit
from rmtsweep.archive.comparison import compare
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.reader import Archive, read
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.parameters import Values
from rmtsweep.core.text import printable
from rmtsweep.core.variables import finished
from rmtsweep.sweep.definition import Sweep
from rmtsweep.sweep.resolve import recreated_sweep
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units

NAMED = 20


@dataclass(frozen=True)
class Verdict:
    """Whether an archive is sound, and the lines that say why. It is true if the archive is."""

    sound: bool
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
    return [*lines, f"To heal it: rmtsweep run -o {archive.location}"]


def _sample(archive: Archive, findings: Findings, count: int) -> list[tuple[int, int]]:
    """The points and repeats of random trials with a finished result. Each call draws a fresh sample."""
    manifest = archive.manifest
    held = np.zeros((manifest.grid.size, max(manifest.repeats, 1)), bool)
    for name, statuses in findings.statuses.items():
        held[:, : manifest.columns(name)] |= finished(statuses).reshape(len(held), manifest.columns(name))
    candidates = np.flatnonzero(held)
    chosen = np.random.default_rng().choice(candidates, min(count, len(candidates)), replace=False)
    return [divmod(trial, held.shape[1]) for trial in np.sort(chosen).tolist()]


class _Recomputation:
    """Each measure of a trial is computed as the first grid that asked for it did."""

    def __init__(self, archive: Archive, findings: Findings, arguments: Arguments) -> None:
        self.archive, self.findings, self._supplied = archive, findings, arguments
        self._sweeps: dict[int, Sweep] = {}

    def _sweep(self, number: int) -> Sweep:
        if number not in self._sweeps:
            manifest, location = self.archive.manifest, self.archive.location
            config = manifest.config | manifest.requests[number].as_config()
            self._sweeps[number] = recreated_sweep(manifest, location, config, self._supplied)
        return self._sweeps[number]

    def trial(self, point: int, repeat: int) -> dict[str, str]:
        """For each finished measure: agree, tipped or differ."""
        manifest, verdicts = self.archive.manifest, {}
        values = manifest.grid.point(point)
        covering = [
            (number, request)
            for number, request in enumerate(manifest.requests)
            if all(value in request.placed.values[name] for name, value in values.items())
        ]
        for name, stored in manifest.measures.items():
            column = 0 if stored.per_point else repeat
            cell = point * manifest.columns(name) + column
            if column < manifest.columns(name) and finished(self.findings.statuses[name][cell]):
                asking = [
                    number
                    for number, request in covering
                    if name in request.measures and (stored.per_point or repeat < request.repeats)
                ]
                # No run computes a result that nothing asked for.
                verdicts[name] = (
                    self._verdict(self._sweep(asking[0]), values, name, column, cell) if asking else "differ"
                )
        return verdicts

    def _verdict(self, sweep: Sweep, values: Values, name: str, repeat: int, cell: int) -> str:
        """The trial is computed at the coordinates that a reader sees, and judged by this program's tolerances."""
        shown = {**values, **self.archive.manifest.automatic}
        own = {key: shown.get(key, held[0]) for key, held in sweep.grid.values.items()}
        if any(values.get(key, held[0]) not in held for key, held in sweep.grid.values.items()):
            return "differ"
        unit = Unit({key: own[key] for key in sweep.studies[0].populations.values}, [own], [repeat], (name,))
        [outcome] = run_units(sweep.studies, [unit])
        differ, tipped = compare(outcome.cells[name], self.archive.take(name, np.array([cell])))
        return "differ" if differ[0] else "tipped" if tipped[0] else "agree"


def _recompute(archive: Archive, findings: Findings, count: int, arguments: Arguments) -> tuple[bool, list[str]]:
    recomputation, tally, lines = _Recomputation(archive, findings, arguments), Counter[str](), []
    for point, repeat in _sample(archive, findings, count):
        verdicts = recomputation.trial(point, repeat)
        tally[next(verdict for verdict in ("differ", "tipped", "agree") if verdict in verdicts.values())] += 1
        where = f"{archive.manifest.grid.label(point)} repeat={repeat}".strip()
        lines += [
            f"{name} {'differs' if verdict == 'differ' else 'is tipped'} at {where}"
            for name, verdict in verdicts.items()
            if verdict != "agree"
        ]
    lines.append(
        f"Computed {tally.total():,} trials again: {tally['agree']:,} agree, {tally['differ']:,} differ, "
        f"and {tally['tipped']:,} have a clustering tipped by a near-tie."
    )
    return not tally["differ"], lines


def verify_archive(path: Where, recompute: int, arguments: Arguments) -> Verdict:
    """It writes nothing."""
    if recompute < 0 or ((arguments.keys or arguments.file) and not recompute):
        raise InputError("--recompute takes a positive number of trials, and only it takes a file or overrides")
    archive = read(Location.of(path))
    findings = audit(archive)
    sound = findings.sound
    if not sound and archive.current() != archive.manifest:
        raise SweepError(f"a run changed {path} while it was checked; verify it again")
    results = sum(int(finished(statuses).sum()) for statuses in findings.statuses.values())
    lines = [f"{path} is intact: {results:,} results match their digests."] if sound else _damage(archive, findings)
    if not archive.manifest.closed:
        lines.append("A run is writing it, or was cut short; its unfinished trials are not checked.")
    if recompute:
        agreed, compared = _recompute(archive, findings, recompute, arguments)
        sound, lines = sound and agreed, lines + compared
    return Verdict(sound, lines)
