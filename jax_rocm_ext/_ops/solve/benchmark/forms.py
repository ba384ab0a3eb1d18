"""The computations that are timed. Each takes a library: this package, or `stock()`."""

from types import SimpleNamespace
from typing import Any

import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.stats
from jax import Array


def stock() -> SimpleNamespace:
    """JAX's twins of our functions, as they are now: `enable` replaces some."""
    return SimpleNamespace(**vars(jax.scipy.linalg) | vars(jnp.linalg))


def solve(linalg: Any, a: Array, b: Array) -> Array:
    return linalg.solve(a, b)


def cholesky(linalg: Any, a: Array) -> Array:
    return linalg.cholesky(a)


def triangular_solve(linalg: Any, a: Array, b: Array) -> Array:
    return linalg.solve_triangular(a, b, lower=True)


def cho_solve(linalg: Any, a: Array, b: Array) -> Array:
    return linalg.cho_solve(linalg.cho_factor(a, lower=True), b)


def lu_solve(linalg: Any, a: Array, b: Array) -> Array:
    return linalg.lu_solve(linalg.lu_factor(a), b)


def logpdf(_: Any, covariance: Array, x: Array) -> Array:
    """Of one column for each covariance. Only `enable` reaches it."""
    density = jax.scipy.stats.multivariate_normal.logpdf
    return density(x[..., 0], jnp.zeros(x.shape[-2], x.dtype), covariance)[..., None, None]
