"""Records the routes that a lowering chooses.

JAX lowers a function once however often it is called, so the order and number of the records say
little. Each operation is therefore followed in the program by a *mark*, which reads its results and
has the index of its record. Nothing reads a mark, so it changes no other route.
"""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jax import Device
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jax_rocm_ext._core.compat import Primitive

if TYPE_CHECKING:
    from jax_rocm_ext._core.autotune import Contest
    from jax_rocm_ext._core.tuning import Timing

_MARK = "jax_rocm_ext.entry"


@dataclasses.dataclass(frozen=True)
class Verdict:
    route: str
    reason: str
    is_kernel: bool = False
    call: Any = None  # as the table of routes saw it
    contest: "Contest | None" = None  # if speed alone decides, and the call is worth timing
    timing: "Timing | None" = None  # that has decided it
    device: Device | None = None  # that a contest is for


@dataclasses.dataclass(frozen=True)
class Entry:
    primitive: Primitive
    operands: Sequence[Any]  # their types
    params: Mapping[str, Any]
    verdicts: Sequence[Verdict]  # its own, if it had a choice, and then those of its parts


class Journal:
    def __init__(self, is_dry: bool) -> None:
        self.is_dry = is_dry  # the program is for reading, so nothing is timed or warned of
        self.entries: list[Entry] = []
        self.platform: str | None = None  # once there is an entry
        self.verdicts: list[Verdict] | None = None  # of the operation that is being lowered

    def entry_of(self, operation: ir.Operation) -> Entry | None:
        if _MARK not in operation.attributes:
            return None
        return self.entries[ir.IntegerAttr(operation.attributes[_MARK]).value]


_current: contextvars.ContextVar[Journal | None] = contextvars.ContextVar("journal", default=None)


@contextlib.contextmanager
def kept(*, is_dry: bool) -> Iterator[Journal]:
    """Records what this thread lowers. What JAX has cached is not lowered."""
    token = _current.set(journal := Journal(is_dry))
    try:
        yield journal
    finally:
        _current.reset(token)


def is_dry() -> bool:
    return (journal := _current.get()) is not None and journal.is_dry


def note(verdict: Verdict) -> None:
    if (journal := _current.get()) is not None and journal.verdicts is not None:
        journal.verdicts.append(verdict)


def observe(
    lower: Callable[[], Any], ctx: mlir.LoweringRuleContext, params: Mapping[str, Any]
) -> Any:
    """The results of `lower()`, which lowers the operation of `ctx`."""
    journal = _current.get()
    if journal is None or journal.verdicts is not None:
        return lower()
    verdicts: list[Verdict] = []
    journal.verdicts = verdicts
    try:
        results = lower()
    finally:
        journal.verdicts = None

    journal.platform = ctx.module_context.platforms[0]
    assert ctx.primitive is not None
    journal.entries.append(Entry(ctx.primitive, ctx.avals_in, params, verdicts))
    attributes = {
        _MARK: ir.IntegerAttr.get(ir.IntegerType.get_signless(64), len(journal.entries) - 1),
        "call_target_name": ir.StringAttr.get(_MARK),
        "has_side_effect": ir.BoolAttr.get(True),
    }
    ir.Operation.create("stablehlo.custom_call", [], list(results), attributes)
    return results


def erase_marks(module: ir.Module) -> None:
    """Leaves the program as it is without a journal, and so fit to be compiled."""

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if _MARK in operation.attributes:
            marks.append(operation)
        return ir.WalkResult.ADVANCE

    marks: list[ir.Operation] = []
    module.operation.walk(visit)
    for mark in marks:
        mark.erase()
