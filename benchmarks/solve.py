"""The speed that the solves and factorisations aim for."""

from collections.abc import Callable, Iterator
from operator import attrgetter, methodcaller

from benchmarks.target import Target
from jax_rocm_ext._core.harness.rows import LEVEL
from jax_rocm_ext._ops.solve.benchmark.rows import Row

_STOCK = attrgetter("times_stock")
_FASTER_RIVAL = attrgetter("times_faster_rival")
_SLOGDET = methodcaller("times_library", "slogdet")

_MAIN = ("solve", "cholesky", "cho-solve")


def _main(kind: str, dtype: str, first: int, last: int) -> Callable[[Row], bool]:
    return lambda row: (
        row.is_main and (row.kind, row.dtype) == (kind, dtype) and first <= row.n <= last
    )


def _on_a_cpu(dtype: str, share: float) -> Iterator[Target[Row]]:
    """Each goal is this share of float32's."""
    for kind, rival, ratio, goal in (
        ("solve", "stock", _STOCK, 15),
        ("solve", "our slogdet", _SLOGDET, 1 / 2),
        ("cholesky", "stock", _STOCK, 12),
        ("cholesky", "our slogdet", _SLOGDET, 1),
        ("cho-solve", "stock", _STOCK, 10),
        ("logpdf-gradient", "stock", _STOCK, 4),
    ):
        title = f"{kind}, n = 3 to 32, {dtype}, x {rival}"
        yield Target(title, _main(kind, dtype, 3, 32), ratio, share * goal)
    for kind in _MAIN:
        for rival, ratio in (("stock", _STOCK), ("the faster rival", _FASTER_RIVAL)):
            title = f"{kind}, n = 64 to 256, {dtype}, x {rival}"
            yield Target(title, _main(kind, dtype, 64, 256), ratio, share * 1.5)


_NO_LOSS: Target[Row] = Target(
    "all rows, x stock", lambda row: True, _STOCK, LEVEL, on_every_row=True
)

CPU: tuple[Target[Row], ...] = (*_on_a_cpu("float32", 1), *_on_a_cpu("float64", 2 / 3), _NO_LOSS)

GPU: tuple[Target[Row], ...] = (
    *(
        Target(f"{kind}, n = 3 to 32, {dtype}, x stock", _main(kind, dtype, 3, 32), _STOCK, 5)
        for dtype in ("float32", "float64")
        for kind in _MAIN
    ),
    Target(
        "n = 3 to 32, all kinds and types, x stock",
        lambda row: row.is_main and row.n <= 32,
        _STOCK,
        5,
    ),
    _NO_LOSS,
)
