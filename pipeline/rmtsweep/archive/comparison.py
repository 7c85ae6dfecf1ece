"""Whether two computations of the same cells agree."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.cells import Cells


def compare(first: Cells, second: Cells) -> tuple[Array, Array]:
    """Masks of the cells that disagree, and of those that differ only as a near-tie can tip a clustering.

    The tolerances are those of `first`. A tie can tip only if the other variables differ in their last bits.
    """
    count = len(first.status)
    both = Cells.concatenate(first.variables, [first, second])
    differ = first.status != second.status
    jumped, perturbed = np.zeros((2, count), bool)
    for variable in first.variables:
        a, b = both.values[variable.name].reshape(2, count, both.values[variable.name].size // max(2 * count, 1))
        equal = (a == b) | (np.isnan(a) & np.isnan(b))
        scale = np.where(np.isfinite(a), np.abs(a), 0.0).max(axis=1, keepdims=True, initial=variable.floor)
        with np.errstate(invalid="ignore"):
            close = (equal | (np.abs(a - b) <= variable.tolerance * scale)).all(axis=1)
        if variable.tippable:
            jumped |= ~close
        else:
            differ |= ~close
            perturbed |= ~equal.all(axis=1)
    differ |= jumped & ~perturbed
    return differ, jumped & ~differ
