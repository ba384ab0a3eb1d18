"""The primitive under interpreters that keep a table of their own.

Its stock form is NaN at a singular term, and has an LU, which `jet` lacks. So `jet` and folx get
rules that take the primitive's own derivatives.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core.compat import interpreters
from jax_rocm_ext._ops.det.sums import forward_laplacian, textbook
from jax_rocm_ext._ops.det.sums.primitive import Along, split, sum_p


def _stock(*operands: Array, outputs: tuple[str, ...], along: Along, **_: Any) -> list[Array]:
    batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in operands))
    factors, directions = split(
        [jnp.broadcast_to(x, batch + x.shape[-2:]) for x in operands], along
    )
    sign, log = textbook.logsumdet(*factors)
    results = {"sign": sign, "logabsdet": log}

    def ratio(order: int, *moved: Array) -> Array:
        if order == 0:
            new_sign, new_log = textbook.logsumdet(*moved)
            return new_sign / sign * jnp.exp(new_log - log).astype(sign.dtype)
        step = tuple(directions[order - 1].get(f, jnp.zeros_like(x)) for f, x in enumerate(moved))
        return jax.jvp(functools.partial(ratio, order - 1), moved, step)[1]

    if not results.keys() >= set(outputs):
        highest: Callable[..., Any] = functools.partial(ratio, len(directions))
        results["ratio"], pull_back = jax.vjp(highest, *factors)
        results |= {str(f): x for f, x in enumerate(pull_back(jnp.ones_like(sign)))}
    return [results[name] for name in outputs]


interpreters.register_by_derivatives(sum_p, _stock, forward_laplacian.rule)
