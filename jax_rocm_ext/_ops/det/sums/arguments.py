"""Checks, promotes and stacks the arguments. The fallback shares this, so no name is private."""

import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import compat


def factors_of(blocks: Sequence[Any], weights: Any) -> tuple[list[Array], np.dtype]:
    """The stacks, in 32 bits at least, and the type of the sum. Real blocks stay real."""
    if not blocks:
        raise TypeError("logsumdet() needs at least one block, of shape [..., K, n, n]")
    named = {f"blocks[{i}]": x for i, x in enumerate(blocks)}
    arrays = [_block(name, x) for name, x in named.items()]
    shapes = {name: x.shape[:-2] for name, x in zip(named, arrays, strict=True)}
    if weights is not None:
        weights = _array("weights", weights, whole_axes=1)
        shapes["weights"] = weights.shape
    *batch, count = _broadcast(shapes)

    given = jnp.result_type(*arrays, *([] if weights is None else [weights]))
    dtype = jax.eval_shape(jnp.sqrt, jax.ShapeDtypeStruct((), given)).dtype
    wide = dtype if dtype.itemsize >= 4 else np.dtype(np.float32)

    def stack(x: Array) -> Array:
        x = jnp.expand_dims(x, range(len(batch) + 3 - x.ndim))
        outer, n = x.shape[:-3], x.shape[-1]
        if x.shape[-3] != count:
            x = jnp.broadcast_to(x, (*outer, count, n, n))
        return x.reshape(*outer, count * n, n)

    weights = jnp.ones((), wide) if weights is None else weights.astype(wide)
    # An empty block is a factor of one, of which only the batch matters.
    for empty in (x for x in arrays if x.shape[-1] == 0):
        ones = jnp.ones_like(empty, wide).prod((-2, -1))
        weights = jnp.multiply(*jnp.broadcast_arrays(weights, ones))
    real = jnp.finfo(wide).dtype
    kept = (x.astype(wide if jnp.iscomplexobj(x) else real) for x in arrays if x.shape[-1] != 0)
    return [stack(weights[..., None, None]), *map(stack, kept)], dtype


def narrowed(results: Sequence[Array], dtype: np.dtype) -> list[Array]:
    return [x.astype(dtype) if dtype.itemsize < 4 else x for x in results]


def unstacked(stack: Array, count: int) -> Array:
    return stack.reshape(*stack.shape[:-2], count, stack.shape[-1], stack.shape[-1])


def _array(name: str, x: Any, whole_axes: int) -> Array:
    if not isinstance(x, Array | np.ndarray | np.generic | numbers.Number):
        raise TypeError(f"`{name}` of logsumdet() must be an array, got {type(x).__name__}")
    array = jnp.asarray(x)
    spec = jax.typeof(array).sharding.spec
    if any(axis is not None for axis in compat.entries(spec)[-whole_axes:]):
        raise ValueError(
            f"only the axes before K of `{name}` may be sharded, got {spec}; "
            "use jax.sharding.reshard first"
        )
    return array


def _block(name: str, x: Any) -> Array:
    block = _array(name, x, whole_axes=3)
    if block.ndim < 3 or block.shape[-1] != block.shape[-2]:
        raise ValueError(
            f"`{name}` of logsumdet() must have shape [..., K, n, n], got {block.shape}"
        )
    return block


def _broadcast(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    try:
        return jnp.broadcast_shapes(*shapes.values())
    except (TypeError, ValueError):
        each = ", ".join(f"{shape} in `{name}`" for name, shape in shapes.items())
        raise ValueError(f"the axes [..., K] of logsumdet() must broadcast, got {each}") from None
