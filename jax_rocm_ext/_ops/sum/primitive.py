"""The primitive behind `sum`. It reads its operand in any type that widens to `dtype`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import ad, batching, mlir

from jax_rocm_ext._core import compat, lowering, producers, routing, sharding
from jax_rocm_ext._core.compat import Primitive, interpreters
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.sum import native, plain, stock
from jax_rocm_ext._ops.sum.call import Call
from jax_rocm_ext._ops.sum.contest import Contest
from jax_rocm_ext._ops.sum.routes import ROUTES

sum_p = Primitive("jax_rocm_ext_sum")


@sum_p.def_abstract_eval
def _result_type(
    a: ShapedArray, *, axes: tuple[int, ...], dtype: np.dtype, weak_type: bool, **_: Any
) -> ShapedArray:
    def kept(values: Any) -> list[Any]:
        return [value for axis, value in enumerate(values) if axis not in axes]

    placed = a.sharding.update(spec=jax.sharding.PartitionSpec(*kept(a.sharding.spec)))
    return a.update(shape=tuple(kept(a.shape)), dtype=dtype, weak_type=weak_type, sharding=placed)


def _batch(
    operands: tuple[Array], dims: tuple[int], *, axes: tuple[int, ...], **params: Any
) -> tuple[Array, int]:
    (dim,) = dims
    result = sum_p.bind(*operands, axes=tuple(axis + (axis >= dim) for axis in axes), **params)
    return result, dim - len([axis for axis in axes if axis < dim])


def _transpose(cotangent: Any, operand: Any, *, axes: tuple[int, ...], **_: Any) -> list[Any]:
    a = operand.aval
    if isinstance(cotangent, ad.Zero):
        return [ad.Zero(a)]
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    placed = a.sharding if any(axis is not None for axis in a.sharding.spec) else None
    if jnp.result_type(cotangent) != a.dtype:
        cotangent = lax.convert_element_type(cotangent, a.dtype)
    return [lax.broadcast_in_dim(cotangent, a.shape, kept, out_sharding=placed)]


def describe(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    a: mlir.ir.Value,
    axes: tuple[int, ...],
    dtype: np.dtype,
) -> Call:
    aval: Any = ctx.avals_in[0]
    in_memory = producers.is_in_memory(a)
    pieces, partitioned = _pieces(ctx, a, in_memory)
    shape = tuple(size // count for size, count in zip(aval.shape, pieces, strict=True))
    export, producer = compat.is_export(ctx), producers.name_of(a)
    return Call(
        platform, shape, axes, aval.dtype, dtype, export, pieces, partitioned, in_memory, producer
    )


def _pieces(
    ctx: mlir.LoweringRuleContext, a: mlir.ir.Value, in_memory: bool
) -> tuple[tuple[int, ...], bool]:
    """`Call.pieces` and `Call.partitioned`. An unknown sharding may be that of a leading batch."""
    aval: Any = ctx.avals_in[0]
    if compat.is_export(ctx) or aval.size <= 1:
        return (1,) * aval.ndim, True
    if (shards := sharding.known_shards(ctx, a, aval)) is not None:
        return shards, False
    pieces = (sharding.enough_pieces(ctx, aval, 0), *sharding.explicit_shards(aval)[1:])
    return pieces, not in_memory or sharding.sharded_batches(ctx, aval.shape[:1]) is None


def _lower(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    a: mlir.ir.Value,
    *,
    axes: tuple[int, ...],
    dtype: np.dtype,
    weak_type: bool,
    implementation: Implementation | None,
) -> Any:
    call = describe(platform, ctx, a, axes, dtype)
    if 0 in call.shape:
        return lowering.inline(ctx, functools.partial(plain.reduce, call), a)
    route = routing.choose(ROUTES, call, platform, implementation, Contest(call))
    return lowering.inline(ctx, functools.partial(route.form or native.reduce, call), a)


ad.deflinear2(sum_p, _transpose)
batching.primitive_batchers[sum_p] = _batch
lowering.register(sum_p, _lower)
interpreters.register(sum_p, stock.reduce, multilinear=True)
