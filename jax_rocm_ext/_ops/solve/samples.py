"""What `tune` times for each class of shapes."""

from typing import Any

import jax.numpy as jnp
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import Sample, Shape


def _definite(a: Array) -> Array:
    n = a.shape[-1]
    return a + 3 * n * jnp.eye(n, dtype=a.dtype)


def _solve(implementation: Any, a: Array, b: Array) -> Array:
    return jrx.solve(_definite(a), b, implementation=implementation)


def _cholesky(implementation: Any, a: Array) -> Array:
    return jrx.cholesky(_definite(a), implementation=implementation)


def _solves(of_solve: int, of_cholesky: int) -> list[Sample]:
    def shape(n: int, columns: int) -> Shape:
        return (1 << 18) // n**2, n, columns

    return [
        Sample(_solve, (shape(of_solve, of_solve), shape(of_solve, 1))),
        Sample(_cholesky, (shape(of_cholesky, of_cholesky),)),
    ]


SAMPLES = {
    "solve/n1-8": _solves(4, 7),
    "solve/n9-32": _solves(28, 12),
    "solve/n33-up": _solves(40, 56),
}
