"""The figures of spectra, of their top eigenvalue and of eigenvectors."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.analysis.captions import fixed_settings
from rmtsweep.analysis.plots import vectors
from rmtsweep.analysis.plots.spectra import LAW, PAIRED, draw_equivalent, draw_spectrum
from rmtsweep.measures.tracy_widom import SCALED
from rmtsweep.report.excerpts import filled_positions
from rmtsweep.report.figures import Draw, Panel, Picture, panels_of, render
from rmtsweep.report.results import AFTER_THE_MATRIX, Results
from rmtsweep.summary.totals import LARGEST
from rmtsweep.theory import tracy_widom

MAX_SPECTRA, MAX_VECTORS = 6, 3
MAX_PANELS = 6
# All but a thousandth of the law lies between these.
ENDS = (-5.0, 3.5)


def _draw_edge(ax: Axes, point: xr.Dataset) -> list[str]:
    values = point[SCALED].values
    values = values[~np.isnan(values)]
    bins = int(np.clip(np.sqrt(values.size), 5, 40))
    ax.stairs(*np.histogram(values, bins, density=True), fill=True, alpha=0.45, label="measured")
    places = np.linspace(*ENDS, 200)
    ax.plot(places, tracy_widom.density(places), color="k", linewidth=1.2, label="Tracy–Widom law")
    ax.set(xlabel="scaled top eigenvalue", ylabel="density")
    return ["Histograms pool the repeats. The law is that of white noise."]


def _edge(results: Results) -> Iterator[Picture]:
    if SCALED in results.summaries:
        excerpt = results.excerpt(results.means(SCALED).notnull(), {}, MAX_PANELS)
        data = results.load(excerpt, [SCALED])
        title = "Fluctuations of the top eigenvalue"
        yield render("edge-fluctuations", title, excerpt, data, panels_of(excerpt, data, _draw_edge))


def _draw_if_any(ax: Axes, point: xr.Dataset, hue: str | None) -> list[str]:
    if all(point[name].isnull().all() for name in ("eigenvalues", *LAW) if name in point):
        return ["An empty panel has no spectrum, and no predicted law."]
    return draw_spectrum(ax, point, hue)


def _spectra(results: Results) -> Iterator[Picture]:
    # The first is there wherever a spectrum is, and the second wherever a law is or was withheld.
    for name in (LARGEST, "regime_departure"):
        if name in results.summaries:
            present = results.means(name).notnull()
            if name != LARGEST:
                firsts = results.dataset[["predicted_density", "predicted_atoms"]].isel(density_index=0, atom_index=0)
                present &= firsts.predicted_density.notnull().values | firsts.predicted_atoms.notnull().values
            if not present.any():
                return
            twins = present.sizes.get("twin") == 2 and name == LARGEST
            excerpt = results.excerpt(present, {"twin": 2} if twins else {}, MAX_SPECTRA, AFTER_THE_MATRIX)
            data = results.load(excerpt, ["eigenvalues", *LAW], predicted=True)
            drawn = panels_of(excerpt, data, _draw_if_any, "twin" if twins else None)
            yield render("spectra", "Density of the eigenvalues", excerpt, data, drawn)
            return


def _equivalent(results: Results) -> Iterator[Picture]:
    if not {LARGEST, "equivalent_error"} <= results.summaries.keys():
        return
    tops = results.dataset[list(PAIRED)].isel(eigen_index=0).notnull()
    present = (tops[PAIRED[0]] & tops[PAIRED[1]]).any("repeat").reset_coords(drop=True).compute()
    if present.any():
        excerpt = results.excerpt(present, {}, 4, AFTER_THE_MATRIX)
        data = results.load(excerpt, PAIRED)
        title = "Eigenvalues of the centred kernel and of its equivalent"
        yield render("kernel-and-equivalent", title, excerpt, data, panels_of(excerpt, data, draw_equivalent))


def _row(point: xr.Dataset, facets: list[str], count: int) -> list[Panel]:
    """Return the top vectors of the first repeat that has them, and the scatter of the two best aligned."""
    trial = point.isel(repeat=int(point["eigenvector_alignment"].notnull().any("vector_index").values.argmax()))
    alignment = trial.load()["eigenvector_alignment"].values
    settings = fixed_settings(trial, [*facets, "repeat"])
    if "classes" in facets:
        # The rows share one legend, and a class may have another colour in each.
        trial = trial.drop_vars("classes")
    # A null or repeated eigenvalue has no vector.
    ranks = (np.flatnonzero(np.isfinite(alignment)) + 1).tolist()
    best = sorted(sorted(ranks, key=lambda rank: -alignment[rank - 1])[:2])
    draws: list[Draw | None] = [partial(vectors.draw_eigenvector, dataset=trial, rank=rank) for rank in ranks[:count]]
    draws += [None] * (count - len(draws))
    draws.append(partial(vectors.draw_scatter, dataset=trial, ranks=(best[0], best[1])) if len(best) > 1 else None)
    return [Panel({} if index else settings, draw) for index, draw in enumerate(draws)]


def _eigenvectors(results: Results) -> Iterator[Picture]:
    if "eigenvector_alignment" not in results.summaries:
        return
    present = results.anywhere(results.means("eigenvector_alignment").notnull())
    activations = len(filled_positions(present, "activation")) if "activation" in present.dims else 1
    excerpt = results.excerpt(present, {}, int(np.clip(activations, 3, 6)), AFTER_THE_MATRIX)
    lazy = results.dataset[list(vectors.VARIABLES)].isel(excerpt.selection)
    count = min(lazy.sizes["vector_index"], MAX_VECTORS)
    drawn = [panel for positions in excerpt.panels() for panel in _row(lazy.isel(positions), excerpt.facets, count)]
    remarks = ["Each row is one trial: its top eigenvectors, then the two that are best aligned with the classes."]
    yield render("eigenvectors", "Eigenvectors by class", excerpt, lazy, drawn, remarks=remarks, columns=count + 1)


def pictures(results: Results) -> list[Picture]:
    return [*_spectra(results), *_eigenvectors(results), *_equivalent(results), *_edge(results)]
