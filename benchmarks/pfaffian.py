"""The speed that the Pfaffians aim for."""

from collections.abc import Callable
from operator import methodcaller

from benchmarks.target import Target
from jax_rocm_ext._ops.pfaffian.benchmark.rows import Row

_FERMIX = methodcaller("times_library", "fermix")
_SLOGDET = methodcaller("times_library", "slogdet")

_KINDS = ("slogpf", "gradient")


def _main(kind: str) -> Callable[[Row], bool]:
    return lambda row: row.is_main and row.kind == kind


CPU: tuple[Target[Row], ...] = tuple(
    Target(f"{kind}, n = 4 to 64, x {rival}", _main(kind), ratio, goal, on_every_row=True)
    for kind in _KINDS
    for rival, ratio, goal in (("our slogdet", _SLOGDET, 1 / 1.3), ("fermix", _FERMIX, 10))
)

GPU: tuple[Target[Row], ...] = tuple(
    Target(f"{kind}, n = 4 to 64, x fermix", _main(kind), _FERMIX, 1, on_every_row=True)
    for kind in _KINDS
)
