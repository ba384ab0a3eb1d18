"""One primitive for the whole family: it factors matrices and returns the outputs asked for."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import batching, mlir, partial_eval

from jax_rocm_ext._core import backends, compat, lowering, producers, routing
from jax_rocm_ext._core.compat import JaxprEqn, Primitive
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det import cofactors
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call, Output
from jax_rocm_ext._ops.det.routes import ROUTES

TARGET = "jax_rocm_ext_det_v1"

factor_p = Primitive("jax_rocm_ext_det")
factor_p.multiple_results = True


def factor(
    a: Array,
    outputs: tuple[Output, ...],
    method: str = "lu",
    implementation: Implementation | None = None,
) -> list[Array]:
    return factor_p.bind(a, outputs=outputs, method=method, implementation=implementation)


def _result_types(a: ShapedArray, *, outputs: tuple[Output, ...], **_: Any) -> list[ShapedArray]:
    spec = a.sharding.spec
    if spec.unreduced:
        raise ValueError(f"`a` must not be unreduced, got {spec}; use jax.sharding.reshard first")
    if any(axis is not None for axis in spec.partitions[-2:]):
        raise ValueError(
            f"the last two axes of `a` must not be sharded, got {spec}; "
            "use jax.sharding.reshard to shard the batch axes only"
        )
    scalar = a.update(
        shape=a.shape[:-2],
        weak_type=False,
        sharding=a.sharding.update(spec=spec.update(partitions=spec.partitions[:-2])),
    )
    real = scalar.update(dtype=jnp.finfo(a.dtype).dtype)
    matrix = a.update(weak_type=False)
    return [
        matrix if name in MATRIX_OUTPUTS else real if name == "logabsdet" else scalar
        for name in outputs
    ]


def _batch(
    operands: tuple[Array], axes: tuple[int], **params: Any
) -> tuple[list[Array], list[int]]:
    results = factor_p.bind(jnp.moveaxis(operands[0], axes[0], 0), **params)
    return results, [0] * len(results)


def _drop_unused(used: list[bool], *arguments: Any) -> tuple[list[bool], JaxprEqn | None]:
    """At small n, writing a result that nobody reads is a good part of the time."""
    eqn = arguments[-1]  # what comes before it differs between versions of JAX
    if not any(used):
        return [False], None
    outputs = tuple(name for name, keep in zip(eqn.params["outputs"], used, strict=True) if keep)
    outvars = [var for var, keep in zip(eqn.outvars, used, strict=True) if keep]
    return [True], eqn.replace(outvars=outvars, params={**eqn.params, "outputs": outputs})


def _lower(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    a: mlir.ir.Value,
    *,
    outputs: tuple[Output, ...],
    method: str,
    implementation: Implementation | None,
) -> Any:
    (aval,) = ctx.avals_in
    assert isinstance(aval, ShapedArray)
    if 0 in aval.shape:
        return lowering.inline(ctx, functools.partial(_of_empty, outputs=outputs), a)

    call = Call(
        platform,
        aval.shape,
        aval.dtype,
        cofactors.ingredients(aval.shape[-1]) if "cofactors" in outputs else outputs,
        method,
        compat.is_export(ctx),
        producers.is_arithmetic(a),
    )
    route = routing.choose(ROUTES, call, platform, implementation)
    compute = functools.partial(route.form or _by_kernel, call)
    if "cofactors" not in outputs:
        return lowering.inline(ctx, compute, a)
    # Only the CPU's kernel has cofactors, and those that need no inverse are better fused.
    if route.is_native and backends.routes_as_cpu(platform) and "inverse_t" in call.outputs:
        whole = dataclasses.replace(call, outputs=outputs)
        return lowering.inline(ctx, functools.partial(_by_kernel, whole), a)
    return lowering.inline(ctx, lambda a: cofactors.evaluate(outputs, a, *compute(a)), a)


def _by_kernel(call: Call, a: Array) -> list[Array]:
    results = [(x.shape, x.dtype) for x in _result_types(jax.typeof(a), outputs=call.outputs)]
    return lowering.call_kernel(TARGET, [a], results, a.ndim - 2, outputs=",".join(call.outputs))


def _of_empty(a: Array, outputs: tuple[Output, ...]) -> list[Array]:
    one = jnp.prod(a, axis=(-2, -1))
    return [
        a if name in MATRIX_OUTPUTS else jnp.zeros_like(one.real) if name == "logabsdet" else one
        for name in outputs
    ]


factor_p.def_abstract_eval(_result_types)
batching.primitive_batchers[factor_p] = _batch
partial_eval.dce_rules[factor_p] = _drop_unused
lowering.register(factor_p, _lower)
