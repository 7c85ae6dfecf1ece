"""Refusing work that cannot fit, with the figures."""

import shutil
from collections.abc import Sequence

import numpy as np
from rich.filesize import decimal

from rmtsweep.archive.location import Location
from rmtsweep.errors import InputError
from rmtsweep.sweep.executor import WORKER_BYTES, Capacity
from rmtsweep.sweep.schedule import Schedule


def size(count: float) -> str:
    return decimal(int(count))


def peak_memory(schedules: Sequence[Schedule]) -> tuple[float, str]:
    """The most that one worker needs for what is pending, and at which data point."""
    peak, where = 0.0, ""
    for backlog in (backlog for schedule in schedules for backlog in schedule.backlogs if backlog.count):
        survey = backlog.survey
        memories = np.array([load.memory for load in backlog.workloads])[survey.kinds[backlog.points]]
        if memories.max() > peak:
            population = survey.sweep.study.source.population(
                survey.points.point(int(backlog.points[memories.argmax()]))
            )
            peak, where = float(memories.max()), f"n = {population.n:,}, p = {population.p:,}"
    return peak + WORKER_BYTES, where


def check_memory(schedules: Sequence[Schedule], capacity: Capacity) -> None:
    peak, where = peak_memory(schedules)
    if where and peak > capacity.worker_memory:
        raise InputError(
            f"a trial at {where} needs about {size(peak)} of memory, and a worker has {size(capacity.worker_memory)}; "
            "lower n, set a finite grid.width, leave out the spectrum, or use a cluster with more memory"
        )


def check_disk(schedules: Sequence[Schedule], location: Location) -> None:
    if location.path is not None:
        needed = sum(schedule.stored for schedule in schedules)
        free = shutil.disk_usage(next(folder for folder in location.path.parents if folder.exists())).free
        if needed > free:
            raise InputError(f"the results need about {size(needed)}, and the disk of {location} has {size(free)} free")
