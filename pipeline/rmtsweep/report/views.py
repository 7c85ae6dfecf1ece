"""Which part of a grid a figure or a table shows, and the words that name the rest."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rmtsweep.analysis.points import is_numeric, spelled

MAX_LISTED = 6


@dataclass(frozen=True)
class View:
    """`selection` is by position. `present` marks the points of it that have a result."""

    selection: dict[str, Any]
    facets: list[str]
    present: xr.DataArray
    fixed: list[str]
    left_out: list[str]

    def panels(self) -> Iterator[dict[str, int]]:
        """The positions along the facets, within the selection, of each panel that has something to show."""
        others = [dim for dim in self.present.dims if dim not in self.facets]
        filled = self.present.any(others).transpose(*self.facets).values
        for positions in itertools.product(*map(range, filled.shape)):
            if filled[positions]:
                yield dict(zip(self.facets, positions, strict=True))


def held(present: xr.DataArray, name: str) -> list[int]:
    """The positions along an axis at which there is some result."""
    others = tuple(index for index, dim in enumerate(present.dims) if dim != name)
    return np.flatnonzero(present.values.any(axis=others)).tolist()


def varied(present: xr.DataArray) -> list[str]:
    """The axes with results at several values: those of words in their order, then those of numbers, longest first."""
    lengths = {name: len(held(present, name)) for name in map(str, present.dims)}

    def rank(name: str) -> tuple[bool, int]:
        return (True, -lengths[name]) if is_numeric(present, name) else (False, name != "activation")

    return sorted((name for name in lengths if lengths[name] > 1), key=rank)


def _thinned(present: xr.DataArray, name: str, limit: int, default: Any) -> list[int]:
    """Numbers evenly, the top eigenvectors, and words from the first on but with the default among them."""
    positions = held(present, name)
    if is_numeric(present, name) and not name.endswith("_index"):
        return [positions[index] for index in np.unique(np.linspace(0, len(positions) - 1, limit).round().astype(int))]
    values = present[name].values.tolist()
    return sorted(sorted(positions, key=lambda position: values[position] != default)[:limit])


def _typical(present: xr.DataArray, name: str, default: Any) -> int:
    """The position with most results. Among equals it is the middle number, or the default word."""
    counts = present.values.sum(axis=tuple(index for index, dim in enumerate(present.dims) if dim != name))
    best, values = np.flatnonzero(counts == counts.max()).tolist(), present[name].values.tolist()
    if name.endswith("_index"):
        return best[0]
    if is_numeric(present, name):
        return best[len(best) // 2]
    return next((position for position in best if values[position] == default), best[0])


def _listed(words: list[str]) -> str:
    return ", ".join(words) if len(words) <= MAX_LISTED else f"{len(words)} values between {words[0]} and {words[-1]}"


def _facet_limits(present: xr.DataArray, names: list[str], panels: int) -> dict[str, int]:
    limits = {}
    for index, name in enumerate(names):
        length = len(held(present, name))
        if length > panels >= 4 and is_numeric(present, name) and index + 1 < len(names):
            # A long axis leaves room for the next one.
            length = max(panels // min(len(held(present, names[index + 1])), 3), 2)
        if min(length, panels) > 1:
            limits[name] = min(length, panels)
            panels //= limits[name]
    return limits


def choose(
    present: xr.DataArray,
    shown: Mapping[str, int],
    panels: int,
    defaults: Mapping[str, Any],
    idle: Collection[str] = (),
) -> View:
    """The axes within each panel keep at most `shown` values, and others are facets as far as `panels` allows.

    The rest are fixed where there are most results. `idle` axes make no difference, so nothing is lost by fixing them.
    """
    limits = _facet_limits(present, [name for name in varied(present) if name not in {*shown, *idle}], panels)
    whole, selection = present, dict[str, Any]()
    for name in map(str, whole.dims):
        if name not in {*shown, *limits}:
            selection[name] = _typical(present, name, defaults.get(name))
            present = present.isel({name: selection[name]})
    for name, limit in {**limits, **shown}.items():
        selection[name] = _thinned(present, name, limit, defaults.get(name))
        present = present.isel({name: selection[name]})
    fixed, left_out = [], []
    for name in map(str, whole.dims):
        words, kept = spelled(whole, name), np.atleast_1d(selection[name]).tolist()
        if name not in {*shown, *limits} and (len(words) > 1 or not name.endswith("_index")):
            fixed.append(f"{name}={words[kept[0]]}" + (" (makes no difference)" if name in idle else ""))
        if name not in idle and (others := [words[position] for position in held(whole, name) if position not in kept]):
            left_out.append(f"{name} = {_listed(others)}")
    # The longest facet that fits across the page comes last, and so makes the columns.
    facets = sorted(limits, key=lambda name: present.sizes[name] if present.sizes[name] <= 4 else 0)
    return View(selection, facets, present, fixed, left_out)
