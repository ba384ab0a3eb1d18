"""Keeps an operation's hook in JAX for as long as anyone needs it."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from jax_rocm_ext._core import fallback
from jax_rocm_ext._core.compat import patches
from jax_rocm_ext._ops import operations

HOOKS = {name: hook for each in operations() for hook in each.hooks for name in hook.names}
LATE = frozenset(name for name, hook in HOOKS.items() if hook.stage == "lowering")

_lock = threading.RLock()


class Shared:
    """A patch that is in JAX from when its first user enters until its last one leaves."""

    def __init__(self, patch: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self._patch = patch
        self._users = 0
        self._removal = contextlib.ExitStack()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with _lock:
            if not self._users:
                self._removal.enter_context(self._patch())
            self._users += 1
        try:
            yield
        finally:
            with _lock:
                self._users -= 1
                if not self._users:
                    self._removal.close()


def _patch_of(name: str) -> Shared:
    return Shared(lambda: HOOKS[name].install()(name))


_PATCHES = {name: _patch_of(name) for name in HOOKS}


@contextlib.contextmanager
def installed(names: frozenset[str]) -> Iterator[frozenset[str]]:
    """Yields those that could be hooked, and warns once of each reason why others could not."""
    with contextlib.ExitStack() as held:
        hooked = []
        lost: dict[str, tuple[Exception, list[str]]] = {}
        for name in sorted(names):
            try:
                held.enter_context(_PATCHES[name].held())
                hooked.append(name)
            except patches.MOVED as error:
                lost.setdefault(str(error), (error, []))[1].append(repr(name))
        for cause, left in lost.values():
            fallback.warn(", ".join(left), cause)
        yield frozenset(hooked)
