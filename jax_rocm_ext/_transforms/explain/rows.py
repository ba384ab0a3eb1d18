"""Puts what was recorded into words."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from jax_rocm_ext._core.journal import Entry, Verdict
from jax_rocm_ext._ops import operations
from jax_rocm_ext._transforms.explain.table import Row

if TYPE_CHECKING:
    from jax_rocm_ext._transforms.unpad import Candidate

_LABELS = {name: label for each in operations() for name, label in each.primitives.items()}


def of_entries(entries: Iterable[Entry]) -> list[Row]:
    """A primitive without a label is a step within another's derivative, and has no kernel."""
    return [_of_entry(entry) for entry in entries if entry.primitive.name in _LABELS]


def _of_entry(entry: Entry) -> Row:
    shapes = tuple(aval.shape for aval in entry.operands)
    if entry.verdicts:
        verdict = entry.verdicts[0]
    elif any(0 in shape for shape in shapes):
        verdict = Verdict("empty", "there is nothing to compute")
    else:
        verdict = Verdict("formula", "the result is a short formula, which XLA fuses")
    dtype = getattr(verdict.call, "operand_dtype", entry.operands[0].dtype)
    is_kernel = any(each.is_kernel for each in entry.verdicts)
    label = _LABELS[entry.primitive.name](entry.params, verdict.call)
    return Row(label, shapes, dtype, verdict.route, verdict.reason, is_kernel)


def with_stock(actual: Sequence[Row], if_enabled: Sequence[Row]) -> Iterator[Row]:
    """The actual rows, and in their places those that only `enable()` adds."""
    left = collections.Counter(actual)
    for row in if_enabled:
        if left[row]:
            left[row] -= 1
            yield row
        else:
            reason = f"enable() is off; with it, {row.route}: {row.reason}"
            yield dataclasses.replace(
                row, route="stock", reason=reason, is_kernel=False, route_if_enabled=row.route
            )
    yield from left.elements()


def of_dot(dot: "Candidate", is_applied: bool) -> Row:
    saved = f"{dot.operations_saved:,} operations: {dot.reason}"
    if not dot.rewritten:
        route, reason = "stock", dot.reason
    elif is_applied:
        route, reason = "unpadded", f"saves {saved}"
    else:
        route, reason = "stock", f"unpad_dots would save {saved}"
    shapes = dot.lhs_shape, dot.rhs_shape
    return Row(
        "padded dot", shapes, dot.dtype, route, reason, operations_saved=dot.operations_saved
    )


def counted(rows: Iterable[Row]) -> tuple[Row, ...]:
    counts = collections.Counter(rows)
    return tuple(dataclasses.replace(row, count=count) for row, count in counts.items())
