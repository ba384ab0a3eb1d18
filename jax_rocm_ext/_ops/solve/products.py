"""The products of small matrices in the derivatives.

On a CPU, XLA takes up to a microsecond for each product in a batch, which is many times a small
factorisation. A sum of outer products is elementwise, and fuses with the masks around it. That form
is chosen while lowering, because its transpose would be a sum of pads.
"""

import functools
import math
import operator
from typing import Any

from jax import Array
from jax.interpreters import batching, mlir

from jax_rocm_ext._core import matrix_primitive, products
from jax_rocm_ext._core.compat import auto_insert_reshard, interpreters
from jax_rocm_ext._core.matrix_primitive import Form, Signature

Shape = tuple[Any, ...]

_MAX_ORDER = 12
_MAX_COMPLEX_TERMS = 8
_MIN_BATCH = 16


def are_small(a: Shape, b: Shape) -> bool:
    """A shared matrix makes one large product, and XLA is good at those and at vectors."""
    if a[:-2] != b[:-2] or not all(isinstance(size, int) for size in a + b):
        return False
    return all(2 <= size <= _MAX_ORDER for size in a[-2:] + b[-2:])


def matmul(a: Array, b: Array) -> Array:
    if not are_small(a.shape, b.shape):
        return products.matmul(a, b)
    return product_p.bind(*auto_insert_reshard(a, b), outputs=("product",))[0]


def _unrolled(a: Array, b: Array) -> list[Array]:
    terms = (a[..., :, k, None] * b[..., None, k, :] for k in range(a.shape[-1]))
    return [functools.reduce(operator.add, terms)]


def _stock(a: Array, b: Array, **_: Any) -> list[Array]:
    return [products.matmul(a, b)]


def _choose(platform: str, ctx: mlir.LoweringRuleContext, *_: Any, **__: Any) -> Form:
    a: Any = ctx.avals_in[0]
    is_many = math.prod(a.shape[:-2]) >= _MIN_BATCH
    is_short = a.dtype.kind != "c" or a.shape[-1] <= _MAX_COMPLEX_TERMS
    return _unrolled if platform == "cpu" and is_many and is_short else _stock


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
