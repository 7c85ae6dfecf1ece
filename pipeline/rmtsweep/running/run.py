"""A whole run: check, lock, bring the archive to its shape, compute what is missing, and close."""

import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from rmtsweep.archive import provenance, status
from rmtsweep.archive.building import Hold, writing
from rmtsweep.archive.compatibility import OutdatedError, outdated
from rmtsweep.archive.edits import Policy
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, find, read
from rmtsweep.archive.union import latest_of_each
from rmtsweep.archive.update import Update
from rmtsweep.archive.writer import Writer
from rmtsweep.checks.behaviour import BehaviourCheck, mended_since
from rmtsweep.checks.process import CheckProcess
from rmtsweep.checks.samples import Sampler
from rmtsweep.clusters.base import choose
from rmtsweep.clusters.executor import Executor
from rmtsweep.clusters.interrupts import interruptible, uninterrupted
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.interface import either
from rmtsweep.core.text import printable
from rmtsweep.core.variables import PENDING, finished
from rmtsweep.linalg import device
from rmtsweep.linalg.lapack import require_32_bit_integers
from rmtsweep.measures.custom import UserMeasure
from rmtsweep.measures.measure import Measure
from rmtsweep.running import limits, places
from rmtsweep.running.driver import Driver
from rmtsweep.running.pending import Pending
from rmtsweep.running.progress import showing
from rmtsweep.running.schedule import Schedule
from rmtsweep.running.sealing import Tallied
from rmtsweep.sweep.adaptive import advanced
from rmtsweep.sweep.manifest import manifest_of
from rmtsweep.sweep.parts import function_parameters
from rmtsweep.sweep.resolve import resolve
from rmtsweep.trial.catalogue import MEASURES
from rmtsweep.trial.costs import Costs
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Unit

Result = TypeVar("Result")


def _ignored_parameters(measures: Mapping[str, Measure]) -> dict[str, set[str]]:
    """Name, for each measure, the parameters that may name a function which it does not depend on."""
    own = {name: {one.name for one in measure.parameters if one.takes_function} for name, measure in measures.items()}
    of_draw = [name for name, one in measures.items() if isinstance(one, UserMeasure) and one.needs == "draw"]
    others = {
        name: {"model", *function_parameters()} if name in of_draw else set().union(*own.values()) for name in own
    }
    return {name: others[name] - own[name] for name in own}


@contextmanager
def _closing(writer: Writer) -> Iterator[None]:
    """Keep finished work however the run ends. After a failed write the archive stays open, as after a kill."""
    try:
        yield
    except OSError:
        raise
    except (KeyboardInterrupt, SweepError):
        with uninterrupted():
            writer.close()
        raise
    with uninterrupted():
        writer.close()


class Run:
    """Sweeps, the archive that they go to and the cluster that computes them. Making one writes nothing.

    The last sweep is the one asked for. Earlier ones are there when all grids of an archive are to be finished. Making
    one may start `check_process`, which `execute` and `plan_run` end.
    """

    def __init__(
        self,
        arguments: Arguments,
        output: Where | None = None,
        reuse: Where | None = None,
        client: Any = None,
        *,
        replace: bool = False,
    ) -> None:
        require_32_bit_integers()
        self.check_process = CheckProcess()
        try:
            self._asked, self._first, cluster, self.library, said = resolve(
                arguments, output, reuse, self.check_process
            )
            self.cluster = choose(cluster, client)
            self._aim(self._first)
            self.reused = [read(Location.of(reuse))] if reuse else []
            self._nearby = places.relatives(self._first) if output is None else []
        except BaseException:
            self.check_process.close()
            raise
        # What the user must know of the results that are returned.
        self.notices: list[str] = []
        self.tallied: list[Tallied] = []
        self._executor: Executor | None = None
        ignores = _ignored_parameters({**MEASURES, **self.sweeps[-1].studies[0].measures})
        self._policy, self._inherited = Policy(replace, ignores=ignores), said
        # Where no archive is named, these number the ones that it goes on to after an edit.
        self._numbers = itertools.count(2) if output is None else None

    def _aim(self, location: Location) -> None:
        existing = find(location)
        self.location = location
        self.sweeps = [
            one.beside(existing.manifest.path_values) if existing and one.path_values else one for one in self._asked
        ]
        # This costs the trials, and a device holds whole the kernels that would otherwise be in strips.
        with device.using(self.cluster.device):
            self.manifests = [manifest_of(sweep, location) for sweep in self.sweeps]

    def update(self, hold: Hold | None = None) -> Update:
        try:
            return Update(
                self.location, self.manifests, reused=self.reused, nearby=self._nearby, policy=self._policy, hold=hold
            )
        except InputError as error:
            # An edit of the seed or the model leads to another archive too. An error of the sweep's own recurs there.
            if self._numbers and find(self.location):
                raise OutdatedError(self.location, str(error)) from error
            raise

    def despite_edits(self, attempt: Callable[[], Result]) -> Result:
        """Repeat an attempt that finds outdated results, until they are left out or the run has another archive.

        Those of a named archive are left out only if they may be replaced.
        """
        while True:
            try:
                return attempt()
            except OutdatedError as error:
                self._executor, known = None, self._policy.differing.setdefault(error.location, set())
                can_replace = self._policy.replaces and self.location.path and error.names
                is_kept = error.location == str(self.location) and not can_replace
                if is_kept and self._numbers:
                    self._aim(places.numbered(self._first, next(self._numbers)))
                elif is_kept or error.names <= known:
                    raise
                known |= error.names

    def account(self, update: Update) -> list[str]:
        """Say what a run takes from archives, and what it discards."""
        lines = [self._inherited] if self._inherited else []
        if self.location != self._first:
            lines.append(f"{self._first} holds results from before an edit, so this sweep is in {self.location}.")
        for archive in update.reused:
            edits = update.edits(archive)
            lines.append(f"Reusing {archive.location}" + f", but for what depends on {edits}" * bool(edits) + ".")
        if update.existing and update.replaced:
            counts = ", ".join(f"{count:,} of {name}" for name, count in update.replaced.items())
            lines.append(f"Replacing the results that depend on {update.edits(update.existing)}: {counts}.")
        return list(map(printable, lines))

    def _study_points(self, union: Manifest, requests: Sequence[Request]) -> Iterator[tuple[Costs, Array]]:
        """Yield the costs of each study, and the flat indices of its points in the grid of `union`."""
        for sweep, request in zip(self.sweeps, requests, strict=True):
            # The labelled axes come first, so each study has one stretch of the sweep's points.
            yield from zip(sweep.costs, union.grid.offsets(request.grid).reshape(len(sweep.costs), -1), strict=True)

    def schedule(self, union: Manifest, requests: Sequence[Request], taken: Mapping[str, Array]) -> Schedule:
        """Schedule the cells that each sweep's request asks for, but for those in the flat masks `taken`."""
        pending: list[Pending] = []
        taken, studies = dict(taken), enumerate(self._study_points(union, requests))
        for sweep, request in zip(self.sweeps, requests, strict=True):
            wanted = {}
            for name in request.measures:
                asked = status.requested(union, request, name)
                wanted[name] = (asked & ~taken[name]).reshape(union.grid.size, union.columns(name))
                taken[name] = taken[name] | asked
            for number, (costs, points) in itertools.islice(studies, len(sweep.studies)):
                study = costs.study
                placed = points[np.add.outer(study.grid.offsets(study.populations), study.grid.offsets(study.settings))]
                pending += [Pending(number, costs, per_point, placed, wanted) for per_point in costs.by_shape]
        return Schedule(pending, unknown_cost=any(sweep.functions for sweep in self.sweeps))

    def first_schedule(self, update: Update) -> Schedule:
        """Schedule what is known to be missing before anything is computed, and refuse what cannot be done."""
        done = {name: finished(cells) for name, cells in update.statuses().items()}
        schedule = self.schedule(update.manifest, update.requests, done)
        self._check_definitions(update, schedule)
        if schedule.count:
            if capacity := self.cluster.capacity():
                limits.check_memory(schedule, capacity)
            limits.check_disk(schedule, self.location)
        return schedule

    def _check_definitions(self, update: Update, schedule: Schedule) -> None:
        # Whoever has edited a function expects its new results, and must not be handed the old ones.
        is_free = self._numbers is not None
        if changed := [
            one for one in update.outdated if is_free or schedule.needs(one) or one in self.library.functions
        ]:
            raise outdated(self.location, changed)

    def is_settled(self, update: Update) -> bool:
        """Say whether no rule `until` asks for repeats beyond those that are known."""
        if update.existing is None or update.needed:
            return not any(request.until for request in update.requests)
        statuses = update.findings[0].statuses
        return all(advanced(request, update.existing, statuses) == request for request in update.requests)

    def execute(self, command: Sequence[str], *, quiet: bool = False) -> tuple[Archive, Request]:
        """Compute what is missing, and return the archive and the last request."""
        with closing(self.check_process):
            return self.despite_edits(lambda: self._execute(command, quiet))

    def _execute(self, command: Sequence[str], quiet: bool) -> tuple[Archive, Request]:
        # What can be refused is refused before the lock is taken.
        before = self.update()
        if before.outdated or not (before.archives or self.reused or self._nearby):
            self.first_schedule(before)
        try:
            with interruptible(), writing(self.location) as hold:
                return self._compute(self.update(hold), command, quiet)
        except OSError as error:
            raise SweepError(
                f"cannot write {self.location}: {error.strerror or error}. Finished trials are kept; "
                f"the same {either('command', 'call')} carries on"
            ) from error

    def _record(self, command: Sequence[str], union: Manifest) -> dict[str, Any]:
        checksums = [source["identity"].get("checksum") for source in self.sweeps[-1].sources.values()]
        devices = self._executor and self._executor.capacity.devices
        return provenance.record(
            command,
            self.location,
            config=union.config,
            cluster=self.cluster.name,
            device=devices and devices.model,
            numerics=union.identity["numerics"],
            measures={name: stored.version for name, stored in self.sweeps[-1].measures.items()},
            data_checksum=checksums[0] if len(checksums) == 1 else checksums,
            functions=self.sweeps[-1].functions,
        )

    def _start(self, schedule: Schedule, stack: ExitStack, more: Sequence[Study] = ()) -> Executor:
        """Return the executor, starting the cluster on this stack unless it runs already."""
        if self._executor is None:
            # A rule `until` can keep more workers busy than its first round does.
            most = sum(sweep.grid.size * sweep.until["max"] for sweep in self.sweeps if sweep.until)
            self._executor = self.cluster.start(max(schedule.width + most, 1), schedule.seconds, stack)
            stack.callback(self._executor.close)
            limits.check_memory(schedule, self._executor.capacity)
            self._executor.load([*(study for sweep in self.sweeps for study in sweep.studies), *more], self.library)
        return self._executor

    def _check_behaviour(self, update: Update, schedule: Schedule, stack: ExitStack) -> list[tuple[Unit, Outcome]]:
        """Test the functions, and return the trials that this has computed."""
        names = sorted({name for sweep in self.sweeps for name in sweep.functions}.difference(update.outdated))
        sampler = Sampler(dict(self._study_points(update.manifest, update.requests)), update.manifest, update.edits)
        check = BehaviourCheck(sampler, self.library, [*update.archives, *update.reused], self.check_process)
        update.note_inputs(check.run(names, self.cluster, lambda: self._start(schedule, stack, sampler.studies)))
        return check.passed

    def _compute(self, update: Update, command: Sequence[str], quiet: bool) -> tuple[Archive, Request]:
        schedule, requests = self.first_schedule(update), update.requests
        self.notices = [str(outdated(self.location, update.outdated))] if update.outdated else []
        held = [archive.manifest for archive in (*update.archives, *update.reused)]
        with ExitStack() as cluster, ExitStack() as stack:
            is_checked = any(sweep.functions for sweep in self.sweeps) or any(map(mended_since, held))
            known = self._check_behaviour(update, schedule, cluster) if is_checked else []
            for line in self.account(update):
                print(line, file=sys.stderr)
            if not schedule.count and not update.needed and self.is_settled(update):
                return read(self.location), update.as_held(requests[-1])
            # The cluster comes first, so that nothing is written if it cannot start.
            if schedule.count:
                self._start(schedule, cluster)
            writer = update.begin(self._record(command, update.manifest))
            stack.enter_context(_closing(writer))
            progress = stack.enter_context(showing(quiet=quiet or not (schedule.count or requests[-1].until)))
            has_succeeded = schedule.trials < self.sweeps[-1].grid.size * self.sweeps[-1].repeats
            while True:
                if schedule.count:
                    executor = self._start(schedule, cluster)
                    progress.add(schedule.trials, schedule.seconds)
                    driver = Driver(schedule, executor, writer, progress, has_succeeded=has_succeeded, known=known)
                    self.tallied += driver.run()
                earlier, requests = requests, [advanced(one, writer.archive, writer.statuses) for one in requests]
                if requests == earlier:
                    return writer.archive, requests[-1]
                schedule, has_succeeded = self._next_round(update, writer, requests), True

    def _next_round(self, update: Update, writer: Writer, requests: Sequence[Request]) -> Schedule:
        """Make room for the repeats that are now asked for. Trials that have failed in this run are not tried again."""
        held = writer.manifest
        repeats = max(held.repeats, *(request.repeats for request in requests))
        grown = replace(held, repeats=repeats, requests=latest_of_each([*held.requests, *requests]))

        def schedule_of(statuses: Mapping[str, Array]) -> Schedule:
            return self.schedule(grown, requests, {name: cells != PENDING for name, cells in statuses.items()})

        self._check_definitions(update, schedule_of(writer.widened(grown)))
        with uninterrupted():
            writer.append(grown)
        update.reuse(writer, requests)
        return schedule_of(writer.statuses)
