"""Keeps the batches that reach AMD's libraries within the size at which those are right."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

# A grid's second and third dimensions end here. Beyond, the batched `trsm` of a rocBLAS from before
# August 2026 gives wrong results without an error.
ROCM_BATCH_LIMIT = 65_535


def _split(x: Array, axis: int, parts: int) -> Array:
    return x.reshape(*x.shape[:axis], parts, -1, *x.shape[axis + 1 :])


def map_over(
    function: Callable[..., list[Array]], *operands: Array, limit: int, devices: int
) -> list[Array]:
    """`function(*operands)` of matrices with one batch, from calls with at most `limit` of it each.

    One axis is split. Each chunk takes a part of what each device may hold, so no matrix moves.
    """
    batch = operands[0].shape[:-2]
    count = math.prod(batch)
    if not isinstance(count, int) or count <= limit:  # it may be symbolic when exporting
        return function(*operands)
    held, axis = max((size // math.gcd(size, devices), i) for i, size in enumerate(batch))
    if held == 1:
        return map_over(function, *operands, limit=limit, devices=1)
    pieces = batch[axis] // held
    chunks = math.ceil(held / max(limit // (count // held), 1))

    def dealt(x: Array) -> Array:
        padding = [(0, -held % chunks if i == axis + 1 else 0) for i in range(x.ndim + 1)]
        padded = jnp.pad(_split(x, axis, pieces), padding)
        return jnp.moveaxis(_split(padded, axis + 1, chunks), axis + 1, 0)

    def of_chunk(chunk: list[Array]) -> list[Array]:
        merged = (lax.collapse(x, axis, axis + 2) for x in chunk)
        results = map_over(function, *merged, limit=limit, devices=devices)
        return [_split(x, axis, pieces) for x in results]

    def joined(x: Array) -> Array:
        x = lax.collapse(jnp.moveaxis(x, 0, axis + 1), axis + 1, axis + 3)
        return lax.collapse(lax.slice_in_dim(x, 0, held, axis=axis + 1), axis, axis + 2)

    return [joined(x) for x in lax.map(of_chunk, list(map(dealt, operands)))]
