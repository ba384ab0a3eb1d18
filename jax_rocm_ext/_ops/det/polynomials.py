"""The textbook formulas for n up to 3, in the type of the operand. JAX can differentiate them.

They work entry by entry, because XLA's CPU back end then fuses a formula whole.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Entry = TypeVar("Entry")


def entries_of(a: Array) -> list[Array]:
    """Row by row."""
    return [a[..., i, j] for i, j in np.ndindex(a.shape[-2:])]


def matrix_of(entries: Sequence[Array]) -> Array:
    """Undoes `entries_of`."""
    n = math.isqrt(len(entries))
    spread = [jnp.broadcast_to(x[..., None, None], (*x.shape, n, n)) for x in entries]

    def chosen(options: Sequence[Array], axis: int) -> Array:
        result = options[0]
        for k in range(1, n):
            result = jnp.where(index(result, axis) == k, options[k], result)
        return result

    return chosen([chosen(spread[i * n : (i + 1) * n], -1) for i in range(n)], -2)


def index(a: Array, axis: int) -> Array:
    """Row or column numbers, shaped to broadcast against the matrices `a`."""
    shape = [size if i == a.ndim + axis else 1 for i, size in enumerate(a.shape)]
    return lax.broadcasted_iota(np.int32, shape, a.ndim + axis)


def minors(entries: Sequence[Entry]) -> list[list[Entry]]:
    """For each entry of a 3 x 3 matrix, the four others that `cross` to its cofactor."""
    return [
        [entries[(i + down) % 3 * 3 + (j + across) % 3] for down in (1, 2) for across in (1, 2)]
        for i, j in np.ndindex(3, 3)
    ]


def cross(p: Array, q: Array, r: Array, s: Array) -> Array:
    return p * s - q * r


def terms(entries: Sequence[Array]) -> list[Array]:
    """Those of the determinant of a 3 x 3 matrix, expanded along its top row."""
    return [x * cross(*minor) for x, minor in zip(entries[:3], minors(entries)[:3], strict=True)]


def cofactors(a: Array) -> Array:
    if a.shape[-1] <= 1:
        return jnp.where(jnp.isnan(a), a, 1)
    if a.shape[-1] == 2:
        p, q, r, s = entries_of(a)
        return matrix_of([s, -r, -q, p])
    return matrix_of([cross(*minor) for minor in minors(entries_of(a))])
