"""Results from JAX's own LU of the matrices as they are, which XLA computes once for all calls."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import mlir

from jax_rocm_ext._core import floats, switch
from jax_rocm_ext._core.compat import Primitive
from jax_rocm_ext._ops.det import closed_forms, native
from jax_rocm_ext._ops.det.call import Call

# Partial pivoting is misled by rows whose norms differ by more.
_MAX_ROW_SPREAD = 8
# A pivot of so few roundoffs of a row's norm may be what is left of two equal rows.
_NOISE = 8

# `lax.linalg.lu` as the program's own calls of it are lowered, which depends on `enable`.
_program_lu_p = Primitive("jax_rocm_ext_program_lu")
_program_lu_p.multiple_results = True
_program_lu_p.def_effectful_abstract_eval(lax.linalg.lu_p.abstract_eval)


def _lower_as_in_program(ctx: mlir.LoweringRuleContext, a: mlir.ir.Value) -> Any:
    with switch.operations(switch.suspended.get()):
        return mlir.lower_fun(lax.linalg.lu)(ctx, a)


mlir.register_lowering(_program_lu_p, _lower_as_in_program, cacheable=False)


def factor(call: Call, a: Array) -> list[Array]:
    """The kernel takes over for a matrix that needs scaling, or may be singular."""
    lu, swaps, order = _program_lu_p.bind(a)
    diagonal = jnp.diagonal(lu, axis1=-2, axis2=-1)

    def from_lu() -> list[Array]:
        index = lax.broadcasted_iota(swaps.dtype, swaps.shape, swaps.ndim - 1)
        mantissa, exponent = floats.product(jnp.where(swaps == index, diagonal, -diagonal))
        x = (order[..., :, None] == index[..., None, :]).astype(a.dtype)
        x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=True, unit_diagonal=True)
        x = lax.linalg.triangular_solve(lu, x, left_side=True, lower=False)
        return closed_forms.select(call.outputs, mantissa, exponent, inverse=x)

    info = jnp.finfo(a.dtype)
    norms = floats.magnitude(a).sum(-1)
    is_even = norms.max(-1, keepdims=True) <= _MAX_ROW_SPREAD * norms
    pivots = floats.magnitude(diagonal)
    is_in_range = (pivots > info.tiny**0.5) & (pivots < info.max**0.5)
    is_clear = pivots > _NOISE * info.eps * norms
    is_served = (is_even & is_in_range & is_clear).all(-1)

    def with_kernel() -> list[Array]:
        return [
            jnp.where(lax.expand_dims(is_served, range(is_served.ndim, x.ndim)), x, other)
            for x, other in zip(from_lu(), native.factor(call, a), strict=True)
        ]

    return lax.cond(is_served.all(), from_lu, with_kernel)
