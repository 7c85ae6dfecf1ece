"""Progress on standard error: a bar on a terminal or in a notebook, plain lines elsewhere."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

from rmtsweep.core.output import forgiving_output

LINE_SECONDS = 10.0


class Progress:
    """The progress of a run. The time left is judged by nominal work, not by trials, since the longest run first."""

    def __init__(self, trials: int = 0, seconds: float = 0.0, *, quiet: bool = False) -> None:
        self._trials, self._seconds = trials, seconds
        self.console = Console(stderr=True)
        self.bar: bars.Progress | None = None
        self._next_line = math.inf if quiet else 0.0
        self._done = self._failed = 0
        self._work, self._began = 0.0, time.monotonic()

    def add(self, trials: int, seconds: float) -> None:
        """Raise the totals, for work that was not known at the start."""
        self._trials += trials
        self._seconds += seconds

    def advance(self, trials: int, seconds: float, failed: int) -> None:
        self._done += trials
        self._work += seconds
        self._failed += failed

    @property
    def share(self) -> float:
        return min(self._work / self._seconds * (1 + 1e-9), 1) if self._seconds else 0

    def text(self, activity: str = "") -> str:
        elapsed = time.monotonic() - self._began
        count = f"{self._done:,}/{self._trials:,} trials" if self._trials else f"{self.share:.0%} of the predictions"
        parts = [count, f"{timedelta(seconds=round(elapsed))} elapsed"]
        if self._failed:
            parts.insert(1, f"{self._failed:,} failed")
        if 0 < self.share < 1:
            parts.append(f"about {timedelta(seconds=round(elapsed * (1 / self.share - 1)))} left")
        return ", ".join(parts) + (f"; {activity}" if activity else "")

    def refresh(self, activity: str) -> None:
        """Update the bar, or print a line if one is due. `activity` says how far a large trial has got."""
        now = time.monotonic()
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=self.share, description=self.text(activity))
        elif (self._work or activity) and self.share < 1 and now >= self._next_line:
            self.say(self.text(activity))
            # A run of days does not fill its log.
            self._next_line = now + max(LINE_SECONDS, (now - self._began) / 20)

    def say(self, line: str) -> None:
        """Print a line, above the bar if there is one."""
        self.console.print(line, highlight=False, markup=False, emoji=False, soft_wrap=True)


@contextmanager
def showing(*, quiet: bool) -> Iterator[Progress]:
    progress = Progress(quiet=quiet)
    with forgiving_output():
        if not quiet and (progress.console.is_terminal or progress.console.is_jupyter):
            columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.description}")
            with bars.Progress(*columns, console=progress.console, refresh_per_second=4) as progress.bar:
                progress.bar.add_task(progress.text(), total=1)
                yield progress
        else:
            yield progress
            if progress.share and not quiet:
                progress.say(progress.text())
