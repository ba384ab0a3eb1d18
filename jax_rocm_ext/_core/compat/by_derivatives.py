"""Rules for `jet` and folx from a primitive's own derivatives, for one that has no stock form. The
primitive has multiple results."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core.compat import Primitive


def add_to_jet(primitive: Primitive, jet: Any) -> None:
    def rule(primals: Sequence[Array], series: Sequence[Sequence[Array]], **params: Any) -> Any:
        def along_curve(t: Array) -> list[list[Array]]:
            def at(primal: Array, terms: Sequence[Array]) -> Array:
                step = t.astype(primal.dtype)
                return functools.reduce(lambda total, x: total * step + x, [*terms[::-1], primal])

            return [primitive.bind(*map(at, primals, series), **params)]

        def with_one_more(function: Callable[[Array], Any], t: Array) -> list[list[Array]]:
            lower, higher = jax.jvp(function, (t,), (jnp.ones_like(t),))
            return [*lower, higher[-1]]

        function: Callable[[Array], Any] = along_curve
        for _ in series[0]:
            function = functools.partial(with_one_more, function)
        values, *derivatives = function(jnp.zeros((), np.float32))
        terms = [[x / math.factorial(k) for x in each] for k, each in enumerate(derivatives, 1)]
        return values, list(map(list, zip(*terms, strict=True)))

    jet.jet_rules[primitive] = rule


def add_to_folx(primitive: Primitive, folx: Any) -> None:
    """The Laplacian takes a second derivative along each of the Jacobian's rows, and no Hessian."""
    api = folx.api

    def rule(operands: Sequence[Any], params: dict[str, Any], sparsity_threshold: int) -> Any:
        varied = {i: x for i, x in enumerate(operands) if isinstance(x, api.FwdLaplArray)}

        def function(point: dict[int, Array]) -> Any:
            return primitive.bind(*(point.get(i, x) for i, x in enumerate(operands)), **params)

        def along(direction: dict[int, Array], point: dict[int, Array]) -> Any:
            return jax.jvp(function, (point,), (direction,))[1]

        point = {i: x.x for i, x in varied.items()}
        jacobians = {i: x.dense_jacobian for i, x in varied.items()}
        count = max(map(len, jacobians.values()))  # a sparse one ends at its last row
        rows = {
            i: jnp.pad(x, [(0, count - len(x))] + [(0, 0)] * (x.ndim - 1))
            for i, x in jacobians.items()
        }
        values, drifts = jax.jvp(function, (point,), ({i: x.laplacian for i, x in varied.items()},))
        slopes, curvatures = jax.vmap(
            lambda row: jax.jvp(functools.partial(along, row), (point,), (row,))
        )(rows)
        return [
            api.FwdLaplArray(value, api.FwdJacobian.from_dense(slope), drift + curvature.sum(0))
            for value, drift, slope, curvature in zip(
                values, drifts, slopes, curvatures, strict=True
            )
        ]

    folx.register_function(primitive, rule)
