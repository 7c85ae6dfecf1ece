"""Trials in a process of their own, which can be ended whatever they do, and whose death harms no other."""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeVar

import numpy as np
import psutil

from rmtsweep.clusters import machine
from rmtsweep.clusters.executor import DEATHS_ALONE, FROZEN_SECONDS, KILLED, overdue
from rmtsweep.clusters.forking import masked
from rmtsweep.core.cells import Cells
from rmtsweep.core.errors import SweepError, describe
from rmtsweep.trial.evaluate import failed_outcome
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Unit
from rmtsweep.trial.worker import run_units

Answer = TypeVar("Answer")

TICK_SECONDS = 0.1
# Ctrl-C reaches the whole process group, and is the driver's to take.
PROGRAM = f"""
import gc, signal, sys
gc.set_threshold(50_000)
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from {__name__} import serve
import rmtsweep.trial.catalogue, scipy.linalg
serve()
"""


def _send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe is not None
    # The reader of the other pipe reports a death.
    with suppress(OSError, ValueError):
        pickle.dump(message, pipe)
        pipe.flush()


def _receive(pipe: IO[bytes], messages: queue.SimpleQueue[Any]) -> None:
    """Put every message from a pipe in a queue, and then None."""
    with pipe, suppress(Exception):
        while True:
            messages.put(pickle.load(pipe))
    messages.put(None)


def serve() -> None:
    """Run the isolated process, which loads pickled studies and answers questions about them."""
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    incoming, outgoing = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # What a trial reads or prints must not touch the messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def listen() -> None:
        _receive(incoming, requests)
        machine.kill_tree(os.getpid())

    threading.Thread(target=listen, daemon=True).start()
    studies: Sequence[Study] = ()
    try:
        while request := requests.get():
            if isinstance(request, bytes):
                studies = pickle.loads(request)
                _send(outgoing, True)
            else:
                # In a tuple, since None stands for a death.
                _send(outgoing, (request(studies),))
    except Exception as error:
        _send(outgoing, SweepError(f"the process that computes trials failed: {describe(error)}"))


class Isolated:
    """A process that starts when it is needed, and again after each death. `role` marks it in a list of processes."""

    def __init__(self, role: str = "rmtsweep-trials") -> None:
        self._role, self._payload = role, b""
        self._is_closed = self._is_loaded = False
        self._process: subprocess.Popen[bytes] | None = None

    def _launch(self) -> Any:
        """Start a process that runs `serve`, and return its `Popen` or what acts as one."""
        words = [sys.executable, "-c", PROGRAM, self._role, *map(str, sys.path)]
        return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def start(self) -> subprocess.Popen[bytes]:
        """Start the process unless it runs. Started early, it imports its libraries while this one goes on."""
        if self._is_closed:
            raise SweepError("the run has ended")
        if self._process is None:
            with masked():
                self._process = self._launch()
            self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
            threading.Thread(target=_receive, args=(self._process.stdout, self._answers), daemon=True).start()
        return self._process

    def load(self, payload: bytes) -> None:
        """Set the pickled studies that later calls are given, in place of any earlier ones."""
        self._payload, self._is_loaded = payload, False

    def _await(self, process: subprocess.Popen[bytes], seconds: float) -> Any:
        waited = stopped = 0.0
        while waited < seconds:
            began = time.monotonic()
            with suppress(queue.Empty):
                answer = self._answers.get(timeout=min(TICK_SECONDS, seconds))
                if isinstance(answer, SweepError):
                    raise answer
                if answer is None:
                    raise ChildProcessError
                return answer
            # Time in which this process or that one is suspended is not the trial's.
            tick = min(time.monotonic() - began, 2 * TICK_SECONDS)
            if process.poll() is None and psutil.Process(process.pid).status() == psutil.STATUS_STOPPED:
                stopped += tick
            else:
                waited, stopped = waited + tick, 0.0
            if stopped > FROZEN_SECONDS:
                raise ChildProcessError
        raise TimeoutError

    def ask(self, question: Callable[[Sequence[Study]], Answer], seconds: float) -> Answer:
        """Return `question(studies)`, as computed in the process.

        Raise TimeoutError after so many seconds, and ChildProcessError if the process dies.
        """
        try:
            process = self.start()
            if not self._is_loaded:
                _send(process.stdin, self._payload)
                # Loading is no part of a trial's time.
                self._is_loaded = self._await(process, float("inf"))
            _send(process.stdin, question)
            return self._await(process, seconds)[0]
        except BaseException:
            self._stop()
            raise

    def run(self, study: Study, unit: Unit, timeout: float) -> Outcome:
        """Compute a unit. A trial fails if it takes longer than `timeout`, or keeps killing the process."""
        compute = partial(run_units, units=[unit])
        if unit.count > 1:
            with suppress(TimeoutError, ChildProcessError):
                return self.ask(compute, timeout)[0]
            singles = [replace(unit, settings=[one], repeats=[at]) for one in unit.settings for at in unit.repeats]
            parts = [self.run(study, single, timeout) for single in singles]
            cells = {
                name: Cells.concatenate(first.variables, [part.cells[name] for part in parts])
                for name, first in parts[0].cells.items()
            }
            return Outcome(cells, np.concatenate([part.seconds for part in parts]))
        for _ in range(DEATHS_ALONE):
            try:
                return self.ask(compute, timeout)[0]
            except TimeoutError:
                return failed_outcome(study, unit, overdue(timeout))
            except ChildProcessError:
                continue
        return failed_outcome(study, unit, KILLED)

    def _stop(self) -> None:
        process, self._process, self._is_loaded = self._process, None, False
        if process is not None:
            if process.poll() is None:
                machine.kill_tree(process.pid)
            assert process.stdin is not None
            with suppress(OSError):
                process.stdin.close()
            process.wait()

    def close(self) -> None:
        self._is_closed = True
        self._stop()
