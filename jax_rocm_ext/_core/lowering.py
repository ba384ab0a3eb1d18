"""What the lowering rules of all operations share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.interpreters import mlir, xla
from jax.interpreters.mlir import ir

from jax_rocm_ext._core import backends, compat, routing, sharding
from jax_rocm_ext._core.compat import Primitive, sdy, stablehlo

ArrayType = tuple[tuple[int, ...], Any]  # a shape and a dtype

# Shardy reads the size of a factor as 32 bits. An axis that is a single factor may be longer.
_MAX_FACTOR = 1 << 30


def register(primitive: Primitive, rule: Callable[..., Any]) -> None:
    """Lowers the primitive with `rule(platform, ctx, ...)`, which may look at producers. Outside of
    `jit`, a call is compiled by itself."""
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    rule = routing.supervised(rule)

    def elsewhere(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        return rule((ctx.platforms or ctx.module_context.platforms)[0], ctx, *operands, **params)

    rules = {platform: functools.partial(rule, platform) for platform in backends.PLATFORMS}
    combined = compat.by_platform(primitive.name, rules, elsewhere)
    mlir.register_lowering(primitive, combined, cacheable=False)


def inline(
    ctx: mlir.LoweringRuleContext, function: Callable[..., Sequence[Any]], *operands: ir.Value
) -> Any:
    """Lowers `function(*operands)`. It sees every mesh axis as automatic, so it needs no rule for
    any sharding, and its results then get the ones that their types promise."""
    if axes := sharding.mesh_of(ctx).explicit_axes:
        avals: Sequence[Any] = ctx.avals_out
        shardings = [aval.sharding for aval in avals]
        function = jax.sharding.auto_axes(function, axes=axes, out_sharding=shardings)
    return mlir.lower_fun(function)(ctx, *operands)


def call_kernel(
    target: str,
    operands: Sequence[Array],
    results: Sequence[ArrayType],
    batch_rank: int,
    **attributes: Any,
) -> list[Array]:
    """For a function that is passed to `inline`.

    All arrays share their first `batch_rank` axes, along which they stay sharded. A tuple among the
    attributes is passed as an array of 64-bit integers.
    """
    return _kernel_p.bind(
        *operands,
        target=target,
        results=tuple(results),
        batch_rank=batch_rank,
        attributes=tuple(attributes.items()),
    )


def call_kernel_with_workspace(
    platform: str,
    target: str,
    operands: Sequence[Array],
    result_type: ArrayType,
    batch_rank: int,
    piece_rank: int,
    **attributes: Any,
) -> Array:
    """As `call_kernel`, with the workspace that the kernel asks for as a second result.

    The first `piece_rank` of the batch axes count pieces, each of which may lie on its own device.
    """
    types = [(x.shape, x.dtype) for x in operands] + [result_type]
    *given, result = [((1,) * piece_rank + shape[piece_rank:], dtype) for shape, dtype in types]
    size = workspace_bytes(platform, target, given, [result], **attributes)
    batch = result_type[0][:batch_rank]
    workspace = (*batch, -(-size // math.prod(batch[piece_rank:]))), np.uint8
    return call_kernel(target, operands, [result_type, workspace], batch_rank, **attributes)[0]


def workspace_bytes(
    platform: str,
    target: str,
    operands: Sequence[ArrayType],
    results: Sequence[ArrayType],
    **attributes: Any,
) -> int:
    """What the kernel asks for, in a call that has a workspace after these results."""
    module = backends.load(platform).module
    assert module is not None
    if (query := module.workspace_bytes.get(target)) is None:
        return 0

    def named(types: Sequence[ArrayType]) -> list[tuple[str, tuple[int, ...]]]:
        return [(np.dtype(dtype).name, shape) for shape, dtype in types]

    plain = {name: np.asarray(value).tolist() for name, value in attributes.items()}
    return query(named(operands), named([*results, ((), np.uint8)]), plain)


_kernel_p = Primitive("jax_rocm_ext_kernel")
_kernel_p.multiple_results = True


@_kernel_p.def_abstract_eval
def _result_types(first: Any, *_: Any, results: Any, **__: Any) -> list[Any]:
    unstated = first.sharding.update(spec=jax.sharding.PartitionSpec())
    return [
        first.update(shape=shape, dtype=np.dtype(dtype), weak_type=False, sharding=unstated)
        for shape, dtype in results
    ]


def _custom_call(
    ctx: mlir.LoweringRuleContext,
    *operands: ir.Value,
    target: str,
    batch_rank: int,
    attributes: Any,
    **_: Any,
) -> Any:
    """Without both hints, XLA would gather the whole batch onto every device."""
    hints = {"mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(batch_rank)})}
    if jax.config.values.get("jax_use_shardy_partitioner", True):
        hints["sdy.sharding_rule"] = _sharding_rule(ctx, batch_rank)
    values = {name: np.array(x, np.int64) if isinstance(x, tuple) else x for name, x in attributes}
    results: Any = jax.ffi.ffi_lowering(target, extra_attributes=hints)(ctx, *operands, **values)
    if all(map(backends.routes_as_cpu, ctx.platforms or ctx.module_context.platforms)):
        return results
    # On a GPU, XLA would fuse `x.at[i].set(kernel(x[i]))`, and the kernel overwrite its operand.
    return [stablehlo.OptimizationBarrierOp([result]).results[0] for result in results]


def _sharding_rule(ctx: mlir.LoweringRuleContext, batch_rank: int) -> ir.Attribute:
    """Ties the batch axes of all values together, and gives every other axis its own factor."""
    first: Any = ctx.avals_in[0]
    sizes = list(first.shape[:batch_rank])

    def mapping(aval: Any) -> ir.Attribute:
        own = range(len(sizes), len(sizes) + aval.ndim - batch_rank)
        sizes.extend(aval.shape[batch_rank:])
        factors = (*range(batch_rank), *own)
        return sdy.TensorMappingAttr.get([sdy.DimMappingAttr.get([i]) for i in factors])

    operands, results = list(map(mapping, ctx.avals_in)), list(map(mapping, ctx.avals_out))
    capped = [min(size, _MAX_FACTOR) for size in sizes]
    return sdy.OpShardingRuleAttr.get(capped, operands, results, is_custom=True)


mlir.register_lowering(_kernel_p, _custom_call)
