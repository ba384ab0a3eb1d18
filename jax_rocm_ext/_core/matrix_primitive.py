"""Builds a primitive on batches of matrices, with its rules for types, sharding, `vmap`, dead
outputs and lowering. An operation adds only its derivatives.

The operands have one rank. Their last two axes are matrices, and the others broadcast, so a matrix
that many right-hand sides share is passed once. The parameter `outputs` names the results wanted.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import batching, mlir, partial_eval

from jax_rocm_ext._core import compat, lowering
from jax_rocm_ext._core.compat import Primitive

# A result's shape after the batch axes, and its dtype, given the types of the operands.
ResultType = Callable[..., tuple[tuple[int, ...], Any]]
# Gives the results from the operands, in plain JAX or by `lowering.call_kernel`.
Form = Callable[..., Sequence[Array]]


def scalar(first: ShapedArray, *_: ShapedArray) -> tuple[tuple[int, ...], Any]:
    return (), first.dtype


def real_scalar(first: ShapedArray, *_: ShapedArray) -> tuple[tuple[int, ...], Any]:
    return (), jnp.finfo(first.dtype).dtype


def like_last_operand(*operands: ShapedArray) -> tuple[tuple[int, ...], Any]:
    return operands[-1].shape[-2:], operands[-1].dtype


@dataclasses.dataclass(frozen=True)
class Signature:
    operands: Sequence[str]  # their names in errors; the last may stand for several
    outputs: Mapping[str, ResultType]
    exclusive: frozenset[str] = frozenset()  # outputs of which one call gives one at most

    def check(self, operands: Sequence[ShapedArray], outputs: Sequence[str]) -> None:
        known = set(outputs) & self.outputs.keys()
        if not outputs or len(known) < len(outputs) or len(known & self.exclusive) > 1:
            raise ValueError(
                f"outputs must be some of {list(self.outputs)}, each once and with at most one of "
                f"{sorted(self.exclusive)}, got {outputs}"
            )
        for index, operand in enumerate(operands):
            name, spec = self.operands[min(index, len(self.operands) - 1)], operand.sharding.spec
            if operand.ndim != operands[0].ndim:
                raise ValueError(f"`{name}` must have the rank of `{self.operands[0]}`")
            if spec.unreduced:
                raise ValueError(
                    f"`{name}` must not be unreduced, got {spec}; use jax.sharding.reshard first"
                )
            if any(axis is not None for axis in compat.entries(spec)[-2:]):
                raise ValueError(
                    f"the last two axes of `{name}` must not be sharded, got {spec}; "
                    "use jax.sharding.reshard to shard the batch axes only"
                )

    def result_types(
        self, *operands: ShapedArray, outputs: Sequence[str], **_: Any
    ) -> list[ShapedArray]:
        """Each batch axis is sharded as in the first operand that shards it."""
        self.check(operands, outputs)
        first = min(operands, key=lambda x: x.sharding.mesh.empty)  # one with a mesh, if any has
        batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in operands))
        by_axis = zip(*(compat.entries(x.sharding.spec)[:-2] for x in operands), strict=True)
        placed = tuple(next((x for x in each if x is not None), None) for each in by_axis)

        def result(shape: tuple[int, ...], dtype: Any) -> ShapedArray:
            spec = first.sharding.spec.update(partitions=placed + (None,) * len(shape))
            sharding = first.sharding.update(spec=spec)
            return first.update(
                shape=batch + shape, dtype=dtype, weak_type=False, sharding=sharding
            )

        return [result(*self.outputs[name](*operands)) for name in outputs]


def define(
    name: str, signature: Signature, choose: Callable[..., Form], of_empty: Form
) -> Primitive:
    """A primitive whose `bind` takes the operands, `outputs`, and any other parameters.

    Args:
        name: Its name in jaxprs.
        signature: Its operands and results.
        choose: `choose(platform, ctx, *operands, **params)` picks a form while lowering. The
            operands are MLIR values, and none is empty.
        of_empty: The form for empty operands, which also takes `outputs`.
    """
    primitive = Primitive(name)
    primitive.multiple_results = True

    def lower(platform: str, ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        avals: Sequence[Any] = ctx.avals_in
        if any(0 in aval.shape for aval in avals):
            form: Form = functools.partial(of_empty, outputs=params["outputs"])
        else:
            form = choose(platform, ctx, *operands, **params)
        return lowering.inline(ctx, form, *operands)

    primitive.def_abstract_eval(signature.result_types)
    batching.primitive_batchers[primitive] = functools.partial(_batch, primitive)
    partial_eval.dce_rules[primitive] = _drop_unused
    lowering.register(primitive, lower)
    return primitive


def empty_product(signature: Signature, a: Array, outputs: Sequence[str]) -> list[Array]:
    """A determinant or a Pfaffian of empty operands. Its real scalar is the logarithm."""
    one = jnp.prod(a, axis=(-2, -1))
    by_type: dict[ResultType, Array] = {
        scalar: one,
        real_scalar: jnp.zeros_like(one.real),
        like_last_operand: a,
    }
    return [by_type[signature.outputs[name]] for name in outputs]


def summed_to(cotangent: Array, shape: tuple[int, ...]) -> Array:
    """Undoes the broadcasting of an operand of this shape."""
    broadcast = [i for i, size in enumerate(shape) if size != cotangent.shape[i]]
    return cotangent.sum(broadcast, keepdims=True)


def with_leading_axis(x: Array, axis: int | None) -> Array:
    """The axis of `vmap` first, with a size of one if `x` is not mapped."""
    return x[None] if axis is None else jnp.moveaxis(x, axis, 0)


def _batch(
    primitive: Primitive, operands: Sequence[Array], axes: Sequence[int | None], **params: Any
) -> tuple[list[Array], list[int]]:
    results = primitive.bind(*map(with_leading_axis, operands, axes), **params)
    return results, [0] * len(results)


def _drop_unused(used: list[bool], *arguments: Any) -> tuple[list[bool], Any]:
    """For small matrices, writing a result that nobody reads is a good part of the time."""
    eqn = arguments[-1]  # what comes before it differs between versions of JAX
    if not any(used):
        return [False] * len(eqn.invars), None
    outputs = tuple(name for name, keep in zip(eqn.params["outputs"], used, strict=True) if keep)
    outvars = [var for var, keep in zip(eqn.outvars, used, strict=True) if keep]
    kept = eqn.replace(outvars=outvars, params={**eqn.params, "outputs": outputs})
    return [True] * len(eqn.invars), kept
