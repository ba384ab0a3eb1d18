"""Takes over `reduce_sum`, which is what `jnp.sum` and `x.sum()` leave in a program."""

import contextlib
import functools
from typing import Any

import numpy as np
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jax_rocm_ext._core import dtypes, producers, routing, takeover
from jax_rocm_ext._ops.sum import primitive
from jax_rocm_ext._ops.sum.contest import Contest
from jax_rocm_ext._ops.sum.routes import ROUTES

_HALVES = dtypes.NARROW_FLOATS
_INTEGERS = tuple(map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")))
_TOTALS = (*_HALVES, *map(np.dtype, ("f4", "f8", "c8", "c16", "i4", "i8", "u4", "u8")))


def install(name: str) -> contextlib.AbstractContextManager[None]:
    return takeover.hook(name, "reduce_sum_p", _attempt)


def _attempt(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    a: ir.Value,
    *,
    axes: tuple[int, ...],
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> takeover.Results:
    aval: Any = ctx.avals_in[0]
    if reduction_order is not None:
        takeover.decline("a sum in a given order belongs to XLA")
        return None
    if aval.dtype not in _TOTALS:
        takeover.decline(f"no kernel adds in {aval.dtype}")
        return None
    a, dtype = _before_widening(a, aval.dtype)
    ctx = ctx.replace(avals_in=[aval.update(dtype=dtype)])
    axes = tuple(sorted(map(int, axes)))
    call = primitive.describe(platform, ctx, a, axes, aval.dtype)
    route = routing.choose(ROUTES, call, platform, None, Contest(call))
    if not route.is_native and route.name != "slices":  # the others are XLA's reduction
        return None
    total = functools.partial(
        primitive.sum_p.bind, axes=axes, dtype=aval.dtype, weak_type=False, implementation=None
    )
    return mlir.lower_fun(total, multiple_results=False)(ctx, a)


def _before_widening(a: ir.Value, total: np.dtype) -> tuple[ir.Value, np.dtype]:
    """`jnp.sum` widens a narrow operand first. A kernel does so as it reads."""
    dtype = total
    narrow = _HALVES if total == np.float32 else _INTEGERS if total in _INTEGERS else ()
    while (source := producers.operand_of("stablehlo.convert", a)) is not None:
        element = ir.RankedTensorType(source.type).element_type
        found = [each for each in narrow if mlir.dtype_to_ir_type(each) == element]
        if not found or not np.can_cast(found[0], dtype):
            break
        a, dtype = source, found[0]
    return a, dtype
