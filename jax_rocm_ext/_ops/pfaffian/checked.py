"""A few matrices of n = 2 or 4 by the bare formula, or by the careful one if that may overflow.

In a loop that XLA compiles whole, `cond` is a branch, and the processor does not wait for its test.
"""

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.pfaffian import expansion, formula
from jax_rocm_ext._ops.pfaffian.call import Call, Output


def factor(call: Call, a: Array) -> list[Array]:
    skew = expansion.skew_part(a)
    pf, safe = expansion.value(skew), 2.0 ** (jnp.finfo(a.dtype).maxexp // 4)

    def result(name: Output) -> Array:
        match name:
            case "pf":
                return pf
            case "sign":
                return jnp.sign(pf)
            case "logabspf":
                return jnp.log(abs(pf))
            case "cofactors":
                return expansion.cofactors(skew)
            case "log_gradient":
                return expansion.cofactors(skew) / pf[..., None, None]
            case "inverse":
                return -2 * result("log_gradient")

    is_in_range = (floats.magnitude(skew) < safe).all() & (floats.magnitude(pf) > safe**-2).all()
    return lax.cond(
        is_in_range, lambda: list(map(result, call.outputs)), lambda: formula.factor(call, a)
    )
