"""Keeps the batches that reach AMD's libraries within the size at which those are right."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

# A grid's second and third dimensions end here. Beyond, the batched `trsm` of a rocBLAS from before
# August 2026 gives wrong results without an error.
ROCM_BATCH_LIMIT = 65_535


def map_over(function: Callable[[Array], list[Array]], a: Array, limit: int) -> list[Array]:
    """`function(a)` of a batch of matrices, from calls with at most `limit` of them each."""
    batch, matrix = a.shape[:-2], a.shape[-2:]
    count = math.prod(batch)
    if not isinstance(count, int) or count <= limit:  # it may be symbolic when exporting
        return function(a)
    # A power of two of chunks, dealt like cards, usually leaves each matrix on its device.
    chunks = 1 << ((count - 1) // limit).bit_length()
    padded = jnp.pad(a.reshape(count, *matrix), [(0, -count % chunks), (0, 0), (0, 0)])
    results = lax.map(function, padded.reshape(-1, chunks, *matrix).swapaxes(0, 1))
    return [
        lax.collapse(x.swapaxes(0, 1), 0, 2)[:count].reshape(batch + x.shape[2:]) for x in results
    ]
