"""The three convolutions as one matrix product each.

Each coarse element times the weights is a *patch* of the fine array. The transposed convolution
adds the patches up where they overlap, and its gradients cut them out. Patches that overlap are
larger than the fine array, so they are made in chunks.

Here the arrays have channels last, and the fine one spans just the strides that the patches reach.
"""

import functools
import math
import operator
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core.dtypes import accumulator
from jax_rocm_ext._ops.conv import plain
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import Role, Shape, arrange, operand_roles

# Each patch that overlaps along an axis is a slice for XLA to compile.
MAX_OVERLAP = 16
# Overlapping patches take at most this share of the fine array at a time. Their partial sums take
# less again, so that with the result itself all stays within twice its size.
_CHUNK = 0.25


def overlaps(call: Call) -> Shape:
    """The patches that reach one element, along each axis."""
    return tuple(-(-taps // stride) for taps, stride in call.taps_and_strides)


def serves(call: Call) -> bool:
    g = call.geometry
    if g.groups > 1 or math.prod(g.dilations) > 1 or max(overlaps(call)) > MAX_OVERLAP:
        return False
    # Devices that share the batch would add up their weights' gradients after each chunk.
    is_shared = call.result == "weights" and call.pieces > 1 and max(overlaps(call)) > 1
    return _chunks(call)[1] > 0 and not is_shared


def convolve(call: Call, first: Array, second: Array) -> list[Array]:
    return plain.evaluate(_convolve, call, first, second)


def _chunks(call: Call) -> tuple[int, int]:
    """The axis of the coarse array that is cut, and how much of it fits a chunk.

    The batch is the last resort, as it may be sharded.
    """
    sizes = (call.sizes("coarse")[0], *call.space("coarse"))
    if max(overlaps(call)) == 1:
        return 0, sizes[0]
    patches = math.prod((*call.space("coarse"), *call.space("weights")))
    share = min(_CHUNK * math.prod(call.space("fine")) / patches, 1)
    axis = max(range(1, len(sizes)), key=sizes.__getitem__)
    if sizes[axis] * share < 1 and call.pieces == 1:
        axis = 0
    return axis, int(sizes[axis] * share)


def _convolve(call: Call, first: Array, second: Array) -> Array:
    g, rank, total = call.geometry, call.geometry.rank, accumulator(call.dtype)
    given = dict(zip(operand_roles(call.result), (first, second), strict=True))
    arrays = {role: _as_used(call, role, array) for role, array in given.items()}
    axis, length = _chunks(call)
    length = max(length, 1)  # in a part that is timed
    # On an AMD GPU a product of float32 may by default round more than the convolution does.
    precision = (
        "highest" if call.platform == "rocm" and first.dtype == "float32" else call.precision
    )
    stride, overlap = (1, *g.strides)[axis], (1, *overlaps(call))[axis]
    positions, taps = tuple(range(rank + 1)), tuple(range(1, rank + 2))

    def dot(x: Array, y: Array, summed: tuple[Shape, Shape]) -> Array:
        return lax.dot_general(x, y, (summed, ((), ())), precision, total)

    def add_chunk(start: int | Array, count: int, result: Array | None) -> Array:
        def of(role: Role) -> Array:
            if role == "coarse":
                return lax.dynamic_slice_in_dim(arrays[role], start, count, axis)
            window = (count + overlap - 1) * stride
            return _patches(
                call, lax.dynamic_slice_in_dim(arrays[role], start * stride, window, axis)
            )

        if call.result == "weights":
            part = dot(of("coarse"), of("fine"), (positions, positions))
            return part if result is None else result + part
        if call.result == "coarse":
            part = dot(of("fine"), arrays["weights"], (tuple(rank + i for i in taps), taps))
        else:
            part = _overlap_add(call, dot(of("coarse"), arrays["weights"], ((rank + 1,), (0,))))
            start = start * stride
            if result is not None:
                part += lax.dynamic_slice_in_dim(result, start, part.shape[axis], axis)
        if result is None:
            return part
        return lax.dynamic_update_slice_in_dim(result, part.astype(result.dtype), start, axis)

    return _as_stored(call, _in_chunks(call, add_chunk, axis, length, first))


def _in_chunks(
    call: Call, add_chunk: Callable[..., Array], axis: int, length: int, like: Array
) -> Array:
    size = (call.sizes("coarse")[0], *call.space("coarse"))[axis]
    if length == size:
        return add_chunk(0, size, None)
    first, channels, *space = call.sizes(call.result)
    shape = (first, *(_whole_lengths(call) if call.result == "fine" else space), channels)
    dtype = call.dtype if call.result == "coarse" else accumulator(call.dtype)
    result = lax.fori_loop(
        0,
        size // length,
        lambda index, result: add_chunk(index * length, length, result),
        jnp.zeros_like(like, dtype, shape),
    )
    return add_chunk(size - rest, rest, result) if (rest := size % length) else result


def _whole_lengths(call: Call) -> list[int]:
    sizes = zip(call.space("coarse"), overlaps(call), call.geometry.strides, strict=True)
    return [(size + overlap - 1) * stride for size, overlap, stride in sizes]


def _fitted(array: Array, lows: Shape, lengths: list[int] | Shape) -> Array:
    """Moved by `lows` along the spatial axes, and cut or padded to these lengths."""
    sizes = zip(lows, lengths, array.shape[1:-1], strict=True)
    config = [(low, length - size - low, 0) for low, length, size in sizes]
    return lax.pad(array, jnp.zeros((), array.dtype), [(0, 0, 0), *config, (0, 0, 0)])


def _as_used(call: Call, role: Role, array: Array) -> Array:
    if role == "weights":
        return plain.in_order_of_taps(call, array)
    batch, channels, *space = call.geometry.axes(role)
    array = array.transpose(batch, *space, channels)
    return _fitted(array, call.geometry.padding, _whole_lengths(call)) if role == "fine" else array


def _as_stored(call: Call, result: Array) -> Array:
    g = call.geometry
    if call.result == "fine":
        result = _fitted(result, tuple(-low for low in g.padding), call.space("fine"))
    elif call.result == "weights" and g.flipped:
        result = lax.rev(result, range(1, g.rank + 1))
    return result.transpose(arrange((0, g.rank + 1, *range(1, g.rank + 1)), g.axes(call.result)))


def _overlap_add(call: Call, patches: Array) -> Array:
    """[batch, *space, channels] from [batch, *positions, *taps, channels], an axis at a time."""
    rank, zero = call.geometry.rank, jnp.zeros((), patches.dtype)
    for axis, (taps, stride) in enumerate(call.taps_and_strides, 1):
        patches = jnp.moveaxis(patches, rank + 1, axis + 1)
        shifted = []
        for shift, first in enumerate(starts := range(0, taps, stride)):
            block = lax.slice_in_dim(patches, first, min(first + stride, taps), axis=axis + 1)
            config = [(0, 0, 0)] * block.ndim
            config[axis] = shift, len(starts) - 1 - shift, 0
            config[axis + 1] = 0, stride - block.shape[axis + 1], 0
            shifted.append(lax.pad(block, zero, config))
        patches = lax.collapse(functools.reduce(operator.add, shifted), axis, axis + 2)
    return patches


def _patches(call: Call, fine: Array) -> Array:
    """The transpose of `_overlap_add`."""
    rank = call.geometry.rank
    for axis, (taps, stride) in reversed(list(enumerate(call.taps_and_strides, 1))):
        fine = fine.reshape(*fine.shape[:axis], -1, stride, *fine.shape[axis + 1 :])
        overlap = overlaps(call)[axis - 1]
        count = fine.shape[axis] - overlap + 1
        blocks = [lax.slice_in_dim(fine, i, i + count, axis=axis) for i in range(overlap)]
        joined = lax.slice_in_dim(jnp.concatenate(blocks, axis + 1), 0, taps, axis=axis + 1)
        fine = jnp.moveaxis(joined, axis + 1, rank + 1)
    return fine
