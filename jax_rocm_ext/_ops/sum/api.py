"""The public `sum`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jax_rocm_ext._core import compat, dtypes
from jax_rocm_ext._core.compat import ensure_arraylike
from jax_rocm_ext._core.routing import Implementation, check_implementation, no_kernel
from jax_rocm_ext._ops.sum.primitive import sum_p


def sum(
    a: ArrayLike,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
    promote_integers: bool = True,
    *,
    out_sharding: Any = None,
    reduction_order: Any = None,
    implementation: Implementation | None = None,
) -> Array:
    """The sum of an array over some of its axes. A drop-in for `jax.numpy.sum`.

    16-bit floats are added in float32, also when `dtype` names them. A sum with axis names,
    `out_sharding` or `reduction_order` is JAX's own; the last two need a JAX that has them.

    `implementation=None` picks the fastest route, `"native"` runs a kernel or raises
    `NotImplementedError`, and `"xla"` uses plain JAX.
    """
    check_implementation(implementation)
    newer = {"out_sharding": out_sharding, "reduction_order": reduction_order}
    newer = {name: value for name, value in newer.items() if value is not None}
    axes = tuple(axis) if isinstance(axis, list | tuple) else (axis,)
    if isinstance(axis, np.ndarray) and axis.ndim <= 1:
        axes = tuple(np.ravel(axis).tolist())

    # What is not a plain sum, or not valid, goes to JAX, which computes it or has the error for it.
    plain = axis is None or all(isinstance(i, int | np.integer) for i in axes)
    if (
        newer
        or out is not None
        or not plain
        or isinstance(a, list | tuple)
        or isinstance(where, list)
    ):
        result = jnp.sum(a, axis, dtype, out, keepdims, initial, where, promote_integers, **newer)
        _refuse_native(implementation, "axis names, out_sharding and reduction_order belong to XLA")
        return result
    a = ensure_arraylike("sum", a)
    static = (None if axis is None else axes, dtype, keepdims, promote_integers, implementation)
    return _sum(a, initial, where, *static)


def _refuse_native(implementation: Implementation | None, reason: str) -> None:
    if implementation == "native":
        raise no_kernel(reason)


def _is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu"  # and so of 8 bits or more


def _keeps_type(a: Array, axes: tuple[int, ...] | None) -> bool:
    """Whether the axes are valid, and a plain sum over them has the type of `a`."""
    distinct = {axis % a.ndim for axis in axes or () if -a.ndim <= axis < a.ndim}
    return dtypes.is_kept_float(a.dtype) and not a.weak_type and len(distinct) == len(axes or ())


# Inlined, so that the lowering sees where `a` comes from.
@functools.partial(jax.jit, static_argnums=(3, 4, 5, 6, 7), inline=compat.INLINE)
def _sum(
    a: Array,
    initial: Array | None,
    where: Array | None,
    axes: tuple[int, ...] | None,
    dtype: DTypeLike | None,
    keepdims: bool,
    promote_integers: bool,
    implementation: Implementation | None,
) -> Array:
    def stock(a: Array, initial: Array | None, where: Array | None) -> Array:
        return jnp.sum(a, axes, dtype, None, keepdims, initial, where, promote_integers)

    # Tracing JAX's sum gives its type and its errors, but would be a quarter of a first call.
    is_simple = dtype is None and initial is None and where is None and _keeps_type(a, axes)
    expected = a if is_simple else jax.eval_shape(stock, a, initial, where)
    if not (_is_integer(expected.dtype) or expected.dtype in dtypes.FLOATS):
        _refuse_native(implementation, f"no kernel adds in {expected.dtype}")
        return stock(a, initial, where)

    if compat.has_pending_reduction(jax.typeof(a)):
        _refuse_native(implementation, "the operand has reduced or unreduced mesh axes")
        return stock(a, initial, where)

    # A kernel widens its operand as it reads it. Any other conversion comes first, as in JAX.
    if _is_integer(expected.dtype):
        readable = _is_integer(a.dtype) or a.dtype == bool
    else:
        readable = dtypes.holds_sums(expected.dtype, a.dtype)
    axes = tuple(range(a.ndim) if axes is None else sorted(int(i) % a.ndim for i in axes))
    a = a if readable else a.astype(expected.dtype)
    if where is not None:
        a = jnp.where(jnp.asarray(where, bool), a, jnp.zeros((), a.dtype))

    total = expected.dtype
    if _is_integer(total):
        total = np.dtype(f"{total.kind}{max(total.itemsize, a.dtype.itemsize, 4)}")
    elif total.itemsize < 4 and initial is not None:
        total = np.dtype(np.float32)
    result = sum_p.bind(
        a, axes=axes, dtype=total, weak_type=expected.weak_type, implementation=implementation
    )
    if initial is not None:
        start = jnp.asarray(initial)
        if _is_integer(total) and start.dtype != expected.dtype:
            start = start.astype(expected.dtype)
        result += start if start.dtype == total and start.weak_type else start.astype(total)
    if keepdims:
        result = jax.lax.expand_dims(result, axes)
    return result if total == expected.dtype else result.astype(expected.dtype)
