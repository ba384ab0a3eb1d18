"""Keeps an operation's hook in JAX for as long as anyone needs it."""

import collections
import contextlib
import threading
from collections.abc import Iterator

from jax_rocm_ext._core import fallback
from jax_rocm_ext._core.compat import patches
from jax_rocm_ext._ops import operations

HOOKS = {name: hook for each in operations() for hook in each.hooks for name in hook.names}

_lock = threading.RLock()
_users: collections.Counter[str] = collections.Counter()
_removals = {name: contextlib.ExitStack() for name in HOOKS}


@contextlib.contextmanager
def _shared(name: str) -> Iterator[str]:
    with _lock:
        if not _users[name]:
            _removals[name].enter_context(HOOKS[name].install()(name))
        _users[name] += 1
    try:
        yield name
    finally:
        with _lock:
            _users[name] -= 1
            if not _users[name]:
                _removals[name].close()


@contextlib.contextmanager
def installed(names: frozenset[str]) -> Iterator[frozenset[str]]:
    """Yields those that could be hooked, and warns once of each reason why others could not."""
    with contextlib.ExitStack() as held:
        hooked = []
        lost: dict[str, tuple[Exception, list[str]]] = {}
        for name in sorted(names):
            try:
                hooked.append(held.enter_context(_shared(name)))
            except patches.MOVED as error:
                lost.setdefault(str(error), (error, []))[1].append(repr(name))
        for cause, left in lost.values():
            fallback.warn(", ".join(left), cause)
        yield frozenset(hooked)
