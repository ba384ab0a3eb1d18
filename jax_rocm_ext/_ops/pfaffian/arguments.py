"""What the public functions do before and after the factorisation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jax_rocm_ext._ops.pfaffian.call import Output


class SlogpfResult(NamedTuple):
    sign: Array
    logabspf: Array


def evaluate(
    name: str, a: ArrayLike, outputs: Sequence[Output], factor: Callable[[Array], Sequence[Array]]
) -> list[Array]:
    """Checks and promotes the argument. `factor` gets an even order, and 32 bits at least."""
    if isinstance(a, list | tuple):
        raise TypeError(f"{name} requires an array for `a`, got {type(a)}; use jnp.asarray(a)")
    a = jnp.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Argument to {name}() must have shape [..., n, n], got {a.shape}")
    parity = a.shape[-1] % 2
    if not isinstance(parity, int):
        raise ValueError(
            f"{name} must know whether the order of `a` is even, got {a.shape}; "
            "give the symbolic size as 2*m"
        )
    if not jnp.issubdtype(a.dtype, jnp.inexact):
        a = a.astype(jnp.result_type(float) if a.dtype.itemsize == 8 else np.float32)
    if parity:
        return [_of_odd_order(a, output) for output in outputs]
    if a.dtype.itemsize >= 4:
        return list(factor(a))
    return [result.astype(a.dtype) for result in factor(a.astype(np.float32))]


def _of_odd_order(a: Array, output: Output) -> Array:
    if output == "inverse":
        return jnp.full_like(a, np.nan)
    entry = a[..., 0, 0]
    return jnp.full_like(entry.real, -np.inf) if output == "logabspf" else jnp.zeros_like(entry)
