"""A table of the benchmark, the problem that one of its rows poses, and the times that it gets."""

import argparse
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, ClassVar, Literal, Protocol

import jax

# Equal speed, less a tenth for noise.
LEVEL = 0.9

# Takes the torch module and the operands.
TorchFunction = Callable[..., Any]
# Takes the torch module and returns the operands as tensors.
Operands = Callable[[ModuleType], Sequence[Any]]


class WrongResultError(Exception):
    """Our result differs from the reference by more than rounding explains."""


@dataclasses.dataclass(frozen=True)
class Problem:
    """One computation, as each contender spells it."""

    operands: tuple[jax.Array, ...]
    ours: Callable[..., Any]
    stock: Callable[..., Any] | None
    torch: TorchFunction | None
    check: Callable[[Any], None]  # takes our results and may raise WrongResultError
    operations: float  # real floating-point operations; zero where only memory matters
    mostly_reads: bool = False  # reading alone sets the pace, rather than copying
    # PyTorch's operands in several layouts, of which the fastest counts. By default it shares ours.
    torch_operands: Sequence[Operands] = ()
    by_hand: Callable[..., Any] | None = None  # what a rewrite should arrive at, in plain JAX
    our_setting: Callable[[], AbstractContextManager[Any]] = nullcontext  # while ours is lowered
    is_first_call: bool = False  # tracing and compiling are timed too
    # By the name of one of the table's libraries. Each takes that module and the operands.
    libraries: Mapping[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)
    # By the name of one of the table's yardsticks. Each takes the operands.
    yardsticks: Mapping[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Result:
    """Seconds a call. None stands for a rival that is absent or failed."""

    ours: float
    stock: float | None
    torch: float | None
    memory: float  # one read of the operands and one write of the results
    arithmetic: float  # the operations at the GEMM rate
    by_hand: float | None = None
    noise: float = 0.0  # of ours, relative to it
    # Those of the table's libraries and yardsticks that ran.
    libraries: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def floor(self) -> float:
        return max(self.memory, self.arithmetic)

    @property
    def over_floor(self) -> float | None:
        return self.ours / self.floor if self.floor else None

    @property
    def over_by_hand(self) -> float | None:
        return self.by_hand and self.ours / self.by_hand

    @property
    def times_stock(self) -> float | None:
        return self.stock and self.stock / self.ours

    @property
    def times_torch(self) -> float | None:
        return self.torch and self.torch / self.ours

    def times_library(self, name: str) -> float | None:
        return self.libraries[name] / self.ours if name in self.libraries else None

    @property
    def times_faster_rival(self) -> float | None:
        return min(self.stock, self.torch) / self.ours if self.stock and self.torch else None

    @property
    def bandwidth_share(self) -> float:
        return self.memory / self.ours


class Row(Protocol):
    """Hashable. Its `str` lines up with the table's heading, and names it in saved results."""

    @property
    def kind(self) -> str: ...

    @property
    def dtype(self) -> str: ...

    @property
    def is_headline(self) -> bool:
        """Whether `--quick` alone runs it."""


@dataclasses.dataclass(frozen=True)
class MatrixRow:
    """The fields of a row whose operand is one batch of square matrices."""

    HEADING: ClassVar[str] = f"{'kind':16}{'dtype':11}{'n':>4}{'batch':>11}"

    kind: str
    dtype: str
    n: int
    batch: int

    def __str__(self) -> str:
        return f"{self.kind:16}{self.dtype:11}{self.n:4}{self.batch:11}"


@dataclasses.dataclass(frozen=True)
class Filter:
    """An option of `bench` that picks rows of the tables that have it, and leaves out the rest."""

    name: str
    value_of: Callable[[Any], Any]  # a row's
    argument: Mapping[str, Any]  # for argparse


# For the tables whose rows are of square matrices.
ORDER_FILTER = Filter(
    "n", lambda row: row.n, {"type": int, "help": "only the rows of these matrix sizes"}
)


@dataclasses.dataclass(frozen=True)
class FirstCall:
    """A row of `--op first-call`. Its operands are small."""

    name: str
    problem: Callable[[], Problem]
    is_headline: bool = False


@dataclasses.dataclass(frozen=True)
class Table:
    heading: str
    kinds: Sequence[str]
    rows: Callable[[bool, argparse.Namespace], Iterable[Row]]  # on a GPU or not, with these options
    problem: Callable[[Any], Problem]  # of a row
    dtypes: Sequence[str] = ("float32",)
    floor: Literal["copy and GEMM", "read"] | None = "copy and GEMM"  # the limits that make it
    notes: Callable[[], Sequence[str]] = tuple  # printed above it
    is_by_hand: bool = False  # the second rival is a program rewritten by hand, and not PyTorch
    libraries: Sequence[str] = ()  # modules written in JAX, which are rivals where installed
    yardsticks: Sequence[str] = ()  # other operations of ours, which some rows are timed beside
    filters: Sequence[Filter] = ()
    long_kinds: Sequence[str] = ()  # which `--quick` runs only if `--kind` names them
    first_calls: Sequence[FirstCall] = ()
    is_swept_by_default: bool = False  # `--sweep` without `--op` runs it
    # Of `new_figure(height, title)` and the results. Draws its sweep, or gives None if none ran.
    draw_sweep: Callable[[Callable[[float, str], Any], Mapping[Any, Result]], Any] | None = None
