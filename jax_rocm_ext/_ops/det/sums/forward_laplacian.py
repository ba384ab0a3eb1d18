"""The rule for folx. For the sum itself it forms no derivative of the gradient."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core.compat import Primitive, by_derivatives
from jax_rocm_ext._core.products import inner
from jax_rocm_ext._ops.det.sums.primitive import bind


def rule(
    primitive: Primitive,
    factors: Sequence[Array],
    rows: Mapping[int, Array],
    laplacians: Mapping[int, Array],
    *,
    outputs: Sequence[str],
    along: Any,
    **params: Any,
) -> list[tuple[Array, Array, Array]]:
    if not {"sign", "logabsdet"}.issuperset(outputs):
        return by_derivatives.laplacian(
            primitive, factors, rows, laplacians, outputs=outputs, along=along, **params
        )
    sign, log, *gradients = bind(factors, outputs=("sign", "logabsdet", *rows), **params)
    (ratios,) = bind([x[None] for x in factors], rows, rows, outputs=("ratio",), **params)
    # Of log S, whose imaginary part is the phase.
    slopes = functools.reduce(jnp.add, map(inner, (x[None] for x in gradients), rows.values()))
    bend = functools.reduce(jnp.add, map(inner, gradients, laplacians.values()))
    laplacian = bend + jnp.sum(ratios - slopes**2, axis=0)

    turns, of_turn = (x - x.real.astype(x.dtype) for x in (slopes, laplacian))
    results = {
        "sign": (sign, sign[None] * turns, sign * (of_turn + jnp.sum(turns**2, axis=0))),
        "logabsdet": (log, slopes.real, laplacian.real),
    }
    return [results[name] for name in outputs]
