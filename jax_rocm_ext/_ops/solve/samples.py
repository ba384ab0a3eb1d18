"""What `tune` times for each class of shapes."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import Sample


def _definite(a: Array) -> Array:
    n = a.shape[-1]
    return a + 3 * n * jnp.eye(n, dtype=a.dtype)


def _by_lu(implementation: Any, a: Array, b: Array) -> Array:
    return jrx.solve(_definite(a), b, implementation=implementation)


def _by_cholesky(implementation: Any, a: Array, b: Array) -> Array:
    factor = jrx.cho_factor(_definite(a), lower=True, implementation=implementation)
    return jrx.cho_solve(factor, b, implementation=implementation)


def _solves(*orders: int) -> list[Sample]:
    shapes = [tuple(((1 << 18) // n**2, n, columns) for columns in (n, 1)) for n in orders]
    return [Sample(*pair) for pair in zip((_by_lu, _by_cholesky), shapes, strict=True)]


SAMPLES = {
    "solve/n1-8": _solves(4, 7),
    "solve/n9-32": _solves(28, 12),
    "solve/n33-up": _solves(40, 56),
}
