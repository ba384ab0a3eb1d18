"""The gradient of `pf` as a function that JAX can differentiate at any rank."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats
from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._ops.pfaffian import balance, entries, expansion, steps
from jax_rocm_ext._ops.pfaffian.steps import Step

# Three pivots are never divided by, which makes as many derivatives of `pf` exact.
_TAIL = 6
# How far the steps before a pivot may have enlarged a direction.
_GROWTH = 1024


def cofactors(a: Array, least: float) -> Array:
    """Complete pivoting leaves the smallest pivots in a tail, whose cofactors are polynomials."""
    n = a.shape[-1]
    if isinstance(n, int):
        return _with_tail(a, least)
    # Pairs of their own, so that the matrix is sure to have a tail and a step before it.
    extra = _TAIL + 2
    index = jnp.arange(n + extra)
    is_pair = (index[:, None] >= n) & (index[:, None] % 2 == 0) & (index == index[:, None] + 1)
    padded = jnp.where(is_pair, 2, jnp.pad(a, [(0, 0)] * (a.ndim - 2) + [(0, extra)] * 2))
    return _with_tail(padded, least)[..., :n, :n]


def _with_tail(a: Array, least: float) -> Array:
    scales = _scales(lax.stop_gradient(a))
    of_entries = balance.of_entries(scales)
    a = floats.scale(expansion.skew_part(a), -of_entries)
    a, left, done = steps.eliminate(a, (a.shape[-1] - _TAIL) // 2, steps.anywhere, _GROWTH * least)

    ranks = jnp.where(left, jnp.cumsum(left, -1, np.int32), 0)
    picks = jnp.stack([ranks == 1 + k for k in range(_TAIL)], -1).astype(a.dtype)
    tail = expansion.skew_part(matmul(picks.mT, matmul(a, picks)))
    of_tail = expansion.cofactors(tail) * done.sign.prod(0)[..., None]
    unit = inner(of_tail, tail)[..., None] / -_TAIL  # minus half of its Pfaffian, by Euler's rule

    def border(state: tuple[Array, Array], step: Step) -> tuple[tuple[Array, Array], None]:
        scale = steps.reciprocal_size(step.pivot)
        return steps.border(*state, step, step.pivot * scale, scale), None

    start = matmul(picks, matmul(of_tail, picks.mT)), unit
    (x, _), _ = lax.scan(border, start, done, reverse=True)
    taken = steps.size_exponent(done.pivot).sum(0, np.int32) + scales.sum(-1, np.int32)[..., None]
    return floats.scale(x, taken[..., None] - of_entries)


def _scales(a: Array) -> Array:
    """Small lines stay small, as far as the range allows, and so come last. Mixed into others, they
    would turn derivatives that are zero by structure into rounding errors divided by their size."""
    kept = jnp.finfo(a.dtype).maxexp // 8
    scales = balance.scales(entries.of_matrices(a, skew_symmetrize=True)[1])
    short = scales.max(-1, keepdims=True) - scales
    return scales + short * kept // jnp.maximum(short.max(-1, keepdims=True), kept)
