"""The Hermite coefficients a_k(s) = E σ(sξ)h_k(ξ), with ξ ~ N(0, 1) and h_k orthonormal, for any norms s."""

from functools import lru_cache

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.models.numerical import rules
from rmtsweep.models.numerical.function import CheckedFunction
from rmtsweep.models.numerical.panels import band_limits, band_norms, band_position, panel_edges

# What the quadrature can tell from zero, as a share of √(E σ²).
RESOLUTION = 1e-12
_INTERPOLATION_TOLERANCE = 1e-10
_DEGREES = (16, 32, 64, 128, 256)


def half_line_rule(function: CheckedFunction, band: int, terms: int) -> tuple[Array, Array, Array, Array]:
    """Return nodes t > 0, their weights, and σ's even and odd parts there.

    The rule resolves σ(±t) times `terms` Hermite functions. Folding the line halves the work, and makes what vanishes
    by symmetry vanish exactly.
    """
    smallest, largest = band_limits(band)
    # h_k oscillates with frequency √k.
    spacing = smallest * min(1.0, 12 / np.sqrt(terms))
    grid = np.linspace(0, rules.REACH * largest, int(rules.REACH * largest / spacing) + 2)
    nodes, weights = rules.composite_rule(np.concatenate([grid, np.abs(panel_edges(function, band))]))
    right, left = function(nodes), function(-nodes)
    integrand = (right**2 + left**2) * rules.normal_density(nodes / largest)
    # The absolute floor admits a bounded function that is zero until far out, such as a threshold on a tiny sample.
    if integrand[-1] > 1e-16 * (integrand @ weights) / largest + 1e-30:
        raise ValueError(
            f"the activation grows too fast for norms near {largest:.3g}: "
            f"E σ² has not converged {rules.REACH:g} standard deviations out"
        )
    return nodes, 2 * weights, (right + left) / 2, (right - left) / 2


def expansion(function: CheckedFunction, norms: Array, terms: int) -> tuple[Array, Array]:
    """Return E σ(sξ)², of shape (n,), and the shares a_k(s)/√(E σ(sξ)²), of shape (terms, n). Norms may be zero."""
    energy, shares = np.zeros(len(norms)), np.zeros((terms, len(norms)))
    positive = np.flatnonzero(norms)
    if len(positive) < len(norms):
        at_zero = function(np.zeros(1))[0]
        energy[:], shares[0] = at_zero**2, np.sign(at_zero)
    bands, positions = band_position(norms[positive])
    for band in set(bands.tolist()):
        inside = bands == band
        samples = positive[inside]
        interpolant = _interpolant(function, band, terms)
        if interpolant is None:
            energy[samples], shares[:, samples] = 0, 0
            continue
        # One product for each sample, so that its bits do not depend on the others.
        powers = np.ascontiguousarray(np.polynomial.chebyshev.chebvander(positions[inside], interpolant.shape[1] - 1))
        values = (interpolant @ powers[..., None])[..., 0].T
        energy[samples], shares[:, samples] = np.exp(values[0]), values[1:]
    return energy, shares


@lru_cache(maxsize=256)
def _interpolant(function: CheckedFunction, band: int, terms: int) -> Array | None:
    """Return Chebyshev series across a band of log E σ² (row 0) and of each share, or None if σ is zero throughout.

    Both are analytic in the norm, however rough σ is, and they keep their relative accuracy where E σ² falls steeply.
    """
    nodes, weights, even, odd = half_line_rule(function, band, terms)
    if not (even.any() or odd.any()):
        return None

    def integrate(positions: Array) -> Array:
        norms = band_norms(band, positions)[:, None]
        x = nodes / norms
        previous, current = np.zeros_like(x), rules.normal_density(x) * weights / norms
        energy = current @ (even**2 + odd**2)
        if energy.min() < 1e-290:
            raise ValueError(f"the activation is too small to square at norms near {norms.min():.3g}")
        rows = [np.log(energy)]
        for k in range(terms):
            rows.append(current @ (odd if k % 2 else even) / np.sqrt(energy))
            previous *= -np.sqrt(k)
            previous += x * current
            previous /= np.sqrt(k + 1)
            previous, current = current, previous
        return np.array(rows)

    values = integrate(rules.chebyshev_points(_DEGREES[0] // 2))
    for degree in _DEGREES:
        # Each set of points holds the one before it.
        added = integrate(rules.chebyshev_points(degree)[1::2])
        values = np.insert(values, np.arange(1, values.shape[1]), added, axis=1)
        series = values @ rules.chebyshev_transform(degree)
        if np.linalg.norm(series[:, -3:]) <= _INTERPOLATION_TOLERANCE:
            # Terms that are only rounding become zeros, which the sum skips.
            series[np.abs(values).max(axis=1) < RESOLUTION] = 0
            return series[:, : 1 + np.flatnonzero(np.abs(series).max(axis=0) > 1e-15).max(initial=0)].copy()
    raise ValueError(f"the activation's Hermite coefficients vary too fast near the norm {band_limits(band)[1]:.3g}")
