"""Symmetric scaling by powers of two. csrc/numeric/skew_balance.h explains the method."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats

# As in that header.
_MOST_LIFTS = 3
_LARGE = 2
_NONE = floats.EXPONENT_OF_ZERO // 4


def of_entries(scales: Array) -> Array:
    return scales[..., :, None] + scales[..., None, :]


def scales(exponents: Array) -> Array:
    """The exponent to take out of each row and its column, given those of a skew matrix."""

    def one_round(index: Array, found: Array) -> Array:
        lifted, has_hubs = _lift_leaves(exponents, found)
        is_first = index == 0
        evened = _even_out(exponents, jnp.where(is_first, found, lifted))
        return jnp.where(has_hubs | is_first, evened, found)

    return lax.fori_loop(0, 1 + _MOST_LIFTS, one_round, jnp.zeros_like(exponents[..., 0]))


def _even_out(exponents: Array, found: Array) -> Array:
    for halvings in (0, 1):
        largest = (exponents - of_entries(found)).max(-1)
        found += jnp.where(largest > _NONE, largest >> halvings, 0)
    return found


def _lift_leaves(exponents: Array, found: Array) -> tuple[Array, Array]:
    n, scaled = jnp.asarray(exponents.shape[-1]).astype(np.int32), exponents - of_entries(found)
    large = (scaled >= -_LARGE).sum(-1, dtype=np.int32)
    is_leaf = (large > 0) & (large * n < large.sum(-1, np.int32, keepdims=True))
    among_leaves = jnp.where(is_leaf[..., :, None] & is_leaf[..., None, :], scaled, _NONE)
    top = among_leaves.max((-2, -1))[..., None]
    has_hubs = (2 * is_leaf.sum(-1, np.int32, keepdims=True) > n) & (top > _NONE) & (top < -_LARGE)
    return found + jnp.where(is_leaf, -1, jnp.sign(large)) * (-top >> 1), has_hubs
