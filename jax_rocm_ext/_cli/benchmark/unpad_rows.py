"""The rows of unpad_dots: padded dots as people write them, and the same sliced by hand."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jax_rocm_ext
from jax_rocm_ext._core.harness.rows import Problem, Table, WrongResultError

# The product; with both gradients of the new function; and unpad_dots around those gradients.
KINDS = ("unpad", "grad-of-unpad", "unpad-of-grad")
HEADING = f"{'kind':15}{'padding':12}{'operands':>28}"

# On a GPU every size is this many times as large.
_GPU_SCALE = 8
# Relative to the largest element: float32 sums, or a GPU's default of TF32 products.
_CPU_TOLERANCE, _GPU_TOLERANCE = 1e-5, 3e-3


@dataclasses.dataclass(frozen=True)
class _Program:
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    as_written: Callable[[Any, Any], Any]
    by_hand: Callable[..., Any]  # takes numpy or jax.numpy first
    products: Callable[..., int]  # that are needed, from the shapes


def _grow(x: Any, *shape: int, library: Any = jnp) -> Any:
    return library.pad(x, [(0, new - old) for new, old in zip(shape, x.shape, strict=True)])


def _leading_rows(_: Any, x: Any, w: Any) -> Any:
    return x @ w[: x.shape[1]]


def _left_by_columns(x: Any, w: Any) -> int:
    return math.prod(x) * w[-1]


def _attention(q: Any, k: Any) -> Any:
    """Heads are padded to a power of two."""
    shape = (*q.shape[:2], 2 ** math.ceil(math.log2(q.shape[2])))
    return jnp.einsum("hqd,hkd->hqk", _grow(q, *shape), _grow(k, *shape))


def _scan(xs: Any, w: Any) -> Any:
    return lax.map(lambda x: _grow(x, len(x), len(w)) @ w, xs)


def _scan_by_hand(library: Any, xs: Any, w: Any) -> Any:
    rows = w[: xs.shape[2]]
    return xs @ rows if library is np else lax.map(lambda x: x @ rows, xs)


_WIDE = (512, 256), (2048, 1024)
_PROGRAMS = {
    "contracted": _Program(
        _WIDE, lambda x, w: _grow(x, len(x), len(w)) @ w, _leading_rows, _left_by_columns
    ),
    "concatenate": _Program(
        _WIDE,
        lambda x, w: jnp.hstack([x, jnp.zeros((len(x), len(w) - x.shape[1]))]) @ w,
        _leading_rows,
        _left_by_columns,
    ),
    "set": _Program(
        _WIDE,
        lambda x, w: jnp.zeros((len(x), len(w))).at[:, : x.shape[1]].set(x) @ w,
        _leading_rows,
        _left_by_columns,
    ),
    "interior": _Program(
        ((512, 256), (1024, 1024)),
        lambda x, w: lax.pad(x, 0.0, ((0, 0, 0), (0, 3, 3))) @ w,
        lambda _, x, w: x @ w[::4],
        _left_by_columns,
    ),
    "free": _Program(
        ((200, 1024), (1024, 1024)),
        lambda x, w: _grow(x, *w.shape) @ w,
        lambda library, x, w: _grow(x @ w, *w.shape, library=library),
        _left_by_columns,
    ),
    "both-axes": _Program(
        ((300, 300), (1024, 1024)),
        lambda x, w: _grow(x, *w.shape) @ w,
        lambda library, x, w: _grow(x @ w[: x.shape[1]], *w.shape, library=library),
        _left_by_columns,
    ),
    "slight": _Program(
        ((512, 896), (1024, 1024)),
        lambda x, w: _grow(x, len(x), len(w)) @ w,
        _leading_rows,
        _left_by_columns,
    ),
    "heads": _Program(
        ((8, 256, 72), (8, 256, 72)),
        _attention,
        lambda library, q, k: library.einsum("hqd,hkd->hqk", q, k),
        lambda q, k: math.prod(q) * k[1],
    ),
    "scan": _Program(((16, 64, 128), (512, 512)), _scan, _scan_by_hand, _left_by_columns),
}


@dataclasses.dataclass(frozen=True)
class Row:
    kind: str
    padding: str
    on_gpu: bool = False
    dtype = "float32"

    def __str__(self) -> str:
        shapes = " ".join("x".join(map(str, shape)) for shape in self.shapes)
        return f"{self.kind:15}{self.padding:12}{shapes:>28}"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Only the axes of a matrix grow on a GPU."""
        scale = _GPU_SCALE if self.on_gpu else 1
        shapes = _PROGRAMS[self.padding].shapes
        return [(*batch, scale * rows, scale * columns) for *batch, rows, columns in shapes]

    @property
    def is_headline(self) -> bool:
        return self.padding == "contracted"


def rows(on_gpu: bool) -> Iterator[Row]:
    return (Row(kind, padding, on_gpu) for padding in _PROGRAMS for kind in KINDS)


def _with_gradients(fun: Callable[..., Any]) -> Callable[..., Any]:
    """The product, and the gradients of half its squared norm."""

    def both(*operands: Any) -> Any:
        result, pullback = jax.vjp(fun, *operands)
        return result, *pullback(result)

    return both


def _check(row: Row, values: list[np.ndarray], results: Any) -> None:
    """Compares with float64 NumPy: the product in full, and each gradient along one direction."""
    exact = functools.partial(_PROGRAMS[row.padding].by_hand, np)
    tolerance = _GPU_TOLERANCE if row.on_gpu else _CPU_TOLERANCE
    operands = [value.astype(np.float64) for value in values]
    product, *gradients = map(np.asarray, jax.tree.leaves(results))
    expected = exact(*operands)
    if product.shape != expected.shape:
        raise WrongResultError(f"the product has shape {product.shape}")
    if not abs(product - expected).max() <= tolerance * abs(expected).max():
        raise WrongResultError("the product differs from NumPy's")
    for index, gradient in enumerate(gradients):
        # The product is linear in each operand, so a direction in its place gives the derivative.
        direction = np.random.default_rng(1).standard_normal(operands[index].shape)
        slope = np.vdot(expected, exact(*operands[:index], direction, *operands[index + 1 :]))
        if not abs(np.vdot(gradient, direction) - slope) <= tolerance * np.linalg.norm(gradient):
            raise WrongResultError(f"gradient {index} differs from NumPy's")


def problem(row: Row) -> Problem:
    program, generator = _PROGRAMS[row.padding], np.random.default_rng(0)
    values = [generator.standard_normal(shape, np.float32) for shape in row.shapes]
    stock: Callable[..., Any] = program.as_written
    by_hand: Callable[..., Any] = functools.partial(program.by_hand, jnp)
    ours, dots = jax_rocm_ext.unpad_dots(stock), 1
    if row.kind != "unpad":
        stock, by_hand, dots = _with_gradients(stock), _with_gradients(by_hand), 3
        is_inside = row.kind == "grad-of-unpad"
        ours = _with_gradients(ours) if is_inside else jax_rocm_ext.unpad_dots(stock)
    return Problem(
        operands=tuple(map(jnp.asarray, values)),
        ours=ours,
        stock=stock,
        torch=None,
        by_hand=by_hand,
        check=functools.partial(_check, row, values),
        operations=2 * dots * program.products(*row.shapes),
    )


TABLE = Table(HEADING, KINDS, lambda on_gpu, _: rows(on_gpu), problem, is_by_hand=True)
