"""The routes of the three convolutions. The first row that matches a call serves it."""

import math
from collections.abc import Callable

from jax import Array

from jax_rocm_ext._core import backends, dtypes, routing
from jax_rocm_ext._core.routing import Route, ShapeClass
from jax_rocm_ext._ops.conv import losses, overlap_add, phases, plain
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
    return (plain.whole if _has_groups(call) else plain.like_stock)(call, first, second)


def _has_groups(call: Call) -> bool:
    return call.geometry.groups > 1 or bool(call.instances)


def _lost_on_a_cpu(
    name: str, when: str, reason: str, is_lost: Callable[[Call], bool], is_measured: bool = True
) -> Route[Call]:
    def matches(call: Call) -> bool:
        fits_xla = backends.routes_as_cpu(call.platform) and call.reach < _LIBRARY_LIMIT
        return fits_xla and is_lost(call)

    return Route(name, f"On a CPU, {when}", reason, matches, _as_stock, True, is_measured)


def _has_kernel(call: Call) -> bool:
    terms = call.operand_dtype
    is_float = terms in dtypes.REAL_FLOATS and dtypes.holds_sums(call.dtype, terms)
    return is_float and 1 <= call.geometry.rank <= 3 and call.reach <= _MAX_REACH


def _is_wide(call: Call) -> bool:
    return min(call.channels("coarse"), call.channels("fine")) >= _WIDE


def _on_gpu(call: Call) -> bool:
    return not backends.routes_as_cpu(call.platform)


def _fits_xla(call: Call) -> bool:
    return max(call.largest_array, 0 if _on_gpu(call) else call.reach) < _LIBRARY_LIMIT


def _is_patch_layer(call: Call) -> bool:
    """Few fine channels, but so many taps that it is a wide product, as a ViT's first layer is."""
    patch = call.channels("fine") * math.prod(call.space("weights"))
    return call.geometry.groups == 1 and call.channels("coarse") >= 4 * _WIDE and patch >= 8 * _WIDE


def _has_few_long_sums(call: Call) -> bool:
    source, _ = operand_roles(call.result)
    phases = math.prod(call.geometry.strides) if call.result == "fine" else 1
    terms = call.channels(source) * max(math.prod(call.space("weights")) // phases, 1)
    sums = math.prod(call.instances) * math.prod(call.shapes[call.result]) // call.pieces
    return terms >= _LONG_SUM and sums < _FEW_SUMS


_LAYERS: dict[str, tuple[str, Callable[[Call], bool]]] = {
    "wide": (f"{_WIDE} channels a group or more on both sides", _is_wide),
    "patches": (
        f"On a GPU, one group, at least {4 * _WIDE} coarse channels, and {8 * _WIDE} fine ones "
        "times taps",
        lambda call: _on_gpu(call) and _is_patch_layer(call),
    ),
    "long-sums": (
        f"On a GPU, under 2^20 results, of {_LONG_SUM} terms or more",
        lambda call: _on_gpu(call) and _has_few_long_sums(call),
    ),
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


CLASSES = tuple(
    _class_of(layer, result)
    for layer in _LAYERS
    for result in ROLES
    if (layer, result) != ("long-sums", "weights")  # which are always split into parts
)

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
        is_measured=False,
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
        "overlap-add",
        f"On a CPU, {losses.PRODUCT_INPUTS:,} inputs or more in float32 with channels last: one "
        f"group, two taps at a stride of 2, and from {losses.LIMITS.channels} channels or more to "
        f"under {losses.LIMITS.outputs}",
        "all phases of so few outputs are one matrix product",
        lambda call: not _on_gpu(call) and _fits_xla(call) and losses.is_one_product(call),
        overlap_add.convolve,
        preferred=True,
        is_measured=True,
    ),
    Route(
        "float64",
        "On an AMD GPU, float64, however it is sharded and whatever `tune` found",
        "MIOpen aborts the process on float64",
        lambda call: call.aborts_library,
    ),
    Route(
        "library",
        "On a GPU, arrays under 2^31 elements",
        "the kernel is not known to be faster than the vendor's library on this device",
        lambda call: _on_gpu(call) and _fits_xla(call),
        plain.whole,
        preferred=True,
        is_measured=True,
        classes=CLASSES,
    ),
    Route(
        "kernel",
        "Otherwise",
        "each phase of the stride is a dense product",
        lambda call: True,
        is_measured=True,
        classes=CLASSES,
    ),
    routing.without_kernel(_plain),
)


def _suits_a_product(call: Call) -> bool:
    """The library's own product for a wide layer without strides stores no patches."""
    return math.prod(call.geometry.strides) > 1 or call.channels("fine") < _WIDE


def _plain_candidate(
    name: str, when: str, form: Callable[..., list[Array]], applies: Callable[[Call], bool]
) -> Route[Call]:
    return routing.candidate(name, when, form, lambda call: _fits_xla(call) and applies(call))


CANDIDATES: tuple[Route[Call], ...] = (
    _plain_candidate("stock", "The convolution that JAX makes", _as_stock, lambda call: True),
    _plain_candidate(
        "dilated",
        "The weights' gradient as JAX makes that of a strided convolution",
        plain.whole,
        lambda call: call.result == "weights" and not _has_groups(call),
    ),
    _plain_candidate(
        "phases",
        "With strides and no dilation: unstrided convolutions, with the phases as channels",
        phases.convolve,
        phases.serves,
    ),
    _plain_candidate(
        "overlap-add",
        f"One group, no dilation, up to {overlap_add.MAX_OVERLAP} taps a stride, and either "
        f"strides or under {_WIDE} fine channels: a matrix product, whose patches are added up",
        overlap_add.convolve,
        lambda call: overlap_add.serves(call) and _suits_a_product(call),
    ),
    routing.candidate("kernel", "The kernel", None),
)
