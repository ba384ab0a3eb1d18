"""The textbook formulas for n up to 3, in the type of the operand. JAX can differentiate them."""

from collections.abc import Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Entry = TypeVar("Entry")


def cross(p: Array, q: Array, r: Array, s: Array) -> Array:
    return p * s - q * r


def minors(rows: Sequence[Entry]) -> list[tuple[Entry, Entry, Entry, Entry]]:
    """From the last six entries of a 3 x 3 matrix, what to `cross` for each top cofactor."""
    return [(rows[j], rows[k], rows[3 + j], rows[3 + k]) for j, k in ((1, 2), (2, 0), (0, 1))]


def rolled(a: Array, down: int, across: int) -> Array:
    """At each place of a 3 x 3 matrix, the entry that lies so far on, cyclically."""
    return jnp.roll(a, (-down, -across), axis=(-2, -1))


# The offsets of the four entries that `cross` to a cofactor.
OFFSETS = ((1, 1), (1, 2), (2, 1), (2, 2))


def cofactors(a: Array) -> Array:
    if a.shape[-1] <= 1:
        return jnp.where(jnp.isnan(a), a, 1)
    if a.shape[-1] == 2:
        (p, q), (r, s) = ([a[..., i, j, None, None] for j in range(2)] for i in range(2))
        top, left = index(a, -2) == 0, index(a, -1) == 0
        return jnp.where(top, jnp.where(left, s, -r), jnp.where(left, -q, p))
    return cross(*(rolled(a, *offset) for offset in OFFSETS))


def index(a: Array, axis: int) -> Array:
    """Row or column numbers, shaped to broadcast against the matrices `a`."""
    shape = [size if i == a.ndim + axis else 1 for i, size in enumerate(a.shape)]
    return lax.broadcasted_iota(np.int32, shape, a.ndim + axis)
