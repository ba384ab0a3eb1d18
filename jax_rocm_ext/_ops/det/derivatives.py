"""The derivative rule. Each output's tangent comes from an inverse or from the cofactors."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from jax_rocm_ext._core import cofactor_derivatives
from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det import cofactors, polynomials
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Output
from jax_rocm_ext._ops.det.primitive import factor, factor_p

DETERMINANT = cofactor_derivatives.Polynomial(
    root=1,
    factor=lambda a, how: factor(a, ("logabsdet", "det", "inverse_t"), implementation=how),
    expanded=polynomials.cofactors,
    pivoted=lambda a, least, how: cofactors.at_any_rank(
        functools.partial(factor, implementation=how), a, least
    ),
)

derivative_p = cofactor_derivatives.define("jax_rocm_ext_cofactor_derivative", DETERMINANT)


def _jvp(
    primals: tuple[Array],
    tangents: tuple[Array],
    *,
    outputs: tuple[Output, ...],
    method: str,
    implementation: Implementation | None,
    **_hints: bool,
) -> tuple[list[Array], list[Any]]:
    (a,), (da,) = primals, tangents
    # The matrix that each tangent comes from. The first shares the outputs' factorisation.
    inverse: Output = "inverse" if "inverse" in outputs else "inverse_t"
    sources: dict[Output, Output] = {
        name: "cofactors" if name == "det" else inverse
        for name in outputs
        if name not in MATRIX_OUTPUTS
    }
    values: dict[Output, Array] = {}
    wanted = list(outputs)
    for matrix in dict.fromkeys(sources.values()):
        if matrix not in outputs and MATRIX_OUTPUTS.isdisjoint(wanted):
            wanted.append(matrix)
        elif matrix not in outputs:
            (values[matrix],) = factor(a, (matrix,), method, implementation)
    values.update(zip(wanted, factor(a, tuple(wanted), method, implementation), strict=True))

    @functools.cache
    def trace(matrix: Output) -> Array:
        """d det from the cofactors, and d log det from an inverse."""
        return inner(values[matrix].mT if matrix == "inverse" else values[matrix], da)

    def tangent(name: Output) -> Any:
        match name:
            case "sign" if jnp.iscomplexobj(a):
                return values["sign"] * (trace(inverse) - trace(inverse).real.astype(a.dtype))
            case "sign":
                return ad.Zero(jax.typeof(values["sign"]).to_tangent_aval())
            case "logabsdet":
                return trace(inverse).real
            case "det":
                return trace("cofactors")
            case "inverse":
                return -matmul(values[name], matmul(da, values[name]))
            case "inverse_t":
                return -matmul(values[name], matmul(da.mT, values[name]))
            case "cofactors":
                return cofactor_derivatives.bind(derivative_p, a, da, implementation=implementation)

    return [values[name] for name in outputs], [tangent(name) for name in outputs]


ad.primitive_jvps[factor_p] = _jvp
