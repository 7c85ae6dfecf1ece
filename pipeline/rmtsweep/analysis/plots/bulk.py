"""Which eigenvalues stand apart from the bulk, and an axis on which they do not squash it."""

from dataclasses import dataclass

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from rmtsweep.core.arrays import Array

# The share of the bulk's width that all eigenvalues beyond it are given.
TAIL = 0.3


def isolated_count(means: Array) -> int:
    """Count the descending eigenvalues that lie above a gap that is wide for the edge of the bulk."""
    means = means[means != 0]
    count = 0
    for rank in range(min(12, len(means) // 8)):
        gap, spacing = means[rank] - means[rank + 1], (means[rank + 1] - means[rank + 6]) / 5
        if gap > 5 * spacing and gap > 0.03 * (means[rank + 1] - means[-1]) + 1e-9 * means[0]:
            count = rank + 1
    return count


@dataclass(frozen=True)
class BulkAxis:
    """An axis that is linear from `low` to `cut`, and logarithmic from there to `top`."""

    low: float
    cut: float
    top: float

    @classmethod
    def of(cls, bulk: Array, marks: Array) -> "BulkAxis":
        """Fit an axis to the eigenvalues of the bulk, and to the `marks` that must be seen too."""
        if not bulk.size:
            bulk = marks if marks.size else np.zeros(1)
        low, most = bulk.min(), np.quantile(bulk, 0.95)
        if most - low <= 1e-9 * abs(most):
            margin = 0.05 * (abs(most) or 1)
            low, most = low - margin, most + margin
        limit, everything = low + 2.5 * (most - low), np.concatenate([bulk, marks, [most]])
        top = everything.max()
        if top <= limit:
            return cls(low, top, top)
        cut = low + 1.05 * (everything[everything <= limit].max() - low)
        return cls(low, cut, max(top, cut))

    @property
    def compressed(self) -> bool:
        return self.top > self.low + (1 + TAIL) * (self.cut - self.low)

    def apply(self, ax: Axes) -> None:
        width = self.cut - self.low
        if not self.compressed:
            margin = 0.04 * (self.top - self.low)
            ax.set_xlim(self.low - margin, self.top + margin)
            ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
            ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            return
        slope = TAIL * width / np.log1p((self.top - self.cut) / width)

        def forward(x: Array) -> Array:
            return np.minimum(x, self.cut) + slope * np.log1p(np.maximum(x - self.cut, 0) / width)

        def inverse(place: Array) -> Array:
            return np.minimum(place, self.cut) + width * np.expm1(np.clip((place - self.cut) / slope, 0, 700))

        ax.set_xscale("function", functions=(forward, inverse))
        ax.set_xlim(self.low - 0.04 * width, float(inverse(np.array(self.cut + (TAIL + 0.06) * width))))
        ticks = np.array(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(self.low, self.cut))
        ticks = ticks[(ticks >= self.low - 0.04 * width) & (ticks <= self.cut)]
        ax.set_xticks([*ticks, self.top], [*(f"{tick:g}" for tick in ticks), f"{self.top:.3g}"])
        ax.axvspan(self.cut, ax.get_xlim()[1], color="0.93", linewidth=0, zorder=0, label="compressed axis")
