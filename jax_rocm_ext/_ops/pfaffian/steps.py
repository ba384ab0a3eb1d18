"""The steps of csrc/numeric/skew.h in plain JAX. A step strikes out two indices, and moves none."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats

# Gives the pivot's row and column, from the matrices and which of their indices are left.
Search = Callable[[Array, Array], tuple[Array, Array]]


class Step(NamedTuple):
    """Each is a batch of vectors, or of scalars as vectors of one."""

    is_row: Array
    is_column: Array
    pivot: Array
    sign: Array  # of moving the two indices to the end
    t: Array
    v: Array


def _indices(vectors: Array) -> Array:
    return lax.broadcasted_iota(np.int32, vectors.shape, vectors.ndim - 1)


def _largest(sizes: Array, allowed: Array) -> Array:
    return lax.argmax(jnp.where(allowed, sizes, -1), sizes.ndim - 1, np.int32)[..., None]


def _column(a: Array, index: Array) -> Array:
    return -jnp.take_along_axis(a, index[..., None], -2, mode="promise_in_bounds")[..., 0, :]


def _wedge(x: Array, y: Array) -> Array:
    return x[..., :, None] * y[..., None, :] - y[..., :, None] * x[..., None, :]


def in_last_column(a: Array, left: Array) -> tuple[Array, Array]:
    column = _largest(_indices(left), left)
    return _largest(floats.magnitude(_column(a, column)), left & (_indices(left) != column)), column


def anywhere(a: Array, left: Array) -> tuple[Array, Array]:
    sizes = jnp.where(left[..., None, :], floats.magnitude(lax.stop_gradient(a)), -1)
    column = _largest(sizes.max(-1), left)
    return _largest(abs(_column(sizes, column)), left & (_indices(left) != column)), column


def eliminate(a: Array, count: int, search: Search, least: float = 0) -> tuple[Array, Array, Step]:
    """After `count` steps: the matrices, which indices are left, and the steps, stacked.

    No derivative is divided by a pivot under `least`.
    """

    def step(state: tuple[Array, Array], _: Array) -> tuple[tuple[Array, Array], Step]:
        a, left = state
        row, column = search(a, left)
        index = _indices(left)
        is_row, is_column = index == row, index == column
        left &= ~(is_row | is_column)
        passed = (left & ((index < row) != (index < column))).sum(-1, np.int32, keepdims=True)
        sign = jnp.where((passed % 2 == 1) != (row > column), -1, 1).astype(a.dtype)
        u, v = _column(a, column), jnp.where(left, _column(a, row), 0)
        pivot = jnp.where(is_row, u, 0).sum(-1, keepdims=True)
        # Near one, so that the quotient's derivatives do not overflow.
        scale = reciprocal_size(pivot)
        t = jnp.where(left, u, 0) * scale / jnp.where(pivot == 0, 1, pivot * scale)
        t = jnp.where(floats.magnitude(pivot) < least, lax.stop_gradient(t), t)
        return (a + _wedge(t, v), left), Step(is_row, is_column, pivot, sign, t, v)

    start = a, jnp.ones_like(a[..., 0], bool)
    (a, left), steps = lax.scan(step, start, lax.iota(np.int32, count))  # which may be symbolic
    return a, left, steps


def size_exponent(x: Array) -> Array:
    """That of a number, or zero for zero."""
    size = floats.magnitude(lax.stop_gradient(x))
    return jnp.where(size == 0, 0, floats.split_normal(size)[1])


def reciprocal_size(x: Array) -> Array:
    return floats.power_of_two(-size_exponent(x), jnp.finfo(x.dtype).dtype).astype(x.dtype)


def border(x: Array, unit: Array, step: Step, old: Array, new: Array) -> tuple[Array, Array]:
    """Undoes a step. For an inverse, `old` is one and `new` is the pivot's reciprocal. For the
    cofactors they are the pivot and one, or any multiple of those. Also returns the next unit."""
    x_t, x_v = ((x * vector[..., None, :]).sum(-1) for vector in (step.t, step.v))
    corner = (step.v * x_t).sum(-1, keepdims=True) - unit
    first, second = -old * x_t, new * jnp.where(step.is_row, corner, x_v)
    is_row, is_column = step.is_row, step.is_column
    x = jnp.where(is_row[..., :, None], -first[..., None, :], old[..., None] * x)
    x = jnp.where(is_row[..., None, :], first[..., :, None], x)
    x = jnp.where(is_column[..., :, None], -second[..., None, :], x)
    return jnp.where(is_column[..., None, :], second[..., :, None], x), old * unit
