"""Orders 2 and 4 by their formula, with the exponents kept apart. Small integers stay exact."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.pfaffian import entries
from jax_rocm_ext._ops.pfaffian.call import Call, Output


def factor(call: Call, a: Array) -> list[Array]:
    rows, columns = np.triu_indices(call.n, 1)
    upper, lower = (
        jnp.stack([a[..., i, j] for i, j in zip(*pair, strict=True)], -1)
        for pair in ((rows, columns), (columns, rows))
    )
    m, e = entries.skew_part(upper, lower) if call.skew_symmetrize else floats.split(upper)
    m = jnp.where(jnp.isfinite(m).all(-1, keepdims=True), m, entries.nan_like(m))

    # In that order, the entries' minors are the entries reversed.
    minors, minor_exponents = jnp.ones_like(m), jnp.zeros_like(e)
    if call.n == 4:
        minors, minor_exponents = m[..., ::-1], e[..., ::-1]
        is_negated = jnp.broadcast_to((rows + columns) % 2 == 0, m.shape)
        minors = jnp.where(is_negated, -minors, minors)
    terms, exponents = ((x[..., : call.n - 1]) for x in (m * minors, e + minor_exponents))
    top = exponents.max(-1, keepdims=True)
    mantissa, exponent = floats.split(
        floats.times_power_of_two(terms, exponents - top).sum(-1, keepdims=True)
    )
    exponent += top

    def matrix(above: Array) -> Array:
        places = np.zeros((call.n, call.n), np.int32)
        places[rows, columns] = places[columns, rows] = np.arange(len(rows))
        x = above.at[..., places].get(mode="promise_in_bounds")
        return entries.mirrored(x)

    def result(name: Output) -> Array:
        match name:
            case "sign" | "logabspf":
                return floats.signed_log(mantissa, exponent)[name == "logabspf"][..., 0]
            case "pf":
                return floats.shift(mantissa, exponent)[..., 0]
            case "cofactors":
                return matrix(floats.shift(minors, minor_exponents - 1))
            case "log_gradient":
                x = floats.shift(minors / mantissa, minor_exponents - exponent - 1)
                return matrix(jnp.where(mantissa == 0, 0, x))
            case "inverse":
                x = floats.shift(-minors / mantissa, minor_exponents - exponent)
                return matrix(jnp.where(mantissa == 0, entries.nan_like(x), x))

    return list(map(result, call.outputs))
