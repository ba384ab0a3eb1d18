"""The public `conv_transpose_like_torch`."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.compat import ensure_arraylike
from jax_rocm_ext._core.routing import Implementation, check_implementation
from jax_rocm_ext._ops.conv import arguments
from jax_rocm_ext._ops.conv.api import conv_transpose
from jax_rocm_ext._ops.conv.geometry import Shape, dilated


def conv_transpose_like_torch(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    output_padding: int | Sequence[int] = 0,
    groups: int = 1,
    dilation: int | Sequence[int] = 1,
    *,
    implementation: Implementation | None = None,
) -> Array:
    """PyTorch's `conv_transpose1d`, `2d` and `3d`, chosen by the rank of `weight`.

    Args:
        input: `[batch, channels, *space]`, or `[channels, *space]`.
        weight: `[input channels, output channels / groups, *taps]`.
        bias: `[output channels]`.
        stride: How far apart neighbours of the input lie in the result.
        padding: What is cut from both ends of the result.
        output_padding: What is then added to its far end.
        groups: The number of groups, each with channels of its own.
        dilation: How far apart the taps lie.
        implementation: See `conv_transpose`.
    """
    check_implementation(implementation)
    name = "conv_transpose_like_torch"
    arrays = ensure_arraylike(name, input, weight)
    bias = None if bias is None else ensure_arraylike(name, bias)
    options = map(arguments.frozen, (stride, padding, output_padding, groups, dilation))
    return _like_torch(*arrays, bias, *options, implementation)


@functools.partial(jax.jit, static_argnums=range(3, 9), inline=compat.INLINE)
def _like_torch(
    input: Array,
    weight: Array,
    bias: Array | None,
    stride: Any,
    padding: Any,
    output_padding: Any,
    groups: Any,
    dilation: Any,
    implementation: Implementation | None,
) -> Array:
    _check_arrays(input, weight, bias, groups)
    rank, is_batched = weight.ndim - 2, input.ndim == weight.ndim
    stride = _for_each_axis("stride", stride, rank, 1)
    padding = _for_each_axis("padding", padding, rank, 0)
    output_padding = _for_each_axis("output_padding", output_padding, rank, 0)
    dilation = _for_each_axis("dilation", dilation, rank, 1)
    if any(map(int.__ge__, output_padding, map(max, stride, dilation))):
        raise ValueError(
            f"output_padding {output_padding} must be smaller than stride {stride} or dilation "
            f"{dilation} on each axis"
        )
    cuts = [(cut, cut - extra) for cut, extra in zip(padding, output_padding, strict=True)]
    reached = map(dilated, input.shape[-rank:], stride), map(dilated, weight.shape[2:], dilation)
    sizes = tuple(a + b - 1 - sum(cut) for a, b, cut in zip(*reached, cuts, strict=True))
    if any(isinstance(size, int) and size < 1 for size in sizes):
        raise ValueError(f"padding {padding} leaves a result of size {sizes}; use less")

    in_order = tuple(range(weight.ndim))
    # A 16-bit result is rounded once, after the bias.
    widens = bias is not None and input.dtype in (jnp.bfloat16, jnp.float16)
    result = conv_transpose(
        input if is_batched else input[None],
        weight,
        stride,
        cuts,
        dilation,
        lax.ConvDimensionNumbers(in_order, in_order, in_order),
        transpose_kernel=True,
        preferred_element_type=jnp.float32 if widens else None,
        use_consistent_padding=True,
        feature_group_count=groups,
        implementation=implementation,
    )
    if bias is not None:
        result += lax.expand_dims(bias.astype(result.dtype), (0, *in_order[2:]))
    return (result if is_batched else result[0]).astype(input.dtype)


def _for_each_axis(name: str, value: Any, rank: int, least: int) -> Shape:
    values = value if isinstance(value, tuple) else (value,)
    return arguments.whole_numbers(name, values * rank if len(values) == 1 else values, rank, least)


def _check_arrays(input: Array, weight: Array, bias: Array | None, groups: Any) -> None:
    if weight.ndim < 3 or 0 in weight.shape[2:]:
        raise ValueError(
            f"weight must have shape [input channels, output channels / groups, *taps], with a tap "
            f"on each axis, got {weight.shape}"
        )
    if input.ndim not in (weight.ndim - 1, weight.ndim):
        raise ValueError(
            f"a weight of shape {weight.shape} takes an input of rank {weight.ndim}, or "
            f"{weight.ndim - 1} without a batch, got shape {input.shape}"
        )
    channels = input.shape[1 - weight.ndim]
    if channels != weight.shape[0]:
        raise ValueError(
            f"input of shape {input.shape} has {channels} channels, and weight of shape "
            f"{weight.shape} takes {weight.shape[0]}; channels come before the spatial axes"
        )
    outputs = weight.shape[1] * arguments.group_count("groups", groups, channels)
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(f"bias must have shape ({outputs},), got {bias.shape}")
    for name, array in (("weight", weight), ("bias", bias)):
        if array is not None and array.dtype != input.dtype:
            raise TypeError(
                f"{name} is {array.dtype} and input is {input.dtype}; convert one with astype"
            )
