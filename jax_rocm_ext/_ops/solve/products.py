"""The products of small matrices in the derivatives.

On a CPU, XLA takes up to a microsecond for each product in a batch, which is many times a small
factorisation. A sum of outer products is elementwise, and fuses with the masks around it. That form
is chosen while lowering, because its transpose would be a sum of pads.
"""

import functools
import math
import operator
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import batching, mlir

from jax_rocm_ext._core import compat, lowering, matrix_primitive, products, switch
from jax_rocm_ext._core.compat import auto_insert_reshard, interpreters, patches, program
from jax_rocm_ext._core.matrix_primitive import Form, Signature

Shape = tuple[Any, ...]

_MAX_ORDER = 12
_MIN_BATCH = 16


def _are_small(a: Shape, b: Shape) -> bool:
    """A shared matrix makes one large product, and XLA is good at those and at vectors."""
    if a[:-2] != b[:-2] or not all(isinstance(size, int) for size in a + b):
        return False
    return all(2 <= size <= _MAX_ORDER for size in a[-2:] + b[-2:])


def _are_many(platform: str, shape: Shape) -> bool:
    return platform == "cpu" and math.prod(shape[:-2]) >= _MIN_BATCH


def matmul(a: Array, b: Array) -> Array:
    if not _are_small(a.shape, b.shape):
        return products.matmul(a, b)
    return product_p.bind(*auto_insert_reshard(a, b), outputs=("product",))[0]


def _unrolled(a: Array, b: Array) -> list[Array]:
    terms = (a[..., :, k, None] * b[..., None, k, :] for k in range(a.shape[-1]))
    return [functools.reduce(operator.add, terms)]


def _stock(a: Array, b: Array, **_: Any) -> list[Array]:
    return [products.matmul(a, b)]


def _choose(platform: str, ctx: mlir.LoweringRuleContext, *_: Any, **__: Any) -> Form:
    a: Any = ctx.avals_in[0]
    return _unrolled if _are_many(platform, a.shape) else _stock


def lower_dot(
    stock: Any, platforms: Any, ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any
) -> Any:
    """For `enable`: unrolls the product in JAX's derivative of a Cholesky factor, and no other.

    XLA would compute the first of a chain of such sums anew for each term of the second.
    """
    avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    shape, (contracted, batches) = avals[0].shape, params["dimension_numbers"]
    is_ours = (
        "cholesky" in switch.operations.value
        and len(contracted[0]) == 1
        and all(aval.shape == shape and not compat.has_pending_reduction(aval) for aval in avals)
        and all(tuple(axes) == tuple(range(len(shape) - 2)) for axes in batches)
        and _are_small(shape, shape)
        and all(_are_many(platform, shape) for platform in platforms)
        and not compat.is_export(ctx)
        and program.stems_from(lax.linalg.cholesky)
    )
    if not is_ours:
        return stock(ctx, *operands, **params)
    (left,), (right,) = contracted

    def form(a: Array, b: Array) -> list[Array]:
        return _unrolled(jnp.moveaxis(a, left, -1), jnp.moveaxis(b, right, -2))

    return patches.with_shardings(ctx, lowering.inline(ctx, form, *operands))


def _batch(
    operands: list[Array], axes: list[int | None], **_: Any
) -> tuple[list[Array], list[int]]:
    a, b = map(matrix_primitive.with_leading_axis, operands, axes)
    return [matmul(a, b)], [0]


product_p = matrix_primitive.define(
    "jax_rocm_ext_product",
    Signature(("a", "b"), {"product": lambda a, b: ((a.shape[-2], b.shape[-1]), a.dtype)}),
    _choose,
    _stock,
)
batching.primitive_batchers[product_p] = _batch
interpreters.register(product_p, _stock)
