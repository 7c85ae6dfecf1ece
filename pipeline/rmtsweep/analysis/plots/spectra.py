"""A spectrum over its limiting law, and against that of the asymptotic equivalent."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rmtsweep.analysis.estimates import one_draw
from rmtsweep.analysis.histograms import Bins, edges_of
from rmtsweep.analysis.plots.bulk import BulkAxis, isolated_count
from rmtsweep.analysis.plots.predictions import caveats
from rmtsweep.analysis.plots.style import PREDICTED, check_scales, log_ordinate, log_ticks, series
from rmtsweep.analysis.points import axes_of, dimension_of, only_shown, variable_of
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.standard_error import SAME

LAW = (
    "density_abscissa",
    "predicted_density",
    "predicted_atoms",
    "predicted_atom_masses",
    "predicted_support",
    "predicted_isolated_eigenvalues",
    # A user's measure may give the law as the eigenvalues that it expects.
    "predicted_eigenvalues",
)
PAIRED = ("eigenvalues", "equivalent_eigenvalues")
# A negative eigenvalue that lies more than so many of the bulk's widths under it is named, and not drawn.
FAR_BELOW = 2.5
MAX_KNOTS = 100


def _rows(dataset: xr.Dataset, name: str) -> Array:
    """Return the spectrum of each repeat, NaN where it has none."""
    return np.atleast_2d(variable_of(dataset, name).transpose(..., "eigen_index").values)


def _below(descending: Array) -> int:
    """Count the negative eigenvalues that stand apart under the bulk."""
    return min(isolated_count(-descending[::-1]), int((descending < 0).sum()))


def _law_of(point: xr.Dataset) -> tuple[Array, Array, Array]:
    """Return the abscissa, the density and the isolated values of predicted eigenvalues."""
    rows = np.atleast_2d(point[LAW[-1]].values)
    rows = rows[~np.isnan(rows[:, 0])]
    values = np.sort(rows[:, ~np.isnan(rows).any(axis=0)]).mean(axis=0)[::-1] if len(rows) else np.zeros(0)
    inside = slice(isolated_count(values), len(values) - _below(values))
    bulk = values[inside][::-1]
    ranks = np.unique(np.linspace(0, len(bulk) - 1, min(len(bulk), MAX_KNOTS)).round().astype(int))
    widths, middles = np.diff(bulk[ranks]), (bulk[ranks][1:] + bulk[ranks][:-1]) / 2
    apart = widths > 0
    return middles[apart], np.diff(ranks)[apart] / len(values) / widths[apart], np.delete(values, inside)


class Spectrum:
    """What is measured and what is predicted at one point."""

    def __init__(self, point: xr.Dataset) -> None:
        rows = _rows(point, "eigenvalues") if "eigenvalues" in point else np.zeros((0, 1))
        rows = rows[~np.isnan(rows[:, 0])]
        if one_draw(point) and np.allclose(rows, rows[:1], rtol=SAME, atol=0, equal_nan=True):
            rows = rows[:1]
        self.rows = rows[:, ~np.isnan(rows).any(axis=0)]
        self.means = self.rows.mean(axis=0) if len(rows) else np.zeros(0)
        law = [point[name].values if name in point else np.zeros(0) for name in LAW[:-1]]
        self.abscissa, self.density, self.atoms, self.masses, support, self.spikes = (
            values[~np.isnan(values)] for values in law
        )
        edge = np.concatenate([support, self.atoms]).max(initial=-np.inf)
        if LAW[-1] in point and "eigen_index" in point[LAW[-1]].dims and edge == -np.inf:
            self.abscissa, self.density, self.spikes = _law_of(point)
            edge = self.abscissa.max(initial=-np.inf)
        self.isolated = max(isolated_count(self.means), int((self.spikes > edge).sum()))
        self.below = self.means[len(self.means) - _below(self.means) :]
        rest = self.means[self.isolated : len(self.means) - len(self.below)]
        self.far = self.below[self.below < rest[-1] - FAR_BELOW * np.ptp(rest)] if rest.size else self.below[:0]

    def bulk(self) -> Array:
        """Return the bulk's eigenvalues that are not zero, or without a measurement the quantiles of the law."""
        if len(self.rows):
            values = self.rows[:, self.isolated : len(self.means) - len(self.far)]
            return values[values != 0]
        mass = np.cumsum(self.density * np.gradient(self.abscissa)) if self.abscissa.size else np.zeros(0)
        places = np.interp(np.linspace(0, mass[-1], 200), mass, self.abscissa) if mass.size else mass
        return np.concatenate([places, self.atoms[self.atoms != 0]])

    def marks(self) -> Array:
        return np.concatenate([self.means[: self.isolated], self.spikes, self.abscissa[-1:]])

    def heights(self, edges: Array) -> Array:
        """Return the measured density in each bin, or else the law's at its centre."""
        if len(self.rows):
            # Zeros count towards the total and fall in no bin, as the law's atom is no part of its density.
            return np.histogram(self.rows[self.rows != 0], edges)[0] / self.rows.size / np.diff(edges)
        centres = (edges[1:] + edges[:-1]) / 2
        return np.interp(centres, self.abscissa, self.density, 0, 0) if self.abscissa.size else 0 * centres

    def apart(self, end: float) -> Array:
        """Return the mean of each eigenvalue that is isolated, or beyond the last bin."""
        above = self.means[: max(self.isolated, int((self.means > end).sum()))]
        return np.append(above, self.below[: len(self.below) - len(self.far)])

    def point_masses(self) -> list[str]:
        """Describe the mass that a density cannot show. The one zero that centring makes is not worth a line."""
        zeros = self.rows == 0
        lines = [f"{zeros.mean():.1%} are 0"] if zeros.sum() > len(zeros) else []
        lines += [f"isolated at {', '.join(f'{value:.3g}' for value in self.far)}"] if self.far.size else []
        return lines + [f"law: {mass:.1%} at {atom:.3g}" for atom, mass in zip(self.atoms, self.masses, strict=True)]

    @property
    def empty(self) -> bool:
        return not (len(self.rows) or self.abscissa.size or self.atoms.size)


def layout(spectra: Sequence[Spectrum], bins: Bins | None = None, *, log: bool = False) -> tuple[BulkAxis, Array]:
    """Return an axis for these spectra, and the edges of their bins."""
    bulk, marks = np.concatenate([one.bulk() for one in spectra]), np.concatenate([one.marks() for one in spectra])
    if bins is None:
        bins = int(np.clip(1.5 * np.sqrt(bulk.size / len(spectra)), 12, 60))
    span = BulkAxis.of(bulk, marks)
    if not log:
        return span, edges_of(bins, span.low, span.cut if span.compressed else span.top)
    if not (bulk > 0).any():
        raise InputError("a logarithmic axis needs positive eigenvalues, and this bulk has none")
    return span, edges_of(bins, bulk[bulk > 0].min(), bulk.max(), log=True)


def is_steep(heights: Array) -> bool:
    """Say whether a linear axis would flatten most of a density."""
    heights = heights[heights > 0]
    return bool(heights.size and heights.max() > 20 * np.median(heights))


def _mark(ax: Axes, places: Array, height: float, label: str, **style: Any) -> None:
    if places.size:
        heights = np.full(len(places), height)
        ax.plot(places, heights, linestyle="", markersize=5, transform=ax.get_xaxis_transform(), **style)
        style["color"] = "k"
        ax.plot([], [], linestyle="", markersize=5, label=label, **style)


def _law(ax: Axes, spectrum: Spectrum, colour: Any, height: float) -> None:
    if spectrum.abscissa.size:
        ax.plot(spectrum.abscissa, spectrum.density, color=colour, linewidth=1.2)
        ax.plot([], [], color="k", linewidth=1.2, label="limiting law")
    for atom in spectrum.atoms[spectrum.atoms != 0]:
        ax.axvline(atom, ymax=0.85, color=colour, linestyle=":", linewidth=1.2)
        ax.plot([], [], color="k", linestyle=":", linewidth=1.2, label="atom of the law")
    _mark(ax, spectrum.spikes, height, "isolated, predicted", marker="v", color=colour, markerfacecolor="none")


def _annotate(ax: Axes, masses: list[list[str]], colours: list[Any]) -> None:
    """Write each spectrum's lines in its colour, or once in black if all have the same."""
    if masses.count(masses[0]) == len(masses):
        masses, colours = masses[:1], ["k"]
    texts = [(text, colour) for own, colour in zip(masses, colours, strict=True) for text in own]
    for row, (text, colour) in enumerate(texts):
        place = ((1, 1), (-4, -4 - 9 * row), "axes fraction", "offset points")
        ax.annotate(text, *place, ha="right", va="top", color=colour, fontsize="small")


def _ordinate(ax: Axes, heights: Array, scale: str | None) -> None:
    heights = heights[heights > 0] if (heights > 0).any() else np.ones(1)
    if scale == "log" or (scale is None and is_steep(heights)):
        log_ordinate(ax, heights.min(), 100 * heights.max())
        ax.set_ylim(max(heights.min() / 1.5, 0 if scale else heights.max() / 1e5), 3 * heights.max())
    else:
        ax.set_ylim(0, 1.3 * heights.max())


def _abscissa(ax: Axes, span: BulkAxis, edges: Array, scale: str | None, *, given: bool) -> None:
    """Set the horizontal axis. Edges that the user has `given` are the range that they want to see."""
    if scale == "log":
        ax.set_xscale("log")
        ax.set_xlim(edges[0] / 1.2, 1.2 * (edges[-1] if given else span.top))
    elif given:
        ax.set_xlim(edges[0], edges[-1])
    elif scale == "linear":
        BulkAxis(span.low, span.top, span.top).apply(ax)
    else:
        span.apply(ax)


def draw_spectrum(
    ax: Axes,
    dataset: xr.Dataset,
    hue: str | None,
    bins: Bins | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
) -> list[str]:
    names = [name for name in ("eigenvalues", *LAW) if name in dataset]
    if not names:
        raise unknown("variable", "eigenvalues", map(str, dataset.data_vars))
    check_scales(xscale, yscale)
    dataset = only_shown(dataset, axes_of(dataset[names]), [] if hue is None else [dimension_of(dataset[names], hue)])
    lines = [(Spectrum(point), label, colour) for point, label, colour in series(dataset[names].compute(), hue)]
    spectra = [spectrum for spectrum, _, _ in lines]
    if all(one.empty for one in spectra):
        raise InputError("no trial here has a spectrum, and none is predicted")
    span, edges = layout(spectra, bins, log=xscale == "log")
    given, step = not isinstance(bins, int | np.integer | None), min(0.16, 0.6 / len(lines))
    for index, (spectrum, label, colour) in enumerate(lines):
        if len(spectrum.rows):
            ax.stairs(spectrum.heights(edges), edges, fill=True, color=colour, alpha=0.45, label=label)
            apart = spectrum.apart(np.inf if given else edges[-1])
            _mark(ax, apart, 0.04 + step * index, "isolated, mean over repeats", marker="^", color=colour)
        _law(ax, spectrum, colour if hue else "k", 0.11 + step * index)
    _annotate(ax, [one.point_masses() for one in spectra], [colour for _, _, colour in lines])
    said = ["Histograms pool the repeats, and leave out zeros."] if any(len(one.rows) for one in spectra) else []
    _abscissa(ax, span, edges, xscale, given=given)
    _ordinate(ax, np.concatenate([one.heights(edges) for one in spectra]), yscale)
    ax.set(xlabel="eigenvalue", ylabel="density")
    return said + caveats(dataset)


def paired_means(point: xr.Dataset) -> Array:
    """Return the mean spectra of the kernel and of its equivalent over the repeats that have both, if any does."""
    both = np.array([_rows(point, name) for name in PAIRED])
    both = both[:, ~np.isnan(both[:, :, 0]).any(axis=0)]
    if not both.size:
        return np.zeros((2, 0))
    means = both.mean(axis=1)
    # Zeros, to rounding, have no place on a logarithmic axis.
    return np.where(means > 1e-10 * np.nanmax(means), means, np.nan)


def draw_equivalent(ax: Axes, dataset: xr.Dataset) -> list[str]:
    """Draw each eigenvalue of the centred kernel and of its equivalent, by rank."""
    means = paired_means(only_shown(dataset, axes_of(variable_of(dataset, "eigenvalues")), ()))
    if not means.size:
        raise InputError("no trial here has both a spectrum and an equivalent")
    ranks = np.arange(1, means.shape[1] + 1)
    ax.plot(ranks, means[0], marker="o", markersize=3.5, markevery=slice(8), linewidth=1.5, label="kernel")
    ax.plot(ranks, means[1], marker="x", markersize=5, markevery=slice(8), color="k", label="equivalent", **PREDICTED)
    ax.set(xscale="log", xlabel="rank", ylabel="eigenvalue")
    log_ticks(ax.xaxis, np.log10(len(ranks)))
    if np.nanmax(means) > 10 * np.nanmin(means):
        log_ordinate(ax, np.nanmin(means), np.nanmax(means))
    return ["Positive eigenvalues, as means over the repeats that have both spectra."]
