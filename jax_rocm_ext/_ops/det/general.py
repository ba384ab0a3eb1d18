"""Any n in plain JAX: balance the matrices, then use the factorisation that XLA has."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import chunks, floats
from jax_rocm_ext._ops.det import balance, closed_forms
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call

_PIVOT_THRESHOLD = 4  # as in csrc/numeric/range.h


def factor(call: Call, a: Array) -> list[Array]:
    form = functools.partial(_factor, call)
    if call.platform == "rocm" and not MATRIX_OUTPUTS.isdisjoint(call.outputs):
        return chunks.map_over(form, a, limit=chunks.ROCM_BATCH_LIMIT, devices=call.devices)
    return form(a)


def _factor(call: Call, a: Array) -> list[Array]:
    """Outputs that nobody asked for are dead code, which XLA removes."""
    # A lower triangle is best taken in its own order. Reversed, it needs no exchange of rows.
    is_lower = ~jnp.triu(floats.exponent(a) > floats.EXPONENT_FLOOR, 1).any((-2, -1), keepdims=True)

    def reversed_if_lower(x: Array) -> Array:
        return jnp.where(is_lower, jnp.flip(x, (-2, -1)), x)

    a = reversed_if_lower(a)
    rows, columns = balance.approved_exponents(a)
    if call.method == "qr":
        pivots, inverse = _qr(floats.shift(a, -rows - columns))
    else:
        rows, factors, swaps, order = _balanced_lu(a, rows, columns)
        pivots = _signed_pivots(factors, swaps)
        inverse = _invert(factors, order, transposed="inverse_t" in call.outputs)

    nonzero = floats.exponent(a) > floats.EXPONENT_FLOOR
    singular = (pivots == 0).any(-1) | ~(nonzero.any(-1) & nonzero.any(-2)).all(-1)
    infinite = jnp.isinf(pivots)
    # As in csrc/numeric/determinant.h, an infinite entry has results only where its pivots do.
    is_lost = singular | jnp.isnan(pivots).any(-1) | jnp.isnan(a).any((-2, -1))
    defined = jnp.isfinite(a).all((-2, -1)) | ~is_lost
    nan = np.nan * (1 + 1j if jnp.iscomplexobj(a) else 1)

    mantissa, exponent = floats.product(jnp.where(infinite, _sign_of_infinity(pivots), pivots))
    mantissa = jnp.where(defined, jnp.where(singular, 0, mantissa), nan)
    overflows = infinite.any(-1) & ~singular
    exponent += balance.total(rows) + balance.total(columns)
    exponent = jnp.where(overflows, jnp.finfo(a.dtype).maxexp * 2, exponent)
    inverse = reversed_if_lower(floats.shift(inverse, -(rows + columns).mT))
    inverse = jnp.where((defined & ~singular)[..., None, None], inverse, nan)
    results = closed_forms.select(call.outputs, mantissa, exponent, inverse)
    return [
        jnp.where(overflows, result + np.inf, result) if name == "logabsdet" else result
        for name, result in zip(call.outputs, results, strict=True)
    ]


def _sign_of_infinity(x: Array) -> Array:
    if jnp.iscomplexobj(x):
        return lax.complex(_sign_of_infinity(x.real), _sign_of_infinity(x.imag))
    return jnp.where(jnp.isinf(x), jnp.sign(x), 0)


def _balanced_lu(a: Array, rows: Array, columns: Array) -> tuple[Array, ...]:
    """The exponents that were taken out of the rows, and then the results of `lax.linalg.lu`.

    The kernels weigh each pivot, which XLA's LU cannot. So it first sees the rows as uneven as they
    are, and sees them even only if its pivots let the large rows swamp a small one.
    """
    safe = balance.safe_exponent(a.dtype)
    kept = jnp.clip(rows, -safe, safe)

    def attempt(taken: Array) -> tuple[Array, ...]:
        return taken, *lax.linalg.lu(floats.shift(a, -taken - columns))

    first = _, factors, _, order = attempt(rows - kept)
    sizes = abs(factors)
    in_pivot_order = jnp.where(order[..., None] == _index(order)[..., None, :], kept.mT, -safe)
    weights = floats.shift(jnp.ones((), sizes.dtype), -in_pivot_order.max(-1, keepdims=True))
    growth = weights * jnp.tril(sizes, -1) * jnp.triu(sizes).max(-1)[..., None, :]
    usual = 2 * jnp.sqrt(jnp.asarray(a.shape[-1]).astype(sizes.dtype))
    is_uneven = jnp.ptp(kept, (-2, -1)) > 2
    swamped = is_uneven & (growth > _PIVOT_THRESHOLD * usual).any((-2, -1))

    def where_swamped(even: Array, uneven: Array) -> Array:
        return jnp.where(lax.expand_dims(swamped, range(swamped.ndim, even.ndim)), even, uneven)

    return lax.cond(
        swamped.any(), lambda: tuple(map(where_swamped, attempt(rows), first)), lambda: first
    )


def _index(x: Array) -> Array:
    return lax.broadcasted_iota(x.dtype, x.shape, x.ndim - 1)


def _signed_pivots(factors: Array, swaps: Array) -> Array:
    """Numbers whose product is the determinant."""
    diagonal = jnp.diagonal(factors, axis1=-2, axis2=-1)
    return jnp.where(swaps == _index(swaps), diagonal, -diagonal)


def _invert(factors: Array, order: Array, transposed: bool) -> Array:
    """By the substitutions that `invert_factors` of csrc/numeric/small_matrix.h explains."""
    solve = functools.partial(lax.linalg.triangular_solve, factors, left_side=True)
    lower = functools.partial(solve, lower=True, unit_diagonal=True, transpose_a=transposed)
    upper = functools.partial(solve, lower=False, transpose_a=transposed)
    if not transposed:
        return upper(lower((order[..., None] == _index(order)[..., None, :]).astype(factors.dtype)))
    identity = _index(order)[..., None] == _index(order)[..., None, :]
    x = lower(upper(identity.astype(factors.dtype)))
    return jnp.take_along_axis(x, jnp.argsort(order)[..., None], axis=-2).mT


def _qr(a: Array) -> tuple[Array, Array]:
    """Numbers whose product is the determinant, and the inverse.

    Each Householder reflection that is not the identity changes the sign.
    """
    packed, taus = jnp.linalg.qr(a, mode="raw")
    packed = packed.mT
    diagonal = jnp.diagonal(packed, axis1=-2, axis2=-1)
    q = lax.linalg.householder_product(packed, taus)
    x = lax.linalg.triangular_solve(packed, q.mT, left_side=True, lower=False)
    return jnp.where(taus == 0, diagonal, -diagonal), x
