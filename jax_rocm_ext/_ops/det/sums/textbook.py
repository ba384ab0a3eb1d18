"""The sum by JAX's own `slogdet`. Its derivatives are NaN if a term is singular."""

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._ops.det.sums.arguments import unstacked


def logsumdet(weights: Array, *blocks: Array) -> tuple[Array, Array]:
    terms = weights[..., 0]
    logs = jnp.zeros_like(terms.real)
    for block in blocks:
        sign, log = jnp.linalg.slogdet(unstacked(block, weights.shape[-2]))
        terms, logs = terms * sign.astype(terms.dtype), logs + log
    top = lax.stop_gradient(jnp.where(terms == 0, -jnp.inf, logs).max(-1, initial=-jnp.inf))
    top = jnp.where(jnp.isfinite(top), top, 0)
    # A term of weight zero may lie far above the top.
    below, limit = logs - top[..., None], jnp.log(jnp.finfo(logs.dtype).max) - 1
    below = jnp.where((terms == 0) & (below > limit), limit, below)
    total = jnp.sum(terms * jnp.exp(below).astype(terms.dtype), axis=-1)
    size = abs(total)
    if jnp.iscomplexobj(total):  # whose `jnp.sign` has no derivative
        return total / jnp.where(size == 0, 1, size).astype(total.dtype), jnp.log(size) + top
    return jnp.sign(total), jnp.log(size) + top
