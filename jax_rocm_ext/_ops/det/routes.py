"""The routes of the determinant family. The first row that matches a call serves it."""

from jax import Array

from jax_rocm_ext._core import backends, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.det import closed_forms, cofactors, general, shared_lu, widened
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call

MAX_CPU_ORDER = 1 << 15
_MAX_STEP_BYTES = 512
_MIN_SHARED_ORDER = 48


def _portable(call: Call, a: Array) -> list[Array]:
    if call.order_in(1, 2, 3):
        return closed_forms.factor(call, a)
    return cofactors.through_inverse(general.factor, call, a)


def _is_elementwise(call: Call) -> bool:
    if call.order_in(1):
        return "logabsdet" not in call.outputs
    return call.order_in(2) and call.outputs == ("cofactors",)


def _is_small_step(call: Call) -> bool:
    """These are the calls for which stock JAX has a formula."""
    has_formula = call.order_in(1, 2) or (call.order_in(3) and call.is_polynomial)
    return call.in_loop and has_formula and call.nbytes <= _MAX_STEP_BYTES


def _shares_lu(call: Call) -> bool:
    return (
        call.beside_lu
        and call.platform == "cpu"
        and MATRIX_OUTPUTS.isdisjoint(call.outputs)
        and _MIN_SHARED_ORDER <= call.shape[-1] <= MAX_CPU_ORDER
        and backends.load(call.platform).module is not None
    )


def _fits_kernel(call: Call) -> bool:
    backend = backends.load(call.platform)
    assert backend.module is not None
    if not backend.is_gpu:
        return call.shape[-1] <= MAX_CPU_ORDER
    lds_bytes = backend.module.lds_bytes()
    return call.shape[-1] <= backend.module.max_det_order(call.dtype.itemsize, lds_bytes)


CLASSES: tuple[ShapeClass[Call], ...] = (
    ShapeClass("det/n1-2", "n up to 2", lambda call: call.shape[-1] <= 2),
    ShapeClass("det/n3-8", "n up to 8", lambda call: call.shape[-1] <= 8),
    ShapeClass("det/n9-32", "n up to 32", lambda call: call.shape[-1] <= 32),
    ShapeClass("det/n33-up", "Larger", lambda call: True),
)

ROUTES: tuple[Route[Call], ...] = (
    routing.under_export(_portable),
    Route(
        "qr",
        "`method='qr'`",
        "method='qr' has no kernel",
        lambda call: call.method == "qr",
        _portable,
    ),
    Route(
        "elementwise",
        "n = 1 without a logarithm, or the gradient of `det` at n = 2",
        "each result is at most a division, which XLA fuses with its neighbours",
        _is_elementwise,
        closed_forms.factor,
        preferred=True,
    ),
    Route(
        "widened",
        "32-bit `det` at n = 2 or 3 of a sum, difference, product, quotient or transposition",
        "a 32-bit det of n = 2 or 3 is a short formula in 64 bits, which fuses with the "
        "operation that makes the matrices",
        lambda call: (
            (call.computed or call.transposed) and call.outputs == ("det",) and widened.serves(call)
        ),
        widened.factor,
        preferred=True,
    ),
    Route(
        "small",
        f"In a loop, up to {_MAX_STEP_BYTES} bytes of matrices: n = 1 or 2, or `det` at n = 3",
        "the work is too small to repay a call, which would keep XLA from compiling the loop whole",
        _is_small_step,
        closed_forms.factor,
        preferred=True,
    ),
    Route(
        "shared",
        f"No inverse, from n = {_MIN_SHARED_ORDER} on a CPU, beside a `solve` of such matrices",
        "XLA computes one LU for this and for the program's solve",
        _shares_lu,
        shared_lu.factor,
        preferred=True,
    ),
    Route(
        "kernel",
        f"n up to {MAX_CPU_ORDER:,} on a CPU, or while a matrix fits in a GPU's LDS",
        "one pass over memory, and no call for each matrix",
        _fits_kernel,
        classes=CLASSES,
    ),
    Route(
        "library",
        "Otherwise",
        "the matrix is too large for this device's kernels",
        lambda call: True,
        _portable,
    ),
)
