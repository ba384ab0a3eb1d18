"""One primitive for the whole family: it factors matrices and returns the outputs asked for."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import batching, mlir, partial_eval

from jax_rocm_ext._core import compat, lowering, producers, routing
from jax_rocm_ext._core.compat import JaxprEqn, Primitive, program
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det import kernel
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call, Output
from jax_rocm_ext._ops.det.routes import ROUTES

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

    # The routes that heed the rest of the program decide for a whole batch, and are for speed.
    is_whole = compat.partitions(ctx) == 1
    is_free = platform == "cpu" and implementation is None and is_whole
    uses = program.uses_of(aval) if is_free else []
    own_uses = [use for use in uses if use.primitive == factor_p.name]
    call = Call(
        platform,
        aval.shape,
        aval.dtype,
        outputs,
        method,
        export=compat.is_export(ctx),
        computed=producers.is_arithmetic(a),
        stored_axes=producers.axes_as_stored(a),
        is_whole=is_whole,
        in_loop=any(use.in_loop for use in own_uses),
        beside_lu=any(use.primitive == lax.linalg.lu_p.name for use in uses),
        beside_other_call=len({use.result_ranks for use in own_uses}) > 1,
    )
    route = routing.choose(ROUTES, call, platform, implementation)
    return lowering.inline(ctx, functools.partial(route.form or kernel.factor, call), a)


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
