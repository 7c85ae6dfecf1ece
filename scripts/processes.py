"""Whole commands, timed and with their peak memory (Linux)."""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

RMTSWEEP = [sys.executable, "-m", "rmtsweep"]


@dataclass
class Usage:
    seconds: float
    output: str
    driver_bytes: int = 0
    worker_bytes: int = 0


def _peak(process):
    with suppress(OSError, TypeError):
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    return 0


def measure(*command, memory=False):
    """Run a command to its end. The kernel keeps each process's high-water mark, which is read until it exits."""
    usage, began = Usage(0, ""), time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=subprocess.STDOUT)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                usage.driver_bytes = max(usage.driver_bytes, _peak(process))
                workers = psutil.Process(process.pid).children(recursive=True)
                usage.worker_bytes = max([usage.worker_bytes, *map(_peak, workers)])
            time.sleep(0.05)
        code = process.wait()
        usage.seconds = time.perf_counter() - began
        output.seek(0)
        usage.output = output.read()
    if code:
        sys.exit(usage.output)
    return usage
