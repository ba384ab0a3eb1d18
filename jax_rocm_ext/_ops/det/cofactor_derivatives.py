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
from jax.core import ShapedArray
from jax.interpreters import ad, batching, mlir

from jax_rocm_ext._core import compat, lowering
from jax_rocm_ext._core.compat import Primitive
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det import cofactors, floats, polynomials, repairs
from jax_rocm_ext._ops.det.primitive import factor
from jax_rocm_ext._ops.det.products import inner, matmul

# How far the terms of a derivative may exceed it: this times n for each direction, up to a limit.
_CANCELLATION = 8
_MAX_CANCELLATION = 256

# Its operands are the matrices and the directions. They have one rank, and broadcast.
derivative_p = Primitive("jax_rocm_ext_cofactor_derivative")


def _result_type(*operands: ShapedArray, **_: Any) -> ShapedArray:
    first = operands[0]
    sources = [next((x for x in operands if x.shape[i] != 1), first) for i in range(first.ndim)]
    partitions = tuple(x.sharding.spec[i] for i, x in enumerate(sources))
    return first.update(
        shape=tuple(x.shape[i] for i, x in enumerate(sources)),
        weak_type=False,
        sharding=first.sharding.update(spec=first.sharding.spec.update(partitions=partitions)),
    )


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> tuple[Array, Array]:
    bind = functools.partial(derivative_p.bind, **params)
    terms = [
        bind(*primals, tangent) if i == 0 else bind(*primals[:i], tangent, *primals[i + 1 :])
        for i, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero)
    ]
    return bind(*primals), functools.reduce(jnp.add, terms)


def _transpose(cotangent: Any, *operands: Any, **params: Any) -> list[Array | None]:
    (linear,) = filter(ad.is_undefined_primal, operands)
    cotangent = ad.instantiate_zeros(cotangent)
    result = derivative_p.bind(*(cotangent if x is linear else x for x in operands), **params)
    broadcast = [i for i, size in enumerate(linear.aval.shape) if size != result.shape[i]]
    return [result.sum(broadcast, keepdims=True) if x is linear else None for x in operands]


def _batch(operands: Sequence[Array], axes: Sequence[Any], **params: Any) -> tuple[Array, int]:
    """A matrix with many directions is still factored once."""
    moved = (
        x[None] if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    )
    return derivative_p.bind(*moved, **params), 0


def _lower(
    _platform: str,
    ctx: mlir.LoweringRuleContext,
    *operands: mlir.ir.Value,
    implementation: Implementation | None,
) -> Any:
    compute = functools.partial(factor, implementation=implementation)

    def evaluate(a: Array, *directions: Array) -> list[Array]:
        n, order = a.shape[-1], len(directions)
        shape = jnp.broadcast_shapes(a.shape, *(x.shape for x in directions))
        if 0 in shape or (isinstance(n, int) and order >= n):
            return [jnp.zeros_like(a, shape=shape)]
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

    return lowering.inline(ctx, evaluate, *operands)


def of_polynomials(a: Array, *directions: Array) -> Array:
    """For n up to 3."""
    return _differentiated(polynomials.cofactors, a, *directions)


def _differentiated(function: Callable[[Array], Array], *operands: Array) -> Array:
    """The derivative at the first operand along the others, which shares work as they broadcast."""

    def derivative(a: Array, *directions: Array) -> Array:
        if not directions:
            return function(a)
        return jax.jvp(lambda a: derivative(a, *directions[1:]), (a,), directions[:1])[1]

    signature = ",".join(["(n,n)"] * len(operands)) + "->(n,n)"
    return jnp.vectorize(derivative, signature=signature)(*operands)


def from_inverse(det: Array, inverse_t: Array, directions: Sequence[Array]) -> Array:
    """Leibniz's rule for `cofactors @ a.T = det * I` gives each order from the one below."""

    @functools.cache
    def derivative(chosen: frozenset[int]) -> Array:
        if not chosen:
            return det[..., None, None] * inverse_t
        below = [(derivative(chosen - {i}), directions[i]) for i in sorted(chosen)]
        products = functools.reduce(jnp.add, (matmul(lower, v.mT) for lower, v in below))
        return inner(*below[0])[..., None, None] * inverse_t - matmul(products, inverse_t)

    return derivative(frozenset(range(len(directions))))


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


derivative_p.def_abstract_eval(_result_type)
ad.primitive_jvps[derivative_p] = _jvp
ad.primitive_transposes[derivative_p] = _transpose
batching.primitive_batchers[derivative_p] = _batch
lowering.register(derivative_p, _lower)
