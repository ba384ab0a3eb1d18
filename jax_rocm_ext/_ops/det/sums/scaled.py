"""Numbers of any size, as a mantissa and a logarithm. JAX never differentiates them."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core import floats

# Exponents go into the logarithm in steps of this many bits, so an ordinary number is not rounded.
_STEP = 16


@dataclasses.dataclass(frozen=True)
class Scaled:
    """`mantissa * exp(log)`. The logarithm of zero is -inf."""

    mantissa: Array
    log: Array

    def __mul__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.mantissa * other.mantissa, self.log + other.log)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        return Scaled(self.mantissa / other.mantissa, self.log - other.log)

    def times(self, matrices: Array) -> Array:
        """Leaves the range only where the product does, and keeps zeros at any size."""
        root = jnp.minimum(jnp.exp(self.log / 2), jnp.finfo(self.log.dtype).max)
        root, mantissa = (x.astype(matrices.dtype)[..., None, None] for x in (root, self.mantissa))
        return matrices * root * mantissa * root

    def size(self) -> Array:
        return abs(self.mantissa) * jnp.exp(self.log)

    def signed_log(self) -> tuple[Array, Array]:
        log = jnp.log(abs(self.mantissa)) + self.log  # NaN if infinite terms have cancelled
        return jnp.where(jnp.isnan(log), jnp.nan, jnp.sign(self.mantissa)), log

    def sum(self) -> "Scaled":
        """Along the last axis, which is kept."""
        top = self.log.max(-1, keepdims=True)
        return Scaled(self._in_units_of(top).sum(-1, keepdims=True), top)

    def _in_units_of(self, top: Array) -> Array:
        below = jnp.where(self.log == top, 0, self.log - top)  # both may be infinite
        return self.mantissa * jnp.exp(below).astype(self.mantissa.dtype)


def of(x: Array) -> Scaled:
    real = jnp.finfo(x.dtype).dtype
    mantissa, exponent = floats.split(x)
    taken = (exponent + _STEP // 2) & -_STEP
    log = jnp.where(mantissa == 0, -jnp.inf, taken.astype(real) * math.log(2))
    return Scaled(floats.times_power_of_two(mantissa, exponent - taken), log)


def total(terms: Sequence[Scaled]) -> Scaled:
    if len(terms) == 1:
        return terms[0]
    top = functools.reduce(jnp.maximum, (x.log for x in terms))
    mantissa = functools.reduce(jnp.add, (x._in_units_of(top) for x in terms))
    return Scaled(mantissa, jnp.where(mantissa == 0, -jnp.inf, top))
