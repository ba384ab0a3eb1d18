"""The speed that unpad_dots aims for."""

from operator import attrgetter

from benchmarks.target import Target
from jax_rocm_ext._cli.benchmark.unpad_rows import Row
from jax_rocm_ext._cli.benchmark.unpad_tracing import SIZES


def _every_row(_: Row) -> bool:
    return True


_OVER_BY_HAND = attrgetter("over_by_hand")

CPU: tuple[Target[Row], ...] = (
    Target(
        "time over sliced by hand", _every_row, _OVER_BY_HAND, 1.1, on_every_row=True, at_most=True
    ),
    Target("x as written", _every_row, attrgetter("times_stock"), 1, on_every_row=True),
)
GPU = CPU

# Linear, but for the caches and the garbage collector. Quadratic would be 100.
_TRACING: Target[int] = Target(
    f"time an equation, over that at {SIZES[0]}",
    lambda size: size > SIZES[0],
    attrgetter("ours"),
    2,
    on_every_row=True,
    at_most=True,
    relative_to=lambda _: SIZES[0],
)
TRACING = (_TRACING,)
