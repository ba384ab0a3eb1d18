"""The speed that sum aims for."""

from operator import attrgetter

from benchmarks.target import Target
from jax_rocm_ext._core.harness.rows import LEVEL
from jax_rocm_ext._ops.sum.benchmark.rows import Row

_STOCK = attrgetter("times_stock")
_FASTER_RIVAL = attrgetter("times_faster_rival")
_OVER_FLOOR = attrgetter("over_floor")
_BANDWIDTH = attrgetter("bandwidth_share")


def _is_plain(row: Row) -> bool:
    return row.kind == "sum"


def _is_swept(row: Row) -> bool:
    return _is_plain(row) and row.in_sweep


def _has_producer(row: Row) -> bool:
    return not _is_plain(row)


_RIVALS: tuple[Target[Row], ...] = (
    Target("sum(x), x stock", _is_plain, _STOCK, LEVEL, on_every_row=True),
    Target("sum(x), x the faster rival", _is_plain, _FASTER_RIVAL, LEVEL, on_every_row=True),
    Target("sum(x * x), x stock", _has_producer, _STOCK, LEVEL, on_every_row=True),
)

CPU: tuple[Target[Row], ...] = (
    Target("sum(x), time over the floor", _is_plain, _OVER_FLOOR, 1.15, at_most=True),
    Target(
        "sum(x), time over the floor", _is_plain, _OVER_FLOOR, 2, on_every_row=True, at_most=True
    ),
    Target(
        "sum(x) of odd shapes, time over the floor",
        _is_swept,
        _OVER_FLOOR,
        1.5,
        on_every_row=True,
        at_most=True,
    ),
    *_RIVALS,
)

GPU: tuple[Target[Row], ...] = (
    Target("sum(x), share of copy bandwidth", _is_plain, _BANDWIDTH, 0.9, on_every_row=True),
    *_RIVALS,
)
