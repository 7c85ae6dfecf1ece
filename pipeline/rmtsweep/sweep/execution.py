"""A whole run: check, lock, bring the archive to its shape, compute what is missing, and close."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from rmtsweep.archive import provenance, status
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, read
from rmtsweep.archive.union import place
from rmtsweep.archive.update import Update, updating
from rmtsweep.archive.writer import Writer
from rmtsweep.arrays import Array
from rmtsweep.config.invocation import Invocation
from rmtsweep.errors import SweepError
from rmtsweep.sweep import limits
from rmtsweep.sweep.clusters.choice import choose
from rmtsweep.sweep.driver import Driver
from rmtsweep.sweep.interrupts import interruptible, uninterrupted
from rmtsweep.sweep.progress import showing
from rmtsweep.sweep.schedule import Schedule
from rmtsweep.sweep.survey import Survey


class Job:
    """An invocation, with every point validated. Making one writes nothing."""

    def __init__(self, invocation: Invocation, reuse: str | None = None, client: Any = None) -> None:
        self.location = invocation.location
        self.cluster = choose(invocation.sweeps[-1].cluster, client)
        self.surveys = [Survey(sweep) for sweep in invocation.sweeps]
        self.manifests = [survey.manifest(self.location) for survey in self.surveys]
        self.sources = [read(Location.of(reuse))] if reuse else []

    def update(self) -> Update:
        return Update(self.location, self.sources, self.manifests)

    def request(self, index: int, union: Manifest) -> Request:
        own = self.manifests[index]
        return replace(own.requests[0], placed=place(own, union))

    def schedule(self, index: int, union: Manifest, statuses: Mapping[str, Array]) -> Schedule:
        return Schedule(self.surveys[index], self.request(index, union), union, statuses)

    def schedules(self, union: Manifest, statuses: Mapping[str, Array]) -> list[Schedule]:
        return [self.schedule(index, union, statuses) for index in range(len(self.surveys))]

    def check_fit(self, schedules: Sequence[Schedule]) -> None:
        capacity = self.cluster.capacity()
        if capacity is not None:
            limits.check_memory(schedules, capacity)
        limits.check_disk(schedules, self.location)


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


def execute(job: Job, command: Sequence[str], *, quiet: bool = False) -> tuple[Archive, Request]:
    """Run a job, giving its archive and its last request."""
    before = job.update()
    if not before.archives:
        job.check_fit(job.schedules(before.manifest, status.blank(before.manifest)))
    try:
        with (
            interruptible(),
            updating(job.location, job.sources, job.manifests) as (update, hold),
            ExitStack() as stack,
        ):
            union = update.manifest
            schedules = job.schedules(union, update.statuses())
            count, trials = sum(one.count for one in schedules), sum(one.trials for one in schedules)
            seconds = sum(one.seconds for one in schedules)
            if count:
                job.check_fit(schedules)
                executor = stack.enter_context(job.cluster.start(schedules))
                limits.check_memory(schedules, executor.capacity)
            elif not update.needed:
                return read(job.location), job.request(-1, union)
            run = provenance.record(
                command,
                job.location,
                config=union.config,
                cluster=job.cluster.name,
                numerics=union.identity["numerics"],
                data_checksum=union.identity.get("data.checksum"),
                functions=job.manifests[-1].functions,
            )
            writer = update.begin(run, hold)
            with _closing(writer), showing(trials, seconds, quiet=quiet or not count) as progress:
                for index in range(len(schedules)):
                    # Made again, since an earlier grid may have finished some of this one's trials.
                    schedule = job.schedule(index, union, writer.statuses)
                    if schedule.count:
                        Driver(schedule, executor, writer, progress).run()
                        with uninterrupted():
                            writer.flush()
            return writer.archive, job.request(-1, union)
    except OSError as error:
        raise SweepError(
            f"cannot write {job.location}: {error.strerror or error}. Finished trials are kept; "
            "the same command carries on"
        ) from error
