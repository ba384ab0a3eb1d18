"""A few small matrices by the textbook formulas, or by the careful ones if those may have failed.

In a loop that XLA compiles whole, `cond` is a branch, and the processor does not wait for its test.
"""

import functools
import operator

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.det import closed_forms, polynomials
from jax_rocm_ext._ops.det.call import Call, Output

# How far products may exceed their difference.
_MAX_CANCELLATION = 6

_total = functools.partial(functools.reduce, operator.add)


def factor(call: Call, a: Array) -> list[Array]:
    entries = polynomials.entries_of(a)
    det, is_accurate = _BY_ORDER[a.shape[-1]](entries)

    # What underflow can take from the determinant is far less than this.
    info, size = jnp.finfo(a.dtype), floats.magnitude(det)
    floor = (1 + _total(map(floats.magnitude, entries))) ** (a.shape[-1] - 1) * info.tiny**0.75
    is_in_range = (size > floor) & (size < info.max**0.75)

    def result(name: Output) -> Array:
        match name:
            case "det":
                return det
            case "sign":
                return jnp.sign(det)
            case "logabsdet":
                return jnp.log(abs(det))
            case "cofactors":
                return polynomials.cofactors(a)
            case "inverse_t":
                return polynomials.cofactors(a) / det[..., None, None]
            case "inverse":
                return result("inverse_t").mT

    return lax.cond(
        (is_accurate & is_in_range).all(),
        lambda: list(map(result, call.outputs)),
        lambda: closed_forms.factor(call, a),
    )


def _order_two(entries: list[Array]) -> tuple[Array, Array]:
    """The determinant, and whether it is right to a few ulps."""
    det, products = polynomials.cross(*entries), _size_of_products(*entries)
    return det, products < _MAX_CANCELLATION * floats.magnitude(det)


def _order_three(entries: list[Array]) -> tuple[Array, Array]:
    """The determinant, and whether it is clearly not zero, and exact for a nearby top row."""
    terms = polynomials.terms(entries)
    det = _total(terms)
    pairs = zip(entries[:3], polynomials.minors(entries)[:3], strict=True)
    products = _total(floats.magnitude(x) * _size_of_products(*minor) for x, minor in pairs)
    is_stable = products < _MAX_CANCELLATION * _total(map(floats.magnitude, terms))
    info, first = jnp.finfo(det.dtype), floats.magnitude(entries[0])
    may_be_small_integers = (first == jnp.floor(first)) & (first <= 2.0 ** (info.nmant // 2))
    spoils_integers = may_be_small_integers & (products > 2.0 ** (info.nmant + 1))
    return det, is_stable & ~spoils_integers & (floats.magnitude(det) > info.eps**0.25 * products)


def _size_of_products(p: Array, q: Array, r: Array, s: Array) -> Array:
    return floats.magnitude(p * s) + floats.magnitude(q * r)


_BY_ORDER = {1: lambda entries: (entries[0], True), 2: _order_two, 3: _order_three}
