"""The test of behaviour: a user's function must give its stored results again, or else the same result twice.

No reading of code can see a file that a function reads, or a change in a library that it calls.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from rmtsweep.archive.comparison import compare
from rmtsweep.archive.compatibility import OutdatedError, differing_inputs, outdated
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.reader import Archive
from rmtsweep.checks.jobs import run_afresh
from rmtsweep.checks.process import CheckProcess, Job
from rmtsweep.checks.samples import Sample, Sampler
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.executor import Executor
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.text import printable
from rmtsweep.core.variables import FAILED
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.costs import trial_memory
from rmtsweep.trial.unit import Outcome, Unit
from rmtsweep.trial.worker import run_units
from rmtsweep.user.library import Library

# The wait for a stored trial: in seconds, or in multiples of the time that it took, whichever is longer.
WAIT_SECONDS, WAIT_FACTOR = 120.0, 20
# A new function may just be slow, so a wait that runs out proves nothing.
NEW_SECONDS = 30.0
# A quick one is tried more than twice, since it may toss a coin.
QUICK_SECONDS, MOST_TRIES = 0.03, 16
FAILS = "fails with"
STATE = "library object or typed code"
# What a function raises for want of a library, a file or a device, which a cluster elsewhere may have.
MISSING_HERE = ("ImportError", "ModuleNotFoundError", "FileNotFoundError", "PermissionError", "OSError", "RuntimeError")
Inputs = dict[str, dict[str, str]]
Compute = Callable[[str, Unit, float], Outcome]


def _differing(computed: Mapping[str, Cells], stored: Mapping[str, Cells]) -> list[str]:
    return [name for name, cells in stored.items() if compare(computed[name], cells)[0].any()]


def _where(sample: Sample) -> str:
    return f"at {sample.label} of {sample.archive.location}, your function {sample.function}"


def _refusal(sample: Sample, problem: str) -> InputError:
    if sample.function in MEASURES:
        return outdated(sample.archive.location, [sample.function])
    cure = "Restore it, with the files and libraries that it uses, or name a new archive"
    return InputError(printable(f"{_where(sample)} gave a result, and now {problem}. {cure}"))


def mended_since(manifest: Manifest) -> list[str]:
    """Name the measures that were mended after a release that wrote an archive, unless a run has checked it since."""
    releases = [tuple(map(int, re.findall(r"\d+", run["versions"]["rmtsweep"])[:2])) for run in manifest.runs]
    # The records of a merge and of a selection have no config.
    oldest = releases[-1] if releases and "config" in manifest.runs[-1] else min(releases, default=(0,))
    stored = {name: one.version for name, one in manifest.measures.items()}
    return [name for name, one in MEASURES.items() if stored.get(name) == one.version and oldest < one.mended]


class BehaviourCheck:
    """The test of these functions, against the archives that a run returns, adds to or copies from."""

    def __init__(self, sampler: Sampler, library: Library, archives: Sequence[Archive], process: CheckProcess) -> None:
        self._sampler, self._archives, self._process = sampler, archives, process
        self._functions = library.functions
        process.use(sampler.studies, library)
        # The stored trials that have yet to be reproduced, and what the first of them did in place of that.
        self._samples: list[Sample] = []
        self._problem = ""
        # The slow trials of new functions that have passed, which a run on this machine need not compute again.
        self.passed: list[tuple[Unit, Outcome]] = []

    def run(self, names: Sequence[str], cluster: BaseCluster, start: Callable[[], Executor]) -> Inputs:
        """Test the functions of these names, and return a digest of each thing beside its code that each has used.

        A stored trial that this machine cannot compute goes to the cluster, whose nodes may have other memory, files
        or devices. `start` gives an executor that holds the sampler's studies after the run's own.
        """
        samples = [sample for archive in self._archives for sample in self._sampler.stored(archive, names)]
        # A changed data source or activation changes a measure's results too, so measures are blamed last.
        self._samples = sorted(samples, key=lambda sample: sample.function in sample.stored)
        with closing(self._process):
            self._check_stored(self._compute_here)
            self._samples += self._in_doubt(self._inputs(names))
            if not self._problem:
                self._check_stored(self._compute_here)
            for function in sorted(set(names) - {sample.function for sample in samples}):
                with suppress(TimeoutError, ChildProcessError, MemoryError, SweepError):
                    self._check_new(function, cluster)
        # A function may work in the driver's own process alone, but one that hangs or kills is not let into it.
        if self._samples and (cluster.is_elsewhere or self._problem.startswith(FAILS)):
            self._check_stored(partial(self._compute_on, start()))
        if self._samples:
            raise _refusal(self._samples[0], self._problem)
        return self._inputs(names)

    def _inputs(self, names: Sequence[str]) -> Inputs:
        return {name: {STATE: self._functions[name].state, **self._process.files[name]} for name in names}

    def _in_doubt(self, inputs: Inputs) -> Iterator[Sample]:
        """Choose many more trials of a function whose inputs have changed, and of a measure that has been mended."""
        for archive in self._archives:
            held = archive.manifest.inputs
            names = [name for name, own in inputs.items() if differing_inputs(held.get(name, {}), own)]
            if names := [*names, *mended_since(archive.manifest)]:
                yield from self._sampler.stored(archive, names, in_doubt=True)

    def _compute_here(self, function: str, unit: Unit, seconds: float, job: Job[list[Outcome]] = run_units) -> Outcome:
        return self._process.call(function, job, unit, self._sampler.studies[unit.study], seconds)[0]

    def _compute_on(self, executor: Executor, function: str, unit: Unit, seconds: float) -> Outcome:
        deadline, memory = time.monotonic() + seconds, trial_memory(self._sampler.studies[unit.study], unit)
        # The executor holds the run's own studies first, and as many of them.
        number = len(self._sampler.studies) + unit.study
        executor.submit([replace(unit, study=number, room=executor.capacity.room(memory, 1))])
        while time.monotonic() < deadline:
            for _, outcomes in executor.poll(0.2, unit.seconds):
                if outcomes is None:
                    raise ChildProcessError
                return outcomes[0]
        raise TimeoutError

    def _check_stored(self, compute: Compute) -> None:
        while self._samples:
            self._problem = self._try(self._samples[0], compute)
            if self._problem:
                return
            del self._samples[0]

    def _try(self, sample: Sample, compute: Compute) -> str:
        """Raise if the results differ, and say what happened if there are none."""
        seconds = max(WAIT_SECONDS, WAIT_FACTOR * sample.unit.seconds)
        try:
            computed = compute(sample.function, sample.unit, seconds).cells
        except TimeoutError:
            return f"gives none in {seconds:.0f} s"
        except ChildProcessError:
            return "kills its process"
        except MemoryError:
            return "has too little memory"
        except SweepError as error:
            return f"{FAILS} {error}"
        for cells in computed.values():
            if cells.status[0] == FAILED:
                return f"{FAILS} {cells.notes[0]}"
        differing, manifest = _differing(computed, sample.stored), sample.archive.manifest
        # A user's measure alone is to blame if it is the one on trial, or if a built-in one agrees.
        built_in = sample.stored.keys() - manifest.functions.keys()
        if differing and (sample.function in differing or (built_in and built_in.isdisjoint(differing))):
            raise outdated(sample.archive.location, differing)
        if differing:
            what = f"{_where(sample)} no longer gives the stored {' and '.join(differing)}"
            raise OutdatedError(sample.archive.location, what, [sample.function])
        return ""

    def _check_new(self, function: str, cluster: BaseCluster) -> None:
        if (unit := self._sampler.fresh(function)) is None:
            return
        seconds = min(NEW_SECONDS, cluster.trial_timeout or NEW_SECONDS)
        first, began = self._compute_here(function, unit, seconds).cells, time.monotonic()
        for note in (str(cells.notes[0]) for cells in first.values() if cells.status[0] == FAILED):
            if not (cluster.is_elsewhere and note.startswith(MISSING_HERE)):
                raise InputError(printable(f"the first trial with your function {function} {FAILS} {note}"))
        for _ in range(MOST_TRIES):
            outcome = self._compute_here(function, unit, seconds, run_afresh)
            again = outcome.cells
            # A failure is marked in the archive, and may pass.
            sound = {name: one for name, one in first.items() if FAILED not in (one.status[0], again[name].status[0])}
            if _differing(again, sound):
                raise InputError(
                    f"a trial with your function {function} gives another result when it is computed again; "
                    "draw random numbers from the argument rng alone, and keep nothing from one call to the next"
                )
            if time.monotonic() - began > QUICK_SECONDS:
                break
        if len(sound) == len(first) and outcome.seconds[0] > QUICK_SECONDS and not cluster.is_elsewhere:
            self.passed.append((unit, outcome))
