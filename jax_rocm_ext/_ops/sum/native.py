"""The call of the kernel."""

import dataclasses

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import dtypes, lowering, sharding
from jax_rocm_ext._ops.sum.call import Call

TARGET = "jax_rocm_ext_sum_v1"


def reduce(call: Call, a: Array) -> list[Array]:
    """Sums each piece. Adding the pieces of the summed axes is then XLA's one all-reduce."""
    cut_axes = [axis for axis, count in enumerate(call.pieces) if count > 1]
    across = [index for index, axis in enumerate(cut_axes) if axis in call.axes]
    dtype = dtypes.accumulator(call.dtype) if across else call.dtype
    totals = _of_each_piece(dataclasses.replace(call, dtype=dtype), sharding.cut(a, call.pieces))
    if across:
        # XLA would reduce each axis by itself. Only the first may have more pieces than shards.
        totals = jnp.moveaxis(totals, across[::-1], range(len(across)))
        totals = lax.collapse(totals, 0, len(across))
        totals = lax.reduce_sum(totals, (0,)).astype(call.dtype)
    return [sharding.join(totals, call.kept(call.pieces))]


def _of_each_piece(call: Call, a: Array) -> Array:
    leading = a.ndim - len(call.shape)
    if not call.fits_one_call:
        return _in_two_steps(call, a, leading)
    result = (*a.shape[:leading], *call.kept(call.shape)), call.dtype
    axes = tuple(leading + axis for axis in call.axes)
    return lowering.call_kernel_with_workspace(
        call.platform, TARGET, [a], result, leading, piece_rank=leading, axes=axes
    )


def _in_two_steps(call: Call, a: Array, leading: int) -> Array:
    """For axes that alternate more than a kernel takes. The longest run of them goes first."""
    axes, total = call.longest_group, dtypes.accumulator(call.dtype)
    partial = _of_each_piece(dataclasses.replace(call, axes=axes, dtype=total), a)
    partial = jnp.expand_dims(partial, [leading + axis for axis in axes])
    rest = dataclasses.replace(
        call, shape=partial.shape[leading:], operand_dtype=total, dtype=total
    )
    return _of_each_piece(rest, partial).astype(call.dtype)
