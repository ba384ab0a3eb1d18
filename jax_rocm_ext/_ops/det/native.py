"""The call of the native kernel."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import backends, lowering
from jax_rocm_ext._ops.det import polynomials
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call

TARGET = "jax_rocm_ext_det_v1"
INTERLEAVED_TARGET = "jax_rocm_ext_interleaved_det_v1"

# Fewer interleaved matrices leave too many lanes empty.
_MIN_INTERLEAVED = 16


def factor(call: Call, a: Array) -> list[Array]:
    if "cofactors" in call.outputs and call.order_in(1, 2):  # they are entries, and better fused
        others = tuple(name for name in call.outputs if name != "cofactors") or ("det",)
        results = factor(dataclasses.replace(call, outputs=others), a)
        return [
            results[others.index(name)] if name in others else polynomials.cofactors(a)
            for name in call.outputs
        ]
    if reads_in_place(call):
        return [_of_transposition(call, a)]
    return _call(call, a)


def reads_in_place(call: Call) -> bool:
    """Whether the operand is a transposition that need not be carried out."""
    if not (call.stored_axes and call.outputs == ("det",) and call.order_in(2, 3)):
        return False
    _, matrix, inner = _split_at_rows(call)
    fills_lanes = math.prod(call.shape[axis] for axis in inner) >= _MIN_INTERLEAVED
    has_columns_next = matrix[-1] == len(call.shape) - 1
    return (
        fills_lanes
        and has_columns_next
        and call.devices == 1
        and backends.routes_as_cpu(call.platform)
    )


def _split_at_rows(call: Call) -> tuple[tuple[int, ...], ...]:
    """The stored axes: those before the rows, the rows with the next one, and the rest."""
    axes, rows = call.stored_axes, call.stored_axes.index(len(call.shape) - 2)
    return axes[:rows], axes[rows : rows + 2], axes[rows + 2 :]


def _of_transposition(call: Call, a: Array) -> Array:
    """XLA cancels our transposition against the program's."""
    outer, _, inner = _split_at_rows(call)
    groups, width = (math.prod(a.shape[axis] for axis in axes) for axes in (outer, inner))
    stored = a.transpose(call.stored_axes).reshape(groups, *a.shape[-2:], width)
    (det,) = lowering.call_kernel(INTERLEAVED_TARGET, [stored], [((groups, width), a.dtype)], 1)
    batch = outer + inner
    return det.reshape([a.shape[axis] for axis in batch]).transpose(np.argsort(batch).tolist())


def _call(call: Call, a: Array) -> list[Array]:
    batch, matrix = a.shape[:-2], a.shape[-2:]
    names = [*call.outputs, "workspace"]
    of_one: list[lowering.ArrayType] = [
        (
            matrix if name in MATRIX_OUTPUTS else (),
            jnp.finfo(a.dtype).dtype if name == "logabsdet" else a.dtype,
        )
        for name in call.outputs
    ]
    if size := lowering.workspace_bytes(
        call.platform, TARGET, [(matrix, a.dtype)], of_one, outputs=",".join(names)
    ):
        of_one.append(((size,), np.uint8))
    types = [(batch + shape, dtype) for shape, dtype in of_one]
    outputs = ",".join(names[: len(types)])
    results = lowering.call_kernel(TARGET, [a], types, len(batch), outputs=outputs)
    return results[: len(call.outputs)]
