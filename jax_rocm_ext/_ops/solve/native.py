"""The calls of the native kernels."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import backends, lowering
from jax_rocm_ext._ops.solve.call import Call, Reads, System
from jax_rocm_ext._ops.solve.plain import without_unit_axes

LU_TARGET = "jax_rocm_ext_lu_v1"
CHOLESKY_TARGET = "jax_rocm_ext_cholesky_v1"
SOLVE_TARGET = "jax_rocm_ext_solve_v1"
SUBSTITUTE_TARGET = "jax_rocm_ext_substitute_v1"

# A GPU's one-pass solve takes the right-hand sides in turn, and its substitution many at once.
_MAX_GPU_FUSED_COUNT = 4
# Factoring a matrix anew for each solve costs less than storing its factors, up to this many solves
# times n.
_MAX_REPEATED_ROWS = 64
# Up to these orders, one pass for one right-hand side costs less than stock's substitutions alone.
_MAX_ORDER_IN_LOOP, _MAX_BATCHED_ORDER_IN_LOOP, _MIN_BATCH = 4, 16, 16


def lu(call: Call, a: Array) -> list[Array]:
    def kernel(a: Array) -> list[Array]:
        matrices, indices = (a.shape, a.dtype), (a.shape[:-1], np.int32)
        return lowering.call_kernel(LU_TARGET, [a], [matrices, indices, indices], a.ndim - 2)

    return without_unit_axes(kernel, a)


def cholesky(call: Call, a: Array, *, reads: Reads, upper: bool) -> list[Array]:
    return _like_operand(CHOLESKY_TARGET, [a], a, reads=reads, upper=upper)


def solve(call: Call, a: Array, b: Array) -> list[Array]:
    b = _with_whole_batch(a, b)
    if is_one_pass(call):
        return _like_operand(SOLVE_TARGET, [a, b], b)
    factors, pivots, _ = lu(call, a)
    return substitute(call, factors, pivots[..., None, :], b, system=System("lu"))


def is_one_pass(call: Call) -> bool:
    """Whether a `solve` stores no factors."""
    if call.result_shape[:-2] != call.shape[:-2]:
        return False
    if call.count > _MAX_GPU_FUSED_COUNT and not backends.routes_as_cpu(call.platform):
        return False
    # A loop may keep its matrices, and XLA can move only a call of their own out of it.
    most = _MAX_BATCHED_ORDER_IN_LOOP if call.batch >= _MIN_BATCH else _MAX_ORDER_IN_LOOP
    is_cheaper = call.n <= (most if call.count == 1 else 1)
    if not is_cheaper and call.in_loop:
        return False
    # They may be of the same matrices, and XLA can share only factors that are stored.
    return call.factorisations <= 1 or call.factorisations * call.n <= _MAX_REPEATED_ROWS


def substitute(call: Call, a: Array, *others: Array, system: System) -> list[Array]:
    *pivots, b = others
    if pivots:
        a, pivots = _with_whole_batch(pivots[0], a), [_with_whole_batch(a, pivots[0])]
    b = _with_whole_batch(a, b)
    if a.shape[:-2] != b.shape[:-2]:
        rows = b if system.by_rows else b.mT
        x = _with_shared_matrices(call, [a, *pivots], rows, system._replace(by_rows=True))
        return [x if system.by_rows else x.mT]
    operands = [a, b, *(each[..., 0, :] for each in pivots)]
    return _like_operand(SUBSTITUTE_TARGET, operands, b, **system._asdict())


def _with_shared_matrices(call: Call, factors: list[Array], rows: Array, system: System) -> Array:
    """An axis along which the factors are shared joins the right-hand sides. Only as much of it
    stays in the batch as the devices need to keep their shards."""
    *batch, count, n = rows.shape
    kept = [
        math.gcd(size, call.devices) if own == 1 else size
        for own, size in zip(factors[0].shape, batch, strict=False)
    ]
    split = [part for size, k in zip(batch, kept, strict=True) for part in (k, size // k)]
    order = [*range(0, len(split), 2), *range(1, len(split), 2), len(split), len(split) + 1]
    gathered = rows.reshape(*split, count, n).transpose(order)
    copies = (jnp.broadcast_to(x, (*kept, *x.shape[-2:])) for x in factors)
    (x,) = substitute(call, *copies, gathered.reshape(*kept, -1, n), system=system)
    return x.reshape(gathered.shape).transpose(np.argsort(order).tolist()).reshape(rows.shape)


def _with_whole_batch(a: Array, b: Array) -> Array:
    return jnp.broadcast_to(b, jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:])


def _like_operand(
    target: str, operands: list[Array], model: Array, **attributes: object
) -> list[Array]:
    types = [(model.shape, model.dtype)]
    return lowering.call_kernel(target, operands, types, model.ndim - 2, **attributes)
