"""The other processes of a distributed job."""

import contextlib
import hashlib
import pkgutil

import jax

_TIMEOUT_MS = 60_000


def has_peers() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def first_proposal(question: str, proposal: str) -> str | None:
    """What the first process to ask has proposed, or None if this JAX has moved the job's store.

    None waits for another, as it may never compile the same call.
    """
    try:
        store = pkgutil.resolve_name("jax._src.distributed:global_state").client
        put, get = store.key_value_set, store.blocking_key_value_get
    except (ImportError, AttributeError):
        return None
    key = f"jax_rocm_ext/{hashlib.sha256(question.encode()).hexdigest()}"
    with contextlib.suppress(jax.errors.JaxRuntimeError):  # another was first
        put(key, proposal)
    return get(key, _TIMEOUT_MS)
