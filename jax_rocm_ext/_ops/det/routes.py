"""The routes of the determinant family. The first row that matches a call serves it."""

import numpy as np
from jax import Array

from jax_rocm_ext._core import backends, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.det import closed_forms, general
from jax_rocm_ext._ops.det.call import Call

MAX_CPU_ORDER = 1 << 15


def _portable(call: Call, a: Array) -> list[Array]:
    return (closed_forms.order_one if call.order_in(1) else general.factor)(call, a)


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
        "n = 1 without a logarithm",
        "n = 1 without a logarithm is at most a division, which XLA fuses with its neighbours",
        lambda call: call.order_in(1) and "logabsdet" not in call.outputs,
        closed_forms.order_one,
        preferred=True,
    ),
    Route(
        "widened",
        "float32 `det` at n = 2 or 3 of a sum, difference, product or quotient",
        "a float32 det of n = 2 or 3 is a short formula in float64, which fuses with the "
        "arithmetic that makes the matrices",
        lambda call: (
            call.order_in(2, 3)
            and call.outputs == ("det",)
            and call.dtype == np.float32
            and call.computed
            and call.platform in backends.PLATFORMS
        ),
        closed_forms.widened_det,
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
