"""Tells the calls that our primitives take from those that JAX's twin computes or refuses."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import compat, routing
from jax_rocm_ext._core.compat import promote_dtypes_inexact
from jax_rocm_ext._core.routing import Implementation


def is_number(x: Any) -> bool:
    if not isinstance(x, jax.Array | np.ndarray):
        return False
    return jnp.issubdtype(x.dtype, jnp.inexact) or (
        isinstance(x.dtype, np.dtype) and x.dtype.kind in "biu"
    )


def obstacle(a: Array, b: Array | None = None, *, is_vector: bool = False) -> str | None:
    """Why no primitive of ours takes these matrices and right-hand sides, if none does."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        return "the matrix is not square"
    matrix_axes = [(a, 2)]
    if b is not None:
        rank = 1 if is_vector else 2
        matrix_axes.append((b, rank))
        sizes = zip(a.shape[:-2][::-1], b.shape[:-rank][::-1], strict=False)
        if (
            b.ndim < rank
            or b.shape[-rank] != a.shape[-1]
            or any(1 != x != y != 1 for x, y in sizes)
        ):
            return "the shapes do not fit"
    for x, rank in matrix_axes:
        aval = jax.typeof(x)
        if compat.has_pending_reduction(aval):
            return "an array has reduced or unreduced mesh axes"
        if any(axis is not None for axis in compat.entries(aval.sharding.spec)[-rank:]):
            return "an axis of the matrices or of the right-hand sides is sharded"
    return None


def is_weak(*operands: Array) -> bool:
    """Then JAX's result is weakly typed too, which ours never is."""
    return all(jax.typeof(x).weak_type for x in operands)


def leave_to(
    twin: Callable[..., Any],
    operands: tuple[Any, ...],
    implementation: Implementation | None,
    reason: str,
) -> Any:
    """The twin's errors come before the one that says why there is no kernel."""
    routing.check_implementation(implementation)
    results = twin(*operands)
    if implementation == "native":
        raise routing.no_kernel(reason)
    return results


def serve(
    ours: Callable[..., Any],
    twin: Callable[..., Any],
    operands: tuple[Array, ...],
    implementation: Implementation | None,
    is_vector: bool = False,
) -> Any:
    """Promotes the matrices and any right-hand sides as JAX does, and computes in 32 bits at least.

    `ours` gets a vector as a matrix of one column.
    """
    routing.check_implementation(implementation)
    operands = tuple(promote_dtypes_inexact(*operands))
    dtype = operands[0].dtype
    if dtype.itemsize < 2:
        return leave_to(twin, operands, implementation, f"no kernel factors in {dtype}")
    if dtype.itemsize == 2:
        widened = tuple(x.astype(jnp.float32) for x in operands)
        results = serve(ours, twin, widened, implementation, is_vector)
        return jax.tree.map(lambda x: x.astype(dtype) if x.dtype == jnp.float32 else x, results)

    if reason := obstacle(*operands, is_vector=is_vector):
        return leave_to(twin, operands, implementation, reason)
    if implementation is None and is_weak(*operands):
        return twin(*operands)
    if is_vector:
        return ours(operands[0], operands[1][..., None])[..., 0]
    return ours(*operands)


def serve_factors(
    ours: Callable[..., Array],
    twin: Callable[..., Array],
    a: Any,
    b: Any,
    implementation: Implementation | None,
) -> Array:
    """The same for the functions of `jax.scipy.linalg` that solve with factors."""
    a, b = jnp.asarray(a), jnp.asarray(b)
    is_stack = b.ndim > 1 and a.ndim == b.ndim + 1 and a.shape[-1] == b.shape[-1]
    if is_stack:  # JAX is deprecating this reading, so let it warn
        jax.eval_shape(twin, a, b)
    return serve(ours, twin, (a, b), implementation, is_vector=is_stack or b.ndim == 1)
