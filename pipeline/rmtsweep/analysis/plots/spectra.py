"""A spectrum over its limiting law, and against that of the asymptotic equivalent."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.analysis.estimates import one_draw
from rmtsweep.analysis.histograms import histogram
from rmtsweep.analysis.plots.bulk import Span, isolated_count
from rmtsweep.analysis.plots.predictions import caveats
from rmtsweep.analysis.plots.style import PREDICTED, log_ordinate, plain_log_ticks, series
from rmtsweep.analysis.points import axes_of, narrowed, require_axes, variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown

LAW = (
    "density_abscissa",
    "predicted_density",
    "predicted_atoms",
    "predicted_atom_masses",
    "predicted_support",
    "predicted_isolated_eigenvalues",
)


def _rows(dataset: xr.Dataset, name: str) -> Array:
    """The spectrum of each repeat, NaN where it has none."""
    return np.atleast_2d(variable_of(dataset, name).transpose(..., "eigen_index").values)


class _Spectrum:
    """What is measured and what is predicted at one point."""

    def __init__(self, point: xr.Dataset) -> None:
        rows = _rows(point, "eigenvalues") if "eigenvalues" in point else np.zeros((0, 1))
        rows = rows[~np.isnan(rows[:, 0])][: 1 if one_draw(point) else None]
        self.rows = rows[:, ~np.isnan(rows).any(axis=0)]
        self.means = self.rows.mean(axis=0) if len(rows) else np.zeros(0)
        law = [point[name].values if name in point else np.zeros(0) for name in LAW]
        self.abscissa, self.density, self.atoms, self.masses, support, self.spikes = (
            values[~np.isnan(values)] for values in law
        )
        edge = np.concatenate([support, self.atoms]).max(initial=-np.inf)
        self.isolated = max(isolated_count(self.means), int((self.spikes > edge).sum()))

    def bulk(self) -> Array:
        """Its eigenvalues but for zeros; without a measurement, quantiles of the law."""
        if len(self.rows):
            values = self.rows[:, self.isolated :]
            return values[values != 0]
        mass = np.cumsum(self.density * np.gradient(self.abscissa)) if self.abscissa.size else np.zeros(0)
        places = np.interp(np.linspace(0, mass[-1], 200), mass, self.abscissa) if mass.size else mass
        return np.concatenate([places, self.atoms[self.atoms != 0]])

    def marks(self) -> Array:
        return np.concatenate([self.means[: self.isolated], self.spikes, self.abscissa[-1:]])


def _mark(ax: Axes, places: Array, height: float, label: str, **style: Any) -> None:
    if places.size:
        heights = np.full(len(places), height)
        ax.plot(places, heights, linestyle="", markersize=5, transform=ax.get_xaxis_transform(), **style)
        style["color"] = "k"
        ax.plot([], [], linestyle="", markersize=5, label=label, **style)


def _law(ax: Axes, spectrum: _Spectrum, colour: Any, height: float) -> None:
    if spectrum.abscissa.size:
        ax.plot(spectrum.abscissa, spectrum.density, color=colour, linewidth=1.2)
        ax.plot([], [], color="k", linewidth=1.2, label="limiting law")
    for atom in spectrum.atoms[spectrum.atoms != 0]:
        ax.axvline(atom, ymax=0.85, color=colour, linestyle=":", linewidth=1.2)
        ax.plot([], [], color="k", linestyle=":", linewidth=1.2, label="atom of the law")
    _mark(ax, spectrum.spikes, height, "isolated, predicted", marker="v", color=colour, markerfacecolor="none")


def _masses(spectrum: _Spectrum) -> list[str]:
    """Mass that a density cannot show. The one zero that centring makes is not worth a line."""
    zeros = spectrum.rows == 0
    lines = [f"{zeros.mean():.1%} are 0"] if zeros.sum() > len(zeros) else []
    return lines + [
        f"law: {mass:.1%} at {atom:.3g}" for atom, mass in zip(spectrum.atoms, spectrum.masses, strict=True)
    ]


def _annotate(ax: Axes, masses: list[list[str]], colours: list[Any]) -> None:
    """Each spectrum's lines in its colour, or once in black if all have the same."""
    if masses.count(masses[0]) == len(masses):
        masses, colours = masses[:1], ["k"]
    texts = [(text, colour) for own, colour in zip(masses, colours, strict=True) for text in own]
    for row, (text, colour) in enumerate(texts):
        place = ((1, 1), (-4, -4 - 9 * row), "axes fraction", "offset points")
        ax.annotate(text, *place, ha="right", va="top", color=colour, fontsize="small")


def _ordinate(ax: Axes, heights: Array) -> None:
    heights = heights[heights > 0]
    if heights.size and heights.max() > 20 * np.median(heights):
        log_ordinate(ax, heights.min(), 100 * heights.max())
        ax.set_ylim(max(heights.min() / 1.5, heights.max() / 1e5), 3 * heights.max())
    else:
        ax.set_ylim(0, 1.3 * (heights.max() if heights.size else 1))


def draw_spectrum(ax: Axes, dataset: xr.Dataset, hue: str | None) -> list[str]:
    names = [name for name in ("eigenvalues", *LAW) if name in dataset]
    if not names:
        raise unknown("variable", "eigenvalues", map(str, dataset.data_vars))
    shown = [] if hue is None else [hue]
    require_axes(dataset[names[0]], shown)
    dataset = narrowed(dataset, axes_of(dataset), shown)
    loaded = dataset[names].compute()
    lines = [(loaded.isel(selection), label, colour) for selection, label, colour in series(dataset, hue)]
    spectra = [_Spectrum(point) for point, _, _ in lines]
    if not any(len(one.rows) or one.abscissa.size or one.atoms.size for one in spectra):
        raise InputError("no trial here has a spectrum, and none is predicted")
    bulk = np.concatenate([one.bulk() for one in spectra])
    span = Span.of(bulk, np.concatenate([one.marks() for one in spectra]))
    end = span.cut if span.compressed else span.top
    edges = np.linspace(span.low, end, int(np.clip(1.5 * np.sqrt(bulk.size / len(lines)), 12, 60)) + 1)
    heights, masses, step = [], [], min(0.16, 0.6 / len(lines))
    for index, ((point, label, colour), spectrum) in enumerate(zip(lines, spectra, strict=True)):
        if len(spectrum.rows):
            # Zeros count towards the total and fall in no bin, as the law's atom is no part of its density.
            values = point["eigenvalues"]
            heights.append(histogram(values.where(values != 0, -np.inf).to_dataset(), "eigenvalues", edges).values)
            ax.stairs(heights[-1], edges, fill=True, color=colour, alpha=0.45, label=label)
            apart = spectrum.means[: max(spectrum.isolated, int((spectrum.means > end).sum()))]
            _mark(ax, apart, 0.04 + step * index, "isolated, mean over repeats", marker="^", color=colour)
        elif spectrum.abscissa.size:
            heights.append(np.interp((edges[1:] + edges[:-1]) / 2, spectrum.abscissa, spectrum.density, 0, 0))
        _law(ax, spectrum, colour if hue else "k", 0.11 + step * index)
        masses.append(_masses(spectrum))
    _annotate(ax, masses, [colour for _, _, colour in lines])
    span.apply(ax)
    _ordinate(ax, np.concatenate([np.zeros(0), *heights]))
    ax.set(xlabel="eigenvalue", ylabel="density")
    said = ["Histograms pool the repeats, and leave out zeros."] if any(len(one.rows) for one in spectra) else []
    return said + (["The grey part of an axis is compressed."] if span.compressed else []) + caveats(dataset)


def draw_equivalent(ax: Axes, dataset: xr.Dataset) -> list[str]:
    """Each eigenvalue of the centred kernel and of its equivalent, by rank."""
    dataset = narrowed(dataset, axes_of(dataset), ())
    both = np.array([_rows(dataset, name) for name in ("eigenvalues", "equivalent_eigenvalues")])
    both = both[:, ~np.isnan(both[:, :, 0]).any(axis=0)]
    if not both.size:
        raise InputError("no trial here has both a spectrum and an equivalent")
    means = both.mean(axis=1)
    # Zeros, to rounding, have no place on a logarithmic axis.
    means[~(means > 1e-10 * np.nanmax(means))] = np.nan
    ranks = np.arange(1, means.shape[1] + 1)
    ax.plot(ranks, means[0], marker="o", markersize=3.5, markevery=slice(8), linewidth=1.5, label="kernel")
    ax.plot(ranks, means[1], marker="x", markersize=5, markevery=slice(8), color="k", label="equivalent", **PREDICTED)
    ax.set(xscale="log", xlabel="rank", ylabel="eigenvalue")
    plain_log_ticks(ax.xaxis, np.log10(len(ranks)))
    if np.nanmax(means) > 10 * np.nanmin(means):
        log_ordinate(ax, np.nanmin(means), np.nanmax(means))
    return ["Positive eigenvalues, as means over the repeats that have both spectra."]
