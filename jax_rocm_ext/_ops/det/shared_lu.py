"""Determinants from JAX's own LU of the matrices as they are, which XLA shares with a `solve`."""

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._ops.det import closed_forms, floats, kernel
from jax_rocm_ext._ops.det.call import Call

# Partial pivoting is misled by rows whose norms differ by more.
_MAX_ROW_SPREAD = 8


def factor(call: Call, a: Array) -> list[Array]:
    """The kernel takes over if a matrix needs scaling, or may be singular."""
    lu, swaps, _ = lax.linalg.lu(a)
    index = lax.broadcasted_iota(swaps.dtype, swaps.shape, swaps.ndim - 1)
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    mantissa, exponent = floats.product(jnp.where(swaps == index, diagonal, -diagonal))
    results = closed_forms.select(call.outputs, mantissa, exponent, inverse=a)

    info = jnp.finfo(a.dtype)
    norms = floats.magnitude(a).sum(-1)
    largest, pivots = norms.max(-1, keepdims=True), floats.magnitude(diagonal)
    is_even = largest <= _MAX_ROW_SPREAD * norms
    is_clear = (pivots > jnp.maximum(info.eps * largest, info.tiny**0.5)) & (pivots < info.max**0.5)
    return lax.cond((is_even & is_clear).all(), lambda: results, lambda: kernel.factor(call, a))
