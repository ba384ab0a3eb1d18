"""Any n in plain JAX: balance the matrices, then use the factorisation that XLA has."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._ops.det import balance, closed_forms, floats
from jax_rocm_ext._ops.det.call import Call


def factor(call: Call, a: Array) -> list[Array]:
    scales, exponent = balance.exponents(a)
    finite = jnp.isfinite(a).all(axis=(-2, -1))
    balanced = floats.shift(a, -scales)
    # Outputs that nobody asked for are dead code, which XLA removes.
    pivots, inverse = (_lu if call.method == "lu" else _qr)(balanced)

    nonzero = balanced != 0
    singular = (pivots == 0).any(-1) | ~(nonzero.any(-1) & nonzero.any(-2)).all(-1)
    nan = np.nan * (1 + 1j if jnp.iscomplexobj(a) else 1)
    mantissa, rest = floats.product(pivots)
    mantissa = jnp.where(finite, jnp.where(singular, 0, mantissa), nan)
    inverse = floats.shift(inverse, -scales.mT)
    inverse = jnp.where((finite & ~singular)[..., None, None], inverse, nan)
    return closed_forms.select(call.outputs, mantissa, exponent + rest, inverse)


def _lu(a: Array) -> tuple[Array, Array]:
    """Numbers whose product is the determinant, and the inverse."""
    lu, swaps, order = lax.linalg.lu(a)
    index = lax.broadcasted_iota(swaps.dtype, swaps.shape, swaps.ndim - 1)
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)
    x = (order[..., :, None] == index[..., None, :]).astype(a.dtype)
    x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=True, unit_diagonal=True)
    x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=False)
    return jnp.where(swaps == index, diagonal, -diagonal), x


def _qr(a: Array) -> tuple[Array, Array]:
    """As `_lu`. Each Householder reflection that is not the identity changes the sign."""
    packed, taus = jnp.linalg.qr(a, mode="raw")
    packed = packed.mT
    diagonal = jnp.diagonal(packed, axis1=-2, axis2=-1)
    q = lax.linalg.householder_product(packed, taus)
    x = lax.linalg.triangular_solve(packed, q.mT, left_side=True, lower=False)
    return jnp.where(taus == 0, diagonal, -diagonal), x
