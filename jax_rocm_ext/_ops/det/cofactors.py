"""The gradient of `det`, which exists where the inverse does not."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats
from jax_rocm_ext._core.cofactor_derivatives import is_out_of_range
from jax_rocm_ext._core.products import matmul
from jax_rocm_ext._ops.det import balance, polynomials
from jax_rocm_ext._ops.det.call import Call, Output
from jax_rocm_ext._ops.det.polynomials import index

Factor = Callable[[Array, tuple[Output, ...]], list[Array]]
Form = Callable[[Call, Array], list[Array]]

# This many of the smallest pivots are never divided by, which makes as many derivatives exact.
_TAIL = 3


def through_inverse(form: Form, call: Call, a: Array) -> list[Array]:
    """The results of a form that has no cofactors. They are `det * inverse_t`, unless the batch has
    a matrix for which that is not to be trusted."""
    if "cofactors" not in call.outputs:
        return form(call, a)
    others = tuple(name for name in call.outputs if name not in ("det", "cofactors"))
    det, inverse_t, *rest = form(
        dataclasses.replace(call, outputs=("det", "inverse_t", *others)), a
    )
    hard, quick = is_out_of_range(a, det, inverse_t), det[..., None, None] * inverse_t
    cofactors = lax.cond(
        hard.any(),
        lambda: jnp.where(hard[..., None, None], at_any_rank(None, a), quick),
        lambda: quick,
    )
    results = dict(zip(("det", "cofactors", *others), (det, cofactors, *rest), strict=True))
    return [results[name] for name in call.outputs]


def at_any_rank(factor: Factor | None, a: Array, least: float = 0) -> Array:
    """The cofactors, which JAX can differentiate; without `factor`, only their value.

    No direction is divided by a pivot under `least`, which may be a rounding error of rounding
    errors. The result is then a multiple of that pivot, and has no digit right.
    """
    fixed = lax.stop_gradient(a)
    scales, exponent = scaling(fixed)
    balanced = floats.shift(fixed, -scales)
    if factor is not None:
        balanced += floats.scale(a - fixed, -scales)
    result, rest = of_balanced(factor, balanced, least)
    return floats.scale(result, (exponent + rest)[..., None, None] - scales)


def scaling(a: Array) -> tuple[Array, Array]:
    """The exponent to take out of each entry for `of_balanced`, and so out of the determinant."""
    # Small lines stay small and so come last. Mixed into others, they would turn derivatives that
    # are zero by structure into rounding errors divided by their size.
    return balance.exponents(a, keep=jnp.finfo(a.dtype).maxexp // 4)


def of_balanced(factor: Factor | None, a: Array, least: float) -> tuple[Array, Array]:
    """As `at_any_rank`, but gives a matrix and the exponent of a constant that multiplies it.

    Complete pivoting gives constant matrices with `left @ a @ right = diag(1, ..., 1, d1, d2, d3)`.
    They are well conditioned up to scale, and in that frame the cofactors need only the inverse of
    the leading block, which is the identity, and polynomials in the Schur complement of the rest.
    """
    n = a.shape[-1]
    if isinstance(n, int) and n <= _TAIL:
        return polynomials.cofactors(a), jnp.zeros_like(a[..., 0, 0], np.int32)
    if not isinstance(n, int):  # so that the matrix is sure to have a tail
        padded = jnp.pad(a, [(0, 0)] * (a.ndim - 2) + [(0, _TAIL)] * 2)
        padded = jnp.where(index(padded, -1) >= n, _identity_like(padded), padded)
        result, exponent = _in_diagonal_frame(factor, padded, least)
        return result[..., :n, :n], exponent
    return _in_diagonal_frame(factor, a, least)


def _in_diagonal_frame(factor: Factor | None, a: Array, least: float) -> tuple[Array, Array]:
    head = a.shape[-1] - _TAIL
    fixed = lax.stop_gradient(a)
    left, pivots, right, sign = _diagonalise(fixed)
    mantissa, exponent = floats.product(pivots[..., :head])

    # Below rank n - 3 the mantissa is zero, as are the first three derivatives.
    leading = index(a, -1)[..., 0, :] < head
    left /= jnp.where(leading & (abs(pivots) > least), pivots, 1)[..., :, None]
    frame = jnp.where(leading, 1, pivots)[..., None] * _identity_like(left)
    if factor is not None:
        frame += matmul(matmul(left, a - fixed), right)
    inner = _by_schur_complement(factor, frame)
    return matmul(matmul(left.mT, inner), right.mT) * (sign * mantissa)[..., None, None], exponent


def _by_schur_complement(factor: Factor | None, a: Array) -> Array:
    """The cofactors of matrices whose leading block is, in value, the identity."""
    head = a.shape[-1] - _TAIL
    block = a[..., :head, :head]
    if factor is None:
        inverse, det = block, jnp.ones_like(a[..., 0, 0])
    else:
        sign, logabsdet, inverse = factor(block, ("sign", "logabsdet", "inverse"))
        det = sign * jnp.exp(logabsdet).astype(a.dtype)
    across = matmul(inverse, a[..., :head, head:])
    down = matmul(a[..., head:, :head], inverse)
    schur = a[..., head:, head:] - matmul(a[..., head:, :head], across)
    tail = polynomials.cofactors(schur)
    schur_det = jnp.sum(schur[..., 0, :] * tail[..., 0, :], axis=-1)

    identity = _identity_like(schur)
    rows = jnp.concatenate([-down.mT, identity], axis=-2)
    columns = jnp.concatenate([-across.mT, identity], axis=-1)
    padding = [(0, 0)] * (a.ndim - 2) + [(0, _TAIL)] * 2
    corner = jnp.pad(schur_det[..., None, None] * inverse.mT, padding)
    return det[..., None, None] * (corner + matmul(matmul(rows, tail), columns))


def _identity_like(a: Array) -> Array:
    return jnp.zeros_like(a) + (index(a, -2) == index(a, -1)).astype(a.dtype)


def _diagonalise(a: Array) -> tuple[Array, Array, Array, Array]:
    """`(left, pivots, right, sign)` with `left @ a @ right = diag(pivots)`, by complete pivoting.

    `sign` is the determinant of `left @ right`, which is 1 or -1.
    """
    i, j = index(a, -2), index(a, -1)

    def step(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        def row_k(x: Array) -> Array:
            return lax.dynamic_index_in_dim(x, k, axis=x.ndim - 2)

        def swap(x: Array, other: Array) -> Array:
            taken = jnp.where(i == other, x, 0).sum(-2, keepdims=True)
            return jnp.where(i == k, taken, jnp.where(i == other, row_k(x), x))

        def best_row(sizes: Array) -> Array:
            return lax.argmax(sizes.max(-1), a.ndim - 2, np.int32)[..., None, None]

        left, a, right_t, sign = state
        sizes = jnp.where((i >= k) & (j >= k), abs(a), -1)
        row = best_row(sizes)
        column = best_row(jnp.where(i == row, sizes, -1).mT)
        left, right_t, a = swap(left, row), swap(right_t, column), swap(swap(a, row).mT, column).mT

        pivot = row_k(row_k(a).mT)
        pivot = jnp.where(pivot == 0, 1, pivot)
        below = jnp.where(i > k, row_k(a.mT).mT / pivot, 0)
        beside = jnp.where(i > k, row_k(a).mT / pivot, 0)
        return (
            left - below * row_k(left),
            a - below * row_k(a),
            right_t - beside * row_k(right_t),
            jnp.where((row == k) == (column == k), sign, -sign),
        )

    state = (_identity_like(a), a, _identity_like(a), jnp.ones_like(a[..., :1, :1]))
    left, a, right_t, sign = lax.fori_loop(
        np.int32(0), jnp.asarray(a.shape[-1] - 1, np.int32), step, state
    )
    return left, jnp.diagonal(a, axis1=-2, axis2=-1), right_t.mT, sign[..., 0, 0]
