"""Sums in plain JAX, which XLA can fuse with the code around them."""

import itertools

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core.dtypes import accumulator
from jax_rocm_ext._ops.sum.call import Call


def reduce(call: Call, a: Array) -> list[Array]:
    return [lax.reduce_sum(a.astype(accumulator(call.dtype)), call.axes).astype(call.dtype)]


def add_slices(call: Call, a: Array) -> list[Array]:
    """For a few terms: elementwise additions, in pairs."""
    axes, dtype = call.axes, call.dtype

    def term(indices: tuple[int, ...]) -> Array:
        piece = a
        for axis, index in zip(axes, indices, strict=True):
            piece = lax.slice_in_dim(piece, index, index + 1, axis=axis)
        return jnp.squeeze(piece, axes).astype(accumulator(dtype))

    terms = [term(indices) for indices in itertools.product(*(range(a.shape[i]) for i in axes))]
    while len(terms) > 1:
        terms = [*terms[2:], terms[0] + terms[1]]
    return [terms[0].astype(dtype)]
