"""The routes of `sum`. The first row that matches a call serves it."""

from collections.abc import Callable

from jax_rocm_ext._core import backends, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.sum import plain, xla_cpu
from jax_rocm_ext._ops.sum.call import Call

# Below this many elements a sum is mostly the cost of calling it: the benchmark's (64, 64, 64) is
# eight times larger, and already gains.
_SMALL = 1 << 15
_FEW_SLICES = 8


def _on_cpu(call: Call) -> bool:
    return backends.routes_as_cpu(call.platform)


def _of_floats(name: str, when: str, matches: Callable[[Call], bool]) -> ShapeClass[Call]:
    """Integers are left out, as XLA may store a widened copy of them."""
    return ShapeClass(name, when, lambda call: not call.is_integer and matches(call))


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
        f"On a CPU, up to {xla_cpu.FEW_TERMS} terms on one device, of real floats that are neither "
        f"in memory nor transposed, with up to {xla_cpu.NARROW} results side by side or "
        "with wide columns",
        "a few slices add up elementwise, fused with the code that makes them",
        lambda call: _on_cpu(call) and xla_cpu.gains_by_slices(call) and not call.in_memory,
        plain.add_slices,
        preferred=True,
    ),
    Route(
        "fused",
        "Any other operand that is not in memory, unless XLA would store a widened copy of it",
        "a kernel would end fusion with the code that makes the operand",
        lambda call: (
            not call.in_memory and not (_on_cpu(call) and xla_cpu.stores_a_wider_copy(call))
        ),
        plain.reduce,
        preferred=True,
    ),
    Route(
        "dot",
        "On a CPU, real floats that a matrix product makes, but for wide columns",
        "XLA sums a matrix product as it makes it",
        lambda call: _on_cpu(call) and xla_cpu.fuses_the_dot(call),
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
        f"Axes that alternate beyond one call, in runs of up to {xla_cpu.WINDOW} terms",
        "short axes that alternate would leave large partial sums between calls",
        lambda call: not call.fits_one_call and call.terms_in(call.longest_group) <= xla_cpu.WINDOW,
        plain.reduce,
        preferred=True,
    ),
    Route(
        "xla-cpu",
        f"On a CPU: {xla_cpu.LARGE_BYTES >> 20} MiB or more of float32 or float64, in rows of "
        f"{xla_cpu.LONG_ROW} terms or more; from jax 0.11, smaller arrays of real floats with "
        f"{xla_cpu.MANY_RESULTS} results side by side; other types along axes of up to "
        f"{xla_cpu.WINDOW}; narrow integers in rows of under {xla_cpu.LONG_ROW_OF_BYTES} bytes; "
        "and columns of integers that are not widened. On jax 0.9, real floats instead along such "
        "short axes, or with so many results side by side",
        "XLA is as fast as the kernel for this class",
        lambda call: _on_cpu(call) and xla_cpu.keeps_up(call),
        plain.reduce,
        preferred=True,
        is_measured=True,
        classes=CLASSES,
    ),
    Route(
        "xla-gpu",
        "On a GPU",
        "the kernel is not known to be faster on this device",
        lambda call: not _on_cpu(call),
        plain.reduce,
        preferred=True,
        is_measured=True,
        classes=CLASSES,
    ),
    Route(
        "kernel",
        "Otherwise",
        "one pass along memory, whatever the axes",
        lambda call: True,
        is_measured=True,
        classes=CLASSES,
    ),
    routing.without_kernel(plain.reduce),
)

CANDIDATES: tuple[Route[Call], ...] = (
    routing.candidate("stock", "XLA's reduction, in float32 for 16-bit floats", plain.reduce),
    routing.candidate(
        "slices",
        f"Up to {_FEW_SLICES} terms on one device: slices, added elementwise",
        plain.add_slices,
        lambda call: call.terms <= _FEW_SLICES and not call.spans_devices,
    ),
    routing.candidate("kernel", "The kernel", None),
)
