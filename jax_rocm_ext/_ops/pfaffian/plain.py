"""Any even order in plain JAX: balance the matrices, eliminate, and border."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.pfaffian import balance, entries, formula, steps
from jax_rocm_ext._ops.pfaffian.call import Call, Output
from jax_rocm_ext._ops.pfaffian.steps import Step


def factor(call: Call, a: Array) -> list[Array]:
    if call.order_is(2) or call.order_is(4):
        return formula.factor(call, a)
    mantissas, exponents = entries.of_matrices(a, call.skew_symmetrize)
    scales = balance.scales(exponents)
    taken, of_entries = scales.sum(-1, np.int32), balance.of_entries(scales)
    is_finite = jnp.isfinite(mantissas).all((-2, -1), keepdims=True)
    a = jnp.where(
        is_finite, floats.times_power_of_two(mantissas, exponents - of_entries), entries.nan_like(a)
    )

    _, _, done = steps.eliminate(a, call.n // 2, steps.in_last_column)
    pivots = jnp.moveaxis((done.sign * done.pivot)[..., 0], 0, -1)
    mantissa, exponent = floats.product(pivots)
    is_singular = (pivots == 0).any(-1)[..., None, None]

    def result(name: Output) -> Array:
        match name:
            case "sign" | "logabspf":
                return floats.signed_log(mantissa, exponent + taken)[name == "logabspf"]
            case "pf":
                return floats.shift(mantissa, exponent + taken)
            case "cofactors":
                x, rest = _cofactors(a, done)
                x = floats.shift(x, taken[..., None, None] + rest - of_entries)
            case "log_gradient":
                x = jnp.where(is_singular, 0, floats.shift(-_inverse(a, done), -1 - of_entries))
            case "inverse":
                x = floats.shift(_inverse(a, done), -of_entries)
                x = jnp.where(is_singular, entries.nan_like(x), x)
        # XLA may have computed a row and its column apart, and rounded them differently.
        return entries.mirrored(x)

    return list(map(result, call.outputs))


def _inverse(a: Array, done: Step) -> Array:
    def border(x: Array, step: Step) -> tuple[Array, None]:
        one = jnp.ones_like(step.pivot)
        return steps.border(x, one, step, one, 1 / step.pivot)[0], None

    return lax.scan(border, jnp.zeros_like(a), done, reverse=True)[0]


def _cofactors(a: Array, done: Step) -> tuple[Array, Array]:
    """They are kept near one, with their exponent apart."""
    tiny = jnp.finfo(a.dtype).tiny ** 0.5

    def border(state: tuple[Array, Array], step: Step) -> tuple[tuple[Array, Array], Array]:
        x, unit = state
        largest = jnp.maximum(floats.magnitude(x).max((-2, -1))[..., None], floats.magnitude(unit))
        largest = jnp.maximum(largest, tiny)
        scale = steps.reciprocal_size(largest).astype(a.dtype)
        return steps.border(x, unit, step, step.pivot * scale, scale), steps.size_exponent(largest)

    start = jnp.zeros_like(a), done.sign.prod(0) / -2
    (x, _), exponents = lax.scan(border, start, done, reverse=True)
    return x, exponents.sum(0, np.int32)[..., None]
