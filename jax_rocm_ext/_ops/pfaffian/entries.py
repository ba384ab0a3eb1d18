"""The entries of skew matrices, right to the ends of the range."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats


def nan_like(x: Array) -> complex:
    return np.nan * (1 + 1j if jnp.iscomplexobj(x) else 1)


def skew_part(upper: Array, lower: Array) -> tuple[Array, Array]:
    """`(upper - lower) / 2` as `floats.split` gives it, even where it is subnormal."""
    (m, e), (other_m, other_e) = floats.split(upper), floats.split(lower)
    common = jnp.maximum(e, other_e)
    m, e = floats.split(
        floats.times_power_of_two(m, e - common)
        - floats.times_power_of_two(other_m, other_e - common)
    )
    return m, jnp.maximum(e + common - 1, floats.EXPONENT_OF_ZERO)


def _is_above(a: Array) -> Array:
    i, j = (lax.broadcasted_iota(np.int32, a.shape, a.ndim - axis) for axis in (2, 1))
    return i < j


def mirrored(a: Array) -> Array:
    """The skew matrices with this upper triangle. No arithmetic flushes an entry."""
    return jnp.where(_is_above(a), a, jnp.where(_is_above(a).mT, -a.mT, 0))


def of_matrices(a: Array, skew_symmetrize: bool) -> tuple[Array, Array]:
    """The matrices as they are read, split."""
    return skew_part(mirrored(a), mirrored(a.mT)) if skew_symmetrize else floats.split(mirrored(a))
