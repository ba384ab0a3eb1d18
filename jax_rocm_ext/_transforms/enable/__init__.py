"""Routes JAX's own functions through this package.

A *hook* sits in JAX while any thread has its operation enabled, and acts only for the threads that
do. `_core.switch` says which those are, and keys JAX's caches.

- An operation that brings derivatives of its own is hooked when it is traced.
- Any other is hooked when it is lowered. JAX has by then made its derivatives, batches and errors,
  and the hook sees each equation that is left, whoever wrote it.
"""

from jax_rocm_ext._transforms.enable.api import disable, enable, enabled

__all__ = ["disable", "enable", "enabled"]
