"""The public `conv_transpose`, with the arguments of JAX's."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jax_rocm_ext._core import compat, dtypes
from jax_rocm_ext._core.compat import canonicalize_precision, ensure_arraylike
from jax_rocm_ext._core.routing import Implementation, check_implementation
from jax_rocm_ext._ops.conv import arguments
from jax_rocm_ext._ops.conv.geometry import Geometry, Shape, arrange, dilated
from jax_rocm_ext._ops.conv.primitive import convolve


def conv_transpose(
    lhs: ArrayLike,
    rhs: ArrayLike,
    strides: Sequence[int],
    padding: str | Sequence[Sequence[int]],
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    transpose_kernel: bool = False,
    precision: Any = None,
    preferred_element_type: DTypeLike | None = None,
    use_consistent_padding: bool = False,
    *,
    feature_group_count: int = 1,
    implementation: Implementation | None = None,
) -> Array:
    """A transposed convolution. A drop-in for `jax.lax.conv_transpose`, with groups.

    Args:
        lhs: The input, by default `[batch, *space, channels]`.
        rhs: The kernel, by default `[*taps, I, O]`. `I` is the input's channels in one group and
            `O` is all of the result's. With `transpose_kernel`, `I` is the result's channels in one
            group and `O` is all of the input's.
        strides: How far apart neighbours of the input lie in the result.
        padding: `"SAME"`, `"VALID"`, or `(low, high)` for each spatial axis, which may be negative.
        rhs_dilation: How far apart the taps lie.
        dimension_numbers: The layouts, as for `jax.lax.conv_general_dilated`.
        transpose_kernel: Makes this the exact transpose of the convolution with the kernel `rhs`.
        precision: As in `lax`. On NVIDIA's GPUs the kernel for wide layers rounds float32 to TF32
            where this allows it. The other kernels always work at the highest.
        preferred_element_type: The result's type, if wider than the operands'.
        use_consistent_padding: Pairs in `padding` are those of the convolution that is transposed.
            Otherwise they pad the input, after its elements are spread by the strides.
        feature_group_count: The number of groups, each with channels of its own.
        implementation: `None` picks the fastest route. `"native"` runs a kernel or raises
            `NotImplementedError`. `"xla"` uses plain JAX.
    """
    check_implementation(implementation)
    options = (strides, padding, rhs_dilation, dimension_numbers, feature_group_count)
    return _conv_transpose(
        *ensure_arraylike("conv_transpose", lhs, rhs),
        *map(arguments.frozen, options),
        bool(transpose_kernel),
        bool(use_consistent_padding),
        canonicalize_precision(precision),
        preferred_element_type,
        implementation,
    )


@functools.partial(jax.jit, static_argnums=range(2, 12), inline=compat.INLINE)
def _conv_transpose(
    lhs: Array,
    rhs: Array,
    strides: Any,
    padding: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: Any,
    transpose_kernel: bool,
    use_consistent_padding: bool,
    precision: Any,
    preferred_element_type: DTypeLike | None,
    implementation: Implementation | None,
) -> Array:
    if lhs.ndim != rhs.ndim or lhs.ndim < 2:
        raise ValueError(
            f"lhs and rhs must have the same rank, of 2 or more, got shapes {lhs.shape} and "
            f"{rhs.shape}"
        )
    rank = lhs.ndim - 2
    coarse, kernel, fine = _layouts(lhs.shape, rhs.shape, dimension_numbers)
    batch, channels, *space = (lhs.shape[axis] for axis in coarse)
    outputs, inputs, *taps = (rhs.shape[axis] for axis in kernel)
    groups = arguments.group_count("feature_group_count", feature_group_count, channels)
    fine_channels = _result_channels(channels, inputs, outputs, groups, transpose_kernel)

    strides = arguments.whole_numbers("strides", strides, rank, 1)
    dilations = (1,) * rank if rhs_dilation is None else rhs_dilation
    dilations = arguments.whole_numbers("rhs_dilation", dilations, rank, 1)
    spans = tuple(map(dilated, taps, dilations))
    if 0 in spans:
        raise ValueError(f"rhs must have a tap on each spatial axis, got shape {rhs.shape}")
    pads = _input_padding(padding, tuple(space), spans, strides, use_consistent_padding)

    geometry = Geometry(
        strides,
        dilations,
        tuple(span - 1 - low for span, (low, _) in zip(spans, pads, strict=True)),
        not transpose_kernel,
        groups,
        coarse,
        fine,
        kernel if transpose_kernel else (kernel[1], kernel[0], *kernel[2:]),
    )
    fine_space = map(_result_size, space, spans, strides, pads)
    return convolve(
        {"coarse": lhs, "weights": rhs},
        result="fine",
        shape=arrange((batch, fine_channels, *fine_space), fine),
        dtype=_result_dtype(lhs, rhs, preferred_element_type),
        geometry=geometry,
        precision=precision,
        implementation=implementation,
    )


def _layouts(lhs: Shape, rhs: Shape, dimension_numbers: Any) -> tuple[Shape, ...]:
    if dimension_numbers is None:
        rank = len(lhs) - 2
        if rank > 3:
            raise ValueError(f"pass dimension_numbers: {rank} spatial axes have no default")
        channels_last = (0, rank + 1, *range(1, rank + 1))
        return channels_last, (rank + 1, rank, *range(rank)), channels_last
    numbers = lax.conv_dimension_numbers(lhs, rhs, dimension_numbers)
    layouts = tuple(tuple(map(int, axes)) for axes in numbers)
    if any(sorted(axes) != list(range(len(lhs))) for axes in layouts):
        raise ValueError(f"dimension_numbers must name each of {len(lhs)} axes once, got {numbers}")
    return layouts


def _result_channels(
    channels: int, inputs: int, outputs: int, groups: int, transposed: bool
) -> int:
    if transposed:
        if outputs != channels:
            raise ValueError(
                f"with transpose_kernel=True, the axis O of rhs must hold all {channels} channels "
                f"of lhs, got {outputs}"
            )
        return inputs * groups
    if inputs * groups != channels:
        raise ValueError(
            f"the axis I of rhs must hold {channels // groups} channels, as lhs has {channels} and "
            f"feature_group_count is {groups}, got {inputs}"
        )
    if outputs % groups:
        raise ValueError(
            f"feature_group_count={groups} must divide the {outputs} channels on the axis O of rhs"
        )
    return outputs


def _is_name_of_padding(padding: Any) -> bool:
    return isinstance(padding, str) and padding.upper() in ("SAME", "SAME_LOWER", "VALID")


def _input_padding(
    padding: Any, space: Shape, spans: Shape, strides: Shape, consistent: bool
) -> list[tuple[int, int]]:
    """The zeros before and after the input, once the strides have spread it."""
    rank = len(space)
    if padding in ("SAME", "VALID"):
        padding, consistent = (padding,) * rank, True
    elif _is_name_of_padding(padding) and not consistent and set(strides) <= {1}:
        return lax.padtype_to_pads(space, spans, strides, padding)

    def of_axis(given: Any, span: int, stride: int) -> tuple[int, int]:
        if consistent and given == "SAME":
            low = min(span - 1, (span + stride - 1) // 2)
            return low, span + stride - 2 - low
        if consistent and given == "VALID":
            return span - 1, max(span, stride) - 1
        low, high = map(operator.index, given)
        return (span - 1 - low, span - 1 - high) if consistent else (low, high)

    try:
        return [of_axis(*axis) for axis in zip(padding, spans, strides, strict=True)]
    except (TypeError, ValueError):
        raise ValueError(
            f"padding must be 'SAME', 'VALID' or {rank} pairs (low, high), got {padding!r}"
        ) from None


def _result_size(size: int, span: int, stride: int, pads: tuple[int, int]) -> int:
    padded = dilated(size, stride) + sum(pads)
    if isinstance(padded, int) and padded < 0:
        raise ValueError(
            f"padding {pads} removes more than the {dilated(size, stride)} elements that an axis "
            f"of {size} spans at stride {stride}"
        )
    return jax.core.max_dim(padded - span + 1, 0)


def _result_dtype(lhs: Array, rhs: Array, preferred: DTypeLike | None) -> Any:
    """JAX's own rule, with its errors. Tracing it would be a quarter of a first call."""
    if preferred is None and lhs.dtype == rhs.dtype and dtypes.is_kept_float(lhs.dtype):
        return lhs.dtype
    operands = (jax.ShapeDtypeStruct((1, 1), x.dtype) for x in (lhs, rhs))
    stock = functools.partial(
        lax.conv, window_strides=(), padding="VALID", preferred_element_type=preferred
    )
    return jax.eval_shape(stock, *operands).dtype
