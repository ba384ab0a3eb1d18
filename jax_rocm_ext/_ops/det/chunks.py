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
    function: Callable[[Array], list[Array]], a: Array, *, limit: int, devices: int
) -> list[Array]:
    """`function(a)` of a batch of matrices, from calls with at most `limit` of them each.

    One axis is split. Each chunk takes a part of what each device may hold, so no matrix moves.
    """
    batch = a.shape[:-2]
    count = math.prod(batch)
    if not isinstance(count, int) or count <= limit:  # it may be symbolic when exporting
        return function(a)
    held, axis = max((size // math.gcd(size, devices), i) for i, size in enumerate(batch))
    if held == 1:
        return map_over(function, a, limit=limit, devices=1)
    pieces = batch[axis] // held
    chunks = math.ceil(held / max(limit // (count // held), 1))

    padding = [(0, -held % chunks if i == axis + 1 else 0) for i in range(a.ndim + 1)]
    padded = jnp.pad(_split(a, axis, pieces), padding)
    dealt = jnp.moveaxis(_split(padded, axis + 1, chunks), axis + 1, 0)

    def of_chunk(chunk: Array) -> list[Array]:
        merged = lax.collapse(chunk, axis, axis + 2)
        results = map_over(function, merged, limit=limit, devices=devices)
        return [_split(x, axis, pieces) for x in results]

    def joined(x: Array) -> Array:
        x = lax.collapse(jnp.moveaxis(x, 0, axis + 1), axis + 1, axis + 3)
        return lax.collapse(lax.slice_in_dim(x, 0, held, axis=axis + 1), axis, axis + 2)

    return [joined(x) for x in lax.map(of_chunk, dealt)]
