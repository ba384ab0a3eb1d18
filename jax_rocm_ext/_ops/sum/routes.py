"""The routes of `sum`. The first row that matches a call serves it."""

from collections.abc import Callable

import jax

from jax_rocm_ext._core import backends, dtypes, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.sum import plain
from jax_rocm_ext._ops.sum.call import Call

# Below this many elements a sum is mostly the cost of calling it: the benchmark's (64, 64, 64) is
# eight times larger, and already gains.
_SMALL = 1 << 15
_FEW_TERMS = 4
# On a CPU, XLA sums a longer axis in windows of this size, and fuses nothing into that.
_XLA_WINDOW = 32
# With so many results side by side, XLA fills its vectors however few the terms are.
_NARROW = 4
# With more bytes of them, the XLA of jax 0.10 is ten times slower on a CPU.
_WIDE_BYTES = 1 << 16
# XLA's threads start late, but from this size they read rows that are not short at full speed.
_LARGE_BYTES, _SHORT_ROW = 1 << 21, 16


def _on_cpu(call: Call) -> bool:
    return backends.routes_as_cpu(call.platform)


def _is_float(call: Call) -> bool:
    return call.operand_dtype.kind not in "biu"


def _has_wide_columns(call: Call) -> bool:
    """Too wide for this version of XLA."""
    is_wide = call.inner * dtypes.accumulator(call.dtype).itemsize > _WIDE_BYTES
    return jax.__version_info__ < (0, 11) and _is_float(call) and is_wide


def _gains_by_slices(call: Call) -> bool:
    """XLA folds a transposition into its sum, and so reads other axes than these."""
    if call.producer == "stablehlo.transpose":
        return False
    has_few_terms = call.terms <= _FEW_TERMS and not call.spans_devices
    return has_few_terms and _is_float(call) and (call.inner <= _NARROW or _has_wide_columns(call))


def _xla_fuses_the_dot(call: Call) -> bool:
    is_dot = call.producer == "stablehlo.dot_general"
    return is_dot and _is_float(call) and not _has_wide_columns(call)


def _has_long_rows(call: Call) -> bool:
    is_large = call.size * call.operand_dtype.itemsize >= _LARGE_BYTES
    return is_large and len(call.groups) == call.inner == 1 and call.terms > _SHORT_ROW


def _has_short_axes(call: Call) -> bool:
    return all(call.shape[axis] <= _XLA_WINDOW for axis in call.axes)


def _xla_keeps_up(call: Call) -> bool:
    return _has_long_rows(call) if _is_float(call) else _has_short_axes(call)


def _xla_stores_a_wider_copy(call: Call) -> bool:
    is_widened = not _is_float(call) and call.operand_dtype.itemsize < call.dtype.itemsize
    return _on_cpu(call) and is_widened and not _has_short_axes(call)


def _gains_on_a_gpu(call: Call) -> bool:
    """Long, narrow columns, such as the benchmark's (64, 87381, 3). Elsewhere XLA is as fast."""
    is_long = len(call.groups) == 1 and call.terms >= 1 << 14 and call.size >= 1 << 24
    return is_long and 1 < call.inner <= 8


def _of_floats(name: str, when: str, matches: Callable[[Call], bool]) -> ShapeClass[Call]:
    """Integers are left out, as XLA may store a widened copy of them."""
    return ShapeClass(name, when, lambda call: _is_float(call) and matches(call))


CLASSES = (
    _of_floats("sum/short", "Floats: up to 32 terms", lambda call: call.terms <= 32),
    _of_floats("sum/rows", "Floats: the last axis is summed", lambda call: call.inner == 1),
    _of_floats(
        "sum/narrow-columns", "Floats: up to 32 results side by side", lambda call: call.inner <= 32
    ),
    _of_floats("sum/wide-columns", "Other floats", lambda call: True),
)

ROUTES: tuple[Route[Call], ...] = (
    routing.under_export(plain.reduce),
    Route(
        "small",
        f"Fewer than {_SMALL:,} elements on a device, or one term",
        "the sum is too small to repay a call",
        lambda call: call.size < _SMALL or call.terms == 1,
        plain.reduce,
        preferred=True,
    ),
    Route(
        "slices",
        f"On a CPU, up to {_FEW_TERMS} terms on one device, of floats that are neither in memory "
        f"nor transposed, with up to {_NARROW} results side by side or with wide columns",
        "a few slices add up elementwise, fused with the code that makes them",
        lambda call: _on_cpu(call) and _gains_by_slices(call) and not call.in_memory,
        plain.add_slices,
        preferred=True,
    ),
    Route(
        "fused",
        "Any other operand that is not in memory, unless XLA would store a widened copy of it",
        "a kernel would end fusion with the code that makes the operand",
        lambda call: not call.in_memory and not _xla_stores_a_wider_copy(call),
        plain.reduce,
        preferred=True,
    ),
    Route(
        "dot",
        "On a CPU, floats that a matrix product makes, but for wide columns",
        "XLA sums a matrix product as it makes it",
        lambda call: _on_cpu(call) and _xla_fuses_the_dot(call),
        plain.reduce,
        preferred=True,
    ),
    Route(
        "partitioned",
        "Automatic mesh axes, and a program that shards more than the first axis",
        "the operand may be sharded in a way that a kernel would not follow",
        lambda call: call.partitioned,
        plain.reduce,
        preferred=True,
    ),
    Route(
        "alternating",
        f"Axes that alternate beyond one call, in runs of up to {_XLA_WINDOW} terms",
        "short axes that alternate would leave large partial sums between calls",
        lambda call: not call.fits_one_call and call.terms_in(call.longest_group) <= _XLA_WINDOW,
        plain.reduce,
        preferred=True,
    ),
    Route(
        "xla-cpu",
        f"On a CPU, {_LARGE_BYTES >> 20} MiB of floats or more in rows of over {_SHORT_ROW} terms, "
        f"or integers along axes of up to {_XLA_WINDOW}",
        "XLA is at a CPU's bandwidth for this class",
        lambda call: _on_cpu(call) and _xla_keeps_up(call),
        plain.reduce,
        preferred=True,
        classes=CLASSES,
    ),
    Route(
        "xla-gpu",
        "On a GPU, all but 2 to 8 results side by side, of 2^14 terms each and 2^24 in all",
        "XLA is near a GPU's bandwidth for this class",
        lambda call: not _on_cpu(call) and not _gains_on_a_gpu(call),
        plain.reduce,
        preferred=True,
        classes=CLASSES,
    ),
    Route(
        "kernel",
        "Otherwise",
        "one pass along memory, whatever the axes",
        lambda call: True,
        classes=CLASSES,
    ),
    routing.without_kernel(plain.reduce),
)
