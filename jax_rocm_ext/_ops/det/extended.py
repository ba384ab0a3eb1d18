"""Numbers with twice the precision of their type, and an exponent that has no bounds.

Zero has a very low exponent and infinity a very high one. So `0 * inf` is zero, and `inf / inf` is
the quotient of whatever multiplies the two.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core import floats

# Far above any sum of finite exponents, and far nearer to them than that of zero.
_EXPONENT_OF_INFINITY = 1 << 15


class DoubleWord(NamedTuple):
    """The unevaluated sum `high + low`."""

    high: Array
    low: Any = None  # an array, unless it is known to be zero

    def times(self, exact_factor: Array | float) -> Self:
        return jax.tree.map(lambda word: word * exact_factor, self)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Extended:
    """`mantissa * 2**exponent`. The larger part of a mantissa is zero, NaN, or from 1 to 2."""

    parts: list[DoubleWord]  # the mantissa's real part, and its imaginary part if it has one
    exponent: Array

    @property
    def mantissa(self) -> Array:
        return _joined([part.high for part in self.parts])

    @property
    def infinities(self) -> Array:
        """How many infinite factors the number has. Negative for zero."""
        halfway = self.exponent + _EXPONENT_OF_INFINITY // 2
        return halfway >> (_EXPONENT_OF_INFINITY.bit_length() - 1)

    def rearranged(self, function: Callable[[Array], Array]) -> Self:
        return jax.tree.map(function, self)

    def where(self, is_known: Array) -> Self:
        """NaN elsewhere."""
        parts = jax.tree.map(lambda word: jnp.where(is_known, word, np.nan), self.parts)
        return dataclasses.replace(self, parts=parts)

    def rounded(self) -> Array:
        return _shift(self.mantissa, self.exponent)

    def __neg__(self) -> Self:
        return dataclasses.replace(self, parts=jax.tree.map(lax.neg, self.parts))

    def __truediv__(self, other: Self) -> Array:
        return _shift(self.mantissa / other.mantissa, self.exponent - other.exponent)


@functools.partial(jax.jit, static_argnames="flushed", inline=True)
def of(x: Array, flushed: bool = False) -> Extended:
    """`flushed` promises that `x` is not subnormal."""
    if jnp.iscomplexobj(x):
        real, imag = of(x.real, flushed), of(x.imag, flushed)
        top = lax.max(real.exponent, imag.exponent)
        return Extended(_parts_at(real, top) + _parts_at(imag, top), top)
    info = jnp.finfo(x.dtype)
    offset: Array | int = 0
    if not flushed:
        x, subnormal = floats.lift(x)
        offset = jnp.where(subnormal, np.int32(info.minexp - info.nmant), np.int32(0))
    mantissa, exponent = floats.split_normal(x)
    exponent = jnp.where(abs(x) == np.inf, _EXPONENT_OF_INFINITY, exponent + offset)
    return Extended(
        [DoubleWord(jnp.where(abs(x) > 0, mantissa, x))],
        jnp.where(x == 0, floats.EXPONENT_OF_ZERO, exponent),
    )


@functools.partial(jax.jit, inline=True)
def dot(xs: Sequence[Extended], ys: Sequence[Extended]) -> Extended:
    """The sum of two or three products. Only the high words of `xs` count.

    Two terms that cancel do so exactly. Three leave rounding errors, which count as zero.
    """
    pairs = list(zip(xs, ys, strict=True))
    top = functools.reduce(lax.max, (x.exponent + y.exponent for x, y in pairs))
    aligned = [(_parts_at(x, top - y.exponent), y.parts) for x, y in pairs]

    def of_parts(i: int, j: int) -> DoubleWord:
        return functools.reduce(_add, (_multiply(x[i].high, y[j]) for x, y in aligned))

    sums = [of_parts(0, 0)]
    if len(xs[0].parts) == 2:
        sums = [_add(sums[0], of_parts(1, 1).times(-1)), _add(of_parts(0, 1), of_parts(1, 0))]
    parts = [_two_sum(*each) for each in sums]

    size = functools.reduce(lax.max, (abs(part.high) for part in parts))
    is_zero = size <= (64 * jnp.finfo(size.dtype).eps ** 2 if len(pairs) > 2 else 0)
    _, excess = floats.split_normal(size)
    scale = jnp.where(is_zero, 0, floats.power_of_two(-excess, size.dtype))
    exponent = jnp.where(is_zero, floats.EXPONENT_OF_ZERO, top + excess)
    return Extended([part.times(scale) for part in parts], exponent)


def _joined(parts: Sequence[Array]) -> Array:
    return lax.complex(*parts) if len(parts) == 2 else parts[0]


def _parts_at(x: Extended, exponent: Array) -> list[DoubleWord]:
    """The parts of `x / 2**exponent`, for an exponent that is not below its own."""
    scale = floats.power_of_two(x.exponent - exponent, x.parts[0].high.dtype)
    return [part.times(scale) for part in x.parts]


def _shift(mantissa: Array, exponent: Array) -> Array:
    """As `floats.shift`, in far fewer steps. A subnormal result may become zero."""
    info = jnp.finfo(mantissa.dtype)
    exponent = jnp.minimum(exponent, 2 * info.maxexp - 2)
    half = exponent >> 1
    first, second = (floats.power_of_two(e, info.dtype) for e in (half, exponent - half))
    parts = [mantissa.real, mantissa.imag] if jnp.iscomplexobj(mantissa) else [mantissa]
    return _joined([part * first * second for part in parts])


def _multiply(x: Array, y: DoubleWord) -> DoubleWord:
    """Dekker's product. Its multiplications are exact, so the compiler may fuse any of them."""
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y.high)
    high, middle = x_high * y_high, x_high * y_low + x_low * y_high
    product = high + middle
    error = high - product + middle + x_low * y_low
    return DoubleWord(product, error if y.low is None else error + x * y.low)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two numbers that add up to `x`, each short enough for an exact product with another."""
    dropped = jnp.finfo(x.dtype).nmant // 2 + 1
    bits = (floats.bits_of(x) + (1 << (dropped - 1))) & -(1 << dropped)
    high = lax.bitcast_convert_type(bits, x.dtype)
    return high, x - high


def _add(x: DoubleWord, y: DoubleWord) -> DoubleWord:
    high, lost = _two_sum(x.high, y.high)
    return DoubleWord(high, lost + (x.low + y.low))


def _two_sum(x: Array, y: Array) -> DoubleWord:
    total = x + y
    taken = total - x
    return DoubleWord(total, (x - (total - taken)) + (y - taken))
