"""Exponents and powers of two, taken from the bits because XLA may flush subnormal numbers."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# What `exponent` gives for zero: far below any sum of real exponents.
EXPONENT_OF_ZERO = -(1 << 20)
# Stands in for it within sums: below any real exponent.
EXPONENT_FLOOR = -4096


def bits_of(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))


def magnitude(x: Array) -> Array:
    """The modulus to within a factor of sqrt(2), without a root."""
    return abs(x.real) + abs(x.imag) if jnp.iscomplexobj(x) else abs(x)


def lift(x: Array) -> tuple[Array, Array]:
    """Real `x` with its subnormal entries divided by the smallest one, and where they are."""
    info = jnp.finfo(x.dtype)
    bits = bits_of(x)
    subnormal = bits & ((2 * info.maxexp - 1) << info.nmant) == 0
    # With the exponent of 2**nmant, the lowest bit of the fraction counts one.
    offset = (info.maxexp - 1 + info.nmant) << info.nmant
    raised, base = (
        jnp.where(subnormal, bits, 0) | offset,
        (bits & np.iinfo(bits.dtype).min) | offset,
    )
    count = lax.bitcast_convert_type(raised, x.dtype) - lax.bitcast_convert_type(base, x.dtype)
    return jnp.where(subnormal, count, x), subnormal


def split(x: Array) -> tuple[Array, Array]:
    """`(m, e)` with `x = m * 2**e` and `1 <= |m| < 2`. Zero, inf and NaN are their own `m`."""
    if jnp.iscomplexobj(x):
        e = jnp.maximum(exponent(x.real), exponent(x.imag))
        return shift(x, -e), e
    info = jnp.finfo(x.dtype)
    lifted, subnormal = lift(x)
    m, e = split_normal(lifted)
    e = jnp.where(subnormal, e + (info.minexp - info.nmant), e)
    zero = lifted == 0
    return jnp.where(~zero & jnp.isfinite(x), m, x), jnp.where(zero, EXPONENT_OF_ZERO, e)


def split_normal(x: Array) -> tuple[Array, Array]:
    """As `split`, for real numbers that are normal."""
    info, bits = jnp.finfo(x.dtype), bits_of(x)
    field, one = (2 * info.maxexp - 1) << info.nmant, (info.maxexp - 1) << info.nmant
    e = ((bits & field) >> info.nmant).astype(np.int32) - (info.maxexp - 1)
    return lax.bitcast_convert_type((bits & ~field) | one, x.dtype), e


def power_of_two(exponent: Array, dtype: np.dtype) -> Array:
    """Zero below the normal numbers. The exponent must not be above them."""
    info = jnp.finfo(dtype)
    field = jnp.maximum(exponent + (info.maxexp - 1), 0).astype(f"int{info.bits}")
    return lax.bitcast_convert_type(field << info.nmant, dtype)


def times_power_of_two(x: Array, exponent: Array) -> Array:
    """One product with `power_of_two`, for real or complex `x`."""
    return x * power_of_two(exponent, jnp.finfo(x.dtype).dtype).astype(x.dtype)


def exponent(x: Array) -> Array:
    """`floor(log2 |x|)`, of the larger part if `x` is complex."""
    return split(x)[1]


def shift(x: Array, by: Array) -> Array:
    """`x * 2**by`, with gradual underflow. Not differentiable."""
    if jnp.iscomplexobj(x):
        return lax.complex(shift(x.real, by), shift(x.imag, by))
    info = jnp.finfo(x.dtype)
    m, e = split(x)
    bits = bits_of(m)
    e = jnp.clip(e + by, info.minexp - info.nmant - 2, info.maxexp).astype(bits.dtype)
    significand = (bits & ((1 << info.nmant) - 1)) | (1 << info.nmant)
    dropped = jnp.maximum(info.minexp - e, 0)
    rounded = (significand + ((1 << dropped) >> 1)) >> dropped
    size = (jnp.maximum(e - info.minexp, 0) << info.nmant) + rounded
    size = jnp.minimum(size, (2 * info.maxexp - 1) << info.nmant)
    result = lax.bitcast_convert_type((bits & np.iinfo(bits.dtype).min) | size, x.dtype)
    return jnp.where((m != 0) & jnp.isfinite(m), result, m)


def scale(x: Array, by: Array) -> Array:
    """`x * 2**by` as a linear function of `x`, for normal numbers."""
    info = jnp.finfo(x.dtype)
    one = jnp.ones((), info.dtype)
    for _ in range(2):
        step = jnp.clip(by, info.minexp, info.maxexp - 1)
        x, by = x * shift(one, step).astype(x.dtype), by - step
    return x


def product(x: Array) -> tuple[Array, Array]:
    """The product along the last axis as `split` gives it, with no overflow on the way."""
    m, e = split(x)
    total = jnp.sum(jnp.maximum(e, EXPONENT_FLOOR), axis=-1, dtype=np.int32)
    # This many mantissas, even complex ones, have a finite product.
    group = 64
    rounds = (
        3
        if not isinstance(x.shape[-1], int)
        else 1 + (x.shape[-1] > group) + (x.shape[-1] > group**2)
    )
    for _ in range(rounds - 1):
        groups = (m.shape[-1] + group - 1) // group
        padding = [(0, 0)] * (m.ndim - 1) + [(0, groups * group - m.shape[-1])]
        m = jnp.pad(m, padding, constant_values=1).reshape(*m.shape[:-1], groups, group)
        m, e = split(jnp.prod(m, axis=-1))
        total += jnp.sum(jnp.maximum(e, EXPONENT_FLOOR), axis=-1, dtype=np.int32)
    m, e = split(jnp.prod(m, axis=-1))
    return m, total + e


def signed_log(m: Array, e: Array) -> tuple[Array, Array]:
    """The sign and the logarithm of the modulus of a number that `split` gave."""
    size = jnp.abs(m)
    high = size > np.sqrt(2).astype(size.dtype)  # so that nothing cancels near one
    e = jnp.where(high, e + 1, e).astype(size.dtype)
    return jnp.sign(m), jnp.log(jnp.where(high, size / 2, size)) + e * float(np.log(2))
