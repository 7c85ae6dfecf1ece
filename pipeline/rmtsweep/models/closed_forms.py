"""Closed forms of E σ(wᵀx)σ(wᵀy) for w ~ N(0, I), from g = xᵀy, u = ‖x‖² and v = ‖y‖², which broadcast together.

Sources: Cho and Saul (2009) for step and the rectifiers, Williams (1997) for erf, and Liao and Couillet (2018) for all.
"""

import math

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.device import namespace
from rmtsweep.models.near_zero import NearZero

# Within this of ±1 a cosine is a rounded ±1. The angle magnifies that rounding to 1e-8, which a jump would show.
PARALLEL = 1e-14
# Above this, exp(g) and exp(−u/2) are combined before they overflow or underflow.
LARGE = 300


def _angle(cosine: Array) -> Array:
    xp = namespace(cosine)
    if (parallel := xp.abs(cosine) > 1 - PARALLEL).any():
        cosine = xp.where(parallel, xp.sign(cosine), cosine)
    return xp.asin(cosine)


def _arc(cosine: Array) -> Array:
    xp = namespace(cosine)
    cosine = xp.clip(cosine, -1, 1)
    return xp.sqrt((1 - cosine) * (1 + cosine)) + cosine * xp.asin(cosine)


def _arcsine_term(k: int) -> float:
    return math.comb(2 * k, k) / 4**k / (2 * k + 1)


def _hyperbolic(parity: int) -> NearZero:
    def exact(g: Array) -> Array:
        half = namespace(g).exp(g) / 2
        return half + (-1) ** parity / 4 / half

    return NearZero(exact, lambda k: 1 / math.factorial(2 * k + parity), parity)


ARCSINE = NearZero(_angle, _arcsine_term, parity=1)
# √(1 − c²) + c·arcsin c, whose derivative is the arcsine.
ARC = NearZero(_arc, lambda k: _arcsine_term(k - 1) / (2 * k) if k else 1.0, parity=0)
HYPERBOLIC = COSH, SINH = _hyperbolic(0), _hyperbolic(1)


def _cosine(g: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Return the cosine between the samples, or zero where a sample is zero, and the product of their norms."""
    xp = namespace(g)
    norms = xp.sqrt(u) * xp.sqrt(v)
    return g / (norms if u.all() and v.all() else xp.where(norms == 0, math.inf, norms)), norms


def linear(g: Array, u: Array, v: Array) -> Array:
    return g


def sign(g: Array, u: Array, v: Array) -> Array:
    """Return (2/π)·arcsin(cosine)."""
    kernel = ARCSINE(_cosine(g, u, v)[0])
    kernel *= 2 / math.pi
    return kernel


def step(g: Array, u: Array, v: Array) -> Array:
    """Return 1/4 + arcsin(cosine)/2π, and 0 for a zero sample."""
    kernel = ARCSINE(_cosine(g, u, v)[0])
    kernel *= 1 / (2 * math.pi)
    kernel += 0.25
    return kernel if u.all() and v.all() else kernel * (u > 0) * (v > 0)


def rectifier(g: Array, u: Array, v: Array, slope_pos: float, slope_neg: float) -> Array:
    """Return a²g + b²(2/π)‖x‖‖y‖(√(1 − c²) + c·arcsin c) for σ = a·t + b·|t|, with c the cosine."""
    odd, even = (slope_pos + slope_neg) / 2, (slope_pos - slope_neg) / 2
    cosine, norms = _cosine(g, u, v)
    kernel = ARC(cosine)
    kernel *= 2 / math.pi * even**2
    if odd:
        cosine *= odd**2
        kernel += cosine
    kernel *= norms
    return kernel


def quadratic(g: Array, u: Array, v: Array, c2: float, c1: float, c0: float) -> Array:
    """Return c₂²(2g² + uv) + c₁²g + c₂c₀(u + v) + c₀²."""
    return (2 * c2**2 * g + c1**2) * g + (c2 * u + c0) * (c2 * v + c0)


def _damped(g: Array, u: Array, v: Array, parity: int) -> Array:
    """Return exp(−(u + v)/2) times cosh g, or times sinh g for `parity` 1."""
    xp = namespace(g)
    if max(xp.max(u), xp.max(v)) <= LARGE:
        kernel = HYPERBOLIC[parity](g)
        kernel *= xp.exp(-u / 2)
        kernel *= xp.exp(-v / 2)
        return kernel
    if g.ndim == 3:
        # Each draw of a stack takes its own way, so that its bits do not depend on the others.
        return xp.stack([_damped(*draw, parity) for draw in zip(g, u, v, strict=True)])
    size = xp.abs(g)
    leading, rest = xp.exp(xp.clip(size - (u + v) / 2, None, 0)) / 2, xp.expm1(-2 * size)
    return xp.copysign(leading * rest, g) if parity else leading * (2 + rest)


def cos(g: Array, u: Array, v: Array) -> Array:
    """Return exp(−(u + v)/2)·cosh g."""
    return _damped(g, u, v, 0)


def sin(g: Array, u: Array, v: Array) -> Array:
    """Return exp(−(u + v)/2)·sinh g."""
    return _damped(g, u, v, 1)


def erf(g: Array, u: Array, v: Array) -> Array:
    """Return (2/π)·arcsin(2g/√((1 + 2u)(1 + 2v)))."""
    xp = namespace(g)
    return 2 / math.pi * xp.asin(xp.clip(g / xp.sqrt(0.5 + u) / xp.sqrt(0.5 + v), -1, 1))


def gauss(g: Array, u: Array, v: Array) -> Array:
    """Return 1/√((1 + u)(1 + v) − g²)."""
    xp = namespace(g)
    kernel = u * v
    kernel -= g * g
    xp.clip(kernel, 0, None, out=kernel)
    kernel += 1 + u
    kernel += v
    return xp.reciprocal(xp.sqrt(kernel, out=kernel), out=kernel)
