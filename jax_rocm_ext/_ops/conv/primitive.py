"""One primitive for the transposed convolution and its two gradients.

It computes one of the three arrays of a `Geometry` from the other two. Axes before those of the
geometry count *instances*, which are independent problems; all three arrays have them.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad, batching, mlir

from jax_rocm_ext._core import compat, lowering, producers, routing
from jax_rocm_ext._core.compat import Primitive, auto_insert_reshard, interpreters, program
from jax_rocm_ext._core.routing import Implementation, Route
from jax_rocm_ext._ops.conv import mapping, native, placement, stock
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.contest import Contest
from jax_rocm_ext._ops.conv.geometry import Geometry, Role, Shape, operand_roles
from jax_rocm_ext._ops.conv.routes import ROUTES

conv_p = Primitive("jax_rocm_ext_conv")


def convolve(
    arrays: dict[Role, Array],
    *,
    result: Role,
    shape: Shape,
    dtype: np.dtype,
    geometry: Geometry,
    precision: Any,
    implementation: Implementation | Route[Call] | None,
) -> Array:
    """The array `result` of this shape, which leaves out the instances, from the other two.

    A lowering rule that has chosen a route already passes it as the `implementation`.
    """
    operands = auto_insert_reshard(*(arrays[role] for role in operand_roles(result)))
    return conv_p.bind(
        *operands,
        result=result,
        shape=shape,
        dtype=dtype,
        geometry=geometry,
        precision=precision,
        implementation=implementation,
    )


@conv_p.def_abstract_eval
def _result_type(
    first: ShapedArray,
    second: ShapedArray,
    *,
    result: Role,
    shape: Shape,
    dtype: np.dtype,
    geometry: Geometry,
    **_: Any,
) -> ShapedArray:
    return first.update(
        shape=first.shape[: -len(shape)] + shape,
        dtype=dtype,
        weak_type=first.weak_type and second.weak_type,
        sharding=placement.result_sharding(first, second, result, shape, geometry),
    )


def _transpose(
    index: int, cotangent: Array, *operands: Any, result: Role, shape: Shape, **params: Any
) -> Array:
    roles, aval = operand_roles(result), operands[index].aval
    dtype = params.pop("dtype")
    arrays = {result: jnp.asarray(cotangent), roles[1 - index]: operands[1 - index].astype(dtype)}
    own_shape = aval.shape[aval.ndim - len(shape) :]
    gradient = convolve(arrays, result=roles[index], shape=own_shape, dtype=dtype, **params)
    if jax.typeof(gradient).sharding.spec != aval.sharding.spec:
        gradient = jax.sharding.reshard(gradient, aval.sharding)
    return gradient if dtype == aval.dtype else gradient.astype(aval.dtype)


def describe(
    platform: str, ctx: mlir.LoweringRuleContext, result: Role, geometry: Geometry, precision: Any
) -> Call:
    types: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    avals = dict(zip((*operand_roles(result), result), types, strict=True))
    leading = types[0].ndim - geometry.rank - 2
    return Call(
        platform,
        geometry,
        result,
        types[0].shape[:leading],
        {role: aval.shape[leading:] for role, aval in avals.items()},
        types[0].dtype,
        types[2].dtype,
        precision,
        compat.is_export(ctx),
        *placement.pieces_of_batch(ctx, geometry, avals),
        is_nested := producers.is_nested(),
        is_nested and program.is_in_control_flow(),
    )


def _lower(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    *operands: mlir.ir.Value,
    result: Role,
    shape: Shape,
    dtype: np.dtype,
    geometry: Geometry,
    precision: Any,
    implementation: Implementation | Route[Call] | None,
) -> Any:
    avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    if any(0 in aval.shape for aval in avals):
        return lowering.inline(ctx, lambda *_: [jnp.zeros(avals[2].shape, dtype)], *operands)
    call = describe(platform, ctx, result, geometry, precision)
    route = implementation
    if not isinstance(route, Route):
        route = routing.choose(ROUTES, call, platform, route, Contest(call))
    if route.form is None:
        return lowering.inline(ctx, functools.partial(native.convolve, call), *operands)
    return lowering.inline(ctx, placement.on_each_shard(ctx, call, route.form), *operands)


ad.defbilinear(conv_p, functools.partial(_transpose, 0), functools.partial(_transpose, 1))
batching.primitive_batchers[conv_p] = functools.partial(mapping.batch, conv_p.bind)
lowering.register(conv_p, _lower)
interpreters.register(conv_p, stock.convolve, multilinear=True)
