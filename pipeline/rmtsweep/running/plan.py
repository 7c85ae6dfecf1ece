"""`rmtsweep plan`: trials, memory, disk and time. It writes nothing."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from rmtsweep.archive import status
from rmtsweep.clusters.executor import WORKER_BYTES, Capacity
from rmtsweep.clusters.team.placement import placement
from rmtsweep.core.errors import InputError
from rmtsweep.running import limits
from rmtsweep.running.pending import Pending
from rmtsweep.running.run import Run
from rmtsweep.running.schedule import Schedule
from rmtsweep.strips.kernel import LARGEST_WHOLE
from rmtsweep.trial.costs import RepeatCost, repeat_cost
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units

# Each of these few populations is timed for about this long, at a smaller n if need be.
CALIBRATION_POPULATIONS = 3
CALIBRATION_SETTINGS = 8
CALIBRATION_SECONDS = 1.0
SMALLEST_IN_STRIPS, STRIPS_SECONDS = LARGEST_WHOLE + 1, 10.0
START_SECONDS = 2.0


def _pace(part: Pending, population: int) -> float:
    """Return measured over nominal time, from real trials like those that a population has pending."""
    study = part.costs.study
    pending = np.flatnonzero(part.needs[population].any(axis=1))
    chosen = np.sort(np.random.default_rng(0).permutation(pending)[:CALIBRATION_SETTINGS])
    if in_strips := [index for index in chosen.tolist() if index in part.cost(population).strips]:
        chosen = np.array(in_strips[:1])
    settings, values = [part.costs.settings[index] for index in chosen], study.populations.point(population)

    def cost_at(n: object) -> RepeatCost:
        return repeat_cost(study, study.source.population(values | {"n": n}), settings, part.per_point)

    n, smaller = values["n"], study.source.population(values).n
    while cost_at(n).unit_seconds() > CALIBRATION_SECONDS and smaller > 64 and not part.per_point:
        # Strips have a pace of their own, so the smallest kernel that has them is timed, if it is not too slow.
        if smaller == SMALLEST_IN_STRIPS and cost_at(n).strips and cost_at(n).unit_seconds() < STRIPS_SECONDS:
            break
        smaller = max(smaller * 3 // 4, SMALLEST_IN_STRIPS * (smaller > SMALLEST_IN_STRIPS))
        try:
            cost_at(smaller)
            n = smaller
        except InputError:
            continue
    seconds, batch = cost_at(n).unit_seconds(), cost_at(n).batch
    repeats = int(np.clip(CALIBRATION_SECONDS / (4 * seconds), 1, min(batch, part.needs.shape[2])))
    unit = Unit(
        values | {"n": n}, settings, range(repeats), tuple(part.measures), batch, room=8 * SMALLEST_IN_STRIPS**2
    )
    timings: list[float] = []
    # The first pass also loads libraries and prepares the data, which a sweep does once.
    while len(timings) < 2 and sum(timings) < 5 * CALIBRATION_SECONDS:
        began = time.perf_counter()
        run_units([study], [unit])
        timings.append(time.perf_counter() - began)
    return min(timings) / (repeats * seconds)


def _mean_pace(part: Pending) -> float:
    """Return the mean pace of a few populations, each of which stands for an equal share of the nominal work."""
    seconds = part.repeat_seconds()
    order = np.argsort(-seconds, kind="stable")
    work = np.cumsum(seconds[order])
    steps = (np.arange(CALIBRATION_POPULATIONS) + 0.5) / CALIBRATION_POPULATIONS
    timed = part.populations[order][np.searchsorted(work, steps * work[-1])].tolist()
    paces = {population: _pace(part, population) for population in set(timed)}
    return float(np.mean([paces[population] for population in timed]))


def _estimate(schedule: Schedule, capacity: Capacity, workers: int) -> tuple[float, float, float]:
    """Return the time on one core, the time on so many workers, and a worker's peak memory with its strips."""
    # Strips are placed as at the start of the run, once all workers have come.
    capacity, core_seconds, seconds, memory = replace(capacity, cores=capacity.workers), 0.0, 0.0, 0.0
    for part in schedule.pending:
        pace, plain = _mean_pace(part), part.seconds
        for strips, cost, count in part.in_strips:
            left = max(round(schedule.seconds / strips.least.seconds), 1)
            place = placement(strips, cost.memory, capacity, capacity.workers, left)
            plain -= count * strips.least.seconds
            core_seconds += pace * count * (strips.least.seconds + strips.remaking(max(place.team, 1) * place.room))
            seconds += pace * count * place.seconds
            memory = max(memory, WORKER_BYTES + cost.memory + min(place.room, strips.size / max(place.team, 1)))
        core_seconds += pace * plain
        seconds += pace * plain / workers
    return core_seconds, START_SECONDS + seconds, memory


@dataclass(frozen=True)
class Plan:
    """The work that a run would do, and what it would take. Printing it gives the text of `rmtsweep plan`.

    Attributes
    ----------
    location : str
        The archive that the run would write.
    trials : int
        The number of trials that are asked for, finished ones included.
    pending : int
        The number of those that have yet to be computed.
    further : int
        The most trials that a rule `until` may add to the pending ones. The other figures leave them out.
    predictions : int
        The number of points at which the theory has yet to be computed.
    memory : float
        The peak memory of one worker, in bytes.
    least_memory : float
        The bytes that a worker needs if it keeps no strip of a large kernel, which is slower.
    disk : float
        The most bytes that the run would add to the archive.
    core_seconds : float
        The time that the work would take on one core of this machine.
    seconds : float
        The time that the run would take on its workers.
    workers : int or None
        The number of workers that are busy at once, or None if only a running cluster can tell.
    device_memory : float
        The peak memory on the device of `cluster.device`, in bytes, or 0 if no trial uses one.
    remarks : tuple of str
        What the run would inherit, reuse or replace.
    """

    location: str
    trials: int
    pending: int
    further: int
    predictions: int
    memory: float
    least_memory: float
    disk: float
    core_seconds: float
    seconds: float
    workers: int | None
    device_memory: float = 0.0
    remarks: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [f"Archive: {self.location}", f"Trials:  {self.pending:,} to do, {self.trials - self.pending:,} done"]
        if self.further:
            lines.append(f"Until:   at most {self.further:,} more, which the figures below leave out")
        if self.predictions:
            lines.append(f"Theory:  {self.predictions:,} points to do")
        if self.pending or self.predictions:
            least = f"; {limits.size(self.least_memory)} would do, but slowly" * (self.least_memory < self.memory)
            lines += [
                f"Memory:  {limits.size(self.memory)} at the peak of one worker{least}",
                f"Disk:    at most {limits.size(self.disk)} more",
                f"Time:    about {timedelta(seconds=round(self.seconds))} on {self.workers or 1} worker(s), "
                f"{self.core_seconds:,.1f} core-seconds at this machine's speed",
            ]
        if self.device_memory:
            lines.append(f"Device:  {limits.size(self.device_memory)} at the peak; the time above is without it")
        return "\n".join([*lines, *self.remarks])


def plan_run(run: Run) -> Plan:
    """Return what a run would do, and refuse what it would refuse."""
    run.check_process.close()
    update, schedule = run.despite_edits(lambda: (update := run.update(), run.first_schedule(update)))
    union = update.manifest
    memory, capacity, workers = limits.peak_memory(schedule)[0], run.cluster.capacity(), None
    if capacity is not None:
        fitting = (capacity.memory - capacity.workers * WORKER_BYTES) / max(memory - WORKER_BYTES, 1)
        workers = max(int(min(capacity.workers, fitting, schedule.width)), 1)
    # A cluster that must be asked is taken to be one worker with room for everything.
    capacity = capacity or Capacity(1, float("inf"), spreads=False)
    core_seconds, seconds, with_strips = _estimate(schedule, capacity, workers or 1)
    nothing = {name: cells.view(bool) for name, cells in status.blank(union).items()}
    open_rules = [] if not schedule.count and run.is_settled(update) else [one for one in update.requests if one.until]
    further = sum(one.until["max"] * len(one.counts) - sum(one.counts) for one in open_rules if one.until)
    return Plan(
        location=str(run.location),
        trials=run.schedule(union, update.requests, nothing).trials,
        pending=schedule.trials,
        further=further,
        predictions=schedule.count - schedule.trials,
        memory=max(memory, with_strips),
        least_memory=memory,
        disk=schedule.stored,
        core_seconds=core_seconds,
        seconds=seconds,
        workers=workers,
        device_memory=limits.peak_device_memory(schedule)[0],
        remarks=tuple(run.account(update)),
    )
