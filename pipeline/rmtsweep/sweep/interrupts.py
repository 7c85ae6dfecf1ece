"""Ctrl-C and SIGTERM both raise KeyboardInterrupt, but never in the middle of a write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def _handled(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    # Only the main thread receives signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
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
