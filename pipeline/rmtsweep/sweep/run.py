"""A whole run: check, lock, bring the archive to its shape, compute what is missing, and close."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from rmtsweep.archive import provenance, status
from rmtsweep.archive.location import Location, Where
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, read
from rmtsweep.archive.union import place
from rmtsweep.archive.update import Update, updating
from rmtsweep.archive.writer import Writer
from rmtsweep.clusters.choice import choose
from rmtsweep.clusters.interrupts import interruptible, uninterrupted
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import SweepError
from rmtsweep.core.variables import finished
from rmtsweep.sweep import limits
from rmtsweep.sweep.driver import Driver
from rmtsweep.sweep.pending import Pending
from rmtsweep.sweep.progress import showing
from rmtsweep.sweep.resolve import resolve
from rmtsweep.sweep.schedule import Schedule


@contextmanager
def _closing(writer: Writer) -> Iterator[None]:
    """Keep finished work however the run ends. After a failed write the archive stays open, as after a kill."""
    try:
        yield
    except (KeyboardInterrupt, SweepError):
        with uninterrupted():
            writer.close()
        raise
    with uninterrupted():
        writer.close()


class Run:
    """Sweeps, the archive that they go to and the cluster that computes them. Making one writes nothing.

    The last sweep is the one asked for. Earlier ones are there when all grids of an archive are to be finished.
    """

    def __init__(
        self, arguments: Arguments, output: Where | None = None, reuse: Where | None = None, client: Any = None
    ) -> None:
        self.sweeps, self.location = resolve(arguments, output, reuse)
        self.cluster = choose(self.sweeps[-1].cluster, client)
        self.manifests = [sweep.manifest(self.location) for sweep in self.sweeps]
        self.reused = [read(Location.of(reuse))] if reuse else []

    def update(self) -> Update:
        return Update(self.location, self.reused, self.manifests)

    def requests(self, union: Manifest) -> list[Request]:
        """What each sweep asks for, in the archive's terms."""
        return [replace(own.requests[0], placed=place(own, union)) for own in self.manifests]

    def schedule(self, union: Manifest, statuses: Mapping[str, Array]) -> Schedule:
        pending: list[Pending] = []
        taken = {name: finished(cells) for name, cells in statuses.items()}
        for number, (sweep, request) in enumerate(zip(self.sweeps, self.requests(union), strict=True)):
            wanted = {}
            for name in request.measures:
                asked = status.requested(union, request, name)
                wanted[name] = (asked & ~taken[name]).reshape(union.grid.size, union.columns(name))
                taken[name] |= asked
            [costs] = sweep.costs
            of_data, placed = costs.study.populations.values.keys(), request.placed
            points = union.grid.offsets(placed.restricted(of_data))[:, None]
            points = points + union.grid.offsets(placed.restricted(placed.values.keys() - of_data))
            pending += [Pending(number, costs, per_point, points, wanted) for per_point in costs.by_shape]
        return Schedule(pending, unknown_cost=any(sweep.functions for sweep in self.sweeps))

    def check_fit(self, schedule: Schedule) -> None:
        capacity = self.cluster.capacity()
        if capacity is not None:
            limits.check_memory(schedule, capacity)
        limits.check_disk(schedule, self.location)

    def execute(self, command: Sequence[str], *, quiet: bool = False) -> tuple[Archive, Request]:
        """Compute what is missing, and give the archive and the last request."""
        before = self.update()
        if not before.archives:
            self.check_fit(self.schedule(before.manifest, status.blank(before.manifest)))
        try:
            with interruptible(), updating(self.location, self.reused, self.manifests) as (update, hold):
                return self._compute(update, hold, command, quiet), self.requests(update.manifest)[-1]
        except OSError as error:
            raise SweepError(
                f"cannot write {self.location}: {error.strerror or error}. Finished trials are kept; "
                "the same command carries on"
            ) from error

    def _compute(self, update: Update, hold: Callable[[], None], command: Sequence[str], quiet: bool) -> Archive:
        union, statuses = update.manifest, update.statuses()
        schedule = self.schedule(union, statuses)
        if not schedule.count and not update.needed:
            return read(self.location)
        with ExitStack() as stack:
            if schedule.count:
                self.check_fit(schedule)
                executor = stack.enter_context(self.cluster.start(schedule.count, schedule.seconds))
                limits.check_memory(schedule, executor.capacity)
            record = provenance.record(
                command,
                self.location,
                config=union.config,
                cluster=self.cluster.name,
                numerics=union.identity["numerics"],
                data_checksum=union.identity.get("data.checksum"),
                functions=self.manifests[-1].functions,
            )
            writer = update.begin(record, hold)
            stack.enter_context(_closing(writer))
            if schedule.count:
                studies = [study for sweep in self.sweeps for study in sweep.studies]
                progress = stack.enter_context(showing(schedule.trials, schedule.seconds, quiet=quiet))
                executor.load(studies, self.sweeps[-1].library)
                proven = schedule.trials < self.sweeps[-1].grid.size * self.sweeps[-1].repeats
                Driver(studies, schedule, executor, writer, progress, proven=proven).run()
        return writer.archive
