"""The primitive under interpreters that keep a table of their own.

Its stock form is NaN at a singular term, and has an LU, which `jet` lacks. So `jet` and folx get
rules that take the primitive's own derivatives.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import import_hooks
from jax_rocm_ext._core.compat import interpreters
from jax_rocm_ext._ops.det.sums import textbook
from jax_rocm_ext._ops.det.sums.primitive import Along, split, sum_p


def _stock(*operands: Array, outputs: tuple[str, ...], along: Along, **_: Any) -> list[Array]:
    batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in operands))
    factors, directions = split(
        [jnp.broadcast_to(x, batch + x.shape[-2:]) for x in operands], along
    )
    sign, log = textbook.logsumdet(*factors)
    results = {"sign": sign, "logabsdet": log}

    def ratio(order: int, *moved: Array) -> Array:
        if order == 0:
            new_sign, new_log = textbook.logsumdet(*moved)
            return new_sign / sign * jnp.exp(new_log - log).astype(sign.dtype)
        step = tuple(directions[order - 1].get(f, jnp.zeros_like(x)) for f, x in enumerate(moved))
        return jax.jvp(functools.partial(ratio, order - 1), moved, step)[1]

    if not results.keys() >= set(outputs):
        pull_back = jax.vjp(functools.partial(ratio, len(directions)), *factors)[1]
        results |= {str(f): x for f, x in enumerate(pull_back(jnp.ones_like(sign)))}
    return [results[name] for name in outputs]


def _jet(primals: Sequence[Array], series: Sequence[Sequence[Array]], **params: Any) -> Any:
    """The Taylor coefficients along the operands' polynomials, by nested forward derivatives."""

    def at(t: Array) -> list[list[Array]]:
        def horner(*coefficients: Array) -> Array:
            return functools.reduce(lambda x, c: x * t.astype(c.dtype) + c, coefficients[::-1])

        moved = (horner(x, *terms) for x, terms in zip(primals, series, strict=True))
        return [sum_p.bind(*moved, **params)]

    def with_next(lower: Callable[[Array], list[Any]], t: Array) -> list[Any]:
        values, slopes = jax.jvp(lower, (t,), (jnp.ones_like(t),))
        return [*values, slopes[-1]]

    derivatives: Callable[[Array], list[Any]] = at
    for _ in series[0]:
        derivatives = functools.partial(with_next, derivatives)
    values, *higher = derivatives(jnp.zeros((), jnp.finfo(primals[0].dtype).dtype))
    by_output = zip(*higher, strict=True)
    return values, [[x / math.factorial(k) for k, x in enumerate(each, 1)] for each in by_output]


def _laplacian(api: Any, operands: Sequence[Any], params: dict[str, Any], **_: Any) -> list[Any]:
    """One second derivative along each row of the operands' Jacobian, which share the factoring."""
    moving = {i: x for i, x in enumerate(operands) if isinstance(x, api.FwdLaplArray)}
    jacobians = [x.jacobian.dense_array for x in moving.values()]
    count = max(map(len, jacobians))  # folx leaves out the last rows if they are zero
    rows = [
        jnp.broadcast_to(
            lax.pad(j, jnp.zeros((), j.dtype), [(0, count - len(j), 0)] + [(0, 0, 0)] * x.ndim),
            (count, *x.shape),
        )
        for j, x in zip(jacobians, moving.values(), strict=True)
    ]

    def function(*moved: Array) -> list[Array]:
        given = dict(enumerate(operands)) | dict(zip(moving, moved, strict=True))
        return sum_p.bind(*given.values(), **params)

    def along(*row: Array) -> Any:
        """On a parabola, which bends by this row's share of the operands' Laplacian."""
        point = tuple(x.x for x in moving.values())
        bend = tuple(jnp.broadcast_to(x.laplacian / count, x.shape) for x in moving.values())
        first = functools.partial(jax.jvp, function)
        (values, slopes), (_, curvatures) = jax.jvp(first, (point, row), (row, bend))
        return values, slopes, curvatures

    results = zip(params["outputs"], *jax.vmap(along, out_axes=(None, 0, 0))(*rows), strict=True)
    return [
        value
        if name == "sign" and not jnp.iscomplexobj(value)
        else api.FwdLaplArray(value, api.FwdJacobian.from_dense(slopes), curvatures.sum(0))
        for name, value, slopes, curvatures in results
    ]


def _enter_in_jet(jet: Any) -> None:
    with contextlib.suppress(AttributeError):  # of which `interpreters.register` has warned
        jet.jet_rules[sum_p] = _jet


def _enter_in_folx(folx: Any) -> None:
    with contextlib.suppress(AttributeError):
        folx.register_function(sum_p, functools.partial(_laplacian, folx.api))


interpreters.register(sum_p, _stock)
import_hooks.when_imported("jax.experimental.jet", _enter_in_jet)
import_hooks.when_imported("folx", _enter_in_folx)
