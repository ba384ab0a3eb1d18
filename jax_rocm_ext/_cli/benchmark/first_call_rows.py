"""The rows of a first call. Their operands are small, so tracing and compiling are all the time."""

import dataclasses

from jax_rocm_ext._core.harness.rows import FirstCall, Problem, Table
from jax_rocm_ext._ops import operations


@dataclasses.dataclass(frozen=True)
class Row:
    call: FirstCall
    kind: str = "first-call"
    dtype: str = "float32"

    @property
    def is_headline(self) -> bool:
        return self.call.is_headline

    def __str__(self) -> str:
        return f"{self.kind:12}{self.dtype:9}{self.call.name:24}"


def rows() -> list[Row]:
    return [Row(call) for each in operations() for call in each.benchmark().first_calls]


def problem(row: Row) -> Problem:
    return dataclasses.replace(row.call.problem(), torch=None, is_first_call=True)


TABLE = Table(
    f"{'kind':12}{'dtype':9}{'of':24}",
    ("first-call",),
    lambda *_: rows(),
    problem,
    floor=None,
    notes=lambda: ["Times are medians in ms, each after jax.clear_caches(). No import is counted."],
)
