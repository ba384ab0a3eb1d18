"""Which of JAX's own operations this package takes over at the moment."""

import contextvars

from jax_rocm_ext._core import contexts

# Part of the key of each of JAX's caches, so no trace, lowering or executable outlives a change.
# A thread may override it with `with operations(...)`.
operations = contexts.operations

# What that was for the program, while one of our own lowering rules has switched it off.
suspended: contextvars.ContextVar[frozenset[str]] = contextvars.ContextVar("suspended")
