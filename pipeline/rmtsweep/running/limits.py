"""Refusing work that cannot fit, with the figures."""

import shutil
from collections.abc import Callable

import numpy as np
from rich.filesize import decimal

from rmtsweep.archive.location import Location
from rmtsweep.clusters.executor import WORKER_BYTES, Capacity
from rmtsweep.core.errors import InputError
from rmtsweep.running.schedule import Schedule
from rmtsweep.trial.costs import RepeatCost


def size(count: float) -> str:
    return decimal(int(count))


def _peak(schedule: Schedule, bytes_of: Callable[[RepeatCost], float]) -> tuple[float, str]:
    """Return the most bytes that a pending trial needs, and the n and p at which it does."""
    peak, where = 0.0, ""
    for part in schedule.pending:
        for shape in np.unique(part.costs.shapes[part.populations]):
            memory, population = bytes_of(part.costs.by_shape[part.per_point][shape]), part.costs.examples[shape]
            if memory > peak:
                peak, where = memory, f"n = {population.n:,}, p = {population.p:,}"
    return peak, where


def peak_memory(schedule: Schedule) -> tuple[float, str]:
    peak, where = _peak(schedule, lambda cost: cost.memory)
    return peak + WORKER_BYTES, where


def peak_device_memory(schedule: Schedule) -> tuple[float, str]:
    return _peak(schedule, lambda cost: cost.device_memory)


def check_memory(schedule: Schedule, capacity: Capacity) -> None:
    peak, where = peak_device_memory(schedule)
    if capacity.devices and peak > capacity.devices.memory:
        raise InputError(
            f"a trial at {where} needs about {size(peak)} on the device, which has {size(capacity.devices.memory)}; "
            "lower n, leave out the spectrum, or run that point without cluster.device"
        )
    peak, where = peak_memory(schedule)
    if where and peak > capacity.worker_memory:
        raise InputError(
            f"a trial at {where} needs about {size(peak)} of memory, and a worker has {size(capacity.worker_memory)}; "
            "lower n, set a finite grid.width, leave out the spectrum, or use a cluster with more memory"
        )


def check_disk(schedule: Schedule, location: Location) -> None:
    if location.path is not None:
        needed = schedule.stored
        free = shutil.disk_usage(next(folder for folder in location.path.parents if folder.exists())).free
        if needed > free:
            raise InputError(f"the results need about {size(needed)}, and the disk of {location} has {size(free)} free")
