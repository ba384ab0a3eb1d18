"""The second and higher derivatives of a determinant or a Pfaffian: those of its cofactors, which
are its gradient, along some directions.

They come from the inverse, and from complete pivoting for the matrices where that would cancel. The
choice needs a primitive, since under `vmap` a `cond` takes both of its branches. A derivative is
symmetric in its directions and the cotangent, so the primitive is its own transpose.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad, mlir

from jax_rocm_ext._core import compat, floats, matrix_primitive, repairs
from jax_rocm_ext._core.compat import Primitive
from jax_rocm_ext._core.matrix_primitive import Form, like_last_operand
from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._core.routing import Implementation

# Up to this degree in the entries, an expansion serves.
MAX_EXPANDED_DEGREE = 3

# How far the terms of a derivative may exceed it: this times n for each direction, up to a limit.
_CANCELLATION = 8
_MAX_CANCELLATION = 256

# Bits left free above a product of directions that are each divided by a pivot.
_HEADROOM = 12

_SIGNATURE = matrix_primitive.Signature(("a", "a direction"), {"derivative": like_last_operand})


@dataclasses.dataclass(frozen=True)
class Polynomial:
    """One in the entries of a matrix, which to the power of `root` is the determinant."""

    root: int
    # Gives the logarithm of its modulus, its value, and the gradient of its logarithm.
    factor: Callable[[Array, Implementation | None], Sequence[Array]]
    # Two forms of its cofactors that JAX can differentiate at any rank. The second also takes the
    # least pivot that it may divide a direction by.
    expanded: Callable[[Array], Array]
    pivoted: Callable[[Array, float, Implementation | None], Array]
    # The part of a direction that it depends on.
    project: Callable[[Array], Array] = lambda direction: direction


def define(name: str, polynomial: Polynomial) -> Primitive:
    """A primitive for `bind`."""
    primitive = matrix_primitive.define(
        name, _SIGNATURE, functools.partial(_choose, polynomial), zeros
    )
    ad.primitive_jvps[primitive] = functools.partial(_jvp, primitive)
    ad.primitive_transposes[primitive] = functools.partial(_transpose, primitive)
    return primitive


def bind(
    primitive: Primitive, a: Array, *directions: Array, implementation: Implementation | None
) -> Array:
    """All have one rank, and broadcast. A matrix with many directions is factored once."""
    outputs = tuple(_SIGNATURE.outputs)
    return primitive.bind(a, *directions, outputs=outputs, implementation=implementation)[0]


def _jvp(
    primitive: Primitive,
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    implementation: Any,
    **_: Any,
) -> tuple[list[Array], list[Array]]:
    of = functools.partial(bind, primitive, implementation=implementation)
    terms = [
        of(*primals, tangent) if i == 0 else of(*primals[:i], tangent, *primals[i + 1 :])
        for i, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero)
    ]
    return [of(*primals)], [functools.reduce(jnp.add, terms)]


def _transpose(
    primitive: Primitive, cotangents: Sequence[Any], *operands: Any, **params: Any
) -> list[Array | None]:
    (linear,) = filter(ad.is_undefined_primal, operands)
    cotangent = ad.instantiate_zeros(cotangents[0])
    (result,) = primitive.bind(*(cotangent if x is linear else x for x in operands), **params)
    result = matrix_primitive.summed_to(result, linear.aval.shape)
    return [result if x is linear else None for x in operands]


def zeros(*operands: Array, **_: Any) -> list[Array]:
    return [jnp.zeros_like(operands[0], shape=jnp.broadcast_shapes(*(x.shape for x in operands)))]


def _choose(
    polynomial: Polynomial,
    _platform: str,
    ctx: mlir.LoweringRuleContext,
    *_operands: mlir.ir.Value,
    implementation: Implementation | None,
    **_: Any,
) -> Form:
    def evaluate(a: Array, *directions: Array) -> list[Array]:
        degree, order = a.shape[-1] // polynomial.root, len(directions)
        if isinstance(degree, int) and order >= degree:
            return zeros(a, *directions)
        if isinstance(degree, int) and degree <= MAX_EXPANDED_DEGREE:
            return [differentiated(polynomial.expanded, a, *directions)]
        log, value, log_gradient = polynomial.factor(a, implementation)
        least = 2.0 ** ((_HEADROOM - jnp.finfo(a.dtype).maxexp) / order)
        exact = functools.partial(
            differentiated, lambda a: polynomial.pivoted(a, least, implementation)
        )
        quick = from_inverse(polynomial, value, log_gradient, directions)
        hard = _is_hard(polynomial.root, a, log, value, log_gradient, order)
        sharded = compat.partitions(ctx) > 1
        return [repairs.where(hard, exact, (a, *directions), quick, may_gather=not sharded)]

    return evaluate


def differentiated(function: Callable[[Array], Array], *operands: Array) -> Array:
    """The derivative at the first operand along the others, which shares work as they broadcast."""

    def along(a: Array, *directions: Array) -> Array:
        if not directions:
            return function(a)
        return jax.jvp(lambda a: along(a, *directions[1:]), (a,), directions[:1])[1]

    signature = ",".join(["(n,n)"] * len(operands)) + "->(n,n)"
    return jnp.vectorize(along, signature=signature)(*operands)


def from_inverse(
    polynomial: Polynomial, value: Array, log_gradient: Array, directions: Sequence[Array]
) -> Array:
    """Leibniz's rule for `cofactors @ a.T = value / root` gives each order from the one below."""
    directions = list(map(polynomial.project, directions))
    inverse_t = log_gradient if polynomial.root == 1 else polynomial.root * log_gradient

    @functools.cache
    def along(chosen: frozenset[int]) -> Array:
        if not chosen:
            return value[..., None, None] * log_gradient
        below = [(along(chosen - {i}), directions[i]) for i in sorted(chosen)]
        products = functools.reduce(jnp.add, (matmul(lower, v.mT) for lower, v in below))
        return inner(*below[0])[..., None, None] * log_gradient - matmul(products, inverse_t)

    return along(frozenset(range(len(directions))))


def is_out_of_range(a: Array, value: Array, inverse: Array) -> Array:
    """Whether a matrix is singular, or its polynomial or its inverse at the ends of the range."""
    info = jnp.finfo(a.dtype)
    # With huge entries, even the largest entries of the inverse may underflow.
    extreme = (floats.magnitude(a) > info.max**0.5) | ~jnp.isfinite(inverse)
    return (extreme.any((-2, -1)) | jnp.isinf(value) | (abs(value) < info.tiny)) & ~jnp.isnan(value)


def _is_hard(root: int, a: Array, log: Array, value: Array, inverse: Array, order: int) -> Array:
    """Whether `from_inverse` would leave the range, or cancel."""
    info = jnp.finfo(a.dtype)
    largest = floats.magnitude(inverse).max((-2, -1))
    log_bound = log + (order + 1) * jnp.log((order + 1) * root * largest)
    underflows = jnp.isfinite(log_bound) & (log_bound < math.log(info.tiny))
    return (
        cancels(inverse, largest, order, root) | is_out_of_range(a, value, inverse)
    ) & ~underflows


def cancels(inverse: Array, largest: Array, order: int, root: int = 1) -> Array:
    """Whether `from_inverse` would cancel. `largest` is the size of the largest entry of each."""
    normalised = inverse * (1 / largest)[..., None, None].astype(inverse.dtype)
    return (
        _share_left(normalised, order + 1, root) < most_cancellation(inverse.shape[-1], order) ** -2
    )


def most_cancellation(n: int, order: int) -> float:
    return min(_CANCELLATION * n**order, _MAX_CANCELLATION) if isinstance(n, int) else _CANCELLATION


def _share_left(x: Array, size: int, root: int) -> Array:
    """The sum of the squares of the minors of this size, over that of their terms.

    A derivative is the value times such minors of the inverse. Their squares add up to an
    elementary symmetric polynomial in the squared singular values, which Newton's identities give.
    For a Pfaffian those come in pairs, of which each counts once.
    """
    gram = matmul(x, x.conj().mT)
    powers = [gram]
    while len(powers) < size - 1:
        powers.append(matmul(powers[-1], gram))
    norm = inner(x, x.conj()).real / root
    sums = [1, *(inner(p, gram.conj()).real / root / norm ** (k + 2) for k, p in enumerate(powers))]
    symmetric: list[Any] = [1]
    for k in range(1, size + 1):
        symmetric.append(sum((-1) ** i * symmetric[k - 1 - i] * sums[i] for i in range(k)) / k)
    return math.factorial(size) * symmetric[size]
