"""`rmtsweep plan`: trials, memory, disk and time. It writes nothing."""

import time
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from rmtsweep.errors import InputError
from rmtsweep.study import Unit
from rmtsweep.sweep import limits
from rmtsweep.sweep.execution import Job
from rmtsweep.sweep.executor import WORKER_BYTES
from rmtsweep.sweep.schedule import Backlog
from rmtsweep.sweep.survey import workload
from rmtsweep.sweep.worker import run_units

# Each of these few points is timed for about this long, at a smaller n if need be.
CALIBRATION_POINTS = 3
CALIBRATION_SETTINGS = 8
CALIBRATION_SECONDS = 1.0
START_SECONDS = 2.0


def _pace(backlog: Backlog, point: int) -> float:
    """Measured over nominal time, on real trials like those pending at a data point."""
    survey, study = backlog.survey, backlog.survey.sweep.study
    pending = np.flatnonzero(backlog.needs[point].any(axis=1))
    chosen = np.sort(np.random.default_rng(0).permutation(pending)[:CALIBRATION_SETTINGS])
    settings, values = [survey.settings[index] for index in chosen], survey.points.point(point)

    def nominal(n: object) -> tuple[float, int]:
        load = workload(study, study.source.population(values | {"n": n}), settings, backlog.per_point, {})
        return load.repeat_seconds(), load.batch

    n, smaller = values["n"], study.source.population(values).n
    while nominal(n)[0] > CALIBRATION_SECONDS and smaller > 64 and not backlog.per_point:
        smaller = smaller * 3 // 4
        try:
            nominal(smaller)
            n = smaller
        except InputError:
            continue
    seconds, batch = nominal(n)
    repeats = int(np.clip(CALIBRATION_SECONDS / (4 * seconds), 1, min(batch, backlog.needs.shape[2])))
    unit = Unit(values | {"n": n}, settings, range(repeats), tuple(backlog.measures), batch)
    timings: list[float] = []
    # The first pass also loads libraries and prepares the data, which a sweep does once.
    while len(timings) < 2 and sum(timings) < 5 * CALIBRATION_SECONDS:
        began = time.perf_counter()
        run_units(study, [unit])
        timings.append(time.perf_counter() - began)
    return min(timings) / (repeats * seconds)


def _core_seconds(backlog: Backlog) -> float:
    """The points timed lie at even steps through the nominal work, so each stands for an equal share of it."""
    each = np.array([load.repeat_seconds() for load in backlog.workloads])
    work = np.cumsum(each[backlog.survey.kinds[backlog.points]])
    steps = (np.arange(CALIBRATION_POINTS) + 0.5) / CALIBRATION_POINTS
    points = backlog.points[np.searchsorted(work, steps * work[-1])].tolist()
    paces = {point: _pace(backlog, point) for point in set(points)}
    return backlog.seconds * float(np.mean([paces[point] for point in points]))


@dataclass(frozen=True)
class Plan:
    """Sizes are in bytes. `workers` is how many trials run at once, or None where the cluster must be asked."""

    location: str
    trials: int
    pending: int
    predictions: int
    memory: float
    disk: float
    core_seconds: float
    workers: int | None

    @property
    def seconds(self) -> float:
        return START_SECONDS + self.core_seconds / (self.workers or 1)

    def text(self) -> str:
        lines = [f"Archive: {self.location}", f"Trials:  {self.pending:,} to do, {self.trials - self.pending:,} done"]
        if self.predictions:
            lines.append(f"Theory:  {self.predictions:,} points to do")
        if self.pending or self.predictions:
            lines += [
                f"Memory:  {limits.size(self.memory)} at the peak of one worker",
                f"Disk:    at most {limits.size(self.disk)} more",
                f"Time:    about {timedelta(seconds=round(self.seconds))} on {self.workers or 1} worker(s), "
                f"{self.core_seconds:,.1f} core-seconds at this machine's speed",
            ]
        return "\n".join(lines)


def plan(job: Job) -> Plan:
    """What `run` would do. It refuses what `run` would refuse."""
    update = job.update()
    schedules = job.schedules(update.manifest, update.statuses())
    backlogs = [backlog for schedule in schedules for backlog in schedule.backlogs]
    job.check_fit(schedules)
    memory, capacity, workers = limits.peak_memory(schedules)[0], job.cluster.capacity(), None
    if capacity is not None:
        fitting = (capacity.memory - capacity.workers * WORKER_BYTES) / max(memory - WORKER_BYTES, 1)
        workers = max(int(min(capacity.workers, fitting, sum(backlog.count for backlog in backlogs))), 1)
    return Plan(
        location=str(job.location),
        trials=sum(backlog.needs.size for backlog in backlogs if not backlog.per_point),
        pending=sum(schedule.trials for schedule in schedules),
        predictions=sum(backlog.count for backlog in backlogs if backlog.per_point),
        memory=memory,
        disk=sum(schedule.stored for schedule in schedules),
        core_seconds=sum(_core_seconds(backlog) for backlog in backlogs if backlog.count),
        workers=workers,
    )
