"""The routes of the Pfaffian family. The first row that matches a call serves it.

JAX has no Pfaffian, and the plain form passes over memory at every step. So nothing is timed.
"""

from jax_rocm_ext._core import backends, routing
from jax_rocm_ext._core.routing import Route
from jax_rocm_ext._ops.pfaffian import checked, expansion, plain
from jax_rocm_ext._ops.pfaffian.call import Call

MAX_CPU_ORDER = 1 << 15
MAX_GPU_ORDER = 64  # as in csrc/plan/pfaffian.h

# In a loop a call costs about 0.5 us, and so does the formula with an operand of this size.
_MAX_STEP_BYTES = 256


def _is_small_step(call: Call) -> bool:
    return call.bytes_in_loop is not None and call.bytes_in_loop <= _MAX_STEP_BYTES and call.n <= 4


def _fits_kernel(call: Call) -> bool:
    return call.n <= (MAX_CPU_ORDER if backends.routes_as_cpu(call.platform) else MAX_GPU_ORDER)


ROUTES: tuple[Route[Call], ...] = (
    routing.under_export(plain.factor),
    Route(
        "elementwise",
        "`pf` and its gradient at n = 2",
        "the result is an entry, and XLA fuses that with its neighbours",
        lambda call: call.order_is(2) and {"pf", "cofactors"}.issuperset(call.outputs),
        expansion.of_order_two,
        preferred=True,
    ),
    Route(
        "small",
        f"In a CPU's loop, n = 2 or 4, up to {_MAX_STEP_BYTES} bytes",
        "the work is too small to repay a call, which would keep XLA from compiling the loop whole",
        _is_small_step,
        checked.factor,
        preferred=True,
    ),
    Route(
        "kernel",
        f"n up to {MAX_CPU_ORDER:,} on a CPU, and {MAX_GPU_ORDER} on a GPU",
        "one pass over memory, and no call for each matrix",
        _fits_kernel,
    ),
    Route(
        "xla",
        "Otherwise",
        "the matrix is too large for this device's kernels",
        lambda call: True,
        plain.factor,
    ),
)
