"""Running a task, in whichever process. BLAS has one thread there, since its thread count changes low bits."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from rmtsweep.core.output import forgiving_output
from rmtsweep.linalg.threads import limit_to_one, limits_restored, one_accelerate_thread
from rmtsweep.trial.evaluate import evaluate
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Unit

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so it is lifted only when its last user is done."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(limits_restored())
            # Freeing a block of nearly 32 MB teaches glibc to keep smaller ones. Else it maps and zeroes each afresh.
            np.empty(2**22 - 2**10)
            # A trial that prints must not fail for it.
            _limit.enter_context(forgiving_output())
        _users += 1
    try:
        limit_to_one()
        with one_accelerate_thread():
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def run_units(studies: Sequence[Study], units: Sequence[Unit]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    with one_blas_thread():
        for sealer, members in itertools.groupby(units, lambda unit: unit.sealer):
            slab = list(members)
            computed = [evaluate(studies[unit.study], unit) for unit in slab]
            outcomes += sealer(slab, computed) if sealer else computed
    return outcomes
