"""Takes over JAX's three primitives while they are lowered, and `jnp.linalg.solve` in its `jit`."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jax_rocm_ext._core import compat, lowering, producers, routing, switch, takeover
from jax_rocm_ext._core.compat import patches
from jax_rocm_ext._core.matrix_primitive import Form
from jax_rocm_ext._core.takeover import Results
from jax_rocm_ext._ops.solve import api, arguments, native, products
from jax_rocm_ext._ops.solve.call import Call, System, Task, triangular
from jax_rocm_ext._ops.solve.contest import Contest
from jax_rocm_ext._ops.solve.routes import MAX_DEFAULT_ORDER, MAX_GPU_ORDER, ROUTES, needs_chunks

_TYPES = tuple(map(np.dtype, ("f4", "f8", "c8", "c16")))

Context = mlir.LoweringRuleContext


@contextlib.contextmanager
def install(name: str) -> Iterator[None]:
    attempts: dict[str, Callable[..., Results]] = {
        "lu": _lu,
        "cholesky": _cholesky,
        "triangular_solve": _triangular_solve,
    }
    with contextlib.ExitStack() as hooks:
        if name == "solve":
            hooks.enter_context(takeover.trace_hook(name, inspect.unwrap(api.solve), _is_ours))
        else:
            hooks.enter_context(takeover.hook(name, f"linalg.{name}_p", attempts[name]))
        if name == "cholesky":
            with contextlib.suppress(*patches.MOVED):  # it is for speed alone
                hooks.enter_context(patches.product_in_jvp("linalg.cholesky_p", _trace_product))
        yield


def _lu(platform: str, ctx: Context, a: ir.Value) -> Results:
    return _attempt("lu", native.lu, platform, ctx, a)


def _cholesky(platform: str, ctx: Context, a: ir.Value) -> Results:
    return _attempt("cholesky", native.cholesky, platform, ctx, a, reads="lower", upper=False)


def _triangular_solve(
    platform: str,
    ctx: Context,
    a: ir.Value,
    b: ir.Value,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Results:
    by_rows = not left_side  # X A = B is the transpose of A^T X^T = B^T
    factors = triangular(lower, unit_diagonal)
    system = System(factors, bool(transpose_a) != by_rows, bool(conjugate_a), by_rows)
    # `vmap` turns the sides that share a matrix into columns. XLA makes rows of them much faster.
    is_turned = producers.name_of(b) == "stablehlo.transpose"
    form = _with_sides_transposed if is_turned else native.substitute
    return _attempt("substitute", form, platform, ctx, a, b, system=system)


def _with_sides_transposed(call: Call, a: Array, b: Array, *, system: System) -> list[Array]:
    (x,) = native.substitute(call, a, b.mT, system=system._replace(by_rows=not system.by_rows))
    return [x.mT]


def _attempt(
    task: Task, kernel: Form, platform: str, ctx: Context, *operands: ir.Value, **params: Any
) -> Results:
    call = Call.of(task, platform, ctx, params.get("system"))
    avals: list[Any] = list(ctx.avals_in)
    if any(aval.dtype != call.dtype for aval in avals) or call.dtype not in _TYPES:
        takeover.decline(f"no kernel factors in {call.dtype}")
    elif call.shape[-2] != call.n:
        takeover.decline("the matrix is not square")
    elif any(any(compat.entries(aval.sharding.spec)[-2:]) for aval in avals):
        takeover.decline("an axis of the matrices or of the right-hand sides is sharded")
    else:
        route = routing.choose(ROUTES, call, platform, None, Contest(call, params))
        # Where stock's lowering displaces the kernel, it must be as right.
        if route.is_native or (needs_chunks(call) and call.n <= MAX_GPU_ORDER):
            form = functools.partial(route.form or kernel, call, **params)
            return lowering.inline(ctx, form, *operands)
    return None


def _trace_product(stock: Callable[..., Array], a: Array, b: Array, **options: Any) -> Array:
    if "cholesky" in switch.operations.value and products.are_small(a.shape, b.shape):
        return products.matmul(a, b)
    return stock(a, b, **options)


def _is_ours(a: Any = None, b: Any = None, **unknown: Any) -> bool:
    """JAX computes all other calls, or has the error for them."""
    if unknown or not (arguments.is_number(a) and arguments.is_number(b)):
        return False
    if arguments.obstacle(a, b, is_vector=b.ndim == 1) or arguments.is_weak(a, b):
        return False
    is_narrow = any(jnp.issubdtype(x.dtype, jnp.inexact) and x.dtype.itemsize < 4 for x in (a, b))
    # The LU of a larger one stays in sight, where others can share it.
    return not is_narrow and isinstance(a.shape[-1], int) and a.shape[-1] <= MAX_DEFAULT_ORDER
