"""The routes of the three convolutions. The first row that matches a call serves it."""

import math
from collections.abc import Callable

from jax import Array

from jax_rocm_ext._core import backends, dtypes, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.conv import losses, plain
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import ROLES, Role, operand_roles

# A GPU's matrix cores multiply blocks of 16 by 16, so a layer with fewer channels idles them.
_WIDE = 16
# A GPU thread sums up to 16 results over all their taps, so fewer than these leave most of it idle.
_LONG_SUM, _FEW_SUMS = 512, 1 << 20
# The vendors' libraries index with 32 bits, and so does XLA on a CPU.
_LIBRARY_LIMIT = 1 << 31
_MAX_REACH = 1 << 59  # as in csrc/plan/conv.h
# Each phase is a convolution for XLA to compile.
_MAX_PHASES = 64


def _plain(call: Call, first: Array, second: Array) -> list[Array]:
    """A GPU's library skips the zeros between strides by itself. XLA on a CPU multiplies them."""
    is_strided = call.result == "fine" and 1 < math.prod(call.geometry.strides) <= _MAX_PHASES
    form = plain.by_phases if is_strided and call.platform == "cpu" else plain.whole
    return (plain.like_stock if call.partitioned else form)(call, first, second)


def _as_stock(call: Call, first: Array, second: Array) -> list[Array]:
    """JAX has no transposed convolution with groups, and its gradient would spread a NaN."""
    has_groups = call.geometry.groups > 1 or call.instances
    return (plain.whole if has_groups else plain.like_stock)(call, first, second)


def _lost_on_a_cpu(
    name: str, when: str, reason: str, is_lost: Callable[[Call], bool]
) -> Route[Call]:
    def matches(call: Call) -> bool:
        fits_xla = backends.routes_as_cpu(call.platform) and call.reach < _LIBRARY_LIMIT
        return fits_xla and is_lost(call)

    return Route(name, f"On a CPU, {when}", reason, matches, _as_stock, preferred=True)


def _has_kernel(call: Call) -> bool:
    terms = call.operand_dtype
    is_float = terms in dtypes.REAL_FLOATS and dtypes.holds_sums(call.dtype, terms)
    return is_float and 1 <= call.geometry.rank <= 3 and call.reach <= _MAX_REACH


def _is_wide(call: Call) -> bool:
    return min(call.channels("coarse"), call.channels("fine")) >= _WIDE


def _fits_gpu_library(call: Call) -> bool:
    return not backends.routes_as_cpu(call.platform) and call.largest_array < _LIBRARY_LIMIT


def _is_patch_layer(call: Call) -> bool:
    """Few fine channels, but so many taps that it is a wide product, as a ViT's first layer is."""
    patch = call.channels("fine") * math.prod(call.space("weights"))
    return call.geometry.groups == 1 and call.channels("coarse") >= 4 * _WIDE and patch >= 8 * _WIDE


def _has_few_long_sums(call: Call) -> bool:
    if call.result == "weights":
        return False
    source, _ = operand_roles(call.result)
    phases = math.prod(call.geometry.strides) if call.result == "fine" else 1
    terms = call.channels(source) * max(math.prod(call.space("weights")) // phases, 1)
    sums = math.prod(call.instances) * math.prod(call.shapes[call.result]) // call.pieces
    return terms >= _LONG_SUM and sums < _FEW_SUMS


_LAYERS: dict[str, tuple[str, Callable[[Call], bool]]] = {
    "wide": (f"{_WIDE} channels a group or more on both sides", _is_wide),
    "thin": ("One group", lambda call: call.geometry.groups == 1),
    "depthwise": (
        "One channel a group",
        lambda call: call.channels("coarse") == call.channels("fine") == 1,
    ),
    "grouped": ("Other groups", lambda call: True),
}


def _class_of(layer: str, result: Role) -> ShapeClass[Call]:
    when, is_layer = _LAYERS[layer]

    def matches(call: Call) -> bool:
        return call.result == result and is_layer(call) and call.largest_array < _LIBRARY_LIMIT

    return ShapeClass(f"conv/{layer}/{result}", when, matches)


CLASSES = tuple(_class_of(layer, result) for layer in _LAYERS for result in ROLES)

ROUTES: tuple[Route[Call], ...] = (
    routing.under_export(plain.whole),
    Route(
        "unusual",
        "Integers, complex numbers, other ranks, or a reach past 2^59",
        "the kernels take floats of 16 to 64 bits, in 1 to 3 dimensions",
        lambda call: not _has_kernel(call),
        _plain,
    ),
    Route(
        "partitioned",
        "Weights, channels or space are sharded, or may be",
        "weights, channels or space may be sharded, which a kernel would gather",
        lambda call: call.partitioned and not call.aborts_library,
        plain.like_stock,
        preferred=True,
    ),
    _lost_on_a_cpu(
        "small",
        f"less work for XLA than {losses.LIMITS.work:,} multiply-adds of a wide layer",
        "the convolution is too small to repay a call",
        losses.is_small,
    ),
    _lost_on_a_cpu(
        "few-positions",
        f"one group and under {losses.LIMITS.positions} positions, or few channels and hundreds "
        "of taps with few positions for each",
        "the weights are used too seldom to repay packing them",
        losses.has_few_positions,
    ),
    _lost_on_a_cpu(
        "mostly-padding",
        f"a source with under {losses.LIMITS.overlap} elements a tap, in one group or in "
        "plain loops",
        "the kernel would multiply little but padding",
        losses.is_mostly_padding,
    ),
    _lost_on_a_cpu(
        "short-rows",
        f"a wide layer of 16 bits, with channels first and rows of under {losses.LIMITS.row}",
        "the kernel would widen such short rows an element at a time",
        losses.has_short_rows,
    ),
    _lost_on_a_cpu(
        "pointwise",
        f"one tap, with under {losses.LIMITS.channels} channels on a side or one a group",
        "XLA makes a thin matrix product of it, or scales the channels",
        losses.is_thin_product,
    ),
    _lost_on_a_cpu(
        "few-channels",
        f"the gradient of weights with under {losses.LIMITS.channels} pairs of channels; or under "
        f"{losses.LIMITS.products} weights in plain loops",
        "few channels leave the kernel's vectors empty, and XLA fills its own along space",
        losses.has_idle_lanes,
    ),
    Route(
        "float64",
        "On an AMD GPU, float64, however it is sharded and whatever `tune` found",
        "MIOpen aborts the process on float64",
        lambda call: call.aborts_library,
    ),
    Route(
        "library",
        f"On a GPU, {_WIDE} channels a group or more on both sides, and arrays under 2^31 elements",
        "a wide layer runs on the GPU's matrix cores, in the vendor's library",
        lambda call: _fits_gpu_library(call) and _is_wide(call),
        plain.whole,
        preferred=True,
        classes=CLASSES,
    ),
    Route(
        "patches",
        f"On a GPU, one group, at least {4 * _WIDE} coarse channels, and {8 * _WIDE} fine ones "
        "times taps",
        "a patch of many taps is a wide product for the vendor's library",
        lambda call: _fits_gpu_library(call) and not _is_wide(call) and _is_patch_layer(call),
        plain.whole,
        preferred=True,
    ),
    Route(
        "long-sums",
        f"On a GPU, a narrow layer with under 2^20 results, of {_LONG_SUM} terms or more",
        "the kernel would give a few threads a long sum each",
        lambda call: _fits_gpu_library(call) and not _is_wide(call) and _has_few_long_sums(call),
        plain.whole,
        preferred=True,
    ),
    Route(
        "kernel",
        "Otherwise",
        "each phase of the stride is a dense product",
        lambda call: True,
        classes=CLASSES,
    ),
    routing.without_kernel(_plain),
)
