"""The kernel of any activation, block by block: each entry takes the cheapest route that is accurate for it."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from rmtsweep.core.arrays import Array
from rmtsweep.models.numerical.function import CheckedFunction
from rmtsweep.models.numerical.panels import DEGREE, band_position, panel_edges
from rmtsweep.models.numerical.rules import REACH, composite_rule, gauss_legendre, normal_density
from rmtsweep.models.numerical.series import Series

_LENGTHS = (32, 96, 256, 1024)
# A term costs several times more for a picked pair than in a whole block.
_PICKED_SHARE = 1 / 6
# A cosine within rounding of ±1.
_PARALLEL = 1 - 8 * np.finfo(float).eps
# Room for a Gram matrix that is itself a computed kernel.
_LARGEST_COSINE = 1 + 1e-6
_OUTER_EDGES = np.linspace(-REACH, REACH, 9)
_WINDOW = 8.0
_INNER_EDGES = np.linspace(-_WINDOW, _WINDOW, 4)
# Exact for the polynomial of one panel.
_HERMITE_NODES, _HERMITE_WEIGHTS = hermegauss(DEGREE // 2 + 1)
_MOST_INTERVALS = 2**15


def pair_expectation(function: CheckedFunction, first: float, second: float, cosine: float) -> float:
    """Return E σ(first·ξ)σ(second·(cosine·ξ + sine·ε)) for independent standard ξ and ε, with |cosine| near 1."""
    first_edges, second_edges = (
        panel_edges(function, band) for band in band_position(np.array([first, second]))[0].tolist()
    )
    sine = np.sqrt((1 - cosine) * (1 + cosine))
    bends = second_edges / (second * cosine)
    if sine:
        # Averaging over ε spreads each edge over a few sines. On a lattice, edges that are close share their cells.
        cell = 6 * sine
        bends = cell * np.add.outer(np.floor(bends / cell), np.arange(-1, 3)).ravel()
    x, weights = composite_rule(np.concatenate([_OUTER_EDGES, first_edges / first, bends]).clip(-REACH, REACH))
    centres = second * cosine * x
    inner = _smoothed(function, second_edges, centres, second * sine) if sine else function(centres)
    return float((weights * normal_density(x) * function(first * x)) @ inner)


def _smoothed(function: CheckedFunction, edges: Array, centres: Array, spread: float) -> Array:
    """Return E σ(centre + spread·ε) at each centre."""
    start = np.searchsorted(edges, centres - _WINDOW * spread)
    counts = np.searchsorted(edges, centres + _WINDOW * spread) - start
    result = function(centres[:, None] + spread * _HERMITE_NODES) @ _HERMITE_WEIGHTS / np.sqrt(2 * np.pi)
    crossing = np.flatnonzero(counts)
    widest = counts.max()
    step = max(1, _MOST_INTERVALS // (widest + len(_INNER_EDGES)))
    for offset in range(0, len(crossing), step):
        chosen = crossing[offset : offset + step]
        nearby = edges.take(start[chosen, None] + np.arange(widest), mode="clip")
        cuts = np.empty((len(chosen), widest + len(_INNER_EDGES)))
        cuts[:, :widest] = ((nearby - centres[chosen, None]) / spread).clip(-_WINDOW, _WINDOW)
        cuts[:, widest:] = _INNER_EDGES
        cuts.sort(axis=1)
        owner, place = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
        noise, weights = gauss_legendre(cuts[owner, place], cuts[owner, place + 1])
        values = function(centres[chosen[owner], None] + spread * noise)
        result[chosen] = np.bincount(owner, np.einsum("ij,ij,ij->i", values, weights, normal_density(noise)))
    return result


class NumericalKernel:
    """The kernel K_ij = E σ(wᵀx_i)σ(wᵀx_j) of any activation, for w ~ N(0, I).

    Each entry is within 1e-7·√(K_ii K_jj), or else a ValueError is raised. Threads may share one kernel.

    Parameters
    ----------
    function : callable
        The activation σ, vectorised.
    squared_norms : ndarray of shape (n,) or (draws, n)
        The diagonal of the Gram matrix, or of each in a stack. All other arrays then have that first axis too.

    Examples
    --------
    >>> kernel = NumericalKernel(np.abs, np.ones(2))
    >>> kernel.block(np.eye(2), slice(0, 2), slice(0, 2)).round(3)
    array([[1.   , 0.637],
           [0.637, 1.   ]])
    """

    def __init__(self, function: Callable[[Array], Array], squared_norms: Array) -> None:
        squared_norms = np.asarray(squared_norms, dtype=float)
        if squared_norms.ndim not in (1, 2):
            raise ValueError(f"squared_norms must have shape (n,) or (draws, n), got {squared_norms.shape}")
        valid = (squared_norms >= 0) & (squared_norms < np.inf)
        if not valid.all():
            raise ValueError(f"squared norms must be finite and not negative, got {squared_norms[~valid][0]}")
        self._function = CheckedFunction(function)
        self._shape, self._norms = squared_norms.shape, np.sqrt(squared_norms).ravel()
        self._samples = np.atleast_2d(np.arange(len(self._norms)).reshape(self._shape))
        self._inverse_norms = 1 / np.where(self._norms > 0, self._norms, np.inf)
        self._built: dict[int, Series] = {}
        self._lock = threading.Lock()
        self._diagonal = self._series(_LENGTHS[0]).energy

    def diagonal(self) -> Array:
        """Return the kernel's diagonal.

        Returns
        -------
        ndarray of shape (n,)
            E σ(wᵀx_i)² for each sample.

        Examples
        --------
        >>> NumericalKernel(np.abs, [1, 4]).diagonal().round(6)
        array([1., 4.])
        """
        return self._diagonal.reshape(self._shape).copy()

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        """Compute a block of the kernel.

        Parameters
        ----------
        gram : ndarray
            The same block of the Gram matrix.
        rows, columns : slice
            The samples of the block.

        Returns
        -------
        ndarray
            K[rows, columns], as a new array.

        Examples
        --------
        >>> NumericalKernel(np.abs, [1, 1]).block(np.zeros((1, 1)), slice(0, 1), slice(1, 2)).round(3)
        array([[0.637]])
        """
        left, right = self._samples[:, rows], self._samples[:, columns]
        if gram.shape != (shape := (*self._shape[:-1], left.shape[1], right.shape[1])):
            raise ValueError(f"the slices select a block of shape {shape}, but gram has {gram.shape}")
        cosines = np.einsum("di,dj->dij", self._inverse_norms[left], self._inverse_norms[right])
        cosines *= gram
        places = np.full(self._shape[-1], -1)
        places[columns] = np.arange(right.shape[1])
        own_rows = np.flatnonzero(places[rows] >= 0)
        own = slice(None), own_rows, places[rows][own_rows]
        cosines[own] = 0
        largest = np.maximum(cosines.max(axis=(1, 2), initial=0), -cosines.min(axis=(1, 2), initial=0))
        if not largest.max() <= _LARGEST_COSINE:
            raise ValueError(f"gram does not fit the squared norms: it implies a cosine of size {largest.max():.9g}")
        shortest, alike = self._series(_LENGTHS[0]), dict[tuple[int, ...], list[int]]()
        # Draws that need the same terms are summed together. Each result takes the place of its cosines.
        for draw, is_short in enumerate((largest < _PARALLEL) & shortest.covers(largest)):
            if is_short:
                alike.setdefault(shortest.orders(draw, largest[draw]), []).append(draw)
            else:
                cosines[draw] = self._wide_block(draw, left[draw], right[draw], cosines[draw].clip(-1, 1))
        for orders, draws in alike.items():
            chosen = slice(None) if len(draws) == len(left) else draws
            cosines[chosen] = shortest.total(left[chosen, :, None], right[chosen, None], cosines[chosen], orders)
        cosines[own] = self._diagonal[left[:, own_rows]]
        return cosines.reshape(shape)

    def _series(self, terms: int) -> Series:
        with self._lock:
            if terms not in self._built:
                self._built[terms] = Series(self._function, self._norms[self._samples], terms)
            return self._built[terms]

    def _wide_block(self, draw: int, left: Array, right: Array, cosines: Array) -> Array:
        """Compute a block with large cosines by one series for most of it, and then the entries that it misses."""
        magnitudes = np.abs(cosines)
        parallel = magnitudes >= _PARALLEL
        magnitudes[parallel] = 0
        for terms in _LENGTHS:
            series = self._series(terms)
            missed = series.misses(left[:, None], right, magnitudes)
            if missed.mean() <= _PICKED_SHARE:
                break
        orders = series.orders(draw, magnitudes.max(where=~missed, initial=0))
        result = series.total(left[:, None], right, cosines, orders)
        i, j = np.nonzero(missed)
        for longer in _LENGTHS[_LENGTHS.index(terms) + 1 :]:
            if not len(i):
                break
            series = self._series(longer)
            still = series.misses(left[i], right[j], magnitudes[i, j])
            met = i[~still], j[~still]
            if not still.all():
                orders = series.orders(draw, magnitudes[met].max())
                result[met] = series.total(left[met[0]], right[met[1]], cosines[met], orders)
            i, j = i[still], j[still]
        result[i, j] = self._integrate(left[i], right[j], cosines[i, j])
        i, j = np.nonzero(parallel)
        result[i, j] = self._parallel(left[i], right[j], np.sign(cosines[i, j]))
        return result

    def _parallel(self, left: Array, right: Array, signs: Array) -> Array:
        """Compute the entries of parallel samples, which stay exactly parallel where their features are.

        A jump turns an error e in such a cosine into √e, so in a deep network any error would grow with each layer.
        """
        values = self._integrate(left, right, signs)
        bound = np.sqrt(self._diagonal[left]) * np.sqrt(self._diagonal[right])
        bound = np.where(self._diagonal[left] == self._diagonal[right], self._diagonal[left], bound)
        return np.where(np.abs(values) > (1 - 1e-9) * bound, np.sign(values) * bound, values)

    def _integrate(self, left: Array, right: Array, cosines: Array) -> Array:
        """Compute entries by quadrature, once for each distinct pair. Ordering the norms makes K exactly symmetric."""
        if not len(cosines):
            return cosines
        norms = np.sort([self._norms[left], self._norms[right]], axis=0)
        distinct, inverse = np.unique(np.column_stack([*norms, cosines]), axis=0, return_inverse=True)
        return np.array([pair_expectation(self._function, *pair) for pair in distinct])[inverse]
