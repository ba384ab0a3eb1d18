"""The three convolutions in plain JAX. On a GPU, XLA hands them to the vendor's library."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._ops.conv import by_taps
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import Role, arrange, dilated, operand_roles

Form = Callable[[Call, Array, Array], Array]


def whole(call: Call, first: Array, second: Array) -> list[Array]:
    """One convolution of XLA's, unless that would abort."""
    if call.aborts_library and call.result != "coarse":
        return as_transpose_of("coarse", call, first, second)
    forms: dict[Role, Form] = {"coarse": _coarse, "fine": _fine, "weights": _weights}
    return evaluate(forms[call.result], call, first, second)


def like_stock(call: Call, first: Array, second: Array) -> list[Array]:
    """The very convolutions that JAX makes of a transposed one and of its gradients."""
    if call.result == "fine" or call.aborts_library:
        return whole(call, first, second)
    return as_transpose_of("fine", call, first, second)


def as_transpose_of(
    other: Role, call: Call, first: Array, second: Array, form: Callable[..., list[Array]] = whole
) -> list[Array]:
    """The result, by JAX's transposition of the product that gives one of the operands."""
    operands = first.astype(call.dtype), second.astype(call.dtype)
    arrays = dict(zip(operand_roles(call.result), operands, strict=True))

    def product(unknown: Array) -> list[Array]:
        given = arrays | {call.result: unknown}
        factors = (given[role] for role in operand_roles(other))
        return form(dataclasses.replace(call, result=other), *factors)

    like = jnp.zeros_like(arrays[other], shape=call.instances + call.shapes[call.result])
    return list(jax.linear_transpose(product, like)([arrays[other]]))


def by_phases(call: Call, coarse: Array, weights: Array) -> list[Array]:
    """The fine array from an unstrided convolution for each phase, which multiplies no zeros."""
    return evaluate(_fine_by_phases, call, coarse, weights)


def evaluate(form: Form, call: Call, first: Array, second: Array) -> list[Array]:
    if call.platform == "cpu" and jnp.issubdtype(first.dtype, jnp.floating):
        total = np.float64 if call.dtype == np.float64 else np.float32
        first, second = first.astype(total), second.astype(total)
    function: Callable[..., Array] = functools.partial(form, call)
    for _ in call.instances:
        function = jax.vmap(function)
    return [function(first, second).astype(call.dtype)]


def _convolve(
    call: Call, lhs: Array, rhs: Array, axes: tuple[tuple[int, ...], ...], **options: Any
) -> Array:
    convolve: Any = by_taps.convolve if call.aborts_library else lax.conv_general_dilated
    return convolve(
        lhs,
        rhs,
        dimension_numbers=lax.ConvDimensionNumbers(*axes),
        precision=call.precision,
        preferred_element_type=call.dtype if call.dtype.itemsize > lhs.dtype.itemsize else None,
        **options,
    )


def unstrided(
    call: Call,
    lhs: Array,
    rhs: Array,
    axes: tuple[tuple[int, ...], ...],
    padding: list[tuple[int, int]],
    dilations: list[int] | None = None,
) -> Array:
    ones = (1,) * call.geometry.rank
    options = {"rhs_dilation": dilations or ones, "feature_group_count": call.geometry.groups}
    return _convolve(call, lhs, rhs, axes, window_strides=ones, padding=padding, **options)


def _swapped(axes: tuple[int, ...]) -> tuple[int, ...]:
    return (axes[1], axes[0], *axes[2:])


def _regroup(array: Array, axes: tuple[int, ...], size: int, groups: int) -> Array:
    """Moves the groups between the first two of `axes`, so that `axes[0]` has this size."""
    if array.shape[axes[0]] == size:
        return array
    target, source = axes[:2] if array.shape[axes[0]] < size else axes[1::-1]
    shape = list(array.shape)
    shape[source] //= groups
    split = array.reshape(*shape[:source], groups, *shape[source:])
    shape[target] *= groups
    return jnp.moveaxis(split, source, target).reshape(shape)


def _padding_of_fine(call: Call) -> list[tuple[int, int]]:
    """What makes the fine array just as long as all taps of all coarse elements reach."""
    g = call.geometry
    spaces = call.space("coarse"), call.space("fine"), call.space("weights")
    return [
        (low, dilated(coarse, stride) + dilated(taps, dilation) - 1 - fine - low)
        for coarse, fine, taps, stride, dilation, low in zip(
            *spaces, g.strides, g.dilations, g.padding, strict=True
        )
    ]


def padded(
    array: Array, axes: tuple[int, ...], padding: list[tuple[int, int]]
) -> tuple[Array, list[tuple[int, int]]]:
    """Applies any padding that cuts the array, and returns what is left for a convolution to do."""
    if all(isinstance(size, int) and size >= 0 for pair in padding for size in pair):
        return array, padding
    config = arrange(((0, 0, 0),) * 2 + tuple((*pair, 0) for pair in padding), axes)
    return lax.pad(array, jnp.zeros((), array.dtype), config), [(0, 0)] * len(padding)


def _coarse(call: Call, fine: Array, weights: Array) -> Array:
    g = call.geometry
    weights = _regroup(weights, g.weights, call.sizes("coarse")[1], g.groups)
    fine, padding = padded(fine, g.fine, _padding_of_fine(call))
    return _convolve(
        call,
        fine,
        lax.rev(weights, g.weights[2:]) if g.flipped else weights,
        (g.fine, g.weights, g.coarse),
        window_strides=g.strides,
        padding=padding,
        rhs_dilation=g.dilations,
        feature_group_count=g.groups,
    )


def _weights(call: Call, coarse: Array, fine: Array) -> Array:
    g = call.geometry
    fine, padding = padded(fine, g.fine, _padding_of_fine(call))
    groups = {"batch_group_count": g.groups}
    if call.platform == "cpu" and not call.partitioned:
        # There XLA multiplies each batch group by zeros for all others, which spreads a NaN.
        fine = _regroup(fine, g.fine, call.sizes("fine")[0] * g.groups, g.groups)
        groups = {"feature_group_count": g.groups}
    weights = _convolve(
        call,
        fine,
        coarse,
        (_swapped(g.fine), _swapped(g.coarse), _swapped(g.weights)),
        window_strides=g.dilations,
        padding=padding,
        rhs_dilation=g.strides,
        **groups,
    )
    weights = _regroup(weights, g.weights, call.sizes("weights")[0], g.groups)
    return lax.rev(weights, g.weights[2:]) if g.flipped else weights


def _filter_for_fine(call: Call, weights: Array) -> Array:
    """The weights as a convolution takes them whose result is the fine array."""
    g = call.geometry
    weights = _regroup(weights, _swapped(g.weights), call.sizes("fine")[1], g.groups)
    return weights if g.flipped else lax.rev(weights, g.weights[2:])


def in_order_of_taps(call: Call, weights: Array) -> Array:
    """[coarse channels of a group, *taps, all fine channels], with the first tap first."""
    g = call.geometry
    weights = _regroup(weights, _swapped(g.weights), call.sizes("fine")[1], g.groups)
    weights = lax.rev(weights, g.weights[2:]) if g.flipped else weights
    return weights.transpose(g.weights[0], *g.weights[2:], g.weights[1])


def _fine(call: Call, coarse: Array, weights: Array) -> Array:
    g = call.geometry
    spans = map(dilated, call.space("weights"), g.dilations)
    return _convolve(
        call,
        coarse,
        _filter_for_fine(call, weights),
        (g.coarse, _swapped(g.weights), g.fine),
        window_strides=(1,) * g.rank,
        padding=[
            (span - 1 - low, span - 1 - high)
            for span, (low, high) in zip(spans, _padding_of_fine(call), strict=True)
        ],
        lhs_dilation=g.strides,
        rhs_dilation=g.dilations,
        feature_group_count=g.groups,
    )


def _fine_by_phases(call: Call, coarse: Array, weights: Array) -> Array:
    g = call.geometry
    fine, taps = call.space("fine"), call.space("weights")
    positions = [-(-size // stride) for size, stride in zip(fine, g.strides, strict=True)]
    common = list(map(math.gcd, g.strides, g.dilations))
    reaches = [dilation // factor for dilation, factor in zip(g.dilations, common, strict=True)]

    def phases_from(axis: int, weights: Array, padding: list[tuple[int, int]]) -> Array:
        """Interleaves the phases of this axis and those after it. The ones before are settled."""
        if axis == g.rank:
            source, padding = padded(coarse, g.coarse, padding)
            axes = g.coarse, _swapped(g.weights), g.fine
            return unstrided(call, source, weights, axes, padding, reaches)
        stride, step = g.strides[axis], g.strides[axis] // common[axis]
        phases: dict[int, Array] = {}
        for first in range(min(step, taps[axis])):
            last_tap = taps[axis] - 1 - first  # the filter is reversed
            low, phase = divmod(last_tap * g.dilations[axis] - g.padding[axis], stride)
            chosen = lax.slice_in_dim(weights, first, None, step, g.weights[2 + axis])
            span = dilated(chosen.shape[g.weights[2 + axis]], reaches[axis])
            high = positions[axis] + span - 1 - call.space("coarse")[axis] - low
            phases[phase] = phases_from(axis + 1, chosen, [*padding, (low, high)])
        gap, along = jnp.zeros_like(next(iter(phases.values()))), g.fine[2 + axis]
        stacked = jnp.stack([phases.get(phase, gap) for phase in range(stride)], along + 1)
        return lax.slice_in_dim(lax.collapse(stacked, along, along + 2), 0, fine[axis], axis=along)

    return phases_from(0, _filter_for_fine(call, weights), [])
