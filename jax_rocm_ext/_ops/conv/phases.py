"""The three convolutions through unstrided ones, which a vendor's library is best at.

The phases of the stride become channels of the result, and are then interleaved. Where the stride
does not divide the taps, the first phases have a tap more, and a convolution of their own: a zero
in its place would carry an infinite input to results that it is no term of.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._ops.conv import plain
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import arrange


def serves(call: Call) -> bool:
    g = call.geometry
    if math.prod(g.strides) == 1 or math.prod(g.dilations) > 1:
        return False
    if call.result == "weights":  # JAX's gradient of groups may spread a NaN among them
        return g.groups == 1 and not call.instances
    # The coarse array adds up the convolutions, whose 16-bit results would each be rounded.
    is_one = all(taps < stride or taps % stride == 0 for taps, stride in call.taps_and_strides)
    return call.result == "fine" or is_one or call.dtype.itemsize > 2


def convolve(call: Call, first: Array, second: Array) -> list[Array]:
    if call.result != "fine":
        return plain.as_transpose_of("fine", call, first, second, convolve)
    return plain.evaluate(_fine, call, first, second)


def _fine(call: Call, coarse: Array, weights: Array) -> Array:
    g, rank, fine = call.geometry, call.geometry.rank, call.space("fine")
    last = (0, rank + 1, *range(1, rank + 1))
    # A position is one element of each phase. These are the first that the fine array meets, and
    # the first past it.
    starts = [low // stride for low, stride in zip(g.padding, g.strides, strict=True)]
    ends = [-(-(size + low) // s) for size, low, s in zip(fine, g.padding, g.strides, strict=True)]

    def of_phases(weights: Array) -> Array:
        """[batch, *positions, groups, *phases, channels] from weights that are like `_by_phase`."""
        taps, rest = weights.shape[:rank], weights.shape[rank + 1 :]
        if 0 in taps:
            positions = (end - start for start, end in zip(starts, ends, strict=True))
            return jnp.zeros_like(
                coarse, call.dtype, (coarse.shape[g.coarse[0]], *positions, *rest)
            )
        sizes = zip(taps, starts, ends, call.space("coarse"), strict=True)
        padding = [(count - 1 - start, end - size) for count, start, end, size in sizes]
        source, padding = plain.padded(coarse, g.coarse, padding)
        result = plain.unstrided(
            call,
            source,
            lax.rev(weights, range(rank)).reshape(*weights.shape[: rank + 1], -1),
            (g.coarse, (rank + 1, rank, *range(rank)), last),
            padding,
        )
        return result.reshape(*result.shape[:-1], *rest).astype(call.dtype)

    def from_axis(axis: int, weights: Array) -> Array:
        if axis == rank:
            return of_phases(weights)
        (count, stride), along = call.taps_and_strides[axis], rank + 2 + axis
        fewer, longer = divmod(count, stride)
        kinds = (fewer + 1, 0, longer), (fewer, longer, stride)
        parts = (
            lax.slice_in_dim(lax.slice_in_dim(weights, 0, taps, axis=axis), start, end, axis=along)
            for taps, start, end in kinds
            if start < end
        )
        return jnp.concatenate([from_axis(axis + 1, part) for part in parts], along)

    stacked = from_axis(0, _by_phase(call, weights))
    pairs = (axis for i in range(rank) for axis in (1 + i, rank + 2 + i))
    lengths = [(end - start) * s for start, end, s in zip(starts, ends, g.strides, strict=True)]
    whole = stacked.transpose(0, *pairs, rank + 1, -1).reshape(len(stacked), *lengths, -1)
    for axis, (low, stride, size) in enumerate(zip(g.padding, g.strides, fine, strict=True), 1):
        whole = lax.slice_in_dim(whole, low % stride, low % stride + size, axis=axis)
    return whole.transpose(arrange(last, g.fine))


def _by_phase(call: Call, weights: Array) -> Array:
    """[*taps of a phase, coarse channels, groups, *phases, fine channels], with unused zeros."""
    g, rank = call.geometry, call.geometry.rank
    weights = plain.in_order_of_taps(call, weights)
    spare = [(0, -taps % stride) for taps, stride in call.taps_and_strides]
    split = [
        size for taps, stride in call.taps_and_strides for size in (-(-taps // stride), stride)
    ]
    weights = jnp.pad(weights, [(0, 0), *spare, (0, 0)]).reshape(len(weights), *split, g.groups, -1)
    return weights.transpose(*range(1, 2 * rank, 2), 0, -2, *range(2, 2 * rank + 1, 2), -1)
