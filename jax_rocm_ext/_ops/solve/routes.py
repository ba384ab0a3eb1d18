"""The routes of the factorisations and solves. The first row that matches a call serves it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core import backends, chunks, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.solve import plain
from jax_rocm_ext._ops.solve.call import Call

MAX_CPU_ORDER = 1 << 15
MAX_GPU_ORDER = 64

# Beyond, LAPACK's products are as fast as ours, and it spreads one matrix over all cores.
MAX_DEFAULT_ORDER = 256

# A call of ours takes up to 0.3 us more than one of LAPACK's, which shows in a loop.
# Stock's factorisations cost a further 0.3 us a column in jax 0.12, and a later one may mend that.
_MAX_FEW_ROWS = 2 if jax.__version_info__[:2] == (0, 12) else 12
_MAX_FEW_SCALARS = 32
_MAX_FEW_TRIANGLE_ORDER = 32


def _stock(call: Call, *operands: Array, **params: Any) -> list[Array]:
    form = functools.partial(getattr(plain, call.task), **params)
    if not needs_chunks(call):
        return form(*operands)
    whole = (jnp.broadcast_to(x, call.result_shape[:-2] + x.shape[-2:]) for x in operands)
    return chunks.map_over(form, *whole, limit=chunks.ROCM_BATCH_LIMIT, devices=call.devices)


def needs_chunks(call: Call) -> bool:
    is_known = call.platform == "rocm" and isinstance(call.batch, int)
    return is_known and call.batch > chunks.ROCM_BATCH_LIMIT


def _is_few(call: Call) -> bool:
    """A `solve`, and a substitution with two triangles, is one call in place of several."""
    if call.task == "solve" or not backends.routes_as_cpu(call.platform):
        return False
    if call.system is None:
        return call.batch * call.n <= (_MAX_FEW_SCALARS if call.n == 1 else _MAX_FEW_ROWS)
    if call.system.has_two_triangles or call.n > _MAX_FEW_TRIANGLE_ORDER:
        return False
    return call.batch < (4 if call.count == 1 else 16) and (call.count <= 64 or call.n == 1)


def _fits_kernel(call: Call) -> bool:
    return call.n <= (MAX_CPU_ORDER if backends.routes_as_cpu(call.platform) else MAX_GPU_ORDER)


CLASSES: tuple[ShapeClass[Call], ...] = (
    ShapeClass("solve/n1-8", "A solve or its factors, n up to 8", lambda call: call.n <= 8),
    ShapeClass("solve/n9-32", "The same, n up to 32", lambda call: call.n <= 32),
    ShapeClass("solve/n33-up", "The same, larger", lambda call: True),
)

ROUTES: tuple[Route[Call], ...] = (
    routing.under_export(_stock),
    Route(
        "few",
        "On a CPU: the factors of 12 rows in all (jax 0.12: 2), or of 32 matrices of n = 1; a "
        "triangular solve to n = 32, of under 4 matrices with one right-hand side or under 16 with "
        "up to 64",
        "the work is too small to repay our checks of a call",
        _is_few,
        _stock,
        preferred=True,
    ),
    Route(
        "large",
        f"n over {MAX_DEFAULT_ORDER}",
        "LAPACK or the vendor's library is as fast on so large a matrix",
        lambda call: call.n > MAX_DEFAULT_ORDER,
        _stock,
        preferred=True,
        is_measured=True,
    ),
    Route(
        "kernel",
        f"n up to {MAX_CPU_ORDER:,} on a CPU, and {MAX_GPU_ORDER} on a GPU",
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
        _stock,
    ),
)

CANDIDATES: tuple[Route[Call], ...] = (
    routing.candidate(
        "stock",
        f"JAX's own, on an AMD GPU in chunks of {chunks.ROCM_BATCH_LIMIT:,} matrices",
        _stock,
    ),
    routing.candidate("kernel", "The kernel", None, _fits_kernel),
)
