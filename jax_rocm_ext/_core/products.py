"""Products of batches of matrices, in full precision on every platform."""

import jax.numpy as jnp
from jax import Array, lax


def matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def inner(a: Array, b: Array) -> Array:
    """The sum of the products of corresponding entries."""
    return jnp.sum(a * b, axis=(-2, -1))
