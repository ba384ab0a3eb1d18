"""The rows of sum: a table of shapes, a random sweep, and what each contender runs."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext
from jax_rocm_ext._core.harness.rows import FirstCall, Problem, Table
from jax_rocm_ext._ops.sum.benchmark.check import check
from jax_rocm_ext._ops.sum.benchmark.plot import draw_sweep

DTYPES = ("float32", "bfloat16")
KINDS = ("sum", "sum-squares")  # the second is sum(x * x), which XLA fuses

Shape = tuple[int, ...]
Axes = tuple[int, ...]

_MAIN: tuple[tuple[Shape, Axes], ...] = (
    *(((256, 256, 256), axes) for axes in ((0, 1, 2), (0,), (1,), (2,), (0, 2))),
    ((8, 2**20, 2), (1,)),
    ((8, 2**20, 2), (2,)),
    ((2**20, 4, 4), (1,)),
    ((2**20, 4, 4), (2,)),
    ((4, 4, 2**20), (1,)),
    ((64, 87_381, 3), (1,)),
    ((64, 64, 64), (1,)),
)
# Single axes are drawn twice as often as the others.
_SWEEP_AXES = 2 * ((0,), (1,), (2,)) + ((0, 1), (0, 2), (1, 2), (0, 1, 2))
# A GPU's operand is over this many bytes, far past its last cache.
_GPU_BYTES = 2**30
# The data repeats after this many values. A prime, so that it lines up with no axis.
_PERIOD = 1_000_003

HEADING = f"{'kind':12}{'dtype':9}{'shape':>22}{'axes':>7}"


@dataclasses.dataclass(frozen=True)
class Row:
    kind: str
    dtype: str
    shape: Shape
    axes: Axes
    in_sweep: bool = False
    in_short_list: bool = False

    def __str__(self) -> str:
        shape, axes = "x".join(map(str, self.shape)), ",".join(map(str, self.axes))
        return f"{self.kind:12}{self.dtype:9}{shape:>22}{axes:>7}"

    @property
    def is_headline(self) -> bool:
        return self.kind == "sum" and (self.in_sweep or self.in_short_list)

    @property
    def bytes_moved(self) -> int:
        """Those of the operand and of the result."""
        outputs = math.prod(size for axis, size in enumerate(self.shape) if axis not in self.axes)
        return (math.prod(self.shape) + outputs) * jnp.dtype(self.dtype).itemsize


def _table(itemsize: int, on_gpu: bool) -> Iterator[tuple[Shape, Axes]]:
    for shape, axes in _MAIN:
        if on_gpu:  # the longest axis grows, so that short ones stay short
            longest = shape.index(max(shape))
            factor = _GPU_BYTES // (math.prod(shape) * itemsize) + 1
            shape = (*shape[:longest], shape[longest] * factor, *shape[longest + 1 :])
        yield shape, axes


def _sweep(itemsize: int, on_gpu: bool) -> Iterator[tuple[Shape, Axes]]:
    """Sizes are log-uniform, so short axes are as common as long ones."""
    count, least, most = (30, _GPU_BYTES + 1, 1.5 * _GPU_BYTES) if on_gpu else (100, 2**24, 2**27)
    generator = np.random.default_rng(0)
    for _ in range(count):
        elements = least * (most / least) ** generator.random() / itemsize
        # Every axis holds two elements or more. The longest makes up the total.
        first, second, _ = np.sort(2 * (elements / 8) ** generator.dirichlet(np.ones(3)))
        short = [round(first), round(second)]
        line = math.prod(short) * itemsize
        longest = np.clip(round(elements * itemsize / line), math.ceil(least / line), most // line)
        shape = tuple(map(int, generator.permutation([*short, longest])))
        yield shape, _SWEEP_AXES[generator.integers(len(_SWEEP_AXES))]


def rows(on_gpu: bool, sweep: bool = False) -> Iterator[Row]:
    for dtype in DTYPES:
        itemsize = jnp.dtype(dtype).itemsize
        for index, (shape, axes) in enumerate(_table(itemsize, on_gpu)):
            yield from (
                Row(kind, dtype, shape, axes, in_short_list=index % 2 == 1) for kind in KINDS
            )
        for shape, axes in _sweep(itemsize, on_gpu) if sweep else ():
            yield from (Row(kind, dtype, shape, axes, in_sweep=True) for kind in KINDS)


@functools.cache
def _random_values(dtype: str) -> np.ndarray:
    """Positive, so that no sum cancels and missing terms show."""
    return np.random.default_rng(0).random(_PERIOD, np.float32).astype(jnp.dtype(dtype))


@functools.lru_cache(maxsize=1)  # neighbouring rows share their operand
def _operand(shape: Shape, dtype: str) -> tuple[np.ndarray, jax.Array]:
    """The same values on the host and on the device."""
    values = np.resize(_random_values(dtype), shape)
    return values, jnp.asarray(values)


def problem(row: Row) -> Problem:
    values, operand = _operand(row.shape, row.dtype)
    squared = row.kind == "sum-squares"

    def total(library: Any, x: Any) -> Any:
        return library.sum(x * x if squared else x, row.axes)

    return Problem(
        operands=(operand,),
        ours=functools.partial(total, jax_rocm_ext),
        stock=functools.partial(total, jnp),
        torch=total,
        check=functools.partial(check, values, row.axes, squared),
        operations=0,
        mostly_reads=True,
    )


def _first_call(name: str, *shape: int, is_headline: bool = False) -> FirstCall:
    row = Row("sum", "float32", shape, (1,))
    return FirstCall(name, functools.partial(problem, row), is_headline)


TABLE = Table(
    HEADING,
    KINDS,
    lambda on_gpu, options: rows(on_gpu, options.sweep),
    problem,
    DTYPES,
    floor="read",
    long_kinds=["sum-squares"],
    first_calls=[
        _first_call("a small sum", 16, 4, 4),
        _first_call("a larger sum", 16, 64, 64, is_headline=True),
    ],
    is_swept_by_default=True,
    draw_sweep=draw_sweep,
)
