"""The devices that PyTorch finds on a machine. It is imported only for a run that names one."""

import math
from dataclasses import dataclass
from typing import Any

from rmtsweep.core.errors import InputError, missing_extra


@dataclass(frozen=True)
class Devices:
    """A machine's devices of one kind. `memory` is that of the smallest in bytes, and `model` goes into provenance."""

    kind: str
    count: int
    memory: float
    model: str


def _torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise missing_extra("cluster.device", "gpu") from error
    return torch


def survey(kind: str) -> Devices:
    torch = _torch()
    if kind == "cpu":
        return Devices(kind, 1, math.inf, f"cpu, PyTorch {torch.__version__}")
    found = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    if not found:
        cure = "install NVIDIA's driver, or run where there is one" if torch.version.cuda else "install its CUDA build"
        raise InputError(f"cluster.device=cuda needs a GPU, and PyTorch {torch.__version__} finds none; {cure}")
    memory = min(one.total_memory for one in found)
    return Devices(kind, len(found), memory, f"{found[0].name}, PyTorch {torch.__version__}")


def of_worker(kind: str, name: object) -> str:
    """Return a worker's own device. The workers of one machine or job have names that end in 0, 1, 2 and so on."""
    number = str(name).rpartition("-")[2]
    return f"cuda:{int(number) % survey(kind).count}" if kind == "cuda" and number.isdecimal() else kind
