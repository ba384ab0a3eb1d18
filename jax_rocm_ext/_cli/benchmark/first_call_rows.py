"""The rows of a first call. Their operands are small, so tracing and compiling are all the time."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

from jax_rocm_ext._cli.benchmark import conv_rows, det_rows, sum_rows
from jax_rocm_ext._cli.benchmark.conv_layers import SWEEP
from jax_rocm_ext._cli.benchmark.machine import Machine
from jax_rocm_ext._cli.benchmark.measure import Problem

KINDS = ("first-call",)
HEADING = f"{'kind':12}{'dtype':9}{'of':24}"


def _det(kind: str, n: int) -> Callable[[], Problem]:
    return functools.partial(det_rows.problem, det_rows.Row(kind, "float32", n, 64))


def _sum(*shape: int) -> Callable[[], Problem]:
    return functools.partial(sum_rows.problem, sum_rows.Row("sum", "float32", shape, (1,)))


def _conv(kind: str) -> Callable[[], Problem]:
    layer = dataclasses.replace(SWEEP["tiny"], batch=16)  # enough to reach the kernel
    row = conv_rows.Row(kind, "float32", "last", "tiny", layer)
    return functools.partial(conv_rows.problem, row)


_PROBLEMS = {
    "slogdet, n = 2": _det("slogdet", 2),
    "slogdet, n = 8": _det("slogdet", 8),
    "its gradient": _det("gradient", 8),
    "inv, n = 8": _det("inv", 8),
    "det(I + A), n = 3": _det("det-shifted", 3),
    "gradient of det, n = 3": _det("det-gradient", 3),
    "gradient of det, n = 8": _det("det-gradient", 8),
    "a small sum": _sum(16, 4, 4),
    "a larger sum": _sum(16, 64, 64),
    "conv": _conv("conv"),
    "conv with gradients": _conv("conv-gradient"),
}


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    kind: str = "first-call"
    dtype: str = "float32"

    @property
    def is_headline(self) -> bool:
        return self.name in ("slogdet, n = 8", "a larger sum", "conv")

    def __str__(self) -> str:
        return f"{self.kind:12}{self.dtype:9}{self.name:24}"


def rows() -> Iterator[Row]:
    return map(Row, _PROBLEMS)


def preamble(_: Machine) -> str:
    return "Times are medians in ms, each after jax.clear_caches(). No import is counted."


def problem(row: Row) -> Problem:
    return dataclasses.replace(_PROBLEMS[row.name](), torch=None, is_first_call=True)
