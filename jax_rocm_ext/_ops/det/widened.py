"""32-bit matrices of n = 2 and 3 in 64 bits, where products are exact and in range."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import backends, floats
from jax_rocm_ext._ops.det import polynomials
from jax_rocm_ext._ops.det.call import Call, Output

# Stands in for infinity at n = 3, where `0 * inf` would spoil a diagonal matrix. A term that has it
# is finite, and 2**48 times as large as any that does not.
_HUGE = 2.0**730
_ABOVE_ORDINARY_TERMS = 2.0**400
# Brings any determinant of order 2 that is beyond the range of 32 bits into it.
_SHIFT = 2.0**175


def serves(call: Call) -> bool:
    if call.platform not in backends.PLATFORMS:  # others may have no float64
        return False
    if call.is_polynomial:
        return call.order_in(2, 3) and call.dtype in (np.float32, np.complex64)
    return call.order_in(2) and call.dtype == np.float32


def factor(call: Call, a: Array) -> list[Array]:
    # Arithmetic has already flushed the subnormal numbers that a conversion would.
    widen = _converted if call.computed else _widened

    @functools.cache
    def det() -> Array:
        if call.order_in(3):
            return _det_of_three(entries, a.dtype)
        if call.computed or jnp.iscomplexobj(a):
            return polynomials.cross(*entries)
        p, q, r, s = polynomials.entries_of(a)
        return _product(p, s) - _product(q, r)

    def result(name: Output) -> Array:
        match name:
            case "det":
                return det().astype(a.dtype)
            case "sign":
                return jnp.sign(det()).astype(a.dtype)
            case "logabsdet":
                return _log_of_modulus(det())
            case "cofactors" if call.order_in(2):
                return polynomials.cofactors(a)
            case "cofactors":
                crossed = (polynomials.cross(*minor) for minor in polynomials.minors(entries))
                return polynomials.matrix_of([x.astype(a.dtype) for x in crossed])
            case "inverse_t":
                return _inverse_t_of_two(widen(a), det()[..., None, None]).astype(a.dtype)
            case "inverse":
                return result("inverse_t").mT

    with jax.enable_x64():
        entries = list(map(widen, polynomials.entries_of(a)))
        return list(map(result, call.outputs))


def _converted(x: Array) -> Array:
    return x.astype(np.complex128 if jnp.iscomplexobj(x) else np.float64)


@functools.partial(jax.jit, inline=True)
def _widened(x: Array) -> Array:
    if jnp.iscomplexobj(x):
        return lax.complex(_widened(x.real), _widened(x.imag))
    lifted, scale = _lifted(x)
    return _converted(lifted) * _converted(scale)


def _lifted(x: Array) -> tuple[Array, Array]:
    """Two factors of `x` that a conversion does not flush."""
    # A subnormal number times 2**24 is the difference of two normal ones.
    bits, exponent = floats.bits_of(x), 25 << 23
    is_subnormal = bits & (255 << 23) == 0
    raised, base = (
        lax.bitcast_convert_type(each | exponent, x.dtype) for each in (bits, bits & -(1 << 31))
    )
    scale = lax.select(is_subnormal, lax.full_like(x, 2.0**-24), lax.full_like(x, 1))
    return lax.select(is_subnormal, raised - base, x), scale


@functools.partial(jax.jit, inline=True)
def _product(x: Array, y: Array) -> Array:
    """Of real numbers. Conversions are most of the time, and this saves one."""
    (x, x_scale), (y, y_scale) = _lifted(x), _lifted(y)
    return _converted(x) * _converted(y) * _converted(x_scale * y_scale)


def _det_of_three(entries: list[Array], dtype: np.dtype) -> Array:
    if not jnp.iscomplexobj(entries[0]):  # the top row multiplies only whole cofactors
        entries = entries[:3] + list(map(_capped, entries[3:]))
    terms = polynomials.terms(entries)
    det = terms[0] + terms[1] + terms[2]
    size = floats.magnitude(terms[0]) + floats.magnitude(terms[1]) + floats.magnitude(terms[2])
    # What is left of two equal rows is rounding error, and of infinite terms nothing is known.
    # XLA's CPU back end fuses the operand only if the select comes after the conversion.
    cancelled = jnp.where(size < _ABOVE_ORDINARY_TERMS, np.array(0, dtype), np.array(np.nan, dtype))
    return jnp.where(floats.magnitude(det) < 2.0**-51 * size, cancelled, det.astype(dtype))


@functools.partial(jax.jit, inline=True)
def _capped(x: Array) -> Array:
    """Cheaper than `clip`, with its care for NaN."""
    huge = lax.full_like(x, _HUGE)
    x = lax.select(x > huge, huge, x)
    return lax.select(x < -huge, -huge, x)


def _log_of_modulus(x: Array) -> Array:
    """With a logarithm in 32 bits, which is several times as fast as one in 64."""
    size, above, below = (abs((x * scale).astype(np.float32)) for scale in (1, 1 / _SHIFT, _SHIFT))
    is_above, is_below = size > 2.0**125, size < 2.0**-125
    shift = np.float32(np.log(_SHIFT))
    log = jnp.log(jnp.where(is_above, above, jnp.where(is_below, below, size)))
    return log + jnp.where(is_above, shift, jnp.where(is_below, -shift, np.float32(0)))


def _inverse_t_of_two(a: Array, det: Array) -> Array:
    cofactors = polynomials.cofactors(a)
    # An infinite cofactor is a factor of the determinant, and the entry is the other.
    cancels = jnp.isinf(cofactors) & jnp.isinf(det)
    return jnp.where(cancels, 1, cofactors) / jnp.where(cancels, a, det)
