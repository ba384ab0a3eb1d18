"""`enable`, `disable` and `enabled`."""

import contextlib
import threading
import warnings
from collections.abc import Iterable, Iterator

from jax_rocm_ext._core import backends, compat, switch
from jax_rocm_ext._core.compat import patches
from jax_rocm_ext._transforms.enable import hooks

_lock = threading.RLock()
_process = contextlib.ExitStack()  # holds the hooks that the last `enable` asked for
_thread = threading.local()  # its `block` is that of the innermost `enabled`


def enable(ops: str | Iterable[str] | None = None) -> None:
    """Makes JAX's own functions take this package's routes, in all threads.

    Functions that were jitted earlier follow, and are traced again on their next call. An
    operation that cannot be reached in this version of JAX stays stock, with a `FallbackWarning`.

    Args:
        ops: Names such as `"slogdet"` or `"conv"`; by default all. The error for an unknown one
            lists them. The others are stock, whatever an earlier call enabled.
    """
    with _lock, contextlib.ExitStack() as new:
        operations = new.enter_context(hooks.installed(_named(ops)))
        compat.set_in_all_threads(switch.operations, operations)
        _process.close()
        _process.push(new.pop_all())
    if (block := getattr(_thread, "block", None)) is not None:
        _override(block, operations)


def disable() -> None:
    """Undoes `enable`."""
    enable(())


@contextlib.contextmanager
def enabled(ops: str | Iterable[str] | None = None) -> Iterator[None]:
    """As `enable`, but for this thread and this block only. It also serves as a decorator.

    Blocks nest, and `enabled(ops=())` makes one in which everything is stock. A block belongs
    around the outermost `jit`: one that is inside reaches only the determinants and `solve`.
    """
    operations, outer = _named(ops), getattr(_thread, "block", None)
    if patches.is_tracing() and (changed := (operations ^ switch.operations.value) & hooks.LATE):
        warnings.warn(
            f"the routes of {', '.join(map(repr, sorted(changed)))} are chosen when a program is "
            "compiled, which is after this `enabled` block ends; put the block around the "
            "outermost jit or grad",
            backends.FallbackWarning,
            stacklevel=3,
        )
    with contextlib.ExitStack() as block:
        _override(block, operations)
        _thread.block = block
        block.callback(setattr, _thread, "block", outer)
        yield


def _override(block: contextlib.ExitStack, operations: frozenset[str]) -> None:
    block.enter_context(switch.operations(block.enter_context(hooks.installed(operations))))


def _named(ops: str | Iterable[str] | None) -> frozenset[str]:
    if ops is None:
        return frozenset(hooks.HOOKS)
    choices = ", ".join(map(repr, hooks.HOOKS))
    if not isinstance(ops, Iterable):
        raise TypeError(f"ops must be one or several of the names {choices}, got {ops!r}")
    names = [ops] if isinstance(ops, str) else list(ops)
    for name in names:
        if not isinstance(name, str) or name not in hooks.HOOKS:
            raise ValueError(f"ops has no operation {name!r}; choose from {choices}")
    return frozenset(names)
