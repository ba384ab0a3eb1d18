"""The derivative rule. Each output's tangent comes from an inverse or from the cofactors."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from jax_rocm_ext._core import cofactor_derivatives
from jax_rocm_ext._core.compat import interpreters
from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._ops.pfaffian import expansion, pivoted
from jax_rocm_ext._ops.pfaffian.call import MATRIX_OUTPUTS, Output
from jax_rocm_ext._ops.pfaffian.primitive import factor, factor_p

_PFAFFIAN = cofactor_derivatives.Polynomial(
    root=2,
    factor=lambda a, how: factor(a, ("logabspf", "pf", "log_gradient"), implementation=how),
    expanded=lambda a: expansion.cofactors(expansion.skew_part(a)),
    pivoted=lambda a, least, _: pivoted.cofactors(a, least),
    project=expansion.skew_part,
)

derivative_p = cofactor_derivatives.define("jax_rocm_ext_pfaffian_cofactor_derivative", _PFAFFIAN)


def _jvp(
    primals: tuple[Array], tangents: tuple[Array], *, outputs: tuple[Output, ...], **options: Any
) -> tuple[list[Array], list[Any]]:
    (a,), (da,) = primals, tangents
    # The matrix that each tangent comes from. The first shares the outputs' factorisation.
    inverse: Output = "inverse" if "inverse" in outputs else "log_gradient"
    sources: list[Output] = [
        "cofactors" if name == "pf" else inverse for name in outputs if name not in MATRIX_OUTPUTS
    ]
    missing = [matrix for matrix in dict.fromkeys(sources) if matrix not in outputs]
    first = outputs + tuple(missing[:1] if MATRIX_OUTPUTS.isdisjoint(outputs) else ())
    values = dict(zip(first, factor(a, first, **options), strict=True))
    values |= {name: factor(a, (name,), **options)[0] for name in missing if name not in first}

    @functools.cache
    def of_logarithm() -> Array:
        return inner(values[inverse] / -2 if inverse == "inverse" else values[inverse], da)

    def tangent(name: Output) -> Any:
        match name:
            case "sign" if jnp.iscomplexobj(a):
                return values["sign"] * (of_logarithm() - of_logarithm().real.astype(a.dtype))
            case "sign":
                return ad.Zero(jax.typeof(values["sign"]).to_tangent_aval())
            case "logabspf":
                return of_logarithm().real
            case "pf":
                return inner(values["cofactors"], da)
            case "inverse":
                return matmul(values[name], matmul((da.mT - da) / 2, values[name]))
            case "log_gradient":
                return matmul(values[name], matmul(da - da.mT, values[name]))
            case "cofactors":
                how = options["implementation"]
                return cofactor_derivatives.bind(derivative_p, a, da, implementation=how)

    return [values[name] for name in outputs], [tangent(name) for name in outputs]


ad.primitive_jvps[factor_p] = _jvp
interpreters.register_by_derivatives(factor_p)
interpreters.register_by_derivatives(derivative_p)
