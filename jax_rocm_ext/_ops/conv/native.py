"""The call of a kernel."""

import dataclasses
import os

import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import lowering, sharding
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import Geometry, Role, Shape, arrange, operand_roles

TARGET = "jax_rocm_ext_conv_v1"


def _readable(geometry: Geometry) -> Geometry:
    """Keeps each layout that the kernels read, and puts channels last in the others."""
    rank = geometry.rank
    first, last = tuple(range(rank + 2)), (0, rank + 1, *range(1, rank + 1))
    taps = geometry.weights[2:]
    are_neighbours = taps == tuple(range(taps[0], taps[0] + rank))
    return dataclasses.replace(
        geometry,
        coarse=first if geometry.coarse == first else last,
        fine=first if geometry.fine == first else last,
        weights=geometry.weights if are_neighbours else (rank, rank + 1, *range(rank)),
    )


def allows_tf32(call: Call) -> bool:
    """Only where XLA's own convolution would round so, which is on NVIDIA's GPUs."""
    if call.platform != "cuda" or call.operand_dtype != np.float32:
        return False
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":  # which cuDNN obeys
        return False
    precision = call.precision  # tracing has made it canonical, and filled in the default
    if isinstance(precision, tuple):
        return lax.Precision.HIGHEST not in precision
    return precision in (None, lax.DotAlgorithmPreset.DEFAULT, lax.DotAlgorithmPreset.TF32_TF32_F32)


def convolve(call: Call, *operands: Array) -> list[Array]:
    """Makes each piece of the batch an instance, with a copy of the weights on its own device.

    Adding the pieces of the weights' gradient is then XLA's one all-reduce.
    """
    if call.pieces == 1:
        return [_of_each_instance(call, *operands)]

    def pieces_of(role: Role) -> Shape:
        own = (call.pieces, *[1] * (call.geometry.rank + 1))
        return (1,) * len(call.instances) + arrange(own, call.geometry.axes(role))

    def cut(array: Array, role: Role) -> Array:
        if role == "weights":
            return lax.broadcast(array, (call.pieces,))
        return sharding.cut(array, pieces_of(role))

    result = _of_each_instance(call, *map(cut, operands, operand_roles(call.result)))
    if call.result == "weights":
        return [lax.reduce_sum(result, (0,))]
    return [sharding.join(result, pieces_of(call.result))]


def _of_each_instance(call: Call, *operands: Array) -> Array:
    given, read = call.geometry, _readable(call.geometry)
    instances = operands[0].shape[: -given.rank - 2]
    leading = len(instances)

    def rearranged(array: Array, role: Role, source: Geometry, target: Geometry) -> Array:
        order = [leading + axis for axis in arrange(source.axes(role), target.axes(role))]
        return lax.transpose(array, [*range(leading), *order])

    first, *others = call.sizes(call.result)
    sizes = (first if call.result == "weights" else first // call.pieces, *others)
    pairs = zip(operands, operand_roles(call.result), strict=True)
    result = lowering.call_kernel_with_workspace(
        call.platform,
        TARGET,
        [rearranged(array, role, given, read) for array, role in pairs],
        (instances + arrange(sizes, read.axes(call.result)), call.dtype),
        leading,
        piece_rank=leading - len(call.instances),
        result=call.result,
        strides=read.strides,
        dilations=read.dilations,
        padding=read.padding,
        groups=np.int64(read.groups),
        flipped=read.flipped,
        coarse_channels_first=read.coarse[1] == 1,
        fine_channels_first=read.fine[1] == 1,
        coarse_axis=np.int64(read.weights[0]),
        fine_axis=np.int64(read.weights[1]),
        **({"allows_tf32": True} if allows_tf32(call) else {}),
    )
    return rearranged(result, call.result, read, given)
