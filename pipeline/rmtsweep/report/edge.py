"""The figure of the top eigenvalue's fluctuations."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.measures.tracy_widom import SCALED
from rmtsweep.report.figures import Picture, panels_of, render
from rmtsweep.report.results import Results
from rmtsweep.theory import tracy_widom

MAX_PANELS = 6
# All but a thousandth of the law lies between these.
ENDS = (-5.0, 3.5)


def _draw(ax: Axes, point: xr.Dataset) -> list[str]:
    values = point[SCALED].values
    values = values[~np.isnan(values)]
    bins = int(np.clip(np.sqrt(values.size), 5, 40))
    ax.stairs(*np.histogram(values, bins, density=True), fill=True, alpha=0.45, label="measured")
    places = np.linspace(*ENDS, 200)
    ax.plot(places, tracy_widom.density(places), color="k", linewidth=1.2, label="Tracy–Widom law")
    ax.set(xlabel="scaled top eigenvalue", ylabel="density")
    return ["Histograms pool the repeats. The law is that of white noise."]


def pictures(results: Results) -> Iterator[Picture]:
    if SCALED in results.summaries:
        excerpt = results.excerpt(results.means(SCALED).notnull(), {}, MAX_PANELS)
        data = results.load(excerpt, [SCALED])
        title = "Fluctuations of the top eigenvalue"
        yield render("edge-fluctuations", title, excerpt, data, panels_of(excerpt, data, _draw))
