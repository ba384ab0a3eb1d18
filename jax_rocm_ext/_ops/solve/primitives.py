"""A primitive for each task, and the functions that bind them.

An LU's pivots are an operand of shape `[..., 1, n]`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import mlir

from jax_rocm_ext._core import matrix_primitive, routing
from jax_rocm_ext._core.compat import Primitive, auto_insert_reshard, interpreters
from jax_rocm_ext._core.matrix_primitive import Form, Signature, like_last_operand
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.solve import native, plain
from jax_rocm_ext._ops.solve.call import Call, Reads, System, Task
from jax_rocm_ext._ops.solve.contest import Contest
from jax_rocm_ext._ops.solve.routes import ROUTES


def _row_indices(a: ShapedArray) -> tuple[tuple[int, ...], Any]:
    return a.shape[-1:], np.dtype(np.int32)


LU_FACTORS = Signature(
    ("a",), {"factors": like_last_operand, "pivots": _row_indices, "permutation": _row_indices}
)
SOLUTIONS = Signature(("a", "b"), {"x": like_last_operand})


def lu(a: Array, implementation: Implementation | None) -> list[Array]:
    return lu_p.bind(a, outputs=tuple(LU_FACTORS.outputs), implementation=implementation)


def cholesky(a: Array, reads: Reads, upper: bool, implementation: Implementation | None) -> Array:
    params = {"reads": reads, "upper": upper, "implementation": implementation}
    return cholesky_p.bind(a, outputs=("factor",), **params)[0]


def solve(a: Array, b: Array, implementation: Implementation | None) -> Array:
    return solve_p.bind(*_aligned(a, b), outputs=("x",), implementation=implementation)[0]


def substitute(*operands: Array, system: System, implementation: Implementation | None) -> Array:
    """The operands are the factors, an LU's pivots, and the right-hand sides."""
    params = {"system": system, "implementation": implementation}
    return substitute_p.bind(*_aligned(*operands), outputs=("x",), **params)[0]


def _aligned(*operands: Array) -> list[Array]:
    rank = max(x.ndim for x in operands)
    return auto_insert_reshard(*(jnp.expand_dims(x, range(rank - x.ndim)) for x in operands))


def _define(task: Task, signature: Signature) -> Primitive:
    """The forms of a task give all of its outputs, of which a call may want only some."""

    def wanted(form: Form, *operands: Array, outputs: tuple[str, ...], **params: Any) -> Any:
        results = dict(zip(signature.outputs, form(*operands, **params), strict=True))
        return [results[name] for name in outputs]

    def choose(
        platform: str,
        ctx: mlir.LoweringRuleContext,
        *_: Any,
        outputs: tuple[str, ...],
        implementation: Implementation | None,
        **params: Any,
    ) -> Form:
        call = Call.of(task, platform, ctx, params.get("system"))
        used = tuple(map(list(signature.outputs).index, outputs))
        contest = Contest(call, params, used if len(used) < len(signature.outputs) else ())
        route = routing.choose(ROUTES, call, platform, implementation, contest)
        form = functools.partial(route.form or getattr(native, task), call)
        return functools.partial(wanted, form, outputs=outputs, **params)

    def of_empty(*operands: Array, outputs: tuple[str, ...]) -> list[Array]:
        types = signature.result_types(*map(jax.typeof, operands), outputs=outputs)
        return [jnp.zeros_like(operands[0], each.dtype, each.shape) for each in types]

    def stock(*operands: Array, implementation: Implementation | None, **params: Any) -> Any:
        return wanted(getattr(plain, task), *operands, **params)

    primitive = matrix_primitive.define(f"jax_rocm_ext_{task}", signature, choose, of_empty)
    interpreters.register(primitive, stock)
    return primitive


lu_p = _define("lu", LU_FACTORS)
cholesky_p = _define("cholesky", Signature(("a",), {"factor": like_last_operand}))
solve_p = _define("solve", SOLUTIONS)
substitute_p = _define("substitute", SOLUTIONS)
