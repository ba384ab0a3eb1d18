"""A convolution as one matrix product for each tap, for the types that a GPU's library lacks."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._ops.conv.geometry import Shape, dilated


def convolve(
    lhs: Array,
    rhs: Array,
    window_strides: Shape,
    padding: Sequence[tuple[int, int]],
    *,
    rhs_dilation: Shape,
    dimension_numbers: lax.ConvDimensionNumbers,
    feature_group_count: int,
    precision: Any,
    preferred_element_type: Any,
) -> Array:
    """As `lax.conv_general_dilated`."""
    lhs_axes, rhs_axes, out_axes = dimension_numbers
    lhs = jnp.pad(lhs.transpose(lhs_axes), [(0, 0), (0, 0), *padding])
    rhs = rhs.transpose(rhs_axes)
    (batch, _, *space), (outputs, inputs, *taps) = lhs.shape, rhs.shape
    lhs = lhs.reshape(batch, feature_group_count, inputs, *space)
    rhs = rhs.reshape(feature_group_count, -1, inputs, *taps)
    # From the first element that a tap reads, to the last that it may.
    lengths = [size - span + 1 for size, span in zip(space, map(dilated, taps, rhs_dilation))]  # noqa: B905

    def product(tap: Shape) -> Array:
        starts = list(map(operator.mul, tap, rhs_dilation))
        ends = list(map(operator.add, starts, lengths))
        window = lax.slice(
            lhs, (0, 0, 0, *starts), (*lhs.shape[:3], *ends), (1, 1, 1, *window_strides)
        )
        return jnp.einsum(
            "ngi...,goi->ngo...",
            window,
            rhs[..., *tap],
            precision=precision,
            preferred_element_type=preferred_element_type,
        )

    total = functools.reduce(operator.add, map(product, np.ndindex(*taps)))
    return total.reshape(batch, outputs, *total.shape[3:]).transpose(np.argsort(out_axes))
