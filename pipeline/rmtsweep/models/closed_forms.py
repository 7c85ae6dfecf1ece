"""Closed forms of E σ(wᵀx)σ(wᵀy) for w ~ N(0, I), from g = xᵀy, u = ‖x‖² and v = ‖y‖², which broadcast together.

Sources: Cho and Saul (2009) for step and the rectifiers, Williams (1997) for erf, and Liao and Couillet (2018) for all.
"""

import math

from rmtsweep.core.arrays import Array
from rmtsweep.linalg.device import namespace

# Within this of ±1 a cosine is a rounded ±1. The angle magnifies that rounding to 1e-8, which a jump would show.
PARALLEL = 1e-14
# Above this, exp(g) and exp(−u/2) are combined before they overflow or underflow.
LARGE = 300


def _inverse_norm(squared: Array) -> Array:
    xp = namespace(squared)
    return 1 / xp.sqrt(xp.where(squared > 0, squared, math.inf))


def _cosine(g: Array, u: Array, v: Array) -> Array:
    """Return the cosine between the samples, or zero where a sample is zero."""
    xp = namespace(g)
    cosine = g * (_inverse_norm(u) * _inverse_norm(v))
    if (parallel := xp.abs(cosine) > 1 - PARALLEL).any():
        cosine[parallel] = xp.sign(cosine[parallel])
    return cosine


def linear(g: Array, u: Array, v: Array) -> Array:
    return g


def sign(g: Array, u: Array, v: Array) -> Array:
    """Return (2/π)·arcsin(cosine)."""
    xp = namespace(g)
    return 2 / math.pi * xp.asin(_cosine(g, u, v))


def step(g: Array, u: Array, v: Array) -> Array:
    """Return 1/4 + arcsin(cosine)/2π, and 0 for a zero sample."""
    xp = namespace(g)
    kernel = 0.25 + xp.asin(_cosine(g, u, v)) * (1 / (2 * math.pi))
    return kernel if xp.all(u > 0) and xp.all(v > 0) else kernel * (u > 0) * (v > 0)


def rectifier(g: Array, u: Array, v: Array, slope_pos: float, slope_neg: float) -> Array:
    """Return a²g + b²(2/π)‖x‖‖y‖(√(1 − c²) + c·arcsin c) for σ = a·t + b·|t|, with c the cosine."""
    xp = namespace(g)
    odd, even = (slope_pos + slope_neg) / 2, (slope_pos - slope_neg) / 2
    cosine = _cosine(g, u, v)
    kernel = cosine * xp.asin(cosine)
    kernel += xp.sqrt(1 - cosine * cosine)
    kernel *= 2 / math.pi * even**2 * xp.sqrt(u)
    kernel *= xp.sqrt(v)
    if odd:
        kernel += odd**2 * g
    return kernel


def quadratic(g: Array, u: Array, v: Array, c2: float, c1: float, c0: float) -> Array:
    """Return c₂²(2g² + uv) + c₁²g + c₂c₀(u + v) + c₀²."""
    return (2 * c2**2 * g + c1**2) * g + (c2 * u + c0) * (c2 * v + c0)


def _damped(g: Array, u: Array, v: Array, parity: int) -> Array:
    """Return exp(−(u + v)/2)·(exp(g) + parity·exp(−g))/2."""
    xp = namespace(g)
    is_large, is_small = max(xp.max(u), xp.max(v)) > LARGE, parity < 0 and min(xp.min(u), xp.min(v)) < 0.01
    if (is_large or is_small) and g.ndim == 3:
        # Each draw of a stack takes its own way, so that its bits do not depend on the others.
        return xp.stack([_damped(*draw, parity) for draw in zip(g, u, v, strict=True)])
    if is_large:
        size = xp.abs(g)
        leading, rest = xp.exp(xp.clip(size - (u + v) / 2, None, 0)) / 2, xp.expm1(-2 * size)
        return leading * (2 + rest) if parity > 0 else xp.copysign(leading * rest, g)
    if is_small:
        # The difference of exponentials would cancel.
        return xp.sinh(g) * xp.exp(-u / 2) * xp.exp(-v / 2)
    kernel = xp.exp(g)
    kernel += parity / kernel
    kernel *= xp.exp(-u / 2) / 2
    kernel *= xp.exp(-v / 2)
    return kernel


def cos(g: Array, u: Array, v: Array) -> Array:
    """Return exp(−(u + v)/2)·cosh g."""
    return _damped(g, u, v, 1)


def sin(g: Array, u: Array, v: Array) -> Array:
    """Return exp(−(u + v)/2)·sinh g."""
    return _damped(g, u, v, -1)


def erf(g: Array, u: Array, v: Array) -> Array:
    """Return (2/π)·arcsin(2g/√((1 + 2u)(1 + 2v)))."""
    xp = namespace(g)
    return 2 / math.pi * xp.asin(xp.clip(g / xp.sqrt(0.5 + u) / xp.sqrt(0.5 + v), -1, 1))


def gauss(g: Array, u: Array, v: Array) -> Array:
    """Return 1/√((1 + u)(1 + v) − g²)."""
    xp = namespace(g)
    return 1 / xp.sqrt(xp.clip(u * v - g * g, 0, None) + (1 + u) + v)
