"""The routes of the determinant family. The first row that matches a call serves it."""

import math

from jax import Array

from jax_rocm_ext._core import backends, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.det import (
    checked,
    closed_forms,
    cofactors,
    general,
    native,
    shared_lu,
    widened,
)
from jax_rocm_ext._ops.det.call import Call

MAX_CPU_ORDER = 1 << 15
MAX_GPU_ORDER = 4096

# In a loop a call costs about 0.5 us, and so do these forms with operands of these sizes.
_MAX_ELEMENTWISE_BYTES = 4096
_MAX_WIDENED_BYTES = 1024
_MAX_CHECKED_BYTES = 512

# From these orders, the kernel costs a program that solves more than it saves.
_MIN_SHARED_ORDER = 48
_MIN_SHARED_INVERSE_ORDER = 160
# From this order, LAPACK may be as fast as the kernel on one matrix.
_MIN_LAPACK_ORDER = 384

# A GPU holds a matrix up to this order in registers, or to the second in complex128.
_MAX_TILE_ORDER, _MAX_COMPLEX128_TILE_ORDER = 128, 96
# It factors each panel of a larger matrix in one block, so a few such leave it idle. The vendor's
# library spreads one matrix over all of it.
_ORDER_PER_MATRIX = 64


def _portable(call: Call, a: Array) -> list[Array]:
    if call.order_in(1, 2, 3):
        return closed_forms.factor(call, a)
    return cofactors.through_inverse(general.factor, call, a)


def _is_elementwise(call: Call) -> bool:
    if not call.order_in(1):
        return call.order_in(2) and call.outputs == ("cofactors",)
    is_step = call.in_loop and call.dtype.kind == "f" and call.nbytes <= _MAX_ELEMENTWISE_BYTES
    return is_step or "logabsdet" not in call.outputs


def _is_better_widened(call: Call) -> bool:
    if not (call.is_polynomial and widened.serves(call)):
        return False
    if call.in_loop and call.nbytes <= _MAX_WIDENED_BYTES:
        return not call.is_single
    is_transposed = bool(call.stored_axes) and not native.reads_in_place(call)
    return call.outputs == ("det",) and (call.computed or is_transposed)


def _is_small_step(call: Call) -> bool:
    has_stock_formula = call.order_in(1, 2) or (call.order_in(3) and call.is_polynomial)
    return call.in_loop and has_stock_formula and call.nbytes <= _MAX_CHECKED_BYTES


def _shares_lu(call: Call) -> bool:
    if not (call.beside_lu or call.beside_other_call) or {"inverse_t", "cofactors"} & {
        *call.outputs
    }:
        return False
    if call.beside_lu:
        least = _MIN_SHARED_INVERSE_ORDER if "inverse" in call.outputs else _MIN_SHARED_ORDER
        shares = call.shape[-1] >= least
    else:
        shares = call.is_single and call.shape[-1] >= _MIN_LAPACK_ORDER
    return shares and backends.load(call.platform).module is not None and _fits_kernel(call)


def _fits_kernel(call: Call) -> bool:
    is_cpu = backends.routes_as_cpu(call.platform)
    return call.shape[-1] <= (MAX_CPU_ORDER if is_cpu else MAX_GPU_ORDER)


def _is_off_chip(call: Call) -> bool:
    most = _MAX_COMPLEX128_TILE_ORDER if call.dtype == "complex128" else _MAX_TILE_ORDER
    return most < call.shape[-1] <= MAX_GPU_ORDER and backends.load(call.platform).is_gpu


def _is_few_and_large(call: Call) -> bool:
    is_few = math.prod(call.shape[:-2]) * _ORDER_PER_MATRIX < call.shape[-1] * call.devices
    return is_few and _is_off_chip(call)


CLASSES: tuple[ShapeClass[Call], ...] = (
    ShapeClass("det/n1-2", "n up to 2", lambda call: call.shape[-1] <= 2),
    ShapeClass("det/n3-8", "n up to 8", lambda call: call.shape[-1] <= 8),
    ShapeClass("det/n9-32", "n up to 32", lambda call: call.shape[-1] <= 32),
    ShapeClass("det/n33-up", "n up to 128", lambda call: call.shape[-1] <= 128),
    ShapeClass(
        "det/n129-up",
        "Larger. Without an entry of its own it follows `det/n33-up`.",
        lambda call: True,
        split_from="det/n33-up",
    ),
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
        f"n = 1 without a logarithm, or real and up to {_MAX_ELEMENTWISE_BYTES:,} bytes in a CPU's "
        "loop; the gradient of `det` at n = 2",
        "each result comes from one entry, and XLA fuses that with its neighbours",
        _is_elementwise,
        closed_forms.factor,
        preferred=True,
    ),
    Route(
        "widened",
        "32-bit `det` at n = 2 or 3 of elementwise arithmetic, or of a transposition "
        "that the kernel cannot read in place; "
        "in a CPU's loop, it and its gradient for several matrices of up to "
        f"{_MAX_WIDENED_BYTES:,} bytes in all",
        "a 32-bit det of n = 2 or 3 is a short formula in 64 bits, which fuses with its neighbours",
        _is_better_widened,
        widened.factor,
        preferred=True,
    ),
    Route(
        "small",
        f"In a CPU's loop, up to {_MAX_CHECKED_BYTES} bytes: n = 1 or 2, or `det` and its "
        "gradient at n = 3",
        "the work is too small to repay a call, which would keep XLA from compiling the loop whole",
        _is_small_step,
        checked.factor,
        preferred=True,
    ),
    Route(
        "shared",
        f"On a CPU: beside JAX's LU, a determinant from n = {_MIN_SHARED_ORDER} and `inv` from "
        f"n = {_MIN_SHARED_INVERSE_ORDER}; the two together, of one matrix, from "
        f"n = {_MIN_LAPACK_ORDER}",
        "XLA computes one LU for this call and for another that the program makes",
        _shares_lu,
        shared_lu.factor,
        preferred=True,
    ),
    Route(
        "few-large",
        f"As `off-chip`, with fewer than n / {_ORDER_PER_MATRIX} matrices a device",
        "the vendor's library fills a GPU better with so few matrices",
        _is_few_and_large,
        _portable,
        preferred=True,
        is_measured=True,
    ),
    Route(
        "off-chip",
        f"On a GPU, n over {_MAX_TILE_ORDER}, or over {_MAX_COMPLEX128_TILE_ORDER} in complex128",
        "the kernel is not known to be faster on a matrix that leaves the chip",
        _is_off_chip,
        _portable,
        preferred=True,
        is_measured=True,
        classes=CLASSES,
    ),
    Route(
        "kernel",
        f"n up to {MAX_CPU_ORDER:,} on a CPU, and {MAX_GPU_ORDER:,} on a GPU",
        "one pass over memory, and no call for each matrix",
        _fits_kernel,
        is_measured=True,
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

# Stock's own forms overflow and cancel, so they are no candidates.
CANDIDATES: tuple[Route[Call], ...] = (
    routing.candidate(
        "library",
        "Closed forms to n = 3, and then JAX's LU of the balanced matrices",
        _portable,
        lambda call: not native.reads_in_place(call),  # timed alone, it would be spared the copy
    ),
    routing.candidate("kernel", "The kernel", None, _fits_kernel),
)
