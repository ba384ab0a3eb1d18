"""One primitive for the whole family: it factors matrices and returns the outputs asked for."""

import functools

from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import mlir

from jax_rocm_ext._core import compat, matrix_primitive, producers, routing
from jax_rocm_ext._core.compat import program
from jax_rocm_ext._core.matrix_primitive import Form, like_last_operand, real_scalar, scalar
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det import native
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call, Output
from jax_rocm_ext._ops.det.contest import Contest
from jax_rocm_ext._ops.det.routes import ROUTES

_MAX_OWN_SOLVE_ORDER = 256

_SIGNATURE = matrix_primitive.Signature(
    operands=("a",),
    outputs={"sign": scalar, "logabsdet": real_scalar, "det": scalar}
    | dict.fromkeys(sorted(MATRIX_OUTPUTS), like_last_operand),
    exclusive=MATRIX_OUTPUTS,
)


def factor(
    a: Array,
    outputs: tuple[Output, ...],
    method: str = "lu",
    implementation: Implementation | None = None,
    **hints: bool,
) -> list[Array]:
    """A call that a lowering rule makes is not in the program, so it may say `in_loop` itself."""
    return factor_p.bind(a, outputs=outputs, method=method, implementation=implementation, **hints)


def _choose(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    a: mlir.ir.Value,
    *,
    outputs: tuple[Output, ...],
    method: str,
    implementation: Implementation | None,
    in_loop: bool = False,
) -> Form:
    (aval,) = ctx.avals_in
    assert isinstance(aval, ShapedArray)
    # The routes that heed the rest of the program decide for a whole batch, and are for speed.
    devices = compat.partitions(ctx)
    is_free = platform == "cpu" and implementation is None and devices == 1
    uses = program.uses_of(aval) if is_free else set()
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
        devices=devices,
        in_loop=(is_free and in_loop) or any(use.in_loop for use in own_uses),
        beside_lu=is_free
        and program.count_operations(_with_lapack_lu(aval), aval.shape, aval.dtype) > 0,
        beside_other_call=len({use.result_ranks for use in own_uses}) > 1,
    )
    route = routing.choose(ROUTES, call, platform, implementation, Contest(call))
    return functools.partial(route.form or native.factor, call)


def _with_lapack_lu(aval: ShapedArray) -> list[str]:
    """The primitives that call `lax.linalg.lu` for such matrices. Ours do past their kernels."""
    is_large = isinstance(n := aval.shape[-1], int) and n > _MAX_OWN_SOLVE_ORDER
    return [lax.linalg.lu_p.name, *(["jax_rocm_ext_lu", "jax_rocm_ext_solve"] if is_large else [])]


_of_empty = functools.partial(matrix_primitive.empty_product, _SIGNATURE)
factor_p = matrix_primitive.define("jax_rocm_ext_det", _SIGNATURE, _choose, _of_empty)
