"""Any even order in plain JAX: balance the matrices, eliminate, and border."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.pfaffian import balance, expansion, steps
from jax_rocm_ext._ops.pfaffian.call import Call, Output
from jax_rocm_ext._ops.pfaffian.steps import Step


def factor(call: Call, a: Array) -> list[Array]:
    mantissas, exponents = skew_entries(a, call.skew_symmetrize)
    scales = balance.scales(exponents)
    taken, of_entries = scales.sum(-1, np.int32), balance.of_entries(scales)
    nan = np.nan * (1 + 1j if jnp.iscomplexobj(a) else 1)
    is_finite = jnp.isfinite(mantissas).all((-2, -1), keepdims=True)
    a = jnp.where(is_finite, _times_power_of_two(mantissas, exponents - of_entries), nan)

    done = None
    if call.order_is(4):  # so that small integers stay exact
        pivots = expansion.value(a)[..., None]
    else:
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
                x, rest = (expansion.cofactors(a), 0) if done is None else _cofactors(a, done)
                return floats.shift(x, taken[..., None, None] + rest - of_entries)
        x = -2 * expansion.cofactors(a) / pivots[..., None] if done is None else _inverse(a, done)
        if name == "inverse":
            return jnp.where(is_singular, nan, floats.shift(x, -of_entries))
        return jnp.where(is_singular, 0, floats.shift(-x, -1 - of_entries))

    return list(map(result, call.outputs))


def _times_power_of_two(x: Array, exponent: Array) -> Array:
    return x * floats.power_of_two(exponent, jnp.finfo(x.dtype).dtype).astype(x.dtype)


def skew_entries(a: Array, skew_symmetrize: bool) -> tuple[Array, Array]:
    """The skew part as `floats.split` gives it, even where it is subnormal."""
    i, j = (lax.broadcasted_iota(np.int32, a.shape, a.ndim - axis) for axis in (2, 1))
    m, e = floats.split(jnp.where(i != j if skew_symmetrize else i < j, a, 0))
    common = jnp.maximum(e, e.mT)
    aligned = _times_power_of_two(m, e - common)
    m, e = floats.split(aligned - aligned.mT)
    return m, jnp.maximum(e + common - int(skew_symmetrize), floats.EXPONENT_OF_ZERO)


def _mirrored(x: Array) -> Array:
    """XLA may compute a row and its column apart, and round them differently."""
    upper = jnp.triu(x, 1)
    return upper - upper.mT


def _inverse(a: Array, done: Step) -> Array:
    def border(x: Array, step: Step) -> tuple[Array, None]:
        one = jnp.ones_like(step.pivot)
        return steps.border(x, one, step, one, 1 / step.pivot)[0], None

    return _mirrored(lax.scan(border, jnp.zeros_like(a), done, reverse=True)[0])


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
    return _mirrored(x), exponents.sum(0, np.int32)[..., None]
