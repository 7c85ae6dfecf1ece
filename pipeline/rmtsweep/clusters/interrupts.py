"""Ctrl-C, SIGTERM and a hang-up all raise KeyboardInterrupt, but never in the middle of a write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def _handled(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    # Only the main thread receives signals.
    numbers = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    # Under nohup, a hang-up stays ignored.
    heeded = [number for number in numbers if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)


@contextmanager
def interruptible() -> Iterator[None]:
    with _handled(signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold an interrupt back until the block ends."""
    received: list[int] = []
    with _handled(lambda number, frame: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt
