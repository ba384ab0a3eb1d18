"""Rules for `jet` and folx from the derivatives of a primitive on matrices."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core.compat import Primitive


def add_to_jet(primitive: Primitive, jet: Any) -> None:
    jet.jet_rules[primitive] = functools.partial(_jet, primitive)


def _jet(
    primitive: Primitive, primals: Sequence[Array], series: Sequence[Sequence[Array]], **params: Any
) -> Any:
    """The Taylor coefficients along the operands' polynomials, by nested forward derivatives."""

    def at(t: Array) -> list[list[Array]]:
        def horner(*coefficients: Array) -> Array:
            return functools.reduce(lambda x, c: x * t.astype(c.dtype) + c, coefficients[::-1])

        moved = (horner(x, *terms) for x, terms in zip(primals, series, strict=True))
        return [primitive.bind(*moved, **params)]

    def with_next(lower: Callable[[Array], list[Any]], t: Array) -> list[Any]:
        values, slopes = jax.jvp(lower, (t,), (jnp.ones_like(t),))
        return [*values, slopes[-1]]

    derivatives: Callable[[Array], list[Any]] = at
    for _ in series[0]:
        derivatives = functools.partial(with_next, derivatives)
    values, *higher = derivatives(jnp.zeros((), jnp.finfo(primals[0].dtype).dtype))
    by_output = zip(*higher, strict=True)
    return values, [[x / math.factorial(k) for k, x in enumerate(each, 1)] for each in by_output]


def add_to_folx(primitive: Primitive, rule: Callable[..., Sequence[Any]], folx: Any) -> None:
    """`rule` is called as `laplacian` is."""
    api = folx.api

    def wrapped(operands: Sequence[Any], params: dict[str, Any], **_: Any) -> list[Any]:
        moving = {i: x for i, x in enumerate(operands) if isinstance(x, api.FwdLaplArray)}
        points = [x.x if i in moving else x for i, x in enumerate(operands)]
        jacobians = {i: x.jacobian.dense_array for i, x in moving.items()}
        count = max(map(len, jacobians.values()))  # folx leaves out the last rows if they are zero
        rows, laplacians = {}, {}
        for i, x in moving.items():
            padded = jnp.pad(jacobians[i], [(0, count - len(jacobians[i]))] + [(0, 0)] * x.ndim)
            rows[i] = jnp.broadcast_to(padded, (count, *x.shape))
            laplacians[i] = jnp.broadcast_to(x.laplacian, x.shape)

        results = rule(primitive, points, rows, laplacians, **params)
        return [
            value
            if name == "sign" and not jnp.iscomplexobj(value)
            else api.FwdLaplArray(value, api.FwdJacobian.from_dense(jacobian), bend)
            for name, (value, jacobian, bend) in zip(params["outputs"], results, strict=True)
        ]

    folx.register_function(primitive, wrapped)


def laplacian(
    primitive: Primitive,
    operands: Sequence[Array],
    rows: Mapping[int, Array],
    laplacians: Mapping[int, Array],
    **params: Any,
) -> list[tuple[Array, Array, Array]]:
    """Each result with its Jacobian and its Laplacian, given those of the operands that move.

    It takes a second derivative along a parabola for each row of the Jacobian, and they all share
    the factorisation. Each parabola bends by its share of the operands' Laplacian.
    """

    def function(moved: Mapping[int, Array]) -> list[Array]:
        return primitive.bind(*(moved.get(i, x) for i, x in enumerate(operands)), **params)

    def along(row: Mapping[int, Array]) -> Any:
        point = {i: operands[i] for i in row}
        bend = {i: x / len(rows[i]) for i, x in laplacians.items()}
        first = functools.partial(jax.jvp, function)
        (values, slopes), (_, curvatures) = jax.jvp(first, ((point,), (row,)), ((row,), (bend,)))
        return values, slopes, curvatures

    values, slopes, curvatures = jax.vmap(along, out_axes=(None, 0, 0))(rows)
    return list(zip(values, slopes, (x.sum(0) for x in curvatures), strict=True))
