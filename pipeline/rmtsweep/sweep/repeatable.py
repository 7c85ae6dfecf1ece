"""The test of behaviour: a user's function must give its stored results again, or else the same result twice.

No reading of code can see a file that a function reads, or a change in a library that it calls.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from rmtsweep.archive.alike import outdated
from rmtsweep.archive.comparison import compare
from rmtsweep.archive.reader import Archive
from rmtsweep.clusters import machine
from rmtsweep.clusters.base import BaseCluster
from rmtsweep.clusters.executor import Executor, Lost
from rmtsweep.clusters.isolated import Isolated
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.text import printable
from rmtsweep.core.variables import FAILED
from rmtsweep.sweep.samples import Sample, Sampler
from rmtsweep.trial.unit import Outcome, Unit

# The wait for a stored trial: in seconds, or in multiples of the time that it took, whichever is longer.
WAIT_SECONDS, WAIT_FACTOR = 120.0, 20
# A new function may just be slow, so a wait that runs out proves nothing.
NEW_SECONDS = 30.0
# A quick one is tried more than twice, since it may toss a coin.
QUICK_SECONDS, MOST_TRIES = 0.03, 16
FAILS = "fails with"
# What a function raises for want of a library, a file or a device, which a cluster elsewhere may have.
LACKS = ("ImportError", "ModuleNotFoundError", "FileNotFoundError", "PermissionError", "OSError", "RuntimeError")


def _differing(computed: Mapping[str, Cells], stored: Mapping[str, Cells]) -> list[str]:
    return [name for name, cells in stored.items() if compare(computed[name], cells)[0].any()]


def _refusal(sample: Sample, what: str) -> InputError:
    return InputError(
        printable(
            f"unlike results are not mixed: at {sample.label} of {sample.archive.location}, your function "
            f"{sample.function} {what}. Restore it, with the files and libraries that it uses, or name a new archive"
        )
    )


def _on_a_worker(executor: Executor, unit: Unit, seconds: float) -> Outcome:
    deadline = time.monotonic() + seconds
    executor.submit([unit])
    while time.monotonic() < deadline:
        for _, result in executor.poll(0.2, unit.seconds):
            if isinstance(result, Lost):
                raise ChildProcessError
            if isinstance(result, list):
                return result[0]
    raise TimeoutError


class Behaviour:
    """The test of these functions, against the archives that a run adds to or copies from."""

    def __init__(self, sampler: Sampler, functions: Collection[str], archives: Sequence[Archive]) -> None:
        self._sampler = sampler
        samples = [sample for archive in archives for sample in sampler.stored(archive, functions)]
        # A changed data source or activation changes a measure's results too, so measures are blamed last.
        self._samples = sorted(samples, key=lambda sample: sample.function in sample.stored)
        self._new = [name for name in functions if all(sample.function != name for sample in samples)]
        self._trouble = ""

    def needs(self, cluster: BaseCluster) -> bool:
        """Whether the cluster might compute a stored trial that `check_here` could not.

        A function may work in the driver's own process alone, but one that hangs or kills is not let into it.
        """
        return bool(self._samples) and (cluster.is_elsewhere or self._trouble.startswith(FAILS))

    def check_here(self, isolated: Isolated, cluster: BaseCluster) -> None:
        """On this machine, as far as it can compute the trials."""

        def compute(unit: Unit, seconds: float) -> Outcome:
            spare = machine.memory() - self._sampler.memory(unit)
            if spare < 0:
                raise MemoryError
            return isolated.compute(replace(unit, room=spare / 2), seconds)

        self._check_stored(compute)
        for function in self._new:
            with suppress(TimeoutError, ChildProcessError, MemoryError, SweepError):
                self._check_new(function, compute, cluster)

    def check_on(self, executor: Executor, first: int) -> None:
        """On a cluster, whose nodes may have memory, files or devices that this machine lacks.

        Among the studies that it holds, the sampler's begin at `first`.
        """

        def compute(unit: Unit, seconds: float) -> Outcome:
            room = executor.capacity.room(self._sampler.memory(unit), 1)
            return _on_a_worker(executor, replace(unit, study=first + unit.study, room=room), seconds)

        self._check_stored(compute)

    def conclude(self) -> None:
        if self._samples:
            raise _refusal(self._samples[0], f"gave a result, and now {self._trouble}")

    def _check_stored(self, compute: Callable[[Unit, float], Outcome]) -> None:
        while self._samples:
            self._trouble = self._try(self._samples[0], compute)
            if self._trouble:
                return
            del self._samples[0]

    def _try(self, sample: Sample, compute: Callable[[Unit, float], Outcome]) -> str:
        """Raise if the results differ, and say what happened if there are none."""
        seconds = max(WAIT_SECONDS, WAIT_FACTOR * sample.unit.seconds)
        try:
            computed = compute(sample.unit, seconds).cells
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
            raise outdated(sample.archive.location, manifest, differing)
        if differing:
            raise _refusal(sample, f"no longer gives the stored {' and '.join(differing)}")
        return ""

    def _check_new(self, function: str, compute: Callable[[Unit, float], Outcome], cluster: BaseCluster) -> None:
        if (unit := self._sampler.fresh(function)) is None:
            return
        seconds = min(NEW_SECONDS, cluster.trial_timeout or NEW_SECONDS)
        first, began = compute(unit, seconds).cells, time.monotonic()
        for note in (str(cells.notes[0]) for cells in first.values() if cells.status[0] == FAILED):
            if not (cluster.is_elsewhere and note.startswith(LACKS)):
                raise InputError(printable(f"the first trial with your function {function} {FAILS} {note}"))
        for _ in range(MOST_TRIES):
            again = compute(unit, seconds).cells
            # A failure is marked in the archive, and may pass.
            sound = {name: one for name, one in first.items() if FAILED not in (one.status[0], again[name].status[0])}
            if _differing(again, sound):
                raise InputError(
                    f"a trial with your function {function} gives another result when it is computed again; "
                    "draw random numbers from the argument rng alone, and keep nothing from one call to the next"
                )
            if time.monotonic() - began > QUICK_SECONDS:
                return
