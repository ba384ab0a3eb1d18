"""`recording`."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jax_rocm_ext._core import compat, contexts, fallback, journal, switch
from jax_rocm_ext._core.compat import patches
from jax_rocm_ext._transforms.enable import hooks
from jax_rocm_ext._transforms.explain import program, rows
from jax_rocm_ext._transforms.explain.table import Row, Table

_WRAPPER = hooks.Shared(lambda: patches.around_lowering(_lower))


class Recording(Table):
    """The rows of all programs so far. Prints as a table, and is a sequence of its rows."""

    def __init__(self, dots: Callable[[Any], list[Row]] = lambda _: []) -> None:
        outer = contexts.observer.value
        self._all: list[Recording] = [self, *getattr(outer, "_all", ())]
        self._dots = dots
        self._lock = threading.Lock()
        self._counts: collections.Counter[Row] = collections.Counter()
        self._platforms: dict[str, None] = {}
        self.platform, self.rows = "", ()

    def _add(self, platform: str, found: list[Row]) -> None:
        with self._lock:
            self._counts.update(found)
            self._platforms[platform] = None
            self.platform = " and ".join(self._platforms)
            self.rows = tuple(dataclasses.replace(x, count=n) for x, n in self._counts.items())


@contextlib.contextmanager
def recording() -> Iterator[Recording]:
    """Collects the rows of `explain` from each program that this thread compiles in the block.

    The code really runs, so it need not be pure. A function that was compiled earlier is compiled
    again, once for the block, and to the same program as without it.
    """
    with rows.recorded_dots() as dots, _wrapped(), contexts.observer(record := Recording(dots)):
        yield record


def record_all_threads(until: contextlib.ExitStack) -> Recording:
    """Without the padded dots, which take several times as long to find as a program to trace."""
    until.enter_context(_wrapped())
    compat.set_in_all_threads(contexts.observer, record := Recording())
    return record


@contextlib.contextmanager
def _wrapped() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_WRAPPER.held())
        except patches.MOVED as error:
            fallback.warn("'recording' empty and the program", error)
        yield


def _lower(lower: Callable[[], Any], jaxpr: Any, platform: str) -> Any:
    record = contexts.observer.value
    if not isinstance(record, Recording):
        return lower()
    result, actual = _with_entries(lower, is_dry=False)
    if_enabled = actual
    if not switch.operations.value.issuperset(hooks.LATE):
        with hooks.installed(hooks.LATE) as late, switch.operations(switch.operations.value | late):
            _, if_enabled = _with_entries(lower, is_dry=True)
    uncovered = rows.of_uncovered(compat.open_jaxpr(jaxpr)[0])
    if found := [*rows.of_entries(actual, if_enabled), *uncovered, *record._dots(jaxpr)]:
        for each in record._all:
            each._add(platform, found)
    return result


def _with_entries(lower: Callable[[], Any], is_dry: bool) -> tuple[Any, list[journal.Entry]]:
    with journal.kept(is_dry=is_dry) as kept:
        result = lower()
    entries = program.live_entries(result.module, kept)
    if kept.entries:
        journal.erase_marks(result.module)
    return result, entries
