"""The smallest matrices in plain JAX, as elementwise code that XLA can fuse."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.det import extended, polynomials, widened
from jax_rocm_ext._ops.det.call import Call, Output
from jax_rocm_ext._ops.det.extended import Extended


def select(
    outputs: tuple[Output, ...], mantissa: Array, exponent: Array, inverse: Array
) -> list[Array]:
    """The outputs asked for, given the determinant as `floats.split` gives it."""
    sign, logabsdet = floats.signed_log(mantissa, exponent)
    results = {
        "sign": sign,
        "logabsdet": logabsdet,
        "det": floats.shift(mantissa, exponent),
        "inverse": inverse,
        "inverse_t": inverse.mT,
    }
    return [results[name] for name in outputs]


def factor(call: Call, a: Array) -> list[Array]:
    """Any results for n up to 3."""
    if call.order_in(1) and not jnp.iscomplexobj(a):
        return _of_real_number(call, a)
    if widened.serves(call):
        return widened.factor(call, a)
    return _by_cofactors(call, a)


def _of_real_number(call: Call, a: Array) -> list[Array]:
    info = jnp.finfo(a.dtype)
    x, subnormal = (a, False) if call.computed else floats.lift(a)
    inverse = jnp.where(subnormal, 2.0**info.nmant, 1) / x * jnp.where(subnormal, 1 / info.tiny, 1)
    log = jnp.log(abs(x)) + jnp.where(subnormal, (info.minexp - info.nmant) * float(np.log(2)), 0)
    scalars = {"sign": jnp.sign(x), "logabsdet": log, "det": a}
    matrices = {"inverse": inverse, "inverse_t": inverse, "cofactors": polynomials.cofactors(a)}
    return [
        scalars[name][..., 0, 0] if name in scalars else matrices[name] for name in call.outputs
    ]


def _by_cofactors(call: Call, a: Array) -> list[Array]:
    """With every cofactor right to an ulp, Cramer's rule is as stable as elimination."""

    @functools.cache
    def det() -> Extended:
        return _det([extended.of(x, flushed=call.computed) for x in polynomials.entries_of(a)])

    def cofactors() -> Extended:
        if not call.order_in(3):
            return extended.of(polynomials.cofactors(a), flushed=call.computed)
        minors = polynomials.minors(polynomials.entries_of(a))
        corners = map(polynomials.matrix_of, zip(*minors, strict=True))
        return _cross(*(extended.of(x, flushed=call.computed) for x in corners))

    def result(name: Output) -> Array:
        match name:
            case "det":
                return a[..., 0, 0] if call.order_in(1) else det().rounded()
            case "sign":
                return jnp.sign(det().mantissa)
            case "logabsdet":
                _, log = floats.signed_log(det().mantissa, det().exponent)
                return jnp.where(det().infinities > 0, log + np.inf, log)
            case "cofactors":
                return cofactors().rounded() if call.order_in(3) else polynomials.cofactors(a)
            case "inverse_t":
                return cofactors() / det().rearranged(lambda x: x[..., None, None])
            case "inverse":
                return result("inverse_t").mT

    return list(map(result, call.outputs))


def _cross(p: Extended, q: Extended, r: Extended, s: Extended) -> Extended:
    return extended.dot([p, -r], [s, q])


def _det(entries: list[Extended]) -> Extended:
    if len(entries) == 1:
        return entries[0]
    if len(entries) == 4:
        det = _cross(*entries)
    else:
        det = extended.dot(entries[:3], [_cross(*each) for each in polynomials.minors(entries)[:3]])
    # Unless the leading term has every infinite entry, it depends on how they compare.
    infinities = sum(jnp.maximum(entry.infinities, 0) for entry in entries)
    return det.where((infinities == 0) | (det.infinities == infinities))
