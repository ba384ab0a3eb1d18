"""The second and higher derivatives of `det`: those of its cofactors, along some directions.

They come from the inverse, and from complete pivoting for the matrices where that would cancel. The
choice needs a primitive, since under `vmap` a `cond` takes both of its branches. A derivative is
symmetric in its directions and the cotangent, so the primitive is its own transpose.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad, mlir

from jax_rocm_ext._core import compat, matrix_primitive
from jax_rocm_ext._core.matrix_primitive import Form, like_last_operand
from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det import cofactors, floats, polynomials, repairs
from jax_rocm_ext._ops.det.primitive import factor

# How far the terms of a derivative may exceed it: this times n for each direction, up to a limit.
_CANCELLATION = 8
_MAX_CANCELLATION = 256

_SIGNATURE = matrix_primitive.Signature(("a", "a direction"), {"derivative": like_last_operand})


def derivative(a: Array, *directions: Array, implementation: Implementation | None) -> Array:
    """All have one rank, and broadcast. A matrix with many directions is factored once."""
    outputs = tuple(_SIGNATURE.outputs)
    return derivative_p.bind(a, *directions, outputs=outputs, implementation=implementation)[0]


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, implementation: Any, **_: Any
) -> tuple[list[Array], list[Array]]:
    bind = functools.partial(derivative, implementation=implementation)
    terms = [
        bind(*primals, tangent) if i == 0 else bind(*primals[:i], tangent, *primals[i + 1 :])
        for i, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero)
    ]
    return [bind(*primals)], [functools.reduce(jnp.add, terms)]


def _transpose(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Array | None]:
    (linear,) = filter(ad.is_undefined_primal, operands)
    cotangent = ad.instantiate_zeros(cotangents[0])
    (result,) = derivative_p.bind(*(cotangent if x is linear else x for x in operands), **params)
    broadcast = [i for i, size in enumerate(linear.aval.shape) if size != result.shape[i]]
    return [result.sum(broadcast, keepdims=True) if x is linear else None for x in operands]


def _zeros(*operands: Array, **_: Any) -> list[Array]:
    return [jnp.zeros_like(operands[0], shape=jnp.broadcast_shapes(*(x.shape for x in operands)))]


def _choose(
    _platform: str,
    ctx: mlir.LoweringRuleContext,
    *_operands: mlir.ir.Value,
    implementation: Implementation | None,
    **_: Any,
) -> Form:
    compute = functools.partial(factor, implementation=implementation)

    def evaluate(a: Array, *directions: Array) -> list[Array]:
        n, order = a.shape[-1], len(directions)
        if isinstance(n, int) and order >= n:
            return _zeros(a, *directions)
        if isinstance(n, int) and n <= 3:
            return [of_polynomials(a, *directions)]
        logabsdet, det, inverse_t = compute(a, ("logabsdet", "det", "inverse_t"))
        exact = functools.partial(
            _differentiated, functools.partial(cofactors.at_any_rank, compute)
        )
        quick = from_inverse(det, inverse_t, directions)
        hard = _is_hard(a, logabsdet, det, inverse_t, order)
        sharded = compat.partitions(ctx) > 1
        return [repairs.where(hard, exact, (a, *directions), quick, may_gather=not sharded)]

    return evaluate


def of_polynomials(a: Array, *directions: Array) -> Array:
    """For n up to 3."""
    return _differentiated(polynomials.cofactors, a, *directions)


def _differentiated(function: Callable[[Array], Array], *operands: Array) -> Array:
    """The derivative at the first operand along the others, which shares work as they broadcast."""

    def along(a: Array, *directions: Array) -> Array:
        if not directions:
            return function(a)
        return jax.jvp(lambda a: along(a, *directions[1:]), (a,), directions[:1])[1]

    signature = ",".join(["(n,n)"] * len(operands)) + "->(n,n)"
    return jnp.vectorize(along, signature=signature)(*operands)


def from_inverse(det: Array, inverse_t: Array, directions: Sequence[Array]) -> Array:
    """Leibniz's rule for `cofactors @ a.T = det * I` gives each order from the one below."""

    @functools.cache
    def along(chosen: frozenset[int]) -> Array:
        if not chosen:
            return det[..., None, None] * inverse_t
        below = [(along(chosen - {i}), directions[i]) for i in sorted(chosen)]
        products = functools.reduce(jnp.add, (matmul(lower, v.mT) for lower, v in below))
        return inner(*below[0])[..., None, None] * inverse_t - matmul(products, inverse_t)

    return along(frozenset(range(len(directions))))


def _is_hard(a: Array, logabsdet: Array, det: Array, inverse_t: Array, order: int) -> Array:
    """Whether `from_inverse` would leave the range, or cancel."""
    info, n = jnp.finfo(a.dtype), a.shape[-1]
    largest = floats.magnitude(inverse_t).max((-2, -1))
    log_bound = logabsdet + (order + 1) * jnp.log((order + 1) * largest)
    underflows = jnp.isfinite(log_bound) & (log_bound < math.log(info.tiny))
    limit = (
        min(_CANCELLATION * n**order, _MAX_CANCELLATION) if isinstance(n, int) else _CANCELLATION
    )
    left = _share_left(inverse_t * (1 / largest)[..., None, None].astype(a.dtype), order + 1)
    return ((left < limit**-2) | cofactors.is_out_of_range(a, det, inverse_t)) & ~underflows


def _share_left(x: Array, size: int) -> Array:
    """The sum of the squares of the minors of this size, over that of their terms.

    A derivative of `det` is `det` times such minors of the inverse. Their squares add up to an
    elementary symmetric polynomial in the squared singular values, which Newton's identities give.
    """
    gram = matmul(x, x.conj().mT)
    powers = [gram]
    while len(powers) < size - 1:
        powers.append(matmul(powers[-1], gram))
    norm = inner(x, x.conj()).real
    sums = [1, *(inner(p, gram.conj()).real / norm ** (k + 2) for k, p in enumerate(powers))]
    symmetric: list[Any] = [1]
    for k in range(1, size + 1):
        symmetric.append(sum((-1) ** i * symmetric[k - 1 - i] * sums[i] for i in range(k)) / k)
    return math.factorial(size) * symmetric[size]


derivative_p = matrix_primitive.define(
    "jax_rocm_ext_cofactor_derivative", _SIGNATURE, _choose, _zeros
)
ad.primitive_jvps[derivative_p] = _jvp
ad.primitive_transposes[derivative_p] = _transpose
