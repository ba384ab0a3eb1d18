"""The derivative rule. Each output's tangent comes from one matrix of the same factorisation."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det.call import Output
from jax_rocm_ext._ops.det.cofactor_derivatives import derivative_p
from jax_rocm_ext._ops.det.primitive import factor, factor_p
from jax_rocm_ext._ops.det.products import inner, matmul


def _jvp(
    primals: tuple[Array],
    tangents: tuple[Array],
    *,
    outputs: tuple[Output, ...],
    method: str,
    implementation: Implementation | None,
) -> tuple[list[Array], list[Any]]:
    (a,), (da,) = primals, tangents
    matrix: Output = (
        "cofactors"
        if {"det", "cofactors"} & set(outputs)
        else "inverse"
        if "inverse" in outputs
        else "inverse_t"
    )
    wanted = outputs if matrix in outputs else (*outputs, matrix)
    values = dict(zip(wanted, factor(a, wanted, method, implementation), strict=True))
    x = values[matrix]
    # d det for the cofactors, and d log det for an inverse.
    trace = inner(x.mT if matrix == "inverse" else x, da)

    def tangent(name: Output) -> Any:
        match name:
            case "sign" if jnp.iscomplexobj(a):
                return values["sign"] * (trace - trace.real.astype(a.dtype))
            case "sign":
                return ad.Zero(jax.typeof(values["sign"]).to_tangent_aval())
            case "logabsdet":
                return trace.real
            case "det":
                return trace
            case "inverse":
                return -matmul(x, matmul(da, x))
            case "inverse_t":
                return -matmul(x, matmul(da.mT, x))
            case "cofactors":
                return derivative_p.bind(a, da, implementation=implementation)

    return [values[name] for name in outputs], [tangent(name) for name in outputs]


ad.primitive_jvps[factor_p] = _jvp
