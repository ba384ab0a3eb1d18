"""The checks of `selftest`: each layout and each type, at sizes that fill no tile."""

import functools
from collections.abc import Iterator

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.checks import Check, excess, in_64_bits, normal, rounding

SUMS = {
    "rows": ((251, 131), (1,)),
    "short groups": ((1021, 4, 5), (1,)),
    "narrow columns": ((5, 7311, 3), (1,)),
    "wide columns": ((7, 12_301), (0,)),
    "aligned columns": ((3, 4096), (0,)),
    "long columns": ((263, 521), (0,)),
    "alternating axes": ((3, 1031, 11), (0, 2)),
    "all axes": ((400_009,), (0,)),
}


def _sum(shape: tuple[int, ...], axes: tuple[int, ...], dtype: str) -> float:
    a = normal(shape, dtype)
    found = jrx.sum(a, axes, implementation="native")
    expected = in_64_bits(a).sum(axes)
    return excess(found, expected, rounding(expected, abs(in_64_bits(a)).sum(axes), found.dtype))


def _checks() -> Iterator[Check]:
    for dtype in ("float32", "float64", "bfloat16", "float16", "complex64", "int8", "int64"):
        for name, (shape, axes) in SUMS.items():
            yield Check(f"sum of {dtype} over {name}", functools.partial(_sum, shape, axes, dtype))


CHECKS = tuple(_checks())
