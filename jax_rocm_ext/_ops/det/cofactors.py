"""The gradient of `det`, which exists where the inverse does not."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._ops.det import balance, floats
from jax_rocm_ext._ops.det.call import Output
from jax_rocm_ext._ops.det.products import matmul

Factor = Callable[[Array, tuple[Output, ...]], list[Array]]

# This many of the smallest pivots are never divided by, which makes as many derivatives exact.
_TAIL = 3


def ingredients(n: int) -> tuple[Output, ...]:
    """What `evaluate` needs of a factorisation."""
    return ("det",) if isinstance(n, int) and n <= 2 else ("det", "inverse_t")


def evaluate(
    outputs: tuple[Output, ...], a: Array, det: Array, inverse_t: Array | None = None
) -> list[Array]:
    """`det` and the cofactors from one factorisation, unless the batch has a matrix for which
    `det * inverse` is not to be trusted: a singular one, or one at the ends of the range."""
    if inverse_t is None:
        cofactors = _polynomial(a)
    else:
        info = jnp.finfo(a.dtype)
        # With huge entries, even the largest entries of the inverse may underflow.
        extreme = (abs(a) > info.max**0.5) | ~jnp.isfinite(inverse_t)
        hard = (extreme.any((-2, -1)) | jnp.isinf(det) | (abs(det) < info.tiny)) & ~jnp.isnan(det)
        quick = det[..., None, None] * inverse_t
        cofactors = lax.cond(
            hard.any(),
            lambda: jnp.where(hard[..., None, None], at_any_rank(None, a), quick),
            lambda: quick,
        )
    return [det if name == "det" else cofactors for name in outputs]


def at_any_rank(factor: Factor | None, a: Array) -> Array:
    """The cofactors as a function that JAX can differentiate; without `factor`, only their value.

    Complete pivoting gives constant matrices with `left @ a @ right = diag(1, ..., 1, d1, d2, d3)`.
    They are well conditioned up to scale, and in that frame the cofactors need only the inverse of
    the leading block, which is the identity, and polynomials in the Schur complement of the rest.
    """
    n = a.shape[-1]
    if not isinstance(n, int):  # so that the matrix is sure to have a tail
        padded = jnp.pad(a, [(0, 0)] * (a.ndim - 2) + [(0, _TAIL)] * 2)
        padded = jnp.where(_index(padded, -1) >= n, _identity_like(padded), padded)
        return _in_diagonal_frame(factor, padded)[..., :n, :n]
    return _polynomial(a) if n < _TAIL else _in_diagonal_frame(factor, a)


def _in_diagonal_frame(factor: Factor | None, a: Array) -> Array:
    head = a.shape[-1] - _TAIL
    fixed = lax.stop_gradient(a)
    # Small lines stay small and so come last. Mixed into others, they would turn derivatives that
    # are zero by structure into rounding errors divided by their size.
    scales, exponent = balance.exponents(fixed, keep=jnp.finfo(a.dtype).maxexp // 4)
    left, pivots, right, sign = _diagonalise(floats.shift(fixed, -scales))
    mantissa, rest = floats.product(pivots[..., :head])

    # Below rank n - 3 the mantissa is zero, as are the first three derivatives.
    leading = _index(a, -1)[..., 0, :] < head
    left /= jnp.where(leading & (pivots != 0), pivots, 1)[..., :, None]
    frame = jnp.where(leading, 1, pivots)[..., None] * _identity_like(left)
    if factor is not None:
        frame += matmul(matmul(left, floats.scale(a - fixed, -scales)), right)
    inner = _by_schur_complement(None if head == 0 else factor, frame)
    result = matmul(matmul(left.mT, inner), right.mT) * (sign * mantissa)[..., None, None]
    return floats.scale(result, (exponent + rest)[..., None, None] - scales)


def _polynomial(a: Array) -> Array:
    """The cofactors for n up to 3."""
    if a.shape[-1] <= 1:
        return jnp.where(jnp.isnan(a), a, 1)
    if a.shape[-1] == 2:
        (p, q), (r, s) = ([a[..., i, j, None, None] for j in range(2)] for i in range(2))
        top, left = _index(a, -2) == 0, _index(a, -1) == 0
        return jnp.where(top, jnp.where(left, s, -r), jnp.where(left, -q, p))
    return jnp.cross(jnp.roll(a, -1, axis=-2), jnp.roll(a, -2, axis=-2))


def _by_schur_complement(factor: Factor | None, a: Array) -> Array:
    """The cofactors of matrices whose leading block is, in value, the identity."""
    head = a.shape[-1] - _TAIL
    block = a[..., :head, :head]
    if factor is None:
        inverse, det = block, jnp.ones_like(a[..., 0, 0])
    else:
        (inverse,), (det,) = factor(block, ("inverse",)), factor(block, ("det",))
    across = matmul(inverse, a[..., :head, head:])
    down = matmul(a[..., head:, :head], inverse)
    schur = a[..., head:, head:] - matmul(a[..., head:, :head], across)
    tail = _polynomial(schur)
    schur_det = jnp.sum(schur[..., 0, :] * tail[..., 0, :], axis=-1)

    identity = _identity_like(schur)
    rows = jnp.concatenate([-down.mT, identity], axis=-2)
    columns = jnp.concatenate([-across.mT, identity], axis=-1)
    padding = [(0, 0)] * (a.ndim - 2) + [(0, _TAIL)] * 2
    corner = jnp.pad(schur_det[..., None, None] * inverse.mT, padding)
    return det[..., None, None] * (corner + matmul(matmul(rows, tail), columns))


def _identity_like(a: Array) -> Array:
    return jnp.zeros_like(a) + (_index(a, -2) == _index(a, -1)).astype(a.dtype)


def _index(a: Array, axis: int) -> Array:
    """Row or column numbers, shaped to broadcast against the matrices `a`."""
    shape = [size if i == a.ndim + axis else 1 for i, size in enumerate(a.shape)]
    return lax.broadcasted_iota(np.int32, shape, a.ndim + axis)


def _diagonalise(a: Array) -> tuple[Array, Array, Array, Array]:
    """`(left, pivots, right, sign)` with `left @ a @ right = diag(pivots)`, by complete pivoting.

    `sign` is the determinant of `left @ right`, which is 1 or -1.
    """
    i, j = _index(a, -2), _index(a, -1)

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
