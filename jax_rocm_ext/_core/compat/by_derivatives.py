"""Rules for `jet` and folx from the derivatives of a primitive on matrices."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core.compat import Primitive


def add_to_jet(primitive: Primitive, jet: Any) -> None:
    jet.jet_rules[primitive] = functools.partial(_jet, primitive)


def add_to_folx(primitive: Primitive, folx: Any) -> None:
    folx.register_function(primitive, functools.partial(_laplacian, primitive, folx.api))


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


def _laplacian(
    primitive: Primitive, api: Any, operands: Sequence[Any], params: dict[str, Any], **_: Any
) -> list[Any]:
    """One second derivative along each row of the operands' Jacobian, which share the factoring."""
    moving = {i: x for i, x in enumerate(operands) if isinstance(x, api.FwdLaplArray)}
    jacobians = [x.dense_jacobian for x in moving.values()]
    count = max(map(len, jacobians))  # folx leaves out the last rows if they are zero
    rows = [
        jnp.broadcast_to(jnp.pad(j, [(0, count - len(j))] + [(0, 0)] * x.ndim), (count, *x.shape))
        for j, x in zip(jacobians, moving.values(), strict=True)
    ]

    def function(*moved: Array) -> list[Array]:
        given = dict(enumerate(operands)) | dict(zip(moving, moved, strict=True))
        return primitive.bind(*given.values(), **params)

    def along(*row: Array) -> Any:
        """On a parabola, which bends by this row's share of the operands' Laplacian."""
        point = tuple(x.x for x in moving.values())
        bend = tuple(jnp.broadcast_to(x.laplacian / count, x.shape) for x in moving.values())
        first = functools.partial(jax.jvp, function)
        (values, slopes), (_, curvatures) = jax.jvp(first, (point, row), (row, bend))
        return values, slopes, curvatures

    results = zip(*jax.vmap(along, out_axes=(None, 0, 0))(*rows), strict=True)
    return [
        api.FwdLaplArray(value, api.FwdJacobian.from_dense(slopes), curvatures.sum(0))
        for value, slopes, curvatures in results
    ]
