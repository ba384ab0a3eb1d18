"""Takes over `jnp.linalg.slogdet`, `det` and `inv`, inside their `jit`s."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_rocm_ext._core import takeover
from jax_rocm_ext._core.compat import patches
from jax_rocm_ext._ops.det import api


@contextlib.contextmanager
def install(name: str) -> Iterator[None]:
    # As our own `det`, so that the lowering sees the arithmetic that it may fuse with.
    inlining = patches.inlining(name) if name == "det" else contextlib.nullcontext()
    with takeover.trace_hook(name, functools.partial(_trace, name), _is_ours), inlining:
        yield


def _trace(name: str, a: Any, **_: Any) -> Any:
    return inspect.unwrap(getattr(api, name))(a)


def _is_ours(a: Any = None, method: Any = None, **unknown: Any) -> bool:
    """JAX computes all other calls, or has the error for them."""
    if unknown or method not in (None, "lu") or not isinstance(a, jax.Array | np.ndarray):
        return False
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        return False
    aval = jax.typeof(a)
    if any(axis is not None for axis in tuple(aval.sharding.spec)[-2:]):
        return False
    if aval.weak_type and a.shape[-1] in (1, 2, 3):  # JAX's formulas for these keep a type weak
        return False
    if jnp.issubdtype(a.dtype, jnp.inexact):
        return a.dtype.itemsize >= 4
    return isinstance(a.dtype, np.dtype) and a.dtype.kind in "biu"
