"""The detection threshold: the least gap between the classes at which the top eigenvectors start to see them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.data.mixture import Mixture
from rmtsweep.models.layers import Layer
from rmtsweep.theory.kernel import Kernel
from rmtsweep.theory.prediction import CentredKernel

# Just above zero, since a spike that is already isolated gains alignment from any gap at all. The theory is for gaps
# of order one, so a threshold beyond the last is reported as infinite.
_GAPS = (1e-6, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


def threshold(
    setting: Callable[[float], tuple[Mixture, Any]], sizes: Array, embedding: int, normalize: str = "center"
) -> float:
    """The infimum of the gaps at which one of the top `embedding` eigenvectors has positive alignment.

    `setting` gives the mixture and the kernel at a gap: its layers, or the (d₀, d₁, d₂) of a centred one. The result
    may be 0 or infinite.
    """
    if len(sizes) == 1:
        return np.inf

    @cache
    def detection(gap: float) -> float:
        mixture, kernel = setting(gap)
        if isinstance(kernel[0], Layer):
            return Kernel(mixture, sizes, kernel, normalize).detection(embedding)
        return CentredKernel(mixture, sizes, kernel).perturbation.detection(embedding)

    for index, gap in enumerate(_GAPS):
        if detection(gap) > 0:
            return scipy.optimize.brentq(detection, _GAPS[index - 1], gap, xtol=1e-7, rtol=1e-7) if index else 0.0
    return np.inf
