"""One primitive for the whole family: it factors skew matrices of an even order, and returns the
outputs asked for."""

import functools

from jax import Array
from jax.core import ShapedArray
from jax.interpreters import mlir

from jax_rocm_ext._core import compat, lowering, matrix_primitive, routing
from jax_rocm_ext._core.compat import program
from jax_rocm_ext._core.matrix_primitive import Form, like_last_operand, real_scalar, scalar
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.pfaffian.call import MATRIX_OUTPUTS, Call, Output
from jax_rocm_ext._ops.pfaffian.routes import ROUTES

TARGET = "jax_rocm_ext_pfaffian_v1"

_SIGNATURE = matrix_primitive.Signature(
    operands=("a",),
    outputs={"sign": scalar, "logabspf": real_scalar, "pf": scalar}
    | dict.fromkeys(sorted(MATRIX_OUTPUTS), like_last_operand),
    exclusive=MATRIX_OUTPUTS,
)


def factor(
    a: Array,
    outputs: tuple[Output, ...],
    skew_symmetrize: bool = True,
    implementation: Implementation | None = None,
) -> list[Array]:
    return factor_p.bind(
        a, outputs=outputs, skew_symmetrize=skew_symmetrize, implementation=implementation
    )


def _choose(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    _: mlir.ir.Value,
    *,
    outputs: tuple[Output, ...],
    skew_symmetrize: bool,
    implementation: Implementation | None,
) -> Form:
    (aval,) = ctx.avals_in
    assert isinstance(aval, ShapedArray)
    export = compat.is_export(ctx)
    in_loop = not export and platform == "cpu" and compat.partitions(ctx) == 1
    in_loop = in_loop and any(
        x.in_loop for x in program.uses_of(aval) if x.primitive == factor_p.name
    )
    nbytes = aval.size * aval.dtype.itemsize if in_loop else None
    call = Call(platform, aval.shape[-1], outputs, skew_symmetrize, export, nbytes)
    route = routing.choose(ROUTES, call, platform, implementation)
    return functools.partial(route.form or _call_kernel, call)


def _call_kernel(call: Call, a: Array) -> list[Array]:
    batch = a.shape[:-2]
    of_one = [_SIGNATURE.outputs[name](a) for name in call.outputs]
    return lowering.call_kernel(
        TARGET,
        [a],
        [(batch + shape, dtype) for shape, dtype in of_one],
        len(batch),
        outputs=",".join(call.outputs),
        skew_symmetrize=call.skew_symmetrize,
    )


_of_empty = functools.partial(matrix_primitive.empty_product, _SIGNATURE)
factor_p = matrix_primitive.define("jax_rocm_ext_pfaffian", _SIGNATURE, _choose, _of_empty)
