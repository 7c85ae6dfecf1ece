"""The figures of spectra and eigenvectors."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from rmtsweep.analysis.plots import vectors
from rmtsweep.analysis.plots.spectra import LAW, draw_equivalent, draw_spectrum
from rmtsweep.analysis.points import settings
from rmtsweep.report import numbers
from rmtsweep.report.figures import Draw, Panel, Picture, panels_of, render
from rmtsweep.report.results import AFTER_THE_MATRIX, Results
from rmtsweep.report.views import held

MAX_VECTORS = 3


def spectra(results: Results) -> Iterator[Picture]:
    present = results.done("spectrum")
    if not present.any() and "regime_departure" in results.means:
        # That number is there wherever a law is.
        present = results.means["regime_departure"].notnull()
    if present.any():
        view = results.view(present, {}, 12, AFTER_THE_MATRIX)
        data = results.load(view, ["eigenvalues", *LAW], predicted=True)
        yield render("spectra", "Density of the eigenvalues", view, panels_of(view, data, draw_spectrum, None))


def equivalent(results: Results) -> Iterator[Picture]:
    if not results.has("equivalent_error"):
        return
    yield from numbers.single(results, "equivalent_error")
    if "eigenvalues" not in results.dataset:
        return
    tops = results.dataset[["eigenvalues", "equivalent_eigenvalues"]].isel(eigen_index=0).notnull()
    present = (tops["eigenvalues"] & tops["equivalent_eigenvalues"]).any("repeat").reset_coords(drop=True).compute()
    if present.any():
        view = results.view(present, {}, 8, AFTER_THE_MATRIX)
        data = results.load(view, map(str, tops.data_vars))
        title = "Eigenvalues of the centred kernel and of its equivalent"
        yield render("kernel-and-equivalent", title, view, panels_of(view, data, draw_equivalent))


def twins(results: Results) -> Iterator[Picture]:
    if results.dataset.sizes.get("twin") != 2:
        return
    yield from numbers.against_twin(results)
    present = results.done("spectrum")
    if present.any() and (present := present & present.all("twin")).any():
        view = results.view(present, {"twin": 2}, 8, AFTER_THE_MATRIX)
        drawn = panels_of(view, results.load(view, ["eigenvalues"]), draw_spectrum, "twin")
        yield render("spectra-and-twin", "Density of the eigenvalues, of the data and of its twin", view, drawn)


def _row(point: xr.Dataset, facets: list[str], count: int) -> list[Panel]:
    """The top vectors of the first repeat that has them, and the scatter of the two best aligned."""
    trial = point.isel(repeat=int(point["eigenvector_alignment"].notnull().any("vector_index").values.argmax()))
    alignment = trial.load()["eigenvector_alignment"].values
    title = ", ".join(settings(trial, [*facets, "repeat"]))
    if "classes" in facets:
        # The rows share one legend, and a class may have another colour in each.
        trial = trial.drop_vars("classes")
    found = int(np.isfinite(alignment).sum())
    best = sorted((np.argsort(-alignment[:found], kind="stable")[:2] + 1).tolist())
    draws: list[Draw | None] = [
        partial(vectors.draw_eigenvector, dataset=trial, rank=rank + 1) for rank in range(min(found, count))
    ]
    draws += [None] * (count - len(draws))
    draws.append(partial(vectors.draw_scatter, dataset=trial, ranks=(best[0], best[1])) if found > 1 else None)
    return [Panel("" if index else title, draw) for index, draw in enumerate(draws)]


def eigenvectors(results: Results) -> Iterator[Picture]:
    present = results.done("eigenvectors")
    if not present.any():
        return
    activations = len(held(present, "activation")) if "activation" in present.dims else 1
    view = results.view(present, {}, int(np.clip(activations, 4, 6)), AFTER_THE_MATRIX)
    lazy = results.dataset[list(vectors.VARIABLES)].isel(view.selection)
    count = min(lazy.sizes["vector_index"], MAX_VECTORS)
    drawn = [panel for positions in view.panels() for panel in _row(lazy.isel(positions), view.facets, count)]
    remarks = ["Each row is one trial: its top eigenvectors, then the two that are best aligned with the classes."]
    yield render("eigenvectors", "Eigenvectors by class", view, drawn, remarks=remarks, columns=count + 1)
