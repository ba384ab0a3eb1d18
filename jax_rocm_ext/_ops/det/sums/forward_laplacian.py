"""The rule for folx. It takes a second derivative along each row of the operands' Jacobian, and all
rows share the factorisations. `api` is the module `folx.api`."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core.products import inner
from jax_rocm_ext._ops.det.sums.primitive import bind, sum_p


def rule(api: Any, operands: Sequence[Any], params: dict[str, Any], **_: Any) -> list[Any]:
    moving = {i: x for i, x in enumerate(operands) if isinstance(x, api.FwdLaplArray)}
    points = [x.x if i in moving else x for i, x in enumerate(operands)]
    jacobians = {i: x.jacobian.dense_array for i, x in moving.items()}
    count = max(map(len, jacobians.values()))  # folx leaves out the last rows if they are zero
    rows, laplacians = {}, {}
    for i, x in moving.items():
        padded = jnp.pad(jacobians[i], [(0, count - len(jacobians[i]))] + [(0, 0)] * x.ndim)
        rows[i] = jnp.broadcast_to(padded, (count, *x.shape))
        laplacians[i] = jnp.broadcast_to(x.laplacian, x.shape)

    is_sum = {"sign", "logabsdet"}.issuperset(params["outputs"])
    results = (_of_sum if is_sum else _of_derivatives)(points, rows, laplacians, **params)
    return [
        value
        if name == "sign" and not jnp.iscomplexobj(value)
        else api.FwdLaplArray(value, api.FwdJacobian.from_dense(jacobian), laplacian)
        for name, (value, jacobian, laplacian) in zip(params["outputs"], results, strict=True)
    ]


def _of_sum(
    factors: Sequence[Array],
    rows: Mapping[int, Array],
    laplacians: Mapping[int, Array],
    *,
    outputs: Sequence[str],
    along: Any,
    **params: Any,
) -> list[tuple[Array, Array, Array]]:
    """Forms no derivative of the gradient."""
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


def _of_derivatives(
    operands: Sequence[Array],
    rows: Mapping[int, Array],
    laplacians: Mapping[int, Array],
    **params: Any,
) -> list[tuple[Array, Array, Array]]:
    """Along parabolas, each of which bends by its share of the operands' Laplacian."""

    def function(moved: Mapping[int, Array]) -> list[Array]:
        return sum_p.bind(*(moved.get(i, x) for i, x in enumerate(operands)), **params)

    def along(row: Mapping[int, Array]) -> Any:
        point = {i: operands[i] for i in row}
        bend = {i: x / len(rows[i]) for i, x in laplacians.items()}
        first = functools.partial(jax.jvp, function)
        (values, slopes), (_, curvatures) = jax.jvp(first, ((point,), (row,)), ((row,), (bend,)))
        return values, slopes, curvatures

    values, slopes, curvatures = jax.vmap(along, out_axes=(None, 0, 0))(rows)
    return list(zip(values, slopes, (x.sum(0) for x in curvatures), strict=True))
