"""Symmetric scaling by powers of two. csrc/numeric/skew_balance.h explains the method."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats

# As in that header.
_SMALL, _WIDE = 3, 8
_MOST_FITS = 32
_MOST_LIFTS = 4
_LARGE = 1
_NONE = 2 * floats.EXPONENT_FLOOR


def of_entries(scales: Array) -> Array:
    return scales[..., :, None] + scales[..., None, :]


def scales(exponents: Array) -> Array:
    """The exponent to take out of each row and its column, given those of a skew matrix."""
    first = _from_start(exponents, jnp.zeros_like(exponents[..., 0]))
    is_sparse = (exponents - of_entries(first) >= -_SMALL).astype(np.float32).mean((-2, -1)) < 0.5
    is_hard = is_sparse & (jnp.ptp(first, -1) > _WIDE)

    def better() -> Array:
        second = _from_start(exponents, _fit(exponents))
        is_tighter = (second - first).sum(-1, np.int32) <= 0
        return jnp.where((is_hard & is_tighter)[..., None], second, first)

    return lax.cond(is_hard.any(), better, lambda: first)


def _fit(exponents: Array) -> Array:
    is_entry = exponents > _NONE
    counts = jnp.maximum(is_entry.sum(-1, np.float32), 1)

    def step(_: Array, found: Array) -> Array:
        total = jnp.where(is_entry, exponents - of_entries(found), 0).sum(-1, np.float32)
        return found + jnp.round(0.75 * total / counts).astype(np.int32)

    return lax.fori_loop(0, _MOST_FITS, step, jnp.zeros_like(exponents[..., 0]))


def _from_start(exponents: Array, found: Array) -> Array:
    for halvings in (0, 1):
        largest = (exponents - of_entries(found)).max(-1)
        found += jnp.where(largest > _NONE, largest >> halvings, 0)
    return lax.fori_loop(0, _MOST_LIFTS, lambda _, found: _lift_leaves(exponents, found), found)


def _lift_leaves(exponents: Array, found: Array) -> Array:
    n, scaled = jnp.asarray(exponents.shape[-1]).astype(np.int32), exponents - of_entries(found)
    large = (scaled >= -_LARGE).sum(-1, np.int32)
    is_leaf = (large > 0) & (large * n < large.sum(-1, np.int32, keepdims=True))
    top = jnp.where(is_leaf[..., None, :], scaled, floats.EXPONENT_OF_ZERO).max(-1)
    is_hub = ~is_leaf & (top >= -_LARGE)
    bound = jnp.where(is_leaf, -(-top >> 1), jnp.where(is_hub, _NONE, top)).max(-1, keepdims=True)
    moves = is_leaf.astype(np.int32) - is_hub.astype(np.int32)
    is_lifted = (moves.sum(-1, np.int32, keepdims=True) > 0) & (bound > _NONE) & (bound < 0)
    return found + jnp.where(is_lifted, moves * bound, 0)
